"""Compare a model's answers with the truth."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah.lib.scoring.metrics import Residuals
from howdah.lib.scoring.tally import Tally
from howdah.lib.scoring.verdicts import Verdicts
from howdah.lib.tables.arrow import from_numpy, to_numpy


class Comparison:
    """One part's {true class: {predicted class: inputs}} or residuals, and what it could not score."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes, self._tally = classes, Tally()
        self._confusion: dict[str, Counter[str]] = defaultdict(Counter)
        self._residuals = Residuals()

    def record(self, verdicts: Verdicts) -> None:
        assert verdicts.truth is not None
        self._tally.record(verdicts)
        scored = verdicts.answered & to_numpy(verdicts.truth.is_valid())
        outputs, truth = verdicts.outputs[scored], verdicts.truth.filter(from_numpy(scored))
        if self._classes:
            self._count(outputs.argmax(axis=1), truth)
        else:
            self._residuals = self._residuals.plus(Residuals.of(outputs[:, 0], to_numpy(truth)))

    def finish(self) -> tuple[None, dict[str, Any]]:
        return None, {**vars(self._tally), "confusion": self._confusion, "residuals": self._residuals}

    def _count(self, answers: np.ndarray, truth: pa.Array) -> None:
        encoded = pc.dictionary_encode(truth)
        names, pairs = encoded.dictionary.to_pylist(), to_numpy(encoded.indices).astype(np.int64)
        pairs, counts = np.unique(pairs * len(self._classes) + answers, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            true, answer = divmod(pair, len(self._classes))
            self._confusion[names[true]][self._classes[answer]] += count
