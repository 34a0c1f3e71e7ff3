"""A model of activities as a graph, from a window's samples to its probabilities."""

import numpy as np
import onnx

from howdah.lib.activity.features import MOST_DEVIATIONS, WindowFeatures
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.spectrogram import FLOOR, spectrogram_shape, taper
from howdah.lib.export.dense import dense_outputs
from howdah.lib.export.fourier import power_spectra
from howdah.lib.export.graph import Graph
from howdah.lib.export.motion import motion_statistics, size
from howdah.lib.export.tensor import Tensor, joined


def activity_graph(model: ActivityModel) -> onnx.ModelProto:
    graph = Graph("activity")
    samples = Tensor.input(graph, "samples", np.float32, model.preparation.length, 3)
    scores = dense_outputs(model.net, model.weights, features_of(samples, model.features))
    scores.apply("Softmax").output("probabilities", len(model.classes))
    return graph.model()


def features_of(samples: Tensor, features: WindowFeatures) -> Tensor:
    """As `WindowFeatures.of`."""
    raw = {"motion": motion_statistics, "spectrogram": _spectrograms}[features.name]
    values = raw(samples.transpose(0, 2, 1), features.preparation)
    return ((values - features.mean) / features.deviation).apply("Clip", -MOST_DEVIATIONS, MOST_DEVIATIONS)


def _spectrograms(axes: Tensor, preparation: WindowPreparation) -> Tensor:
    channels, count, bins = spectrogram_shape(preparation)
    hop = bins - 1
    frames = joined([axes, size(axes)]).take(hop * np.arange(count)[:, None] + np.arange(2 * hop))
    tapered = (frames * taper(2 * hop)).reshape(0, channels * count, 2 * hop)
    return (power_spectra(tapered, 2 * hop).sqrt() + FLOOR).log().apply("Flatten")
