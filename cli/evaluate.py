"""`howdah evaluate`."""

from typing import TYPE_CHECKING, Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.lib.activity.pack_options import ActivityChoice
from howdah.lib.execution import Execution
from howdah.lib.logs.options import LogOptions
from howdah.lib.scoring.options import ScoringOptions
from howdah.lib.tables.options import ReadingOptions

if TYPE_CHECKING:
    from howdah.drivers.evaluate import ClassesScored, RegressionEvaluation, Scored

MOST_CLASSES_SHOWN = 20


@click.command("evaluate")
@click.argument("model")
@click.argument("data")
@options_from(ScoringOptions, ReadingOptions, ActivityChoice, LogOptions, Execution)
@json_option
def command(model: str, data: str, as_json: bool, **options: Any) -> None:
    """Score MODEL, a model file or a run, on the labelled images, table or logs in DATA.

    DATA is a packed data set, a folder per class, a tar or zip of one, a table, or accelerometer logs. Its
    test split is scored, or all of it if it has no splits. Classes and columns are matched by name.

    \b
    Examples:
      howdah evaluate run/ new-photos/
      howdah evaluate run/ last-month.csv
      howdah evaluate run/ new-people/ --activities walking,jogging
      howdah evaluate hdfs:///runs/rocks hdfs:///data/rocks --split validation
    """
    from howdah.drivers.evaluate import ActivityEvaluation, ClassesScored, Evaluation, evaluate

    result = evaluate(model, data, **options)
    unit = {Evaluation: "images", ActivityEvaluation: "windows"}.get(type(result), "rows")
    if isinstance(result, ClassesScored):
        headline = f"Accuracy {result.accuracy:.2%}, macro-F1 {result.macro_f1:.3f}, {_scope(result, unit)}."
        show(result, as_json, "\n".join([headline, "", *_table(result, unit)]))
    else:
        show(result, as_json, f"{_errors(result)}, {_scope(result, unit)}.")


def _errors(result: "RegressionEvaluation") -> str:
    explained = "" if result.r2 is None else f", R² {result.r2:.3f}"
    return f"RMSE {result.rmse:,.6g}, MAE {result.mae:,.6g}{explained}"


def _scope(result: "Scored", unit: str) -> str:
    scope = f"the {result.split} split" if result.split else "the whole source"
    skipped = f", {result.skipped:,} skipped" if result.skipped else ""
    if lacking := getattr(result, "without_target", 0):
        skipped += " for having no target" if lacking == result.skipped else f", {lacking:,} with no target"
    if unit == "windows":  # what was skipped is samples, of which a warning has told
        unlabelled = getattr(result, "unlabelled", 0)
        skipped = f", and {unlabelled:,} with no label" if unlabelled else ""
    return f"on {scope} ({unit}: {result.records:,}{skipped})"


def _table(result: "ClassesScored", unit: str) -> list[str]:
    """The weakest classes first."""
    names = sorted(result.recall, key=result.recall.__getitem__)[:MOST_CLASSES_SHOWN]
    width = max(map(len, ["class", *names]))
    lines = [f"{'class':<{width}}  {unit:>7}  recall  most often mistaken for"]
    for name in names:
        row = result.confusion[name]
        worst = max((other for other in row if other != name), key=row.__getitem__, default=None)
        mistake = "" if worst is None else f"  {worst} ({row[worst]:,})"
        lines.append(f"{name:<{width}}  {sum(row.values()):>7,}  {result.recall[name]:>6.1%}{mistake}")
    if hidden := len(result.recall) - len(names):
        lines.append(f"--json has the other {hidden:,}, whose recall is no lower.")
    return lines
