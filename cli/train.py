"""`howdah train`."""

from typing import TYPE_CHECKING, Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.training.options import TrainOptions

if TYPE_CHECKING:
    from howdah.drivers.dry_run import DryRun
    from howdah.drivers.train import Trained


@click.command("train")
@click.argument("data")
@click.argument("run")
@options_from(TrainOptions, PruneOptions, ImageOptions, RoundOptions, Execution)
@click.option(
    "--dry-run", is_flag=True, help="Only show the containers, memory, space and time it will take."
)
@json_option
def command(data: str, run: str, as_json: bool, dry_run: bool, **options: Any) -> None:
    """Train a net on DATA, and keep it in the folder RUN. Repeating the command resumes the run.

    DATA is a folder per class, a tar or zip of one, or a packed data set.

    \b
    Examples:
      howdah train photos/ run/
      howdah train photos/ small/ --prune 0.3
      howdah train hdfs:///data/rocks hdfs:///runs/rocks --net resnet18 --workers 8
    """
    from howdah.drivers.train import train

    if dry_run:
        needs = train(data, run, dry_run=True, **options)
        return show(needs, as_json, _describe(needs))
    trained = train(data, run, **options)
    return show(trained, as_json, describe_model(trained))


def describe_model(trained: "Trained") -> str:
    score = (
        "There were no held-out images to score it on."
        if trained.accuracy is None
        else f"Its {trained.split} accuracy is {trained.accuracy:.2%} (macro-F1 {trained.macro_f1:.3f})."
    )
    left, whole = trained.forward_flops, trained.unpruned_forward_flops
    if left and whole and left < whole:
        score += f" Pruning removed {1 - left / whole:.1%} of its FLOPs."
    return f"Trained {trained.model} on {trained.records:,} images. {score}"


def _describe(needs: "DryRun") -> str:
    plan, replicated = needs.plan, needs.store_bytes * needs.replication
    pruning = f", pruned by {plan.prune_by} after round {plan.prune_after:,}" if plan.prune_by else ""
    return (
        f"Plan:       {plan.net}, {plan.epochs:g} epochs, {plan.workers} workers × {plan.batch} images, "
        f"{needs.rounds:,} rounds, {needs.flops / 1e15:.3g} PFLOP{pruning}\n"
        f"Containers: {needs.containers}; "
        f"each task has {needs.task_memory_mb:,} MB and {needs.task_cores} core(s)\n"
        f"Memory:     {needs.memory_mb:,} MB in all\n"
        f"Space:      {needs.store_bytes / 1e9:.3g} GB at the peak; {replicated / 1e9:.3g} GB replicated\n"
        f"Time:       about {needs.hours:.2g} hours, if every task gets cores like this machine's"
    )
