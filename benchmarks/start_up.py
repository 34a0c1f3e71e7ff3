"""`howdah --help`, and `howdah predict` on one image beside a bare ONNX Runtime script, start-up included.

    python benchmarks/start_up.py

Prints a Markdown table. The weights are random, which changes no time. The two sides take turns, and the
fastest run of each is shown. Two runs before those are not timed: one warms the caches, one reads memory.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from process_tree import Usage, watch, with_bytecode

from howdah.lib.export.images import image_graph
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer.model import ImageModel
from howdah.lib.integer.quantising import quantise
from howdah.lib.nets.catalogue import build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.storage import Location

HOWDAH = Path(sys.executable).with_name("howdah")
PEER = Path(__file__).with_name("start_up_peer.py")
SIDES = {"fast": 32, "resnet18": 224, "vgg16": 224}
CLASSES = tuple(f"class{number}" for number in range(10))


def models(name: str) -> dict[str, ImageModel]:
    preparation = ImagePreparation(SIDES[name], SIDES[name], 3, "stretch")
    net = build_architecture(name, preparation.shape, len(CLASSES))
    model = Model(net, Layout(net).initial(0), CLASSES, preparation, (120.0,) * 3, (60.0,) * 3)
    pixels = np.random.default_rng(0).integers(256, size=(1, *preparation.shape), dtype=np.uint8)
    return {"float32": model, "int8": quantise(model, [pixels])}


def fastest(commands: list[list[object]], repeats: int, scratch: Path) -> list[Usage]:
    # ONNX Runtime would otherwise report to Microsoft, which howdah does not wait for either.
    environment = with_bytecode(scratch) | {"ORT_DISABLE_TELEMETRY": "1"}

    def in_turn(seconds_between_readings: float | None = None) -> list[Usage]:
        (scratch / "out.csv").unlink(missing_ok=True)
        return [watch(command, environment, seconds_between_readings) for command in commands]

    in_turn()
    watched, timed = in_turn(0.002), zip(*(in_turn() for _ in range(repeats)), strict=True)
    return [min(runs)._replace(peak_mb=first.peak_mb) for first, runs in zip(watched, timed, strict=True)]


def compare(model: ImageModel, repeats: int, scratch: Path) -> list[Usage]:
    stored, exported, image = scratch / "model.safetensors", scratch / "model.onnx", scratch / "one.jpg"
    stored.unlink(missing_ok=True)
    model.save(Location.parse(stored))
    exported.write_bytes(image_graph(model).SerializeToString())
    commands = (
        [HOWDAH, "predict", stored, image, scratch / "out.csv"],
        [sys.executable, PEER, exported, image],
    )
    return fastest(list(commands), repeats, scratch)


def cells(usage: Usage) -> str:
    return f"{usage.seconds:.3f} | {usage.cpu_seconds:.2f} | {usage.peak_mb:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nets", default=",".join(SIDES))
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        Image.effect_mandelbrot((500, 375), (-2, -1, 1, 1), 50).convert("RGB").save(scratch / "one.jpg")
        [usage] = fastest([[HOWDAH, "--help"]], arguments.repeats, scratch)
        print(f"`howdah --help`: {usage.seconds:.3f} s, {usage.peak_mb:.0f} MB\n")
        print("| Model | howdah, s | CPU, s | MB | Bare script, s | CPU, s | MB | Times the script's |")
        print("|---" * 8 + "|")
        for net in arguments.nets.split(","):
            for precision, model in models(net).items():
                ours, bare = compare(model, arguments.repeats, scratch)
                label = f"{net}, {SIDES[net]}×{SIDES[net]}, {precision}"
                print(
                    f"| {label} | {cells(ours)} | {cells(bare)} | {ours.seconds / bare.seconds:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
