"""Models of activities with random weights."""

import numpy as np

from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.nets import WIDTHS, build_net
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.nets.weights import Layout

USUAL = WindowPreparation()


def small_activity_model(classes=("jog", "sit", "walk"), preparation=USUAL, net="motion", seed=0):
    architecture = build_net(net, preparation, WIDTHS[net], len(classes))
    layout, random = Layout(architecture), np.random.default_rng(seed)
    weights = layout.initial(seed)
    for name, view in layout.views(weights).items():
        if ".norm." in name:
            view += random.uniform(-0.3, 0.3, view.shape)
        elif name.startswith("head"):
            view += random.normal(0, 0.3, view.shape)
    return ActivityModel(architecture, weights, net, tuple(classes), preparation)
