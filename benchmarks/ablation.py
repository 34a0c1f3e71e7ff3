"""What each phase of the parallel-CNN pipeline does to accuracy, FLOPs and time.

    python benchmarks/ablation.py IMAGES [--epochs 2] [--tiles]

Each row starts from the image files, with one worker on one core, and shows the CPU time of all its phases.
"""

import argparse
import tempfile
import time
from pathlib import Path

import howdah

ONE_CORE = {"runner": "inline", "workers": 1, "threads": 1}
PUBLISHED_SCREENING = {"output": "edges", "denoiser": "cosine", "shading": 0, "support": 1}
PUBLISHED_UPDATE = {"law": "batch", "optimizer": "sgd", "steps_per_round": 1}

# name -> (screening, or None for none; training)
PHASES = {
    "Training alone": (None, {}),
    "Grey": (None, {"grey": True}),
    "Screening: the images that pass": ({}, {}),
    "Screening: masked": ({"output": "masked"}, {}),
    "Screening: tiles": ({"output": "tiles"}, {}),
    "Screening: edge maps": ({"output": "edges"}, {}),
    "Screening as published": (PUBLISHED_SCREENING, {}),
    "Pruning 30%": (None, {"prune": 0.3}),
    "LAW off": (None, {"law": "off"}),
    "The update as published": (None, PUBLISHED_UPDATE),
}
PIPELINES = {"pdcnn": {}, "pdcnn as published": PUBLISHED_SCREENING | PUBLISHED_UPDATE}


def run(name, images, scratch, epochs):
    if name in PIPELINES:
        return howdah.pdcnn(images, scratch / "run", epochs=epochs, **PIPELINES[name], **ONE_CORE)
    screening, training = PHASES[name]
    if screening is not None:
        images = howdah.screen(images, scratch / "screened", **screening, **ONE_CORE).dataset
    return howdah.train(images, scratch / "run", epochs=epochs, **training, **ONE_CORE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--tiles", action="store_true", help="Try tiles too, which suit only textures.")
    arguments = parser.parse_args()
    print("| Phase | Top-1 | MFLOP an input | TFLOP of training | CPU seconds |\n|---|---|---|---|---|")
    for name in (name for name in PHASES | PIPELINES if arguments.tiles or "tiles" not in name):
        with tempfile.TemporaryDirectory() as scratch:
            started = time.process_time()
            result = run(name, arguments.images, Path(scratch), arguments.epochs)
            seconds = time.process_time() - started
        flops = f"{result.forward_flops / 1e6:.0f} | {result.flops / 1e12:.1f}"
        print(f"| {name} | {result.accuracy:.2%} | {flops} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
