import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah.lib.screening.fci import close_pairs, reaching, survivors
from howdah.lib.screening.quadtree import keys_of, moments_at, thinned


def all_pairs(ours, theirs):
    """The definition, with nothing of howdah's."""
    (mx, sx), (my, sy) = ours.astype(float).T[:, :, None], theirs.astype(float).T[:, None, :]
    with np.errstate(invalid="ignore"):
        return np.where((sx == 0) | (sy == 0), 0, 2 * sx * sy / (sx**2 + sy**2 + (mx - my) ** 2))


def by_definition(moments, epsilon, support):
    close = all_pairs(moments, moments) >= epsilon
    np.fill_diagonal(close, False)
    return close.sum(axis=1) >= support


def cloud(count, seed=0):
    """Like the blocks of edge maps: a band over several octaves, with flat blocks and repeats."""
    random = np.random.default_rng(seed)
    deviations = random.lognormal(0, 1, count) * (random.random(count) > 0.1)
    moments = np.column_stack([deviations * random.uniform(0.05, 0.8, count), deviations]).astype(np.float32)
    return moments[random.integers(count, size=count)]


# Small whole numbers give flat blocks, twins and ties; the next floats above 1 give near ties.
VALUES = st.integers(0, 4) | st.integers(0, 3).map(lambda n: 1 + n * 2.0**-23) | st.floats(0, 256, width=32)
MOMENTS = st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=24).map(lambda m: np.array(m, np.float32))
EXTREMES = [1e-300, 1e-9, 0.8, 1 - 1e-14, np.nextafter(1, 0), 1.0]


@settings(max_examples=300)
@given(MOMENTS, st.integers(1, 5), st.sampled_from([7, 100, 100]), st.data())
def test_survivors_are_those_of_all_pairs(moments, support, most, data):
    values = all_pairs(moments, moments)
    ties = [
        each for value in np.unique(values[values > 0]) for each in (value, min(1, np.nextafter(value, 2)))
    ]
    epsilon = data.draw(st.sampled_from(ties + EXTREMES) | st.floats(1e-6, 1))
    assert np.array_equal(
        survivors(moments, epsilon, support, most), by_definition(moments, epsilon, support)
    )


def test_a_tie_survives_and_flat_blocks_never_do():
    moments = np.array([[3, 1], [3, 2], [3, 0], [3, 0], [0, 0]], np.float32)  # the first two: 2·2 / (1 + 4)
    assert survivors(moments, 0.8, 1).tolist() == [True, True, False, False, False]
    assert not survivors(moments, np.nextafter(0.8, 1), 1).any()


@pytest.mark.parametrize(("epsilon", "support"), [(0.9999, 2), (0.99, 30), (0.5, 1200), (1.0, 2)])
def test_thousands_of_blocks_in_memory_and_in_stretches(epsilon, support):
    class Bounded:
        def __len__(self):
            return len(moments)

        def __getitem__(self, rows):
            assert len(moments[rows]) <= 400
            return moments[rows]

    moments = cloud(2500)
    expected = by_definition(moments, epsilon, support)
    assert 0.1 < expected.mean() < 0.85
    assert np.array_equal(survivors(moments, epsilon, support), expected)
    assert np.array_equal(survivors(Bounded(), epsilon, support, most=400), expected)


def test_new_blocks_against_others():
    ours, theirs = cloud(500, 1), cloud(900, 2)
    expected = (all_pairs(ours, theirs) >= 0.999).any(axis=1)
    assert 0.1 < expected.mean() < 0.85
    assert np.array_equal(reaching(keys_of(ours), theirs, 0.999, 1), expected)


def test_the_pairs_are_those_of_the_definition():
    moments = cloud(1500)
    values = all_pairs(moments, moments)
    x, y, found = map(np.concatenate, zip(*close_pairs(moments, 0.99), strict=True))
    assert np.array_equal([x, y], np.nonzero(np.triu(values >= 0.99, 1)))
    assert np.array_equal(found, values[x, y])


def test_thinning_keeps_a_block_close_to_every_block():
    moments = cloud(3000)
    moments = moments[moments[:, 1] > 0]
    assert np.array_equal(
        np.unique(moments_at(thinned(keys_of(moments), 3000)), axis=0), np.unique(moments, axis=0)
    )
    few = moments_at(thinned(keys_of(moments), 800))
    assert 400 < len(few) <= 800
    assert all_pairs(moments, few).max(axis=1).min() > 0.98
