"""The pruning job, as a step of a longer command."""

from dataclasses import asdict

from howdah.drivers.submission import JobRequest, Pairs, run_job
from howdah.jobs.prune import PruneJob, pruned_model
from howdah.lib.execution import Execution
from howdah.lib.nets.model import Model
from howdah.lib.pruning.options import PruneJobOptions
from howdah.lib.storage import Location

LIBRARIES_MB = 700
MODEL_COPIES = 8  # the file, the weights, and one group's kernels in float64


def prune_model(
    model: Location, options: PruneJobOptions, execution: Execution, scratch: Location, reducers: int
) -> Model:
    return pruned_model(rank_channels(model, options, execution, scratch, reducers))


def rank_channels(
    model: Location, options: PruneJobOptions, execution: Execution, scratch: Location, reducers: int
) -> Pairs:
    """`PruneJob`'s output."""
    memory_mb = LIBRARIES_MB + (MODEL_COPIES * model.status().size >> 20)
    request = JobRequest(PruneJob, asdict(options), [[str(model)]], reducers, memory_mb=memory_mb)
    return run_job(request, execution, scratch)
