"""How often one recording gets the same activity at 20 and 50 Hz, in any units.

python benchmarks/activity_rates.py WISDM_2019 HAPT

The model has not seen the people. HAPT was recorded at 50 Hz: SciPy makes its 20 Hz form, once with a filter
and once by bare interpolation, as a sensor without one would. WISDM is taken up to 50 Hz in two ways.
Each range is over g and m/s², with times in s, ms and ns.
"""

import sys
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from activity_folds import HAPT_BASIC, packed_folds
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.signal import resample_poly

import howdah

Recordings = dict[str, np.ndarray]  # (n, 3) in m/s², evenly spaced
GRAVITY = 9.80665
TICKS = {"s": 1, "ms": 1e3, "ns": 1e9}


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


def compare(title: str, model: str, own: Recordings, rate: int, others: dict[str, Callable]) -> None:
    reference = timeline(model, own, rate, GRAVITY, 1)
    forms = {"as recorded": (own, rate)}
    forms |= {name: ({k: make(v) for k, v in own.items()}, 70 - rate) for name, make in others.items()}
    for name, (recordings, its_rate) in forms.items():
        shares = [
            (
                timeline(model, recordings, its_rate, gravity, ticks).reindex(reference.index) == reference
            ).mean()
            for gravity, ticks in product((1, GRAVITY), TICKS.values())
        ]
        print(f"{title}, {len(reference):,} windows, {name}: {min(shares):.1%} to {max(shares):.1%}")


def first_fold(source: Path, activities: str, folder: Path) -> tuple[str, list[str]]:
    fold = next(packed_folds(source, activities, folder))
    return howdah.train(fold.location, folder / "run").model, fold.people["test"]


def main(wisdm: Path, hapt: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, people = first_fold(hapt, HAPT_BASIC, Path(folder, "hapt"))
        files = [file for person in people for file in hapt.rglob(f"acc_*user{int(person):02}.txt")]
        slower = {
            "20 Hz, filtered": lambda x: resample_poly(x, 2, 5, padtype="line"),
            "20 Hz, unfiltered": lambda x: CubicSpline(range(len(x)), x)(np.arange(0, len(x) - 1, 2.5)),
        }
        compare("HAPT", model, {file.stem: np.loadtxt(file) * GRAVITY for file in files}, 50, slower)

        model, people = first_fold(wisdm, "A,B,C,D,E", Path(folder, "wisdm"))
        files = [file for person in people for file in wisdm.rglob(f"data_{person}_accel_phone.txt")]
        rows = pd.concat(pd.read_csv(file, header=None, comment=";") for file in files)
        own = {
            f"{who}{what}": each[[3, 4, 5]].to_numpy()
            for (who, what), each in rows.groupby([0, 1])
            if what < "F"
        }
        # Less the mean, since the filter's ripple on gravity would outweigh a resting phone's motion.
        compare(
            "WISDM",
            model,
            own,
            20,
            {
                "50 Hz, band-limited": lambda x: resample_poly(x, 5, 2, padtype="mean"),
                "50 Hz, by straight lines": lambda x: make_interp_spline(range(len(x)), x, 1)(
                    np.arange(0, len(x) - 1, 0.4)
                ),
            },
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
