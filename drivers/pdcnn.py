"""`howdah pdcnn`: the published parallel-CNN pipeline, as one run."""

import time
from dataclasses import asdict, dataclass
from typing import Any

from howdah.drivers.train import Trained, complete_training
from howdah.drivers.train_images import ImageTraining
from howdah.lib.datasets.manifest import is_dataset
from howdah.lib.rounds.run import Run
from howdah.lib.scoring.mismatch import refuse_table
from howdah.lib.screening.options import ScreenOptions
from howdah.lib.screening.sheet import SHEET_FILE
from howdah.lib.screening.tally import DROPPED_FILE
from howdah.lib.storage import Location, Place

PRUNED_FRACTION = 0.3


@dataclass(frozen=True)
class Chained(Trained):
    screened_out: int  # training images
    contact_sheet: str


def pdcnn(data: Place, run: Place, **options: Any) -> Chained:
    """Pack grey, padded shards, screen them, and train with pruning and LAW; or resume the run in `run`.

    The options are those of `train` and of `ScreenOptions`.
    """
    started = time.monotonic()
    refuse_table(Location.parse(data), "`howdah pdcnn`", options.get("image_column"))
    preset: dict[str, Any] = {} if is_dataset(Location.parse(data)) else {"grey": True, "fit": "pad"}
    if options.get("alpha") is None:
        preset["prune"] = PRUNED_FRACTION
    options = preset | {name: value for name, value in options.items() if value is not None}
    screening = ScreenOptions.take_from(options)
    setup = ImageTraining.parse(Location.parse(data), Run(Location.parse(run)), options, screening)
    setup.check()
    trained = complete_training(setup, started)
    dropped = setup.run.data / DROPPED_FILE
    return Chained(
        **asdict(trained),
        screened_out=dropped.read().count(b"\n") if dropped.exists() else 0,
        contact_sheet=str(setup.run.data / SHEET_FILE),
    )
