"""From options to a plan. Defaults follow the table alone, so a result does not depend on the machine."""

from dataclasses import asdict, replace
from math import ceil
from typing import Any

from howdah.lib.dense.net import DenseNet
from howdah.lib.dense.options import NetOptions, choose_net, spelt_widths
from howdah.lib.errors import HowdahError
from howdah.lib.evolution.operators import elite_count
from howdah.lib.evolution.options import MOST_WORKERS, EvolveOptions
from howdah.lib.evolution.plan import EvolutionPlan
from howdah.lib.evolution.shares import KEPT_BYTES
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.training.options import StepOptions
from howdah.lib.training.table_plan import TablePlan, make_table_plan

MOST_GENES = 250_000_000  # of all islands together
FEW_ROWS = 512  # these cost too little to be worth sampling
ROWS_PER_GENERATION, LEAST_GENERATIONS, MOST_GENERATIONS = 8, 300, 5000  # without gradient steps
LEAST_ROUNDS, MOST_ROUNDS = 5, 30
FINALISTS_SHARE = 0.2  # of the work, at which scoring them on all rows starts to limit the rounds
MUTATION, SAMPLED_MUTATION = 0.02, 0.05  # scoring on all rows can tell smaller changes apart
GRADIENT_COST = 6  # of a row, in rows scored


def make_plan(options: EvolveOptions, shape: NetOptions, dataset: TableDataset, seed: int) -> EvolutionPlan:
    rows, net = dataset.rows("train"), _net(options, shape, dataset)
    # Each island's elite is refined as `howdah train` would train it.
    training = make_table_plan(StepOptions(), net, rows, 1, seed)
    given = {name: value for name, value in asdict(options).items() if value is not None}
    unset = {
        "target_fitness": None,
        "patience": None,
        "steps_per_round": 0,
        "rate": training.rate,
    }
    chosen: dict[str, Any] = (
        unset | _suited(options, training, rows) | {"row_shares": _shares(options, dataset)} | given
    )
    if chosen["batch"] >= rows:
        chosen["batch"] = 0
    chosen.setdefault("mutation", SAMPLED_MUTATION if chosen["batch"] else MUTATION)
    inputs, *hidden, outputs = net.widths
    plan = EvolutionPlan(
        inputs=inputs,
        hidden=spelt_widths(hidden),
        outputs=outputs,
        activation=net.activation,
        seed=seed,
        gradient_batch=chosen["batch"] or training.batch,
        decay=training.decay,
        **chosen,
    )
    if (genes := plan.islands * plan.population * net.size) > MOST_GENES:
        raise HowdahError(
            f"The islands would hold {genes:,} genes, and the limit is {MOST_GENES:,}; "
            "give fewer --islands, a smaller --population, or narrower --hidden layers."
        )
    return replace(plan, steps_per_round=plan.steps_per_round or _steps_per_round(plan, rows))


def _net(options: EvolveOptions, shape: NetOptions, dataset: TableDataset) -> DenseNet:
    net = choose_net(shape, dataset)
    if options.gradient_steps or shape.hidden:
        return net
    # Selection alone cannot tune as many weights as gradients can.
    inputs, *hidden, outputs = net.widths
    return replace(net, widths=(inputs, *(width // 2 for width in hidden), outputs))


def _suited(options: EvolveOptions, training: TablePlan, rows: int) -> dict[str, Any]:
    batch = training.batch if rows > FEW_ROWS else 0
    if options.gradient_steps:
        generations = ceil(training.steps / options.gradient_steps)
        return {"generations": generations, "population": 20, "mutation_size": 0.02, "batch": batch}
    generations = min(max(rows // ROWS_PER_GENERATION, LEAST_GENERATIONS), MOST_GENERATIONS)
    return {
        "generations": generations,
        "population": 100,
        "mutation_size": 0.1,
        "batch": batch and max(batch, 256),
    }


def _shares(options: EvolveOptions, dataset: TableDataset) -> int:
    """Enough that a task can keep its share, and a multiple of the islands, so that tasks stay level."""
    rows = dataset.rows("train") + dataset.rows("validation")
    needed = ceil(4 * (dataset.preparation.width + 1) * rows / KEPT_BYTES)
    return 1 if needed == 1 else min(ceil(needed / options.islands) * options.islands, MOST_WORKERS)


def _steps_per_round(plan: EvolutionPlan, rows: int) -> int:
    rounds = MOST_ROUNDS
    if plan.batch:
        work = plan.generations * plan.batch * (plan.population + GRADIENT_COST * plan.gradient_steps)
        finalists = elite_count(plan.population) + bool(plan.gradient_steps)
        rounds = min(max(round(FINALISTS_SHARE * work / (finalists * rows)), LEAST_ROUNDS), rounds)
    return ceil(plan.generations / rounds)
