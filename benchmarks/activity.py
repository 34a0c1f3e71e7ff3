"""Error on held-out people: howdah's nets beside the usual classifiers, on the very same windows.

python benchmarks/activity.py WISDM_2019 HAPT [--seeds 0 1 2] [--only TEXT]

Each window is scored alone, and the five folds' answers are pooled. Seconds are a fold's CPU time,
from packed windows to answers. The forest, the neighbours and the MLP get log FFT magnitudes.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from activity_folds import HAPT_BASIC, packed_folds, windows_of
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sktime.transformations.panel.rocket import MiniRocketMultivariate
from threadpoolctl import threadpool_limits

import howdah
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.activity.model import ActivityModel
from howdah.lib.storage import Location

Method = Callable[[ActivityDataset, int], np.ndarray]  # from a fold and a seed to its test windows' classes


def by_howdah(fold: ActivityDataset, seed: int, pretrained: bool = False, **options: Any) -> np.ndarray:
    with tempfile.TemporaryDirectory() as runs:
        if pretrained:
            options = {"from_": howdah.pretrain(fold.location, f"{runs}/stack", seed=seed, **options).model}
        model = howdah.train(fold.location, f"{runs}/run", seed=seed, **options).model
        samples = windows_of(fold, "test").samples
        return ActivityModel.load(Location.parse(model)).probabilities(samples).argmax(axis=1)


def on_spectra(make: Callable[[int], Any], fold: ActivityDataset, seed: int) -> np.ndarray:
    train, test = (windows_of(fold, split) for split in ("train", "test"))
    known, asked = (
        np.log1p(np.abs(np.fft.rfft(each.samples, axis=1))).reshape(len(each.samples), -1)
        for each in (train, test)
    )
    return make(seed).fit(known, train.labels).predict(asked)


def minirocket(fold: ActivityDataset, seed: int) -> np.ndarray:
    train, test = (windows_of(fold, split) for split in ("train", "test"))
    known, asked = (each.samples.transpose(0, 2, 1).astype(float) for each in (train, test))
    rocket = MiniRocketMultivariate(random_state=seed).fit(known)
    ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(alphas=np.logspace(-1, 5, 7)))
    return ridge.fit(rocket.transform(known).to_numpy(), train.labels).predict(
        rocket.transform(asked).to_numpy()
    )


METHODS: dict[str, Method] = {
    "howdah, default": by_howdah,
    "howdah, autoencoder stack on spectrograms": partial(by_howdah, pretrained=True, features="spectrogram"),
    "Random forest": partial(on_spectra, lambda seed: RandomForestClassifier(random_state=seed)),
    "5 nearest neighbours": partial(on_spectra, lambda _: KNeighborsClassifier()),
    "MLP (100)": partial(
        on_spectra, lambda seed: make_pipeline(StandardScaler(), MLPClassifier(random_state=seed))
    ),
    "MiniRocket": minirocket,
}


def compare(title: str, source: Path, activities: str | None, seeds: list[int], only: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        folds = list(packed_folds(source, activities, Path(folder)))
        truth = np.concatenate([windows_of(fold, "test").labels for fold in folds])
        print(f"{title}: {len(truth):,} windows, {len(folds[0].classes)} activities")
        for name, method in METHODS.items():
            if only not in name:
                continue
            started, own = time.process_time(), seeds if "howdah" in name else seeds[:1]
            answers = [np.concatenate([method(fold, seed) for fold in folds]) for seed in own]
            seconds = (time.process_time() - started) / len(own) / len(folds)
            errors = [(each != truth).mean() for each in answers]
            f1 = np.mean([f1_score(truth, each, average="macro") for each in answers])
            spread = f"{min(errors):.1%} to {max(errors):.1%}"
            print(f"  {name:<42} error {np.mean(errors):.1%} ({spread}), macro-F1 {f1:.3f}, {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wisdm", type=Path)
    parser.add_argument("hapt", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="the peers take the first")
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    numba.set_num_threads(1)
    with threadpool_limits(1):
        compare("WISDM 2019, A to E", arguments.wisdm, "A,B,C,D,E", arguments.seeds, arguments.only)
        compare("HAPT, basic", arguments.hapt, HAPT_BASIC, arguments.seeds, arguments.only)
        compare("WISDM 2019, all", arguments.wisdm, None, arguments.seeds, arguments.only)


if __name__ == "__main__":
    main()
