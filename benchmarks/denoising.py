"""The denoiser against OpenCV for speed, and against scikit-image for quality.

    python benchmarks/denoising.py

Speed is on one thread, at equal windows, and ours includes estimating the noise. Quality is our PSNR
minus scikit-image's, with its advised h = 0.8σ: both are told σ, and then each estimates it.
"""

import math
import timeit
from collections.abc import Callable

import click
import cv2
import numpy as np
from skimage import color, data
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means, estimate_sigma

from howdah.lib.screening.denoising import Greys, denoise

# Count, side, patch, search. 7 and 21 are OpenCV's defaults.
CASES = (1, 512, 5, 11), (9, 200, 5, 11), (256, 32, 5, 11), (1, 2048, 5, 11), (1, 512, 7, 21)
# The strength was chosen on the middles of the first ten.
PHOTOGRAPHS = (
    *("camera", "astronaut", "coins", "brick", "grass", "text", "moon", "chelsea", "page", "gravel"),
    *("coffee", "rocket", "clock", "cell", "immunohistochemistry"),
)
SIGMAS = 5, 10, 20, 40


def photograph(name: str) -> Greys:
    image = getattr(data, name)()
    return (255 * color.rgb2gray(image)).round().astype(np.uint8) if image.ndim == 3 else image


def add_noise(clean: Greys, sigma: float) -> Greys:
    return np.random.default_rng(1).normal(clean, sigma).round().clip(0, 255).astype(np.uint8)


def speeds(count: int, side: int, patch: int, search: int, repeats: int) -> list[float]:
    """Megapixels a second, ours and OpenCV's, from the least of interleaved runs."""
    across = math.isqrt(count)
    sheet = np.tile(photograph("camera"), (4, 4))[: across * side, : across * side]
    images = add_noise(sheet.reshape(across, side, across, side).swapaxes(1, 2).reshape(-1, side, side), 20)
    rivals: list[Callable[[], object]] = [
        lambda: denoise(images, patch=patch, search=search),
        lambda: [cv2.fastNlMeansDenoising(image, None, 20, patch, search) for image in images],
    ]
    seconds = [[timeit.timeit(rival, number=1) for rival in rivals] for _ in range(repeats)]
    return list(images.size / 1e6 / np.min(seconds, axis=0))


def gains(clean: Greys, sigma: float) -> list[float]:
    image, gained = add_noise(clean, sigma), []
    for ours, theirs in (sigma, sigma), (None, estimate_sigma(image.astype(float))):
        peer = denoise_nl_means(image, 5, 5, h=0.8 * theirs, sigma=theirs, preserve_range=True)
        mine, other = (
            peak_signal_noise_ratio(clean.astype(float), each, data_range=255)
            for each in (denoise(image[None], sigma=ours)[0].astype(float), peer)
        )
        gained.append(mine - other)
    return gained


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--repeats", default=5, type=click.IntRange(2), help="The first one compiles.")
def main(repeats: int) -> None:
    cv2.setNumThreads(1)
    print(f"{'Mpixel/s':32}{'howdah':>8}{'OpenCV':>8}{'ratio':>7}")
    for count, side, patch, search in CASES:
        mine, other = speeds(count, side, patch, search, repeats)
        case = f"{count} × {side}², patch {patch}, search {search}"
        print(f"{case:32}{mine:8.1f}{other:8.1f}{mine / other:7.1f}")
    print(f"\n{'dB, given / estimated':22}" + "".join(f"{f'σ = {sigma}':>16}" for sigma in SIGMAS))
    table = []
    for name in PHOTOGRAPHS:
        table.append(row := [gains(photograph(name), sigma) for sigma in SIGMAS])
        print(f"{name:22}" + "".join(f"{given:+8.2f} / {estimated:+.2f}" for given, estimated in row))
    print(f"worst {np.min(table):+.2f}, mean {np.mean(table):+.2f}")


if __name__ == "__main__":
    main()
