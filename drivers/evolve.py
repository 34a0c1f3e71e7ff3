"""`howdah evolve`: a table in, and the fittest net of a genetic algorithm out."""

import time
from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any, Self

from howdah.drivers.rounds import RoundsDriver
from howdah.drivers.run_setup import Settings
from howdah.drivers.run_table import TableSetup
from howdah.drivers.submission import JobRequest
from howdah.jobs.evolve import EvolveJob
from howdah.lib.dense.options import NetOptions
from howdah.lib.errors import HowdahError
from howdah.lib.evolution.defaults import make_plan
from howdah.lib.evolution.options import EvolveOptions
from howdah.lib.evolution.plan import EvolutionPlan
from howdah.lib.evolution.records import Standing, Stop
from howdah.lib.execution import Execution
from howdah.lib.options import Options, refuse_unknown
from howdah.lib.progress import log, report_progress
from howdah.lib.rounds.checkpoints import Checkpoints, Position
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.storage import Location, Place
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.tables.options import TableOptions
from howdah.reducers.evolve import MEASURED

TASK_MB = 1024  # the libraries, and the rows that a task keeps
COPIES = 6  # of the genes, and of a batch's activations


@dataclass(frozen=True)
class Evolved:
    model: str
    digest: str
    accuracy: float | None  # on `split`; None for a regression, or if nothing is held out
    macro_f1: float | None
    recall: dict[str, float | None]
    rmse: float | None  # of a regression, in the target's units
    split: str | None
    records: int  # training rows
    skipped: int
    fitness: float  # the model's mean loss on all of them
    stopped_by: str  # generations, target_fitness or patience
    rounds: int
    generations: int
    flops: int
    seconds: float


def evolve(data: Place, run: Place, **options: Any) -> Evolved:
    """Evolve a dense net on a packed or raw table, or resume the run that is in `run`.

    The options are those of `EvolveOptions`, `NetOptions`, `TableOptions`, `RoundOptions` and `Execution`.
    """
    started = time.monotonic()
    setup = Evolution.parse(Location.parse(data), Run(Location.parse(run)), options)
    setup.check()
    return Evolved(str(setup.run.model), **setup.complete(), seconds=time.monotonic() - started)


@dataclass(frozen=True)
class Evolution(TableSetup[EvolutionPlan]):
    evolving: EvolveOptions
    net: NetOptions

    @classmethod
    def parse(cls, source: Location, run: Run, options: dict[str, Any]) -> Self:
        classes = Execution, RoundOptions, TableOptions, EvolveOptions, NetOptions
        taken: list[Any] = [each.take_from(options) for each in classes]
        refuse_unknown(options)
        return cls(source, run, *taken)

    @property
    def command(self) -> str:
        return "evolve"

    def shaping_options(self) -> list[Options]:
        return [self.evolving, self.net]

    def new_plan(self, dataset: TableDataset) -> EvolutionPlan:
        return make_plan(self.evolving, self.net, dataset, self.execution.seed or 0)

    def recall_plan(self, stored: Settings) -> EvolutionPlan:
        return EvolutionPlan(**stored)

    def make_model(self, dataset: TableDataset, plan: EvolutionPlan, lease: Lease) -> None:
        def show(passes: int, fitness: str) -> None:
            note = f"best fitness {fitness}" if fitness not in ("", "inf") else ""
            report_progress("Evolving", plan.generations_after(passes), plan.generations, "generations", note)

        log.info(_describe(plan))
        request = _request(dataset, plan)
        execution = self.execution_for(_seconds(dataset, plan))
        checkpoints = Checkpoints(self.run.checkpoints, plan.workers, Standing().pack()[None])
        final = RoundsDriver(
            request, execution, self.rounds, checkpoints, lease, show, most_tasks=execution.workers
        ).run()
        position = final.position()
        standing = Standing.unpack(final.shared(position))
        report_progress("Evolving", standing.generation, standing.generation, "generations")
        if not isfinite(standing.best_fitness):
            raise HowdahError(
                "Every individual's loss overflowed: start a new run with a lower --rate or --mutation-size."
            )
        self.run.write_metrics(_metrics(plan, position, Stop(standing.stop)))
        self.save_model(dataset, plan.net, standing.best)

    def measure(self, dataset: TableDataset, plan: EvolutionPlan) -> Settings:
        last = self.run.metrics()[-1]
        return self.measure_model(dataset) | {
            "fitness": last["best_fitness"],
            "stopped_by": last["stopped_by"],
            "rounds": last["round"],
            "generations": last["generations"],
            "flops": plan.flops(last["generations"], dataset.rows("train"), dataset.rows("validation")),
        }


def _describe(plan: EvolutionPlan) -> str:
    rows = f"{plan.batch:,} rows" if plan.batch else "all rows"
    shares = f" The rows are divided into {plan.row_shares} shares." if plan.is_divided else ""
    return (
        f"Evolving a {'-'.join(map(str, plan.net.widths))} net: {plan.islands} × {plan.population} "
        f"individuals, scored on {rows}, {'with' if plan.gradient_steps else 'without'} gradient steps; "
        f"{plan.generations:,} generations, {plan.steps_per_round:,} to a round.{shares}"
    )


def _request(dataset: TableDataset, plan: EvolutionPlan) -> JobRequest:
    values = plan.islands * plan.population * plan.net.size + plan.gradient_batch * sum(plan.net.widths)
    settings = {"data": str(dataset.location), "plan": asdict(plan)}
    return JobRequest(EvolveJob, settings, inputs=[], memory_mb=TASK_MB + (4 * COPIES * values >> 20))


def _seconds(dataset: TableDataset, plan: EvolutionPlan) -> float:
    """Roughly, on one core: NumPy's calls, breeding, and the products."""
    generation = 1e-4 * (plan.gradient_steps + 1) + 2e-9 * plan.population * plan.net.size
    flops = plan.flops(plan.generations, dataset.rows("train"), dataset.rows("validation"))
    return plan.islands * plan.generations * generation + flops / 1e11


def _metrics(plan: EvolutionPlan, position: Position, stop: Stop) -> list[Settings]:
    """One record for each round, which may have taken several passes of the round loop."""
    rounds: dict[int, Settings] = {}
    for record in position.history:
        if generations := record.get("generations"):
            measured = {name: value for name, value in record.items() if name in MEASURED}
            number = plan.rounds(generations)
            rounds[number] = {"round": number, **measured}
    *earlier, last = rounds.values()
    return [*earlier, last | {"stopped_by": stop.name.lower()}]
