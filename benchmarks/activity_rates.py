"""How often one recording gets the same activity at 20 and 50 Hz, in any units.

python benchmarks/activity_rates.py WISDM_2019 HAPT

Each fold's model scores its held-out people. HAPT was recorded at 50 Hz: SciPy makes its 20 Hz form, once
with a filter and once by bare interpolation, as a sensor without one would. WISDM is taken up to 50 Hz in two
ways. Each range is over g and m/s², with times in s, ms and ns.
"""

import sys
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from activity_folds import HAPT_BASIC, packed_folds
from scipy.interpolate import make_interp_spline
from scipy.signal import resample_poly

import howdah

Recordings = dict[str, np.ndarray]  # (n, 3) in m/s², evenly spaced
GRAVITY = 9.80665
UNITS = list(product((1, GRAVITY), (1, 1e3, 1e9)))  # gravity, and ticks a second


def timeline(model: str, recordings: Recordings, rate: int, gravity: float, ticks: float) -> pd.Series:
    frames = [
        pd.DataFrame(values * gravity / GRAVITY, columns=[*"xyz"]).assign(
            user=name, time=(1.7e9 + np.arange(len(values)) / rate) * ticks
        )
        for name, values in recordings.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(frames).to_csv(f"{folder}/log.csv", index=False, float_format="%.6f")
        howdah.predict(model, f"{folder}/log.csv", f"{folder}/timeline.csv")
        rows = pd.read_csv(f"{folder}/timeline.csv")
    return rows.set_index(["person", rows.start.round()]).activity


def agreements(model: str, own: Recordings, rate: int, others: dict[str, Callable]) -> pd.DataFrame:
    """A row for each window, and a column for each form and unit."""
    reference = timeline(model, own, rate, GRAVITY, 1)
    forms = {"as recorded": (own, rate)}
    forms |= {name: ({k: make(v) for k, v in own.items()}, 70 - rate) for name, make in others.items()}
    return pd.DataFrame(
        {
            (name, units): timeline(model, *form, *units).reindex(reference.index) == reference
            for name, form in forms.items()
            for units in UNITS
        }
    )


def compare(source: Path, activities: str, read: Callable, rate: int, others: dict[str, Callable]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tables = []
        for number, fold in enumerate(packed_folds(source, activities, Path(folder))):
            model = howdah.train(fold.location, Path(folder, f"run{number}")).model
            own = {
                name: each for person in fold.people["test"] for name, each in read(source, person).items()
            }
            tables.append(agreements(model, own, rate, others))
    table = pd.concat(tables)
    for name, shares in table.mean().groupby(level=0, sort=False):
        print(f"{source.name}, {len(table):,} windows, {name}: {shares.min():.1%} to {shares.max():.1%}")


def hapt_recordings(source: Path, person: str) -> Recordings:
    return {file.stem: np.loadtxt(file) * GRAVITY for file in source.rglob(f"acc_*user{int(person):02}.txt")}


def wisdm_recordings(source: Path, person: str) -> Recordings:
    rows = pd.read_csv(next(source.rglob(f"data_{person}_accel_phone.txt")), header=None, comment=";")
    return {person + what: each[[3, 4, 5]].to_numpy() for what, each in rows.groupby(1) if what < "F"}


def interpolated(values: np.ndarray, step: float, degree: int) -> np.ndarray:
    return make_interp_spline(range(len(values)), values, degree)(np.arange(0, len(values) - 1, step))


def main(wisdm: Path, hapt: Path) -> None:
    slower = {
        "20 Hz, filtered": lambda x: resample_poly(x, 2, 5, padtype="line"),
        "20 Hz, unfiltered": lambda x: interpolated(x, 2.5, 3),
    }
    compare(hapt, HAPT_BASIC, hapt_recordings, 50, slower)
    faster = {
        # Less the mean, since the filter's ripple on gravity would outweigh a resting phone's motion.
        "50 Hz, band-limited": lambda x: resample_poly(x, 5, 2, padtype="mean"),
        "50 Hz, by straight lines": lambda x: interpolated(x, 0.4, 1),
    }
    compare(wisdm, "A,B,C,D,E", wisdm_recordings, 20, faster)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
