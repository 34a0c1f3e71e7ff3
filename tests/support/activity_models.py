"""Models of activities with random weights."""

import numpy as np

from howdah.lib.activity.features import WindowFeatures
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.dense.net import DenseNet

USUAL = WindowPreparation()


def random_windows(count, preparation=USUAL, seed=0):
    """From rest to violent motion, with gravity in any direction."""
    random = np.random.default_rng(seed)
    down = random.normal(size=(count, 1, 3))
    motion = random.normal(size=(count, preparation.length, 3)) * 10 ** random.uniform(-2, 1, (count, 1, 1))
    motion[:, 1:] += motion[:, :-1] * random.uniform(-1, 1, (count, 1, 3))
    return (9.81 * down / np.linalg.norm(down, axis=2, keepdims=True) + motion).astype(np.float32)


def small_activity_model(classes=("jog", "sit", "walk"), preparation=USUAL, features="motion", seed=0):
    fitted = WindowFeatures.fitted(features, preparation, random_windows(50, preparation, seed))
    net = DenseNet((len(fitted.mean), 256, 256, len(classes)), "relu")
    return ActivityModel(net, net.initial(np.random.default_rng(seed)) / 2, fitted, tuple(classes))
