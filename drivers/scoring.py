"""What `evaluate`, `predict` and `convolve` share: finding the model and the images, and sizing the job."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Any

from howdah.drivers.submission import (
    JobRequest,
    Pairs,
    cluster_scratch,
    cores_for_tasks,
    default_workers,
    kill_application,
    resolve_runner,
    run_job,
)
from howdah.jobs.base import HowdahJob
from howdah.jobs.scoring import ScoringJob
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.model_file import MODEL_FILE, find_model
from howdah.lib.nets.soundness import working_values
from howdah.lib.options import refuse_unknown
from howdah.lib.progress import log
from howdah.lib.scoring.batching import batch_size, most_tiles
from howdah.lib.scoring.inputs import Inputs, opened_inputs
from howdah.lib.scoring.options import ScoringOptions
from howdah.lib.scoring.verdicts import Skipped
from howdah.lib.scratch import drafted, private_folder, scratch_folder
from howdah.lib.storage import Location

# Rough figures for one core. They choose the number of tasks, and nothing else depends on them.
FLOPS_PER_SECOND = 5e10
IMAGES_PER_SECOND = 5000
DECODED_BYTES_PER_SECOND = 2e7
WRITTEN_BYTES_PER_SECOND = 1e8
LEAST_SECONDS_PER_TASK = {"inline": 0.5, "local": 0.5, "spark": 5.0, "hadoop": 20.0}

BASE_MEMORY_MB = 2048  # PyTorch, a shard, and the largest image that we decode


@dataclass(frozen=True)
class Scoring:
    """A model and its inputs, ready for a job. `work` is a folder that tasks can reach."""

    model: Model
    model_file: Location
    inputs: Inputs
    execution: Execution
    work: Location

    def run(self, job: type[ScoringJob], phase: str) -> Pairs:
        net = self.model.architecture
        shares = self.inputs.shares(batch_size(net), self.tasks(net))
        return self.submit(self.request(job, shares, net, batch_size(net)), phase)

    def request(
        self, job: type[HowdahJob], inputs: Sequence[Iterable[Any]], net: Architecture, batch: int
    ) -> JobRequest:
        """For tasks that run `net`, which may be only a part of the model."""
        settings = {"model": self._reachable_model(), "data": self.inputs.container, "work": self.work}
        # Loading holds the weights three times over, and Winograd's kernels are larger than plain ones.
        needed = 6 * self.model.weights.nbytes + 4 * batch * working_values(net)
        return JobRequest(
            job,
            {name: str(place) for name, place in settings.items()},
            inputs,
            threads=self.execution.threads or 1,
            memory_mb=BASE_MEMORY_MB + ceil(needed / 2**20),
        )

    def submit(self, request: JobRequest, phase: str, passes: int = 1) -> Pairs:
        return run_job(request, self.execution, self.work, (phase, passes * self.inputs.count, "images"))

    def tasks(self, net: Architecture, row_bytes: int = 0) -> int:
        """One for each worker, unless a task would spend longer starting than working."""
        writing = row_bytes / WRITTEN_BYTES_PER_SECOND
        flops = net.forward_flops * (most_tiles(self.model) or 1)
        per_image = flops / FLOPS_PER_SECOND + 1 / IMAGES_PER_SECOND + writing
        seconds = self.inputs.count * per_image + self.inputs.file_bytes / DECODED_BYTES_PER_SECOND
        worthwhile = int(seconds / LEAST_SECONDS_PER_TASK[str(self.execution.runner)])
        return max(1, min(worthwhile, self.execution.workers or default_workers(self.execution)))

    def _reachable_model(self) -> Location:
        if self.model_file.origin == self.work.origin:
            return self.model_file
        self.model_file.copy_to(self.work / MODEL_FILE)
        return self.work / MODEL_FILE


@contextmanager
def scoring(
    model: Location,
    data: Location,
    options: dict[str, Any],
    *,
    held_out: bool = False,
    destination: Location | None = None,
    check: Callable[[Model], object] = lambda _: None,
) -> Iterator[Scoring]:
    """`check` may refuse the model before the data is listed, which can take long."""
    if destination and destination.exists():
        raise HowdahError(f"{destination} exists already; choose another name, or remove it first.")
    execution, chosen = Execution.take_from(options), ScoringOptions.take_from(options)
    refuse_unknown(options)
    model_file = find_model(model)
    loaded = Model.load(model_file)
    check(loaded)
    data.require()
    # The driver carries a model to the cluster, and predictions back, so those may be on this machine.
    remote = [destination] if destination and not destination.is_local else []
    execution = resolve_runner(execution, data, *remote)
    if destination:
        destination.parent.make_folder()
    with (
        _work_folder(execution, destination) as work,
        opened_inputs(data, loaded.preparation, chosen.split, held_out, work, chosen) as inputs,
    ):
        yield Scoring(loaded, model_file, inputs, execution, work)


def publish(parts: Sequence[Location], folder: Location) -> None:
    """Take only the parts that the job named: a lost attempt at a task may have left another."""
    move = Location.rename if parts[0].origin == folder.origin else Location.copy_to
    digits = max(5, len(str(len(parts))))  # so that names sort as rows do
    with drafted(folder) as draft:
        draft.make_folder()
        for number, part in enumerate(parts):
            move(part, draft / f"part-{number:0{digits}}.parquet")


def warn_of_unreadable(skipped: Skipped) -> None:
    if skipped.total:
        log.warning("Could not read %s. The column `error` gives every reason.", skipped)


@contextmanager
def _work_folder(execution: Execution, destination: Location | None) -> Iterator[Location]:
    """Never beside the data or the model, which may be someone else's."""
    if not cores_for_tasks(execution) and (destination is None or destination.is_local):
        parent = cluster_scratch()
    else:
        parent = destination.parent if destination else Location.parse(tempfile.gettempdir())
    with scratch_folder(parent, kill_application) as lease:
        is_beside_destination = destination and parent == destination.parent
        yield lease.folder if is_beside_destination else private_folder(lease.folder / "private")
