"""Whether `howdah train` was given images or a table. Only that kind's driver is imported."""

import tempfile
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from howdah.lib.datasets.manifest import dataset_kind
from howdah.lib.dense.options import NetOptions
from howdah.lib.errors import HowdahError, StoreUnavailableError
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.options import Options, flag_name
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location
from howdah.lib.tables.options import TableOptions
from howdah.lib.training.options import StepOptions, TrainOptions

if TYPE_CHECKING:
    from howdah.drivers.train_images import ImageTraining
    from howdah.drivers.train_table import TableTraining


def training_for(source: Location, run: Run, options: dict[str, Any]) -> "ImageTraining | TableTraining":
    for_images = _names(TrainOptions, PruneOptions, ImageOptions) - _names(StepOptions)
    if (dataset_kind(source) or _raw_kind(source, options)) == "table":
        from howdah.drivers.train_table import TableTraining

        _refuse(options, for_images, f"images, and {source} is a table; leave it out")
        return TableTraining.parse(source, run, options)
    from howdah.drivers.train_images import ImageTraining

    advice = "leave it out"
    if options.get("target") is not None and not source.status().is_folder:
        advice = "name a column of classes with --label-column, or use `howdah pack table` first"
    _refuse(options, _names(TableOptions, NetOptions), f"a table, and {source} holds images; {advice}")
    return ImageTraining.parse(source, run, options)


def _raw_kind(source: Location, options: dict[str, Any]) -> str:
    """A CSV may be either. Where its looks and `--target` disagree, it is images if they can be listed."""
    from howdah.lib.tables.files import is_table

    images = ImageOptions.take_from(dict(options))
    has_target = options.get("target") is not None
    if not has_target and (images.image_column or images.label_column):
        return "images"
    if is_table(source) == has_target:
        return "table" if has_target else "images"
    return "images" if _lists_images(source, images) else "table"


def _lists_images(source: Location, options: ImageOptions) -> bool:
    from howdah.lib.images.sources import listed

    try:
        with tempfile.TemporaryDirectory() as scratch, listed(source, Location.parse(scratch), options):
            return True
    except StoreUnavailableError:
        raise
    except HowdahError:
        return False


def _names(*classes: type[Options]) -> set[str]:
    return {field.name for each in classes for field in fields(each)}


def _refuse(options: dict[str, Any], foreign: set[str], why: str) -> None:
    for name in [name for name in options if name in foreign]:
        if options.pop(name) is not None:
            raise HowdahError(f"{flag_name(name)} applies only to {why}.")
