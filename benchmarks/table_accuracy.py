"""Error and time on tables: `train` and `evolve` against scikit-learn, on the very same splits.

python benchmarks/table_accuracy.py FOLDER [--seeds 0 1 2] [--tables beijing adult] [--only TEXT]

FOLDER holds beijing-pm25.csv and adult.data. howdah's seconds are those of the whole command, from the raw
file to the score. scikit-learn is handed the scaled inputs and one thread, which is its fastest here, and
only `fit` is timed. It also trains on the validation rows: 90% of the table against howdah's 80%.
"""

import argparse
import logging
import statistics
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measuring import measure
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import howdah
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import TableDataset, load_rows

MLP, TRAIN = "scikit-learn MLP (100)", "howdah train"
COMMANDS = {
    TRAIN: ["train"],
    "howdah evolve": ["evolve"],
    "howdah evolve, no gradient steps": ["evolve", "--gradient-steps=0"],
}


class Table(NamedTuple):
    file: str
    options: dict[str, str]
    score: str


TABLES = {
    "beijing": Table("beijing-pm25.csv", {"target": "pm2.5", "drop": "No"}, "rmse"),
    "adult": Table("adult.data", {"target": "last"}, "accuracy"),
}


def peers(dataset: TableDataset, seed: int) -> dict[str, Any]:
    if dataset.classes:
        return {"logistic regression": LogisticRegression(), MLP: MLPClassifier(random_state=seed)}
    scaled = TransformedTargetRegressor(MLPRegressor(random_state=seed), transformer=StandardScaler())
    return {
        "linear regression": LinearRegression(),
        MLP: MLPRegressor(random_state=seed),
        f"{MLP}, scaled target": scaled,
    }


def rows(dataset: TableDataset, *splits: str) -> tuple[np.ndarray, np.ndarray]:
    """Targets are class numbers, or in their own units."""
    shards = [load_rows(dataset, shard) for split in splits for shard in dataset.splits[split]]
    inputs, targets = map(np.concatenate, zip(*shards, strict=True))
    if dataset.classes:
        return inputs, targets.astype(int)
    return inputs, targets * dataset.preparation.target_deviation + dataset.preparation.target_mean


def trials(source: Path, table: Table, seed: int, only: str) -> Iterator[tuple[str, float, float]]:
    """Each method's name, test score and seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        packed = howdah.pack_table(source, Path(scratch, "data"), seed=seed, **table.options)
        dataset = TableDataset.open(Location.parse(packed.dataset))
        training, (inputs, targets) = rows(dataset, "train", "validation"), rows(dataset, "test")
        score = accuracy_score if dataset.classes else root_mean_squared_error
        for name, peer in peers(dataset, seed).items():
            if only in name:
                with threadpool_limits(1):
                    started = time.perf_counter()
                    peer.fit(*training)
                    seconds = time.perf_counter() - started
                yield name, score(targets, peer.predict(inputs)), seconds
        flags = [f"--{name}={value}" for name, value in (table.options | {"seed": seed}).items()]
        for name, (command, *more) in COMMANDS.items():
            if only in name:
                run = measure(command, source, Path(scratch, name), *flags, *more)
                if TableDataset.open(Location.parse(Path(scratch, name, "data"))).digest != dataset.digest:
                    raise SystemExit(f"{name} split the rows otherwise than its peers.")
                yield name, run.result[table.score], run.seconds


def report(table: Table, results: dict[str, list[tuple[float, float]]]) -> None:
    print(f"\n{table.file}: test {table.score} on each split, its mean, and the median seconds")
    medians = {}
    for name, outcomes in results.items():
        scores, seconds = zip(*outcomes, strict=True)
        medians[name] = statistics.median(seconds)
        cells = "".join(f"{score:9.4g}" for score in (*scores, statistics.mean(scores)))
        print(f"{name:40}{cells}{medians[name]:8.2f} s")
    for name in [name for name in medians if name.startswith(MLP) and TRAIN in medians]:
        print(f"{TRAIN} is {medians[name] / medians[TRAIN]:.1f}× as fast as {name}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=[*TABLES])
    parser.add_argument("--only", default="", help="Run just the methods whose names hold this text.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    logging.getLogger("howdah").setLevel(logging.ERROR)
    for table in (TABLES[name] for name in arguments.tables):
        results = defaultdict(list)
        for seed in arguments.seeds:
            for name, score, seconds in trials(arguments.folder / table.file, table, seed, arguments.only):
                results[name].append((score, seconds))
        report(table, results)


if __name__ == "__main__":
    main()
