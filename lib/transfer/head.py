"""Fit the new head to the frozen trunk's embeddings: logistic regression."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from howdah.lib.arrays import Floats, Integers

Labelled = tuple[Floats, Integers]  # (n, width) and (n,)

FREEDOMS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)  # scikit-learn's C, the inverse of the penalty
USUAL_FREEDOM = 0.1
LEAST_TO_CHOOSE = 30  # validation images
VARIANCE_FLOOR = 0.1  # of the mean variance: a channel that hardly ever fires is not blown up
LEANINGS = (0.5, 0.375, 0.25, 0.125, 0.0)
ABSENT_BIAS = -20.0  # for a class with no training image


def fit_head(train: Labelled, validation: Labelled | None, classes: int, smoothing: float) -> Floats:
    """Returns (classes, width + 1): the weights, then the bias, for embeddings as they are.

    It is fitted to standardised ones, under the penalty that gives the least validation loss.
    With `smoothing`, the scores are scaled to suit that loss, or fine-tuning would begin by shrinking them.
    """
    with threadpool_limits(1):  # sums round differently with other counts
        if validation is None or len(validation[1]) < LEAST_TO_CHOOSE:
            head = _regression(train, classes, USUAL_FREEDOM)
        else:
            heads = (_regression(train, classes, freedom) for freedom in FREEDOMS)
            head = min(heads, key=lambda each: _loss(_scores(each, validation), validation[1], 0))
        if smoothing:
            scores = _scores(head, train)
            head *= minimize_scalar(lambda scale: _loss(scale * scores, train[1], smoothing), bounds=(0, 4)).x
    return head.astype(np.float32)


def leaning_to_rare(head: Floats, counts: Sequence[int], validation: Labelled) -> Floats:
    """Raise the rare classes' biases, as far as costs no validation accuracy.

        bias_c += τ · ln(largest count / count_c)

    Copies give a rare class weight but little variety, so its border is still drawn too close around it.
    """
    rarity, leaning = np.log([max(counts) / count if count else 1 for count in counts]), head.copy()
    with threadpool_limits(1):
        scores = _scores(head, validation)
    correct = {each: ((scores + each * rarity).argmax(1) == validation[1]).sum() for each in LEANINGS}
    leaning[:, -1] += next(each for each in LEANINGS if correct[each] >= correct[0.0]) * rarity
    return leaning


def _regression(train: Labelled, classes: int, freedom: float) -> np.ndarray:
    embeddings, labels = train[0].astype(np.float64), train[1]
    mean, variance = embeddings.mean(axis=0), embeddings.var(axis=0)
    spread = np.sqrt(variance + VARIANCE_FLOOR * variance.mean() + 1e-12)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=freedom, max_iter=300).fit((embeddings - mean) / spread, labels)
    weights = fitted.coef_ / spread
    rows = np.column_stack([weights, fitted.intercept_ - weights @ mean])
    head = np.zeros((classes, rows.shape[1]))
    head[:, -1] = ABSENT_BIAS
    head[fitted.classes_] = (
        np.vstack([-rows, rows]) / 2 if len(rows) == 1 else rows
    )  # two classes get one row
    return head


def _scores(head: np.ndarray, images: Labelled) -> np.ndarray:
    return images[0] @ head[:, :-1].T + head[:, -1]


def _loss(scores: np.ndarray, labels: Integers, smoothing: float) -> float:
    logs = log_softmax(scores, axis=1)
    return -float((1 - smoothing) * logs[np.arange(len(labels)), labels].mean() + smoothing * logs.mean())
