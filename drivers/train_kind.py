"""Whether `howdah train` was given images, a table or a log. Only that kind's driver is imported."""

import tempfile
from dataclasses import fields
from typing import Any

from howdah.drivers.run_setup import KIND_NAMES, RunSetup
from howdah.lib.activity.training_options import ActivityNetOptions, ActivityOptions
from howdah.lib.datasets.manifest import dataset_kind
from howdah.lib.dense.options import NetOptions
from howdah.lib.errors import HowdahError, StoreUnavailableError
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.logs.options import LogOptions
from howdah.lib.options import Options, flag_name
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location
from howdah.lib.tables.options import TableOptions
from howdah.lib.training.options import StartOptions, StepOptions, TrainOptions
from howdah.lib.transfer.options import TuningOptions

OPTIONS: dict[str, tuple[type[Options], ...]] = {  # by kind
    "images": (TrainOptions, PruneOptions, ImageOptions, StartOptions, TuningOptions),
    "table": (StepOptions, NetOptions, TableOptions),
    "activity": (StepOptions, StartOptions, ActivityNetOptions, ActivityOptions),
}


def training_for(source: Location, run: Run, options: dict[str, Any]) -> RunSetup[Any, Any]:
    kind = dataset_kind(source) or _raw_kind(source, options)
    _refuse_foreign(source, kind, options)
    if kind == "table":
        from howdah.drivers.train_table import TableTraining

        return TableTraining.parse(source, run, options)
    if kind == "activity":
        from howdah.drivers.train_activity import ActivityTraining

        return ActivityTraining.parse(source, run, options)
    if options.get("from_") is not None:
        from howdah.drivers.train_transfer import TransferTraining

        return TransferTraining.parse(source, run, options)
    for name in sorted(_names(StartOptions) | _names(TuningOptions)):
        if options.pop(name, None) is not None:
            raise HowdahError(f"{flag_name(name)} is for fine-tuning; give --from too, or leave it out.")
    from howdah.drivers.train_images import ImageTraining

    return ImageTraining.parse(source, run, options)


def _raw_kind(source: Location, options: dict[str, Any]) -> str:
    """A CSV may be any. Where its looks and `--target` disagree, it is images if they can be listed."""
    from howdah.lib.logs.sources import has_image_folders, is_activity_log
    from howdah.lib.tables.files import is_table

    images = ImageOptions.take_from(dict(options))
    has_target = options.get("target") is not None
    if not has_target and (images.image_column or images.label_column):
        return "images"
    if not has_target and LogOptions.take_from(dict(options)).given():
        return "activity"
    if not has_target and is_activity_log(source):
        # Images may come with a camera's poses, as more columns or in a file beside them.
        may_be_records = not (source.status().is_folder and is_table(source))
        if has_image_folders(source) or (may_be_records and _lists_images(source, images, as_records=True)):
            return "images"
        return "activity"
    if is_table(source) == has_target:
        return "table" if has_target else "images"
    return "images" if _lists_images(source, images) else "table"


def _lists_images(source: Location, options: ImageOptions, as_records: bool = False) -> bool:
    from howdah.lib.images.sources import RecordListing, listed

    try:
        with (
            tempfile.TemporaryDirectory() as scratch,
            listed(source, Location.parse(scratch), options) as found,
        ):
            return isinstance(found, RecordListing) or not as_records
    except StoreUnavailableError:
        raise
    except HowdahError:
        return False


def _refuse_foreign(source: Location, kind: str, options: dict[str, Any]) -> None:
    """Refuse the options of other kinds of data. Those that are None are only removed."""
    advice = "leave it out"
    if kind == "images" and options.get("target") is not None and not source.status().is_folder:
        advice = "name a column of classes with --label-column, or use `howdah pack table` first"
    for name in list(options):
        takers = [each for each, classes in OPTIONS.items() if any(name in _names(one) for one in classes)]
        if takers and kind not in takers and options.pop(name) is not None:
            raise HowdahError(
                f"{flag_name(name)} applies only to {' or '.join(KIND_NAMES[each] for each in takers)}, and "
                f"{source} {'holds' if kind == 'images' else 'is'} {KIND_NAMES[kind]}; {advice}."
            )


def _names(options: type[Options]) -> set[str]:
    return {field.name for field in fields(options)}
