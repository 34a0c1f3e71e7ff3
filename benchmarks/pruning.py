"""No pruning, MDCV, L1 and random choice side by side, with every other setting at its default.

    python benchmarks/pruning.py DATA

It trains once for each row. Inference is the models' own, in float32 on one thread, without decoding:
they take turns, and each one's quickest batch counts.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import howdah
from howdah.lib.nets.model import Model
from howdah.lib.scoring.batching import batch_size
from howdah.lib.scoring.classifier import Classifier
from howdah.lib.storage import Location

METHODS = ("none", "mdcv", "l1", "random")
TURNS = 50


def images_a_second(models: list[Model]) -> list[float]:
    torch.set_num_threads(1)
    classifiers, speeds = [Classifier(model) for model in models], [0.0] * len(models)
    for _ in range(TURNS):
        for number, classifier in enumerate(classifiers):
            net = classifier.model.architecture
            pixels = np.random.default_rng(0).integers(
                256, size=(batch_size(net), *net.input_shape), dtype=np.uint8
            )
            started = time.process_time()
            classifier.probabilities(pixels)
            speeds[number] = max(speeds[number], len(pixels) / (time.process_time() - started))
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--prune", type=float, default=0.3)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--epochs", type=float, help="The same for every row.")
    parser.add_argument("--seed", type=int)
    arguments = parser.parse_args()
    rows, models = [], []
    for method in arguments.methods:
        pruning = {} if method == "none" else {"prune": arguments.prune, "prune_by": method}
        with tempfile.TemporaryDirectory() as folder:
            result = howdah.train(
                arguments.data, folder, epochs=arguments.epochs, seed=arguments.seed, **pruning
            )
            epochs = Location.parse(Path(folder, "settings.json")).read_json()["plan"]["epochs"]
            models.append(Model.load(Location.parse(folder)))
        rows.append(
            f"| {method} | {epochs:g} | {result.accuracy:.2%} | {result.forward_flops / 1e6:.1f} "
            f"| {result.flops / 1e15:.3f} | {result.seconds:.0f} |"
        )
    print(
        "| Pruning | Epochs | Accuracy | Forward MFLOP | Training PFLOP | Seconds | Images a second | Ratio |"
    )
    print("|---" * 8 + "|")
    speeds = images_a_second(models)
    for row, speed in zip(rows, speeds, strict=True):
        print(f"{row} {speed:,.0f} | {speed / speeds[0]:.2f} |")


if __name__ == "__main__":
    main()
