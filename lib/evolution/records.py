"""What is stored and exchanged. Each record travels as one vector of the round loop."""

from dataclasses import dataclass, field, fields
from enum import IntEnum
from math import inf
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from howdah.lib.arrays import Floats
from howdah.lib.evolution.operators import Fitness
from howdah.lib.rounds.checkpoints import NOTHING


@dataclass
class Record:
    """Fields are numbers, or arrays of 4 or 8 bytes an item. The vector holds a safetensors file's bytes."""

    def pack(self) -> Floats:
        arrays = {each.name: np.asarray(getattr(self, each.name), order="C") for each in fields(self)}
        return np.frombuffer(save(arrays), np.float32)

    @classmethod
    def unpack(cls, values: Floats) -> Self:
        arrays = load(values.tobytes())
        return cls(**{name: array if array.ndim else array.item() for name, array in arrays.items()})


@dataclass
class Island(Record):
    crossover: float
    mutation: float
    population: Floats  # (P, genes); the last is the one that gradient steps refine
    fitness: Fitness  # (P,), on the last generation's rows
    moments: Floats  # (2, genes), Adam's


@dataclass
class Finalists(Record):
    """An island's request to have individuals scored on divided rows."""

    genes: Floats  # (F, genes)


@dataclass
class ErrorSums(Record):
    """Of every finalist, over one share of the rows."""

    training: Fitness
    training_rows: int
    validation: Fitness
    validation_rows: int


@dataclass
class Report(Record):
    """How an island's finalists did on all the rows."""

    fitness: Fitness  # (F,)
    champion: Floats  # the fittest of them
    validation: float  # its mean loss on the validation rows; NaN without any


class Stop(IntEnum):
    NOT_YET = 0
    GENERATIONS = 1
    TARGET_FITNESS = 2
    PATIENCE = 3


@dataclass
class Standing(Record):
    """What the reducer tells every worker."""

    generation: int = 0  # how many are done
    best: Floats = field(default_factory=NOTHING.copy)  # of the whole run
    best_fitness: float = inf
    champions: Floats = field(default_factory=NOTHING.copy)  # (islands, genes), of the last round
    fitness: Fitness = field(default_factory=lambda: np.zeros(0))  # (islands, F), of that round's finalists
    lowest_watched: float = inf  # the loss that patience watches
    stale_rounds: int = 0
    stop: int = Stop.NOT_YET
    # (islands, F, genes): finalists that wait to be scored on the divided rows
    unscored: Floats = field(default_factory=NOTHING.copy)
