"""Average the workers' autoencoders until the loss stops falling."""

from dataclasses import replace

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.rounds.algorithm import Algorithm, Verdict


def until_converged(averaging: Algorithm, least_gain: float) -> Algorithm:
    """Each summary ends with the worker's gain. The median of the healthy ones decides."""

    def judge(index: int, table: Floats) -> Verdict:
        verdict = averaging.judge(index, table[:, :-1])
        gain = float(np.median(np.nan_to_num(table[verdict.weights > 0, -1])))
        return verdict._replace(metrics={"gain": gain}, last=verdict.last or gain < least_gain)

    return replace(averaging, summary_size=averaging.summary_size + 1, judge=judge)
