"""`howdah compress`."""

from typing import TYPE_CHECKING, Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.cli.sections import SectionedCommand
from howdah.lib.compression.options import CompressOptions, RetrainOptions
from howdah.lib.execution import Execution
from howdah.lib.options import Options
from howdah.lib.records.options import ColumnOptions
from howdah.lib.rounds.options import RoundOptions

if TYPE_CHECKING:
    from howdah.drivers.compress import Compressed

SECTIONS: dict[str, list[type[Options]]] = {
    "Compression": [CompressOptions],
    "Retraining": [RetrainOptions],
    "Only for a raw source": [ColumnOptions],
    "Where and how it runs": [RoundOptions, Execution],
}


@click.command("compress", cls=SectionedCommand, sections=SECTIONS)
@click.argument("model")
@click.argument("data")
@click.argument("run")
@options_from(*(each for classes in SECTIONS.values() for each in classes))
@json_option
def command(model: str, data: str, run: str, as_json: bool, **options: Any) -> None:
    """Prune, retrain and quantise MODEL, and keep in RUN the smallest result that is good enough.

    DATA is the images that MODEL was trained on. Repeating the command resumes the run.

    \b
    Example:
      howdah compress run/ run/data small/ --max-drop 0.5
    """
    from howdah.drivers.compress import compress

    result = compress(model, data, run, **options)
    show(result, as_json, _describe(result))


def _describe(result: "Compressed") -> str:
    lines = [f"{'':<9}{'MB':>8}{'GOP':>8}{'ms':>8}  Validation"]
    for each in result.candidates:
        verdict = "chosen" if each["name"] == result.chosen else each["fault"] or ""
        figures = each["bytes"] / 1e6, each["forward_flops"] / 1e9, each["milliseconds"]
        sizes = "".join(f"{figure:>8.3g}" for figure in figures)
        lines.append(f"{each['name']:<9}{sizes}  {each['accuracy']:>7.2%}  {verdict}".rstrip())
    if result.size_ratio == 1:
        lines.append(
            f"Nothing smaller was good enough, so {result.model} is the original. "
            "To accept a step all the same, take stages/STEP/int8.safetensors beside it; "
            "or allow a larger drop or more --epochs, in a new folder."
        )
    else:
        lines.append(
            f"{result.model} has {result.size_ratio:.2%} of the bytes. Its {result.split} accuracy is "
            f"{result.accuracy:.2%}, against {result.accuracy_before:.2%} before."
        )
    return "\n".join(lines)
