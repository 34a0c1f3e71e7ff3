"""The denoiser, the noise estimate and the edges, against plain NumPy, scikit-image and SciPy."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from skimage import data
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means, estimate_sigma

from howdah.lib.errors import HowdahError
from howdah.lib.screening.denoising import STRENGTH, denoise, estimate_noise
from howdah.lib.screening.edges import marr_hildreth


def noisy(clean, sigma):
    return np.random.default_rng(0).normal(clean, sigma).round().clip(0, 255).astype(np.uint8)


def psnr(clean, image):
    return peak_signal_noise_ratio(clean.astype(float), image.astype(float), data_range=255)


def slow_denoise(image, sigma, search, patch=5, weights="exponential", length_weight=1):
    side = np.ones(patch)
    side[[0, -1]] = 0.5
    counts = np.outer(side, side)
    padded = np.pad(image.astype(float), patch // 2 + search // 2, "reflect")
    patches = sliding_window_view(padded, (patch, patch))

    def at(y, x):
        return patches[y : y + image.shape[0], x : x + image.shape[1]]

    def dot(a, b):
        return (a * b * counts).sum((2, 3))

    a, sums, totals = at(search // 2, search // 2), 0, 0
    for y, x in product(range(search), repeat=2):
        b = at(y, x)
        length_a, length_b = np.sqrt(dot(a, a)), np.sqrt(dot(b, b))
        w = cosine = dot(a, b) / np.maximum(length_a * length_b, 1e-9)
        if weights == "exponential":
            distance = 2 * length_a * length_b * (1 - cosine) + length_weight * (length_a - length_b) ** 2
            w = np.exp(-np.maximum(distance / counts.sum() - 2 * sigma**2, 0) / (STRENGTH * sigma) ** 2)
        sums, totals = sums + w * b[..., patch // 2, patch // 2], totals + w
    return sums / np.maximum(totals, 1e-9)


images = arrays(np.uint8, st.tuples(st.integers(1, 14), st.integers(1, 40)))


@pytest.mark.parametrize(
    "options",
    [{}, {"length_weight": 0, "patch": 3}, {"length_weight": 2.5, "patch": 3}, {"weights": "cosine"}],
    ids=str,
)
@settings(max_examples=25)
@given(images, st.sampled_from([1, 3, 7, 11]), st.floats(2, 80))
@example(noisy(data.camera()[200:203, 100:300], 10), 11, 10)
@example(noisy(data.camera()[100:231, 200:333], 20), 3, 20)  # four tiles, of unequal sizes
def test_denoising_follows_the_formula(options, image, search, sigma):
    found = denoise(image[None], search=search, sigma=sigma, **options)[0]
    np.testing.assert_allclose(found, slow_denoise(image, sigma, search, **options), atol=0.05)


@pytest.mark.parametrize("name", ["camera", "coins", "brick", "page", "moon"])
@pytest.mark.parametrize("sigma", [5, 20, 40])
def test_denoising_is_within_three_tenths_of_a_decibel_of_scikit_image(name, sigma):
    clean = getattr(data, name)()[60:190, 150:300]
    image = noisy(clean, sigma)
    for ours, theirs in (sigma, sigma), (None, estimate_sigma(image.astype(float))):
        peer = denoise_nl_means(image, 5, 5, h=0.8 * theirs, sigma=theirs, preserve_range=True)
        assert psnr(clean, denoise(image[None], sigma=ours)[0]) > psnr(clean, peer) - 0.3


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (32, 32)])
@pytest.mark.parametrize("weights", ["exponential", "cosine"])
def test_flat_images_stay_exactly_flat_and_have_no_noise_or_edges(shape, weights):
    flat = np.stack([np.full(shape, level, np.uint8) for level in (0, 1, 77, 255)])
    denoised = denoise(flat, weights=weights)
    np.testing.assert_array_equal(denoised, flat)
    assert not estimate_noise(flat).any()
    assert not marr_hildreth(denoised, 0).any()


def test_bytes_do_not_depend_on_the_batch_its_layout_or_other_threads():
    batch = np.stack([noisy(data.camera()[40 * i :, 200:][:33, :135], 6 * i) for i in range(6)])
    together = denoise(batch)
    with ThreadPoolExecutor(3) as pool:
        alone = np.concatenate(list(pool.map(denoise, batch[:, None])))
    assert together.tobytes() == alone.tobytes()
    assert together.tobytes() == denoise(np.asfortranarray(batch[::-1]))[::-1].tobytes()
    assert together.tobytes() == denoise(batch, sigma=estimate_noise(batch)).tobytes()


@pytest.mark.parametrize("shape", [(0, 8, 8), (2, 0, 8)])
def test_no_pixels_give_no_pixels(shape):
    assert marr_hildreth(denoise(np.zeros(shape, np.uint8)), 1).shape == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patch": 4}, "patch must be an odd"),
        ({"patch": 5.0}, "patch must be an odd"),
        ({"search": 103}, "search window must be"),
        ({"weights": "box"}, "exponential or cosine"),
        ({"length_weight": -1}, "length weight"),
        ({"sigma": float("nan")}, "Sigma"),
        ({"sigma": np.ones(3)}, "one for each image"),
        ({"images": np.zeros((2, 4, 4))}, "uint8"),
        ({"images": np.zeros((2, 4, 4, 3), np.uint8)}, "grey"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(HowdahError, match=message):
        denoise(**{"images": np.zeros((2, 4, 4), np.uint8)} | options)


@pytest.mark.parametrize("sigma", [1, 3, 10, 25])
def test_the_estimate_finds_planted_noise_despite_shading_edges_and_padding(sigma):
    y, x = np.mgrid[:150, :200]
    image = noisy(80 + 0.2 * x + 50 * (np.hypot(y - 70, x - 90) < 40), sigma)
    for each in image, np.pad(image, ((40, 40), (0, 0))):
        assert estimate_noise(each[None])[0] == pytest.approx(sigma, rel=0.08)


def test_a_clean_drawing_has_no_noise_and_is_left_alone():
    drawing = 255 * data.horse().astype(np.uint8)[None]
    assert estimate_noise(drawing)[0] == 0
    np.testing.assert_allclose(denoise(drawing), drawing, atol=1e-4)


@given(images, st.floats(0, 60))
def test_edges_are_scipys_gradient_at_the_zero_crossings_of_its_laplacian(image, threshold):
    grey = image.astype(np.float32)
    laplacian = np.pad(ndimage.laplace(grey), 1, "edge")
    slope = np.hypot(ndimage.sobel(grey, 0), ndimage.sobel(grey, 1)) / 8
    expected = np.zeros_like(grey)
    for y, x in np.ndindex(grey.shape):
        for before, here, after in laplacian[y : y + 3, x + 1], laplacian[y + 1, x : x + 3]:
            nearer = any(here * other < 0 and abs(here) <= abs(other) for other in (before, after))
            if (nearer or (here == 0 and before * after < 0)) and slope[y, x] > threshold:
                expected[y, x] = slope[y, x]
    np.testing.assert_allclose(marr_hildreth(grey[None], threshold)[0], expected, rtol=1e-6)


def test_a_step_is_marked_where_it_is_and_only_above_the_threshold():
    step = np.float32([[[10, 10, 10, 50, 50, 50, 50, 70, 90, 90]]])
    assert marr_hildreth(step, 19).ravel().tolist() == [0, 0, 20, 20, 0, 0, 0, 20, 0, 0]
    assert not marr_hildreth(step, 20).any()
