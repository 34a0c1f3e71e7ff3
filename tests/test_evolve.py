import json
import shutil
import subprocess
from collections import defaultdict
from functools import cache
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logsumexp
from support.tables import rows_of, shared_table, write_csv
from support.training import checkpointed_round, command, run_command, wait_for

import howdah
from howdah.lib.dense.model import TableModel
from howdah.lib.evolution import rows as row_scoring
from howdah.lib.evolution.records import Island, Standing
from howdah.lib.rounds.checkpoints import Checkpoint
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import TableDataset
from howdah.mappers.evolve import Evolver

SMALL = {"islands": 3, "population": 9, "generations": 7, "steps_per_round": 3, "hidden": "5,4,3", "seed": 2}
METHODS = {
    "refined": SMALL | {"batch": 16, "gradient_steps": 2},
    "ring": SMALL | {"batch": 16, "gradient_steps": 0, "migration": "ring", "mutation_size": 0.5},
    "refined on all rows": SMALL | {"batch": 0, "gradient_steps": 2, "migration": "ring"},
    "published": SMALL | {"batch": 0, "gradient_steps": 0, "steps_per_round": 1, "activation": "sigmoid"},
}
REFINED = METHODS["refined"]
_names = count()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    x, y, noise = np.random.default_rng(0).normal(size=(3, 1500)).round(3)
    columns = {"x": x, "y": y, "value": 50 * x * y + noise, "side": np.where(x * y > 0, "same", "other")}
    return write_csv(tmp_path_factory.mktemp("raw") / "points, и\tmore.csv", columns)


