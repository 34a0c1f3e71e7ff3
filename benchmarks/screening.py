"""How many bad frames default screening drops, and how many good ones.

python benchmarks/screening.py FOLDER [SEED ...] [--keep MIXTURE]

FOLDER has a folder of images for each class. Blank, black and blurred frames are added until they are a
tenth of it. Rates are over the training split, since no held-out image is ever dropped. The defaults were
tuned on seeds 0 to 3.
"""

import argparse
import io
import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from measuring import measure
from PIL import Image, ImageFilter

BLUR_RADII = 4, 6, 8, 12, 16  # the Gaussian's deviation, in pixels
KINDS = ["blank"] * 5 + ["black"] * 5 + [f"blurred{radius}" for radius in BLUR_RADII]
SENSOR_NOISE = 0, 1, 2, 4  # in grey levels
QUALITIES = 75, 85, 95, None  # of JPEG; None is lossless


def spoilt(image: Image.Image, kind: str, random: np.random.Generator) -> bytes:
    """A file of what the same camera might have taken by mistake."""
    if not np.ptp(np.asarray(image := image.convert("RGB")), axis=2).any():
        image = image.convert("L")  # a grey camera's noise is grey, and so does not average out
    if kind.startswith("blurred"):
        light = np.asarray(image.filter(ImageFilter.GaussianBlur(int(kind.removeprefix("blurred")))), float)
    else:
        down, across = np.ogrid[-1 : 1 : image.height * 1j, -1 : 1 : image.width * 1j]
        vignette = 1 - random.uniform(0, 0.15) * (down**2 + across**2)
        light = vignette * (random.uniform(40, 250) if kind == "blank" else random.uniform(0, 12))
    pixels = light + random.normal(0, random.choice(SENSOR_NOISE), light.shape)
    frame, file = Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8)), io.BytesIO()
    quality = QUALITIES[random.integers(len(QUALITIES))]
    frame.save(file, "JPEG" if quality else "PNG", quality=quality)
    return file.getvalue()


def mix(folder: Path, mixture: Path, seed: int) -> None:
    shutil.copytree(folder, mixture)
    random, files = np.random.default_rng(seed), sorted(mixture.glob("*/*"))
    for number, place in enumerate(random.choice(len(files), len(files) // 9, replace=False)):
        kind = KINDS[number % len(KINDS)]
        with Image.open(files[place]) as image:
            (files[place].parent / f"bad-{kind}-{number}").write_bytes(spoilt(image, kind, random))


def kind_of(path: str) -> str:
    name = Path(path).name
    return name.split("-")[1] if name.startswith("bad-") else "good"


def tallies(screened: Path) -> tuple[Counter[str], Counter[str]]:
    """The training images that were dropped, and all of them, by kind."""
    lines = (file.read_text().splitlines() for file in screened.glob("dropped.jsonl"))
    dropped = Counter(kind_of(json.loads(line)["path"]) for line in next(lines, []))
    kept = pq.read_table(screened / "train", columns=["path"])["path"].to_pylist()
    return dropped, dropped + Counter(map(kind_of, kept))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seeds", type=int, nargs="*", default=[4, 5, 6])
    parser.add_argument("--keep", type=Path, help="A new folder for the mixtures and the screened sets.")
    arguments = parser.parse_args()
    dropped, seen = Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as temporary:
        for seed in arguments.seeds:
            mixture, screened = (
                (arguments.keep or Path(temporary)) / f"{name}-{seed}" for name in ("mixed", "screened")
            )
            mix(arguments.folder, mixture, seed)
            seconds = measure("screen", mixture, screened, "--seed", seed).seconds
            lost, total = tallies(screened)
            bad = f"{lost.total() - lost['good']} of {total.total() - total['good']} bad frames"
            print(
                f"Seed {seed}: dropped {bad} and {lost['good']} of {total['good']} good, in {seconds:.1f} s."
            )
            dropped, seen = dropped + lost, seen + total
    for counts in dropped, seen:
        counts["all bad"] = counts.total() - counts["good"]
    print("\n| Frames | Dropped | Of | Share |\n|---|---|---|---|")
    for kind in [*dict.fromkeys(KINDS), "all bad", "good"]:
        print(f"| {kind} | {dropped[kind]} | {seen[kind]} | {dropped[kind] / seen[kind]:.1%} |")


if __name__ == "__main__":
    main()
