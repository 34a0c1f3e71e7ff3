"""The population's kernel, against a float64 loop over one individual and one layer at a time."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import expit, logsumexp

from howdah.lib.cpu import features
from howdah.lib.dense.net import ACTIVATIONS, DenseNet
from howdah.lib.evolution.fitness import ROW_BLOCK, SHARING_ROWS, error_sums, shared_units

FUNCTIONS = {"sigmoid": expit, "tanh": np.tanh, "relu": lambda z: z.clip(0)}


class Job(NamedTuple):
    net: DenseNet
    population: np.ndarray
    inputs: np.ndarray
    targets: np.ndarray
    classify: bool

    def on(self, rows):
        return self._replace(inputs=self.inputs[rows], targets=self.targets[rows])


def make_job(widths, activation, rows, count=3, seed=0):
    net, random = DenseNet(widths, activation), np.random.default_rng(seed)
    population = net.initial(random, count) + 0.2 * random.standard_normal((count, net.size), np.float32)
    inputs, classify = random.standard_normal((rows, widths[0]), np.float32), widths[-1] > 1
    targets = random.integers(widths[-1], size=rows) if classify else random.normal(size=rows)
    return Job(net, population, inputs, targets.astype(np.float32), classify)


jobs = st.builds(
    make_job,
    widths=st.lists(st.just(1) | st.integers(1, 35), min_size=2, max_size=6).map(tuple),
    activation=st.sampled_from(ACTIVATIONS),
    rows=st.integers(0, 2 * ROW_BLOCK + 40),
    count=st.integers(1, 5),
    seed=st.integers(0, 1000),
)


def slow_sums(net, population, inputs, targets, classify):
    sums = []
    for genes in population.astype(float):
        values = inputs.astype(float)
        for before, after in pairwise(net.widths):
            matrix, bias, genes = np.split(genes, [before * after, (before + 1) * after])
            z = values @ matrix.reshape(before, after) + bias
            values = FUNCTIONS[net.activation](z)
        if classify:
            sums.append(sum(logsumexp(z, axis=1) - z[range(len(z)), targets.astype(int)]))
        else:
            sums.append(sum((z[:, 0] - targets) ** 2))
    return sums


@settings(max_examples=100)
@given(jobs)
@example(make_job((108, 128, 64, 2), "relu", 70))
@example(make_job((3, 15, 300), "tanh", 33))
def test_sums_match_a_float64_loop(job):
    np.testing.assert_allclose(error_sums(*job), slow_sums(*job), rtol=2e-5, atol=2e-5)


@settings(max_examples=50)
@given(jobs, st.lists(st.integers(0, 2 * ROW_BLOCK), max_size=5))
def test_rows_divided_anywhere_among_threads_add_up_to_the_serial_sum_exactly(job, cuts):
    shares = np.split(np.random.default_rng(0).permutation(len(job.inputs)), sorted(cuts))
    with ThreadPoolExecutor(3) as pool:
        parts = pool.map(lambda rows: error_sums(*job.on(rows)), shares)
    assert sum(parts).tolist() == error_sums(*job).tolist()


@settings(max_examples=30)
@given(jobs)
def test_an_individual_scores_the_same_alone(job):
    alone = [error_sums(*job._replace(population=genes[None]))[0] for genes in job.population]
    assert error_sums(*job).tolist() == alone


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_activations_are_right_to_a_millionth_however_far_out(activation):
    z = np.concatenate([np.linspace(-20, 20, 4001), [-1e18, -1e3, -1e-30, 1e-30, 1e3, 1e18]])
    # The hidden unit's bias is z, and the output is 1024 times the unit, which keeps it clear of the grid.
    population = np.stack([0 * z, z, 0 * z + 1024, 0 * z], axis=1)
    sums = error_sums(DenseNet((1, 1, 1), activation), population, np.zeros((1, 1)), np.full(1, -1024), False)
    np.testing.assert_allclose(np.sqrt(sums) / 1024 - 1, FUNCTIONS[activation](z), rtol=0, atol=1.5e-6)


def test_cross_entropy_is_right_for_any_gap_between_the_classes():
    gaps = np.concatenate([np.linspace(-30, 30, 2001), [-1e15, -200, 200, 1e15]]).astype(np.float32)
    population = np.stack([0 * gaps, 0 * gaps, 0 * gaps, gaps], axis=1)
    sums = error_sums(DenseNet((1, 2), "relu"), population, np.zeros((1, 1)), np.zeros(1), True)
    np.testing.assert_allclose(sums, np.logaddexp(0, gaps.astype(float)), rtol=2e-7, atol=3e-7)
    assert sums.min() == 0


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("broken", [np.nan, np.inf, -np.inf, 1e30, -1e30])
def test_any_broken_gene_scores_worst_and_spoils_no_neighbour(activation, outputs, broken):
    job = make_job((2, 5, 3, outputs), activation, rows=19, count=1)
    population = np.repeat(job.population, 2 * job.net.size, axis=0)
    np.fill_diagonal(population[1::2], broken)
    sums = error_sums(*job._replace(population=population))
    assert (sums[1::2] == np.inf).all()
    assert (sums[::2] == error_sums(*job)).all() and np.isfinite(sums[0])


@pytest.mark.parametrize("outputs", [1, 3])
def test_outputs_that_overflow_score_worst(outputs):
    job = make_job((4, 9, 9, outputs), "relu", rows=40, count=20)
    assert (error_sums(*job._replace(population=job.population * 1e15)) == np.inf).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_unreadable_row_is_not_hidden(activation):
    job = make_job((4, 9, 3), activation, rows=40)
    assert (error_sums(*job._replace(targets=np.r_[job.targets[1:], 3])) == np.inf).all()
    job.inputs[37, 2] = np.nan
    assert (error_sums(*job) == np.inf).all()


def test_arrays_may_be_strided_but_must_fit_the_net():
    job = make_job((4, 9, 1), "relu", rows=40)
    strided = job.on(slice(None, None, -2))._replace(population=np.asfortranarray(job.population))
    np.testing.assert_allclose(error_sums(*strided), slow_sums(*strided), rtol=1e-5)
    assert error_sums(*job._replace(population=job.population[:0])).shape == (0,)
    for name in "population", "inputs", "targets":
        with pytest.raises(ValueError, match="do not fit"):
            error_sums(*job._replace(**{name: getattr(job, name)[..., 1:]}))


ELSEWHERE = """
import json, pickle, sys
from howdah.lib.evolution.fitness import error_sums
print(json.dumps([error_sums(*job).tolist() for job in pickle.load(sys.stdin.buffer)]))
assert "torch" not in sys.modules
"""


@pytest.mark.parametrize(("name", "allowed"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")])
def test_narrower_vectors_agree_and_need_no_pytorch(name, allowed):
    if allowed and not {"avx2", "fma"} <= features():
        pytest.skip("this processor has no AVX2")
    cases = relatives((5, 15, 6, 1), "sigmoid", 0), make_job((11, 7, 15), "relu", 29, count=8)
    cases[1].population[1, -1] = np.nan
    printed = subprocess.check_output(
        [sys.executable, "-c", ELSEWHERE],
        input=pickle.dumps([tuple(job) for job in cases]),
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": allowed},
    )
    # With fused multiply-adds on both sides, every bit is the same.
    np.testing.assert_allclose(
        json.loads(printed), [error_sums(*job) for job in cases], rtol=0 if allowed else 1e-6
    )


def relatives(widths, activation, seed):
    """Eight individuals, each of whose first-layer units comes whole from one of three ancestors."""
    job = make_job(widths, activation, SHARING_ROWS + 21, count=8, seed=seed)
    first = job.population[:, : (widths[0] + 1) * widths[1]]
    ancestors = np.random.default_rng(seed).integers(3, size=(8, widths[1]))
    first[:] = np.take_along_axis(first, np.tile(ancestors, widths[0] + 1), axis=0)
    return job


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 20), min_size=2, max_size=4),
    st.sampled_from([(1, "sigmoid"), (3, "relu")]),
    st.integers(0, 99),
)
def test_units_that_relatives_share_change_no_bit(widths, kind, seed):
    job = relatives((*widths, kind[0]), kind[1], seed)
    job.population[5, 0] = np.nan
    assert shared_units(job.net, job.population).count <= 3 * widths[1] + 1
    alone = [error_sums(*job._replace(population=genes[None]))[0] for genes in job.population]
    assert error_sums(*job).tolist() == alone
    assert np.isfinite(alone).tolist() == [number != 5 for number in range(8)]


def test_units_that_differ_in_one_gene_are_told_apart():
    job = make_job((6, 5, 1), "sigmoid", SHARING_ROWS, count=1)
    job = job._replace(population=job.population + np.eye(job.net.size, dtype=np.float32))
    assert shared_units(job.net, job.population).count == 5 + 7 * 5
    np.testing.assert_allclose(error_sums(*job), slow_sums(*job), rtol=1e-5)
