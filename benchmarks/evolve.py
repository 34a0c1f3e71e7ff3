"""`howdah evolve` as a whole command: two workers against one, and a table too small to share.

    python benchmarks/evolve.py workers [--rows 1200000]
    python benchmarks/evolve.py small lung-cancer.data

`workers` evolves on a made-up CSV with every default, so its times include start-up, packing and scoring.
`small` times the command, and then leaves each row out in turn, beside scikit-learn's logistic regression.
Evolution holds a fifth of the other rows out as usual, while the regression is fitted to all of them.
"""

import argparse
import csv
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from measuring import measure
from pyarrow.csv import write_csv

import howdah

INPUTS = 20
REPEATS = 3


def compare_workers(scratch: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(INPUTS, rows)).round(3)
    y = np.sin(x[0] * x[1]) + np.abs(x[2:8]).max(axis=0) + 0.1 * random.normal(size=rows)
    write_csv(
        pa.table({f"x{n}": column for n, column in enumerate(x)} | {"y": y.round(4)}), scratch / "large.csv"
    )
    (scratch / "few.csv").write_text("x,y\n" + "".join(f"{n},{n * n}\n" for n in range(50)))
    measure("evolve", scratch / "few.csv", scratch / "warm-up", "--target=y")
    print("| Workers | Seconds | RMSE | Largest task, MB | Digest |\n" + "|---" * 5 + "|")
    seconds = []
    for workers in (1, 2):
        arguments = scratch / "large.csv", scratch / f"run-{workers}", "--target=y", f"--workers={workers}"
        run = measure("evolve", *arguments, seconds_between_readings=1)
        seconds.append(run.seconds)
        print(
            f"| {workers} | {run.seconds:.1f} | {run.result['rmse']:.4f} | {run.task_mb:.0f} "
            f"| {run.result['digest']} |",
            flush=True,
        )
    print(f"\nTwo workers are {seconds[0] / seconds[1]:.2f}× as fast as one, on {rows:,} rows.")


def time_small(scratch: Path, table: Path) -> None:
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    cold, *warm = (
        measure("evolve", table, scratch / f"run-{n}", "--target=1").seconds for n in range(1 + REPEATS)
    )
    print(f"Whole command: {cold:.2f} s with a cold kernel cache, then {min(warm):.2f} to {max(warm):.2f} s.")


def cross_validate(scratch: Path, table: Path) -> None:
    cells = np.loadtxt(table, str, delimiter=",")
    labels, right = cells[:, 0], {"evolve": 0, "evolve --gradient-steps 0": 0, "logistic regression": 0}
    for row in range(len(cells)):
        others, folder = np.delete(cells, row, axis=0), scratch / f"fold-{row}"
        answers = (
            _evolved_answer(folder / "refined", others, cells[row]),
            _evolved_answer(folder / "pure", others, cells[row], gradient_steps=0),
            _logistic_answer(others, cells[row]),
        )
        for method, answer in zip(right, answers, strict=True):
            right[method] += answer == labels[row]
    right["the largest class"] = np.unique(labels, return_counts=True)[1].max()
    print("\n| Leave one out | Right |\n|---|---|")
    for method, count in right.items():
        print(f"| {method} | {count} of {len(cells)} |")


def _evolved_answer(folder: Path, others: np.ndarray, row: np.ndarray, **options: int) -> str:
    folder.mkdir(parents=True)
    header = ",".join(f"c{n}" for n in range(len(row)))
    for name, rows in (("others.csv", others), ("row.csv", row[None])):
        np.savetxt(folder / name, rows, "%s", ",", header=header, comments="")
    howdah.evolve(folder / "others.csv", folder / "run", target="c0", **options)
    howdah.predict(folder / "run", folder / "row.csv", folder / "answer.csv")
    with (folder / "answer.csv").open(newline="") as file:
        return next(csv.DictReader(file))["class"]


def _logistic_answer(others: np.ndarray, row: np.ndarray) -> str:
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    known, asked = (np.where(each == "?", "nan", each)[:, 1:].astype(float) for each in (others, row[None]))
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    return model.fit(known, others[:, 0]).predict(asked)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("workers").add_argument("--rows", type=int, default=1_200_000)
    parts.add_parser("small").add_argument("table", type=Path, help="No header, and the class first.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "workers":
            compare_workers(Path(scratch), arguments.rows)
        else:
            time_small(Path(scratch), arguments.table)
            cross_validate(Path(scratch), arguments.table)


if __name__ == "__main__":
    main()
