"""`howdah pack`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.lib.activity.pack_options import WindowOptions
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.logs.options import LogOptions
from howdah.lib.quick_start import quick_imports
from howdah.lib.records.options import OutputOptions
from howdah.lib.tables.options import ReadingOptions, TableOptions
from howdah.lib.wording import some_of


@click.group("pack")
def command() -> None:
    """Turn raw data into a data set of shuffled shards.

    \b
    Example:
      howdah pack images photos/ photos.packed
      howdah pack table houses.csv houses.packed --target price
      howdah pack activity logs/ logs.packed
    """


@command.command("images")
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@options_from(ImageOptions, OutputOptions, Execution)
@json_option
def images(source: str, destination: str, as_json: bool, **options: Any) -> None:
    """Pack the images in SRC into the new folder DST.

    SRC is a folder per class; TFRecord, IDX, CIFAR or Parquet files; a tar or zip of any of those; or a CSV
    of paths and labels. Its own splits are kept. Without any, each class is divided 80:10:10.

    \b
    Examples:
      howdah pack images photos/ photos.packed
      howdah pack images hdfs:///raw/rocks.tar.gz hdfs:///data/rocks --size 128 --fit crop
      howdah pack images labels.csv photos.packed --label-column species
      howdah pack images photos.packed photos.records --format tfrecord
    """
    from howdah.drivers.pack_images import pack_images

    packed = pack_images(source, destination, **options)
    show(packed, as_json, _sentence(packed, f"images of {len(packed.classes):,} classes", packed.preparation))


@command.command("table")
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@options_from(TableOptions, Execution)
@json_option
def table(source: str, destination: str, as_json: bool, **options: Any) -> None:
    """Pack the table SRC into the new folder DST.

    SRC is delimited text, which may be compressed; Parquet; ORC; or a Hive or Spark table's folder.
    Rows are divided 80:10:10, at random unless a --split-by option is given.

    \b
    Examples:
      howdah pack table houses.csv houses.packed --target price --drop listing_id
      howdah pack table adult.data adult.packed --target last
      howdah pack table hdfs:///warehouse/sales hdfs:///data/sales --columns day,shop,sold --target sold
      howdah pack table readings.parquet readings.packed --target pm2.5 --split-by-time date
    """
    from howdah.drivers.pack_table import pack_table

    packed = pack_table(source, destination, **options)
    task = f"{len(packed.classes):,} classes" if packed.classes else "regression"
    sentence = _sentence(packed, f"rows for {task}", f"{packed.width:,} inputs")
    show(packed, as_json, "\n".join([sentence, *_kinds(packed.inputs)]))


@command.command("activity")
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@options_from(WindowOptions, LogOptions, ReadingOptions, Execution)
@json_option
def activity(source: str, destination: str, as_json: bool, **options: Any) -> None:
    """Cut the accelerometer logs in SRC into windows, in the new folder DST.

    SRC is a file or a folder of WISDM or Actitracker lines, or of tables with named columns. Units and
    rates are worked out. People are divided 80:10:10; unlabelled windows are kept for `howdah pretrain`.

    \b
    Examples:
      howdah pack activity logs/ logs.packed
      howdah pack activity wisdm/raw/phone/accel wisdm.packed --activities A,B,C,D,E --test-people 1600,1611
      howdah pack activity hdfs:///raw/watches hdfs:///data/watches --window-seconds 5 --window-rate 50
    """
    with quick_imports():
        from howdah.drivers.pack_activity import pack_activity

    packed = pack_activity(source, destination, **options)
    what, form = (
        f"windows of {len(packed.classes):,} activities",
        f"{packed.window_seconds:g} s at {packed.window_rate:g} Hz",
    )
    people = [f"  {split}: {some_of(names, 20)}" for split, names in packed.people.items()]
    show(packed, as_json, "\n".join([_sentence(packed, what, form, " samples"), *people]))


def _kinds(inputs: dict[str, str]) -> list[str]:
    return [
        f"  {kind}: {some_of([name for name in inputs if inputs[name] == kind], 20)}"
        for kind in dict.fromkeys(inputs.values())
    ]


def _sentence(packed: Any, what: str, form: object, unit: str = "") -> str:
    splits = ", ".join(f"{rows:,} {split}" for split, rows in packed.splits.items())
    skipped = f" Skipped {packed.skipped:,}{unit}." if packed.skipped else ""
    return (
        f"Packed {packed.records:,} {what} ({splits}) "
        f"as {form} into {packed.dataset} in {packed.seconds:.1f} s.{skipped}"
    )
