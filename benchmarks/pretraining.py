"""What pre-training is worth when only a few windows have labels.

python benchmarks/pretraining.py WISDM_2019 [--share 0.05] [--seeds 0 1 2 3 4] [--activities A,B,C,D,E]

In each fold, a random share of each activity's training windows keeps its labels. The seed draws those too.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from activity_folds import packed_folds, windows_of
from sklearn.model_selection import train_test_split

import howdah
from howdah.lib.activity.dataset import UNLABELLED_SPLIT, ActivityDataset, Windows, write_shard
from howdah.lib.activity.preparation import FEATURES
from howdah.lib.datasets.manifest import Shard
from howdah.lib.logs.readings import UNLABELLED
from howdah.lib.storage import Location


def with_few_labels(fold: ActivityDataset, share: float, seed: int, folder: Path) -> None:
    train = windows_of(fold, "train")
    rows = train_test_split(
        range(len(train.labels)), train_size=share, stratify=train.labels, random_state=seed
    )
    few, rest = (Windows(*(column[each] for column in train[:4])) for each in rows)
    rest.labels[:] = UNLABELLED
    splits = {"train": few, UNLABELLED_SPLIT: rest, "test": windows_of(fold, "test")}
    folder.mkdir()
    for name, windows in splits.items():
        with (folder / name).open("wb") as file:
            write_shard(file, windows)
    shards = {name: (Shard(name, len(each.labels)),) for name, each in splits.items()}
    counts = {
        name: tuple(int((each.labels == label).sum()) for label in range(len(fold.classes)))
        for name, each in splits.items()
    }
    replace(fold, location=Location.parse(folder), splits=shards, class_counts=counts).write_manifest()


def accuracies(fold: ActivityDataset, share: float, seed: int, features: str) -> list[float]:
    """Without pre-training, and with it."""
    with tempfile.TemporaryDirectory() as runs:
        with_few_labels(fold, share, seed, data := Path(runs, "data"))
        stack = howdah.pretrain(data, f"{runs}/stack", features=features, seed=seed).model
        plain = howdah.train(data, f"{runs}/plain", features=features, seed=seed)
        return [plain.accuracy, howdah.train(data, f"{runs}/tuned", from_=stack, seed=seed).accuracy]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wisdm", type=Path)
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--activities", default="A,B,C,D,E", help="or nothing, for all")
    parser.add_argument("--features", nargs="+", default=FEATURES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        folds = list(packed_folds(arguments.wisdm, arguments.activities or None, Path(folder)))
        sizes = [fold.rows("test") for fold in folds]
        for features in arguments.features:
            table = [
                [accuracies(f, arguments.share, seed, features) for f in folds] for seed in arguments.seeds
            ]
            plain, tuned = 100 * np.average(table, axis=1, weights=sizes).T
            gains = ", ".join(f"{each:+.1f}" for each in tuned - plain)
            print(f"{features}: {plain.mean():.1f}% without, {tuned.mean():.1f}% with; by seed {gains}")


if __name__ == "__main__":
    main()
