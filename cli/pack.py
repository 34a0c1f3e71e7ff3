"""`howdah pack`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.records.options import OutputOptions


@click.group("pack")
def command() -> None:
    """Turn raw data into a data set of shuffled shards.

    \b
    Example:
      howdah pack images photos/ photos.packed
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
    splits = ", ".join(f"{rows:,} {split}" for split, rows in packed.splits.items())
    skipped = f" Skipped {packed.skipped:,}." if packed.skipped else ""
    sentence = (
        f"Packed {packed.records:,} images of {len(packed.classes):,} classes ({splits}) "
        f"as {packed.preparation} into {packed.dataset} in {packed.seconds:.1f} s.{skipped}"
    )
    show(packed, as_json, sentence)
