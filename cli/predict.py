"""`howdah predict`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.lib.accelerator.options import EngineOptions
from howdah.lib.activity.pack_options import TimelineOptions
from howdah.lib.execution import Execution
from howdah.lib.logs.options import LogOptions
from howdah.lib.quick_start import uncollected
from howdah.lib.scoring.options import KeepOptions, ScoringOptions
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.wording import counted

MOST_CLASSES_SHOWN = 5


@click.command("predict")
@click.argument("model")
@click.argument("data")
@click.argument("destination", metavar="DST")
@options_from(
    KeepOptions, ScoringOptions, ReadingOptions, TimelineOptions, LogOptions, EngineOptions, Execution
)
@json_option
def command(model: str, data: str, destination: str, as_json: bool, **options: Any) -> None:
    """Write what MODEL, a model file or a run, predicts for every image, row or window in DATA.

    DATA is a folder, a tar or zip, one image, a table, accelerometer logs or a packed data set. DST becomes
    a folder of Parquet files, or one CSV file if its name ends in .csv. Logs give a timeline.

    \b
    Examples:
      howdah predict run/ new-photos/ answers.csv
      howdah predict run/ customers.csv answers.csv --keep customer_id
      howdah predict run/ phone.csv timeline.csv --merge
      howdah predict hdfs:///runs/rocks hdfs:///raw/today hdfs:///answers/today
    """
    with uncollected():
        from howdah.drivers.predict import predict

    result = predict(model, data, destination, **options)
    show(result, as_json, predicted_sentence(result))


def predicted_sentence(result: Any) -> str:
    from howdah.drivers.predict import Accelerated, ActivityPredicted

    shown = [f"{count:,} × {name}" for name, count in result.counts.items()][:MOST_CLASSES_SHOWN]
    if others := sum(list(result.counts.values())[MOST_CLASSES_SHOWN:]):
        shown.append(f"{others:,} of other classes")
    if result.records and not result.counts:
        shown.append(counted(result.records, "value"))
    if result.skipped and isinstance(result, ActivityPredicted):
        shown.append(f"and {counted(result.skipped, 'sample')} in no window")
    elif result.skipped:
        shown.append(f"{result.skipped:,} unreadable")
    lines = [f"Wrote {result.predictions} in {result.seconds:.1f} s: {', '.join(shown)}."]
    if isinstance(result, Accelerated):
        lines += [f"{counted(count, 'image')} ran on {device}." for device, count in result.devices.items()]
        if result.cycles:
            busy = result.operations / (2 * result.multipliers * result.cycles)
            lines.append(
                f"{result.cycles:,} cycles an image: {result.multipliers:,} multipliers, {busy:.0%} busy."
            )
    return "\n".join(lines)
