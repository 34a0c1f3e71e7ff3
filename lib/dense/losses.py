"""What a dense net minimises: cross-entropy for classes, and the squared error of a standardised number."""

import numpy as np

from howdah.lib.arrays import Floats


def losses_and_slopes(outputs: Floats, targets: Floats, smoothing: float = 0.0) -> tuple[Floats, Floats]:
    """Each row's loss J (..., rows), and ∂J/∂outputs (..., rows, out).

        one output:  J = (o - t)²        several:  J = ln Σ_c exp(o_c) - o_t

    `targets` is (rows,): the value, or the class's number. `smoothing` moves that share of o_t to mean(o).
    """
    if outputs.shape[-1] == 1:
        errors = outputs[..., 0] - targets
        return errors * errors, (errors + errors)[..., None]
    # Classes first: NumPy is slow to reduce over a short last axis.
    scores = outputs.swapaxes(-1, -2).copy()
    scores -= scores.max(axis=-2, keepdims=True)
    true = (..., targets.astype(np.intp), np.arange(len(targets)))
    chances = np.exp(scores)
    totals = chances.sum(axis=-2)
    chances /= totals[..., None, :]
    chances[true] -= 1 - smoothing
    aimed = scores[true]
    if smoothing:
        chances -= smoothing / outputs.shape[-1]
        aimed += smoothing * (scores.mean(axis=-2) - aimed)
    return np.log(totals) - aimed, chances.swapaxes(-1, -2)
