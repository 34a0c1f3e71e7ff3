"""Loss average weights (LAW): which samples of a batch may steer the step."""

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats
from howdah.lib.training.schedule import Schedule


def kept_samples(plan: Schedule, losses: Floats, labels: NDArray[np.int64] | None) -> NDArray[np.bool_]:
    """A regression has no `labels`. Its large errors are signal, so they go only with `--law batch`."""
    groups = np.zeros(len(losses), np.int64) if plan.law == "batch" else labels
    if plan.law == "off" or groups is None:
        return np.isfinite(losses)
    return loss_average_weights(losses, groups, plan.tolerance)


def loss_average_weights(losses: Floats, groups: NDArray[np.int64], tolerance: float) -> NDArray[np.bool_]:
    """Mark the samples whose loss is finite and lies close to their group's mean loss.

        LAW_i = |mean(J_group) - J_i| < tolerance

    Grouping by class matters: against the whole batch every sample of a rare class is an outlier.
    The tolerance is a loss, not a count of deviations: among ten samples none can be three deviations out.
    `losses` and `groups` are (B,), and so is the result. O(B + groups).
    """
    finite = np.isfinite(losses)
    values = np.where(finite, losses, 0).astype(np.float64)
    means = np.bincount(groups, values) / np.maximum(np.bincount(groups, finite), 1)
    return finite & (np.abs(values - means[groups]) < tolerance)
