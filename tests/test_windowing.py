"""Windows against analytic signals and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly
from support.activity import GRAVITY, motion

from howdah.lib.activity import windowing
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.windowing import DUPLICATE, LEFT_OVER, TOO_SHORT, TOO_SPARSE
from howdah.lib.errors import HowdahError

GRID = np.arange(200) / 20
INNER = slice(8, -8)  # beyond the reach of a recording's mirrored ends


def cut(times, values=None, labels=None, **options):
    values = motion("Walking", times) if values is None else values
    return windowing.cut_windows(times, values, labels, WindowPreparation(), **options)


def clock(seconds, rate=20, start=0.0):
    return start + np.arange(round(seconds * rate)) / rate


def assert_is_walking(found, tolerance=0.02):
    expected = [motion("Walking", start + GRID) for start in found.starts]
    np.testing.assert_allclose(found.samples[:, INNER], np.array(expected)[:, INNER], atol=tolerance)


def tone(frequency, times):
    return np.stack([np.sin(2 * np.pi * frequency * times), times * 0 + GRAVITY, times * 0], axis=1)


@settings(max_examples=60)
@given(
    rate=st.floats(12, 400),
    ticks=st.sampled_from([1, 1e3, 1e6, 1e9]),
    gravity=st.sampled_from([1, GRAVITY, 1000]),
    start=st.sampled_from([-5, 0, 86_400.25, 1.7e9]),
)
def test_any_rate_and_units_give_the_same_windows(rate, ticks, gravity, start):
    times = clock(35, rate)
    found = cut((start + times) * ticks, motion("Walking", times) * (gravity / GRAVITY))
    np.testing.assert_allclose(found.starts - start, [0, 10, 20], atol=1e-6)
    np.testing.assert_allclose(found.ends - found.starts, 10, atol=1e-6)
    expected = motion("Walking", clock(30))
    np.testing.assert_allclose(found.samples.reshape(-1, 3)[16:], expected[16:], atol=0.03)
    assert found.dropped == {LEFT_OVER: pytest.approx(5 * rate, abs=1.5)}


def test_a_faster_source_is_filtered_as_scipy_does():
    values = np.random.default_rng(0).normal([0, GRAVITY, 0], [1, 2, 3], (1500, 3))
    expected = resample_poly(values, 2, 5)[200:400]
    error = cut(clock(30, 50), values).samples[1] - expected
    assert (error.std(axis=0) < 0.1 * expected.std(axis=0)).all()


@pytest.mark.parametrize("rate", [50, 200])
def test_what_is_too_fast_does_not_fold_back(rate):
    times = clock(30, rate)
    assert np.abs(cut(times, tone(13, times)).samples[1, :, 0]).max() < 0.01


def test_a_drifting_phase_does_not_dull_fast_motion():
    times = clock(31, 19.86)  # WISDM's rate
    np.testing.assert_allclose(cut(times, tone(7, times)).samples[1], tone(7, 10 + GRID), atol=0.015)


def test_the_rate_may_change_inside_a_window():
    times = np.concatenate([clock(15), clock(15, 100, 15)])
    hum = tone(33, times) * [1, 0, 0] * (times[:, None] > 15.5)
    found = cut(times, motion("Walking", times) + hum)
    assert len(found.starts) == 3
    errors = np.abs(found.samples[1] - motion("Walking", 10 + GRID)).max(axis=1)
    assert errors[:90].max() < 0.03 and errors[120:].max() < 0.03 and errors.max() < 0.4


def test_samples_on_the_grid_come_through_unchanged():
    values = np.random.default_rng(1).normal([0, GRAVITY, 0], 2, (400, 3)).astype(np.float32)
    np.testing.assert_array_equal(cut(clock(20), values).samples, values.reshape(2, 200, 3))


@settings(max_examples=30)
@given(rate=st.sampled_from([20, 25, 50, 100]), seed=st.integers(0, 1000))
def test_ten_seconds_with_jitter_give_one_window(rate, seed):
    times = clock(10, rate) + np.random.default_rng(seed).uniform(-0.1, 0.1, 10 * rate) / rate
    found = cut(times)
    assert len(found.starts) == 1
    assert_is_walking(found, 0.15)


@pytest.mark.parametrize("rows", [0, 1, 2, 199])
def test_too_few_samples_give_no_window(rows):
    found = cut(np.arange(rows) / 20)
    assert found.samples.shape == (0, 200, 3)
    assert found.dropped == ({TOO_SHORT: rows} if rows else {})


def test_gaps_and_labels_break_windows_but_a_few_lost_samples_do_not():
    times = np.concatenate([np.delete(clock(25), [50, 51]), clock(27, start=26)])
    labels = np.select([times < 38, times < 42], [3, 1], -1).astype(np.int32)
    found = cut(times, labels=labels)
    assert found.starts.tolist() == [0, 10, 26, 42]
    assert found.labels.tolist() == [3, 3, 3, -1]
    assert found.dropped == {LEFT_OVER: 100 + 40 + 20, TOO_SHORT: 80}


def swapped(rows, random):
    return np.argsort(rows + random.uniform(0, 4, len(rows)))


@pytest.mark.parametrize(
    "disorder",
    [
        lambda rows, _: rows[::-1],
        lambda rows, random: random.permutation(rows),
        swapped,
        lambda rows, _: np.roll(rows, 250),
        lambda rows, _: rows.repeat(2),
        lambda rows, _: np.tile(rows, 2),
        lambda rows, random: np.sort(np.append(rows, random.choice(rows, 40))),
    ],
    ids=["newest first", "shuffled", "swapped", "halves exchanged", "doubled", "twice over", "some doubled"],
)
def test_the_order_of_rows_and_copies_of_them_change_nothing(disorder):
    times = clock(30, start=500)
    rows = disorder(np.arange(600), np.random.default_rng(0))
    found = cut(times[rows])
    np.testing.assert_array_equal(found.samples, motion("Walking", times).reshape(3, 200, 3))
    assert found.dropped == ({DUPLICATE: len(rows) - 600} if len(rows) > 600 else {})


def test_recordings_that_overlap_in_time_are_not_mixed():
    first, second = clock(20), clock(20, start=3.01)
    values = np.concatenate([motion("Jogging", first), motion("Sitting", second)])
    found = cut(np.concatenate([first, second]), values)
    np.testing.assert_allclose(found.starts, [0, 10, 3.01, 13.01])
    np.testing.assert_array_equal(found.samples.reshape(-1, 3), values)


def test_a_stray_row_with_no_time_does_not_break_a_recording():
    times = clock(10, start=9000)
    found = cut(np.insert(times, 77, 0), np.insert(motion("Walking", times), 77, 0, axis=0))
    assert (found.starts.tolist(), found.dropped) == ([9000], {TOO_SHORT: 1})


@pytest.mark.parametrize(("batch", "apart"), [(50, 0), (10, 0), (10, 1e-4)])
def test_rows_stamped_in_batches_are_spread_out(batch, apart):
    times = np.concatenate([clock(20, 50), clock(10, 50, 23)])
    found = cut(times[::batch].repeat(batch) + np.arange(1500) % batch * apart, motion("Walking", times))
    np.testing.assert_allclose(found.starts, [0, 10, 23])
    assert_is_walking(found)


def test_equal_readings_under_a_coarse_clock_are_no_duplicates():
    values = np.random.default_rng(0).integers(0, 2, (500, 3)) / 64 + [0, 0, 1]
    found = cut(np.arange(500.0) // 50, values)
    assert (len(found.starts), found.dropped) == (1, {})


def test_a_slow_stretch_gives_no_window():
    found = cut(np.concatenate([clock(20), clock(20, 4, 20)]))
    assert found.starts.tolist() == [0, 10]
    assert sum(found.dropped.values()) == 80 and TOO_SPARSE in found.dropped


def test_shifted_windows_lie_between_the_plain_ones():
    found = cut(clock(26), shifts=2)
    assert (found.starts.tolist(), found.is_shifted.tolist()) == ([0, 5, 10, 15], [False, True] * 2)
    assert_is_walking(found)


@pytest.mark.parametrize(
    ("times", "words"),
    [(clock(600, 1), "1 Hz.*--time-unit"), (clock(60, 5) * 1000, "5 Hz"), (np.ones(300), "same time")],
)
def test_a_hopeless_clock_is_refused(times, words):
    with pytest.raises(HowdahError, match=words):
        cut(times)


def test_a_named_time_unit_is_believed():
    times = clock(10, 1000)
    assert_is_walking(cut(np.arange(10_000.0), motion("Walking", times), time_unit="ms"))


@pytest.mark.parametrize("offset", [0, 1])
def test_data_without_gravity_needs_its_unit_named(offset):
    times = clock(30)
    values = motion("Jogging", times)
    values += [offset, 0, 0] - values.mean(axis=0)
    with pytest.raises(HowdahError, match="--unit"):
        cut(times, values)
    np.testing.assert_allclose(cut(times, values, unit="g").samples[0], values[:200] * GRAVITY, rtol=1e-6)
