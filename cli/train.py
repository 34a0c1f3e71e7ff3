"""`howdah train`."""

from typing import TYPE_CHECKING, Any

import click

from howdah.cli.confusion import confusion_table
from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.cli.sections import SectionedCommand
from howdah.lib.activity.training_options import ActivityNetOptions, ActivityOptions
from howdah.lib.dense.options import NetOptions
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.options import Options
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.tables.options import ReadingOptions, TableOptions
from howdah.lib.training.options import StartOptions, StepOptions, TrainOptions
from howdah.lib.transfer.options import TuningOptions

if TYPE_CHECKING:
    from howdah.drivers.dry_run import DryRun
    from howdah.drivers.train import Trained

UNITS = {"images": "images", "table": "rows", "activity": "windows"}
SECTIONS: dict[str, list[type[Options]]] = {
    "Training": [StepOptions],
    "For images or an accelerometer log": [StartOptions],
    "Only for images": [TrainOptions, TuningOptions, PruneOptions, ImageOptions],
    "For a table or an accelerometer log": [NetOptions, ReadingOptions],
    "Only for a table": [TableOptions],
    "Only for a log": [ActivityNetOptions, ActivityOptions],
    "Where and how it runs": [RoundOptions, Execution],
}


@click.command("train", cls=SectionedCommand, sections=SECTIONS)
@click.argument("data")
@click.argument("run")
@options_from(*(each for classes in SECTIONS.values() for each in classes))
@click.option(
    "--dry-run", is_flag=True, help="Only show the containers, memory, space and time it will take."
)
@json_option
def command(data: str, run: str, as_json: bool, dry_run: bool, **options: Any) -> None:
    """Train a net on DATA, and keep it in the folder RUN. Repeating the command resumes the run.

    DATA is a packed data set, or anything that `howdah pack` takes: images, a table with its --target,
    or accelerometer logs.

    \b
    Examples:
      howdah train photos/ run/
      howdah train photos/ tuned/ --from timm/vgg16.tv_in1k
      howdah train photos/ small/ --prune 0.3
      howdah train photos/ run/ --net my_nets:make
      howdah train houses.csv run/ --target price --drop listing_id
      howdah train accelerometer-logs/ run/
      howdah train hdfs:///data/rocks hdfs:///runs/rocks --net resnet18 --workers 8
    """
    from howdah.drivers.train import train

    if dry_run:
        needs = train(data, run, dry_run=True, **options)
        return show(needs, as_json, _describe(needs))
    trained = train(data, run, **options)
    return show(trained, as_json, describe_model(trained))


def describe_model(trained: "Trained") -> str:
    score = "Nothing was held out to score it on."
    if trained.accuracy is not None:
        score = f"Its {trained.split} accuracy is {trained.accuracy:.2%} (macro-F1 {trained.macro_f1:.3f})."
    elif trained.rmse is not None:
        score = f"Its {trained.split} RMSE is {trained.rmse:.5g}."
    left, whole = trained.forward_flops, trained.unpruned_forward_flops
    if left and whole and left < whole:
        score += f" Pruning removed {1 - left / whole:.1%} of its FLOPs."
    if trained.confusion:
        score += "\n\n" + confusion_table(trained.confusion, trained.recall)
    return f"Trained {trained.model} on {trained.records:,} {UNITS[trained.kind]}. {score}"


def _describe(needs: "DryRun") -> str:
    from howdah.lib.training.table_plan import TablePlan

    plan, replicated = needs.plan, needs.store_bytes * needs.replication
    if isinstance(plan, TablePlan):
        net, unit, pruning = plan.net_name, "rows", ""
    else:
        net, unit = plan.net, "images"
        pruning = f", pruned by {plan.prune_by} after round {plan.prune_after:,}" if plan.prune_by else ""
    return (
        f"Plan:       {net}, {plan.epochs:g} epochs, {plan.workers} workers × {plan.batch} {unit}, "
        f"{needs.rounds:,} rounds, {needs.flops / 1e15:.3g} PFLOP{pruning}\n"
        f"Containers: {needs.containers}; "
        f"each task has {needs.task_memory_mb:,} MB and {needs.task_cores} core(s)\n"
        f"Memory:     {needs.memory_mb:,} MB in all\n"
        f"Space:      {needs.store_bytes / 1e9:.3g} GB at the peak; {replicated / 1e9:.3g} GB replicated\n"
        f"Time:       about {needs.hours:.2g} hours, if every task gets cores like this machine's"
    )
