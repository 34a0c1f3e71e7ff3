"""What a user may choose about evolution."""

from dataclasses import dataclass

from howdah.lib.options import Options, option

MOST_WORKERS = 256  # every task reads a file of each, in every round


@dataclass(frozen=True, kw_only=True)
class EvolveOptions(Options):
    generations: int | None = option(
        None, "The most generations to run. Default: suits the table.", least=1, most=100_000_000
    )
    islands: int = option(4, "Populations that evolve apart between rounds.", least=1, most=MOST_WORKERS)
    population: int | None = option(
        None, "Individuals on each island. Default: 20, or 100 without gradient steps.", least=2, most=100_000
    )
    steps_per_round: int | None = option(
        None, "Generations between migrations. 1 is the published method.", least=1
    )
    batch: int | None = option(
        None, "Rows that a generation is scored on; 0 for all of them, as published.", least=0, most=2**20
    )
    crossover: float = option(
        0.9, "The chance that two parents are crossed. Islands' rates lie around it.", least=0, most=1
    )
    mutation: float | None = option(
        None,
        "The chance that a gene mutates, about which islands' rates lie. Default: 0.02 or 0.05.",
        least=0,
        most=1,
    )
    mutation_size: float | None = option(
        None, "The deviation of a mutation at the start. It shrinks as the run goes on.", least=0, most=100
    )
    migration: str = option(
        "best",
        "Give every island the global best, or its neighbour's best. Default: best.",
        choices=("best", "ring"),
    )
    gradient_steps: int = option(
        16, "Adam steps on each island's elite in a generation; 0 for none.", least=0, most=100_000
    )
    rate: float | None = option(None, "The peak learning rate of those steps.", least=0, most=100)
    target_fitness: float | None = option(None, "Stop once the best mean loss is this low.", least=0)
    patience: int | None = option(
        None, "Stop after this many rounds without a lower validation loss. Default: never.", least=1
    )
    row_shares: int | None = option(
        None,
        "Divide the rows into this many shares to score on all of them. It changes no result. "
        "Default: 1, unless the table outgrows a task's memory.",
        least=1,
        most=MOST_WORKERS,
    )
