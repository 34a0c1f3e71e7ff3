"""What a net is fed for a window: motion statistics or a spectrogram, standardised."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from howdah.lib.activity import motion
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.spectrogram import spectrogram_shape, spectrograms
from howdah.lib.arrays import Floats

SAMPLES_AT_ONCE = 12_800  # so that the work stays in the cache
LEAST_DEVIATION = 0.02
MOST_DEVIATIONS = 6  # a value unlike any in training must not outvote all the others


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    name: str
    preparation: WindowPreparation
    mean: Floats
    deviation: Floats

    @classmethod
    def fitted(cls, name: str, preparation: WindowPreparation, samples: Floats) -> Self:
        values = _raw(name, preparation, samples)
        mean, deviation = values.mean(axis=0), np.maximum(values.std(axis=0), LEAST_DEVIATION)
        if name == "motion":
            mean[-motion.POSTURE :], deviation[-motion.POSTURE :] = 0, 1
        return cls(name, preparation, mean, deviation)

    def of(self, samples: Floats) -> Floats:
        """(n, length, 3) in m/s² gives (n, width). A window's bits do not depend on the others."""
        return self.standardised(_raw(self.name, self.preparation, samples))

    def standardised(self, values: Floats) -> Floats:
        """In place."""
        values -= self.mean
        values /= self.deviation
        return np.minimum(np.maximum(values, -MOST_DEVIATIONS, out=values), MOST_DEVIATIONS, out=values)


def feature_width(name: str, preparation: WindowPreparation) -> int:
    return motion.WIDTH if name == "motion" else prod(spectrogram_shape(preparation))


def _raw(name: str, preparation: WindowPreparation, samples: Floats) -> Floats:
    values = np.empty((len(samples), feature_width(name, preparation)), np.float32)
    step = max(SAMPLES_AT_ONCE // preparation.length, 1)
    for start in range(0, len(samples), step):
        some = samples[start : start + step]
        found = motion.motion_statistics(some, preparation) if name == "motion" else spectrograms(some)
        values[start : start + step] = found.reshape(len(some), -1)
    return values
