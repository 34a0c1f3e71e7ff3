"""Five folds of held-out people, packed: fold k tests `sorted(people)[k::5]`."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import howdah
from howdah.lib.activity.dataset import ActivityDataset, Windows, load_windows
from howdah.lib.storage import Location

FOLDS = 5
HAPT_BASIC = "WALKING,WALKING_UPSTAIRS,WALKING_DOWNSTAIRS,SITTING,STANDING,LAYING"


def packed_folds(source: Path, activities: str | None, folder: Path) -> Iterator[ActivityDataset]:
    logging.getLogger("howdah").setLevel(logging.ERROR)
    options = {"activities": activities, "validation_share": 0}
    people = sorted(
        howdah.pack_activity(source, folder / "all", test_share=0, **options).people["train"], key=int
    )
    for fold in range(FOLDS):
        howdah.pack_activity(source, folder / f"fold{fold}", test_people=people[fold::FOLDS], **options)
        yield ActivityDataset.open(Location.parse(folder / f"fold{fold}"))


def windows_of(dataset: ActivityDataset, split: str) -> Windows:
    shards = [load_windows(dataset, shard)[:4] for shard in dataset.splits[split]]
    return Windows(*map(np.concatenate, zip(*shards, strict=True)))