@pytest.fixture(scope="module")
def tables(source):
    """By target. The training rows lie in several shards."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("howdah.drivers.pack_table_plan.rows_in_shard", lambda *_: 450)
        for target, drop in (("value", "side"), ("side", "value")):
            howdah.pack_table(source, source.parent / target, target=target, drop=drop)
    return {target: source.parent / target for target in ("value", "side")}


@pytest.fixture(scope="module")
def evolve(tables, tmp_path_factory):
    def run(target="value", **options):
        return howdah.evolve(tables[target], tmp_path_factory.mktemp("run"), **{"runner": "inline"} | options)

    return run


@pytest.fixture(scope="module")
def usual(evolve):
    return cache(lambda method: evolve(**METHODS[method]))


@pytest.fixture
def turns(monkeypatch):
    """(worker, standing, island before, island after) for each turn of the mapper."""
    seen, run = [], Evolver.__call__

    def watched(self, assignment):
        result = run(self, assignment)
        islands = [
            Island.unpack(each) if len(each) else None for each in (assignment.private, result.private)
        ]
        seen.append((assignment.worker, Standing.unpack(assignment.shared), *islands))
        return result

    monkeypatch.setattr(Evolver, "__call__", watched)
    return seen


def metrics(result):
    return [
        json.loads(line) for line in Path(result.model).with_name("metrics.jsonl").read_text().splitlines()
    ]


def brute_force(result, table, split="train"):
    """A function from genes to their mean loss, in float64."""
    net = TableModel.load(Location.parse(result.model)).net
    _, inputs, targets = rows_of(TableDataset.open(Location.parse(table)), split)

    def loss(genes):
        values, left = inputs.astype(float), genes.astype(float)
        for number, (ins, outs) in enumerate(pairwise(net.widths)):
            if number:
                values = expit(values) if net.activation == "sigmoid" else np.maximum(values, 0)
            matrix, bias, left = np.split(left, [ins * outs, (ins + 1) * outs])
            values = values @ matrix.reshape(ins, outs) + bias
        if net.widths[-1] == 1:
            return np.mean((values[:, 0] - targets) ** 2)
        return np.mean(logsumexp(values, axis=1) - values[range(len(values)), targets.astype(int)])

    return loss


def weights(result):
    return TableModel.load(Location.parse(result.model)).weights


def test_a_table_in_and_a_model_out(source, tmp_path):
    run = tmp_path / "my run, 走\t%20#"
    result = run_command("evolve", source, run, target="side", drop="value", runner="local", generations=12)
    assert result["accuracy"] > 0.93
    assert result["macro_f1"] == howdah.evaluate(run, run / "data").macro_f1
    assert (result["records"], result["skipped"], result["rmse"]) == (1200, 0, None)
    assert result["digest"] == TableModel.load(Location.parse(result["model"])).digest
    records = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [record["round"] for record in records] == list(range(1, result["rounds"] + 1))
    assert (records[-1]["generations"], records[-1]["best_fitness"]) == (12, result["fitness"])


def test_selection_alone_learns_what_no_line_can(evolve):
    # The product's deviation is 50, and that is also the error of the best line.
    assert evolve(gradient_steps=0, islands=2, population=40, generations=300).rmse < 15


@pytest.mark.parametrize(("gradient_steps", "most"), [(None, 52), (0, 68)])
def test_the_defaults_fit_beijing(tmp_path, gradient_steps, most):
    table, options = shared_table("tables/beijing-pm25.csv"), {"target": "pm2.5", "drop": "No"}
    assert howdah.evolve(table, tmp_path, gradient_steps=gradient_steps, **options).rmse < most


def test_the_defaults_classify_adult(tmp_path):
    assert howdah.evolve(shared_table("tables/adult.data"), tmp_path, target="last").accuracy >= 0.85


def test_a_run_resumes_with_a_batch_that_its_plan_took_for_all_rows(tables, tmp_path):
    options = {"batch": 100_000, "generations": 2, "runner": "inline"}
    first = howdah.evolve(tables["value"], tmp_path, **options)
    assert howdah.evolve(tables["value"], tmp_path, **options).digest == first.digest


def test_lung_cancer_works_as_it_is_and_starts_no_task(tmp_path, monkeypatch):
    monkeypatch.setattr("howdah.jobs.runners.local.LocalRunner.__init__", None)
    result = howdah.evolve(shared_table("tables/lung-cancer.data"), tmp_path, target=1)
    assert result.fitness < np.log(3) / 4


@pytest.mark.parametrize("target", ["value", "side"])
@pytest.mark.parametrize("method", METHODS)
def test_the_reported_best_is_the_best_by_brute_force(evolve, tables, turns, monkeypatch, method, target):
    scored, error_sums = [], row_scoring.error_sums

    def watched(net, population, inputs, *rest):
        if len(inputs) > 150:  # neither a batch nor the validation rows
            scored.extend(population.copy())
        return error_sums(net, population, inputs, *rest)

    monkeypatch.setattr(row_scoring, "error_sums", watched)
    result = evolve(target, **METHODS[method])
    loss = brute_force(result, tables[target])
    survivors = [genes for *_, island in turns[-3:] for genes in island.population]
    champions = [genes for _, standing, *_ in turns[3:] for genes in standing.champions]
    everyone = np.unique(scored + survivors + champions, axis=0)
    if not METHODS[method]["batch"]:
        assert len(everyone) > 0.8 * 3 * 8 * 7
    assert result.fitness == pytest.approx(loss(weights(result)), rel=1e-5)
    assert result.fitness == pytest.approx(min(map(loss, everyone)), rel=1e-5)
    rounds = metrics(result)
    assert [r["best_fitness"] for r in rounds] == list(
        np.minimum.accumulate([r["round_fitness"] for r in rounds])
    )


@pytest.mark.parametrize("batch", [0, 16])
@pytest.mark.parametrize("migration", ["best", "ring"])
def test_migrants_reach_their_islands(evolve, turns, monkeypatch, migration, batch):
    monkeypatch.setattr("howdah.mappers.evolve.breed", lambda population, fitness, *_: (population, fitness))
    evolve(**SMALL | {"gradient_steps": 0, "batch": batch, "migration": migration})
    for number, standing, before, after in turns[3:6]:
        donor = standing.fitness.min(axis=1).argmin() if migration == "best" else number - 1
        expected = before.population.copy()
        expected[before.fitness.argmin() if migration == "best" else before.fitness.argmax()] = (
            standing.champions[donor]
        )
        assert (after.population == expected).all()


def test_elites_are_scored_again_on_each_batch(evolve, turns):
    evolve(**METHODS["ring"] | {"steps_per_round": 1, "islands": 1})
    for *_, before, after in turns[1:]:
        (same,) = np.nonzero((before.population == after.population[0]).all(axis=1))
        assert np.isfinite(after.fitness).all()
        assert after.fitness[0] not in before.fitness[same]
    assert len(turns) == 7


@pytest.mark.parametrize("shares", [2, 7])
@pytest.mark.parametrize("method", METHODS)
def test_fitness_over_divided_rows_is_serial_fitness(evolve, usual, method, shares):
    divided = evolve(row_shares=shares, **METHODS[method])
    assert divided.digest == usual(method).digest
    assert metrics(divided) == metrics(usual(method))


def test_a_table_that_outgrows_a_task_is_divided_unasked(evolve, usual, monkeypatch):
    loads, load_rows = defaultdict(int), row_scoring.load_rows

    def counted(dataset, shard):
        loads[shard.name] += 1
        return load_rows(dataset, shard)

    monkeypatch.setattr(row_scoring, "load_rows", counted)
    for module in ("rows", "defaults"):
        monkeypatch.setattr(f"howdah.lib.evolution.{module}.KEPT_BYTES", 5000)  # one shard
    result = evolve(**REFINED)
    assert json.loads(Path(result.model).with_name("settings.json").read_text())["plan"]["row_shares"] == 6
    assert result.digest == usual("refined").digest
    assert (len(loads), sum(times == 1 for times in loads.values())) == (4, 1)


@pytest.mark.parametrize(
    "how",
    [
        {"rounds": "jobs"},
        {"runner": "local", "workers": 1, "threads": 2},
        {"runner": "local", "workers": 5, "row_shares": 4, "checkpoint_seconds": 0},
        {"runner": "local", "workers": 2, "row_shares": 2, "rounds": "jobs"},
    ],
    ids=str,
)
def test_the_digest_does_not_depend_on_how_it_runs(evolve, usual, how):
    assert evolve(**REFINED | how).digest == usual("refined").digest


def test_the_digest_is_the_same_on_hadoop(tables, usual, hdfs_folder):
    for file in [file for file in tables["value"].rglob("*") if file.is_file()]:
        copy = hdfs_folder / "data" / file.relative_to(tables["value"]).as_posix()
        copy.parent.make_folder()
        copy.write(file.read_bytes())
    options = REFINED | {"runner": "hadoop", "workers": 2, "row_shares": 2}
    assert (
        howdah.evolve(hdfs_folder / "data", hdfs_folder / "run", **options).digest == usual("refined").digest
    )


@pytest.mark.parametrize("change", [{"seed": 3}, {"islands": 2}, {"gradient_steps": 0}], ids=str)
def test_the_digest_follows_the_settings(evolve, usual, change):
    assert evolve(**REFINED | change).digest != usual("refined").digest


def test_a_killed_run_resumes_from_its_islands_to_the_same_digest(evolve, tables, tmp_path, monkeypatch):
    options, run = REFINED | {"generations": 150, "row_shares": 2}, Location.parse(tmp_path)
    with subprocess.Popen(command("evolve", tables["value"], run, rounds="jobs", **options)) as driver:
        wait_for(lambda: checkpointed_round(run) >= 3 or driver.poll() is not None)
        driver.kill()
    assert not (tmp_path / "model.safetensors").exists()
    checkpoint = Checkpoint(run / "checkpoints" / f"{checkpointed_round(run):08}")
    islands = [Island.unpack(checkpoint.private(checkpoint.position(), worker)) for worker in range(3)]
    assert len({each.crossover for each in islands}) == len({each.mutation for each in islands}) == 3
    monkeypatch.setattr("howdah.lib.rounds.lease.EXPIRY_SECONDS", 0)
    monkeypatch.setattr(Evolver, "_found", None)
    resumed = howdah.evolve(tables["value"], run, runner="inline", workers=2, **options)
    monkeypatch.undo()
    assert resumed.digest == evolve(**options).digest


@pytest.mark.parametrize("shares", [1, 2])
def test_the_target_fitness_stops_a_run_and_everyone_is_scored(evolve, tables, turns, shares):
    options = REFINED | {"generations": 60, "hidden": "8", "row_shares": shares}
    whole = metrics(evolve(**options))
    stopped = evolve(target_fitness=whole[4]["best_fitness"], **options)
    assert (stopped.stopped_by, stopped.rounds, stopped.generations) == ("target_fitness", 5, 15)
    assert metrics(stopped)[:4] == whole[:4]
    survivors = [genes for *_, island in turns[-3:] for genes in island.population]
    assert stopped.fitness == pytest.approx(
        min(map(brute_force(stopped, tables["value"]), survivors)), rel=1e-5
    )
    _, standing, *_ = turns[-1]
    assert standing.stop


def test_patience_watches_the_validation_rows(evolve, tables):
    options = METHODS["published"] | {"generations": 40, "mutation_size": 1}
    whole = evolve(**options)
    losses = [record["validation_loss"] for record in metrics(whole)]
    assert losses[-1] == pytest.approx(
        brute_force(whole, tables["value"], "validation")(weights(whole)), rel=1e-5
    )
    expected = next(done for done in range(1, 40) if done - 1 - np.argmin(losses[:done]) == 3)
    stopped = evolve(patience=3, **options)
    assert (stopped.stopped_by, stopped.rounds) == ("patience", expected)


def test_the_model_is_made_without_the_test_rows(tables, usual, tmp_path):
    shutil.rmtree(shutil.copytree(tables["value"], tmp_path / "data") / "test")
    with pytest.raises(howdah.HowdahError, match="test"):
        howdah.evolve(tmp_path / "data", tmp_path / "run", patience=5, **REFINED)
    assert TableModel.load(Location.parse(tmp_path / "run")).digest == usual("refined").digest


@pytest.mark.parametrize(
    "options",
    [
        {"islands": 1, "population": 2, "generations": 1, "hidden": "none"},
        {"hidden": [3] * 12, "activation": "tanh", "batch": 1, "crossover": 1, "mutation": 1},
        {"batch": 5000, "crossover": 0, "mutation": 0, "steps_per_round": 100},
    ],
    ids=str,
)
def test_extreme_settings_give_a_model(evolve, options):
    assert np.isfinite(evolve(**REFINED | options).rmse)


def test_a_finished_run_is_reported_again_and_other_settings_are_refused(tables, usual):
    run, data = Path(usual("refined").model).parent, tables["value"]
    assert howdah.evolve(data, run, workers=7, threads=2, **REFINED).digest == usual("refined").digest
    with pytest.raises(howdah.HowdahError, match="--islands 3, not --islands 2"):
        howdah.evolve(data, run, **REFINED | {"islands": 2})
    with pytest.raises(howdah.HowdahError, match="begun by `howdah evolve`"):
        howdah.train(data, run)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"population": 1}, "--population must be at least 2"),
        ({"mutation": 1.5}, "--mutation must be at most 1"),
        ({"population": 100_000, "hidden": "999"}, "genes, and the limit is 250,000,000"),
        ({"epochs": 3}, "no option 'epochs'"),
    ],
)
def test_bad_settings_get_one_sentence_and_leave_nothing(tables, tmp_path, options, words):
    with pytest.raises(howdah.HowdahError, match=words):
        howdah.evolve(tables["value"], tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_an_individual_that_gradients_ruin_is_merely_unfit(evolve):
    deep = {"hidden": [8] * 40, "population": 2, "generations": 3, "rate": 100, "islands": 1}
    assert np.isfinite(evolve(**REFINED | deep | {"steps_per_round": 1}).fitness)
