"""Make JPEGs like a phone's: 12 megapixels, about 3 MB each, in two class folders.

    python benchmarks/large_photos.py PHOTOS DESTINATION [--count 200]

Each is a mosaic of the small photos under PHOTOS, so that it has a photo's detail at full size.
"""

import argparse
import random
from itertools import product
from pathlib import Path

from PIL import Image

WIDTH, HEIGHT, TILE = 4000, 3000, 250


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    files = sorted(file for file in arguments.photos.rglob("*") if file.is_file())[:800]
    tiles, chance = [Image.open(file).convert("RGB").resize((TILE, TILE)) for file in files], random.Random(0)
    photo = Image.new("RGB", (WIDTH, HEIGHT))
    for number in range(arguments.count):
        for corner in product(range(0, WIDTH, TILE), range(0, HEIGHT, TILE)):
            photo.paste(chance.choice(tiles), corner)
        (folder := arguments.destination / f"class{number % 2}").mkdir(parents=True, exist_ok=True)
        photo.save(folder / f"{number:04}.jpg", quality=85)


if __name__ == "__main__":
    main()
