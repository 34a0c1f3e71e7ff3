"""Whether the defaults suit 100 classes, on a set whose attainable accuracy is known.

    python benchmarks/many_classes.py FASHION_MNIST

It trains on Fashion-MNIST as it is, and then on pairs of its images side by side, whose class is the pair of
theirs: 100 classes of 500 images, as in CIFAR-100. The first accuracy squared is what a net can hope for.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import howdah

PAIRS = {"train": 50_000, "t10k": 10_000}


def write_pairs(source: Path, folder: Path) -> None:
    random = np.random.default_rng(0)
    for split, count in PAIRS.items():
        images, labels = (
            np.frombuffer(gzip.decompress(next(source.glob(f"{split}-{name}*")).read_bytes()), np.uint8)
            for name in ("images", "labels")
        )
        images, labels = images[16:].reshape(-1, 28, 28), labels[8:]
        for number, pair in enumerate(
            zip(*(random.permutation(len(labels))[:count] for _ in "ab"), strict=True)
        ):
            home = folder / split.replace("t10k", "test") / "".join(str(labels[each]) for each in pair)
            home.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.hstack(images[list(pair)])).save(home / f"{number}.png", compress_level=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        source, scratch = Path(sys.argv[1]), Path(name)
        single = howdah.train(source, scratch / "single")
        print(f"10 classes: {single.accuracy:.2%} in {single.seconds:.0f} s", flush=True)
        write_pairs(source, scratch / "pairs")
        paired = howdah.train(scratch / "pairs", scratch / "paired")
        print(
            f"100 classes: {paired.accuracy:.2%}, against {single.accuracy**2:.2%}, in {paired.seconds:.0f} s"
        )
