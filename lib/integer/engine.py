"""Runs a model of images in ONNX Runtime: for int8, the fastest engine that equals the reference."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.export.graph import Graph
from howdah.lib.images.decoding import Pixels
from howdah.lib.integer.graph import integer_layers
from howdah.lib.integer.model import ImageModel, IntegerModel

if TYPE_CHECKING:
    import onnx

# Its import would start a thread that reports to Microsoft, and that a task's fork would break.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

LEAST_TIMINGS, LEAST_SECONDS = 5, 0.3
ERRORS_ONLY = 3  # of ONNX Runtime's log


class Engine:
    """An int8 model's answers depend on neither the batch nor the threads."""

    def __init__(self, model: ImageModel, threads: int = 1) -> None:
        from howdah.lib.export.images import PIXELS, image_graph  # with the slow `onnx`

        self._session, self._input = open_session(image_graph(model), threads), PIXELS

    def probabilities(self, pixels: Pixels) -> Floats:
        """Map prepared images (n, H, W, C) to (n, classes)."""
        return self.output("probabilities", pixels)

    def output(self, name: str, pixels: Pixels) -> np.ndarray:
        """Any of `image_graph`'s."""
        return self._session.run([name], {self._input: pixels})[0]


def integer_probabilities(model: IntegerModel, threads: int = 1) -> Callable[[Pixels], Floats]:
    """For jobs: the graph ends at the integers, so that every engine gives the same bits."""
    graph = Graph("integers")
    source = graph.input("pixels", np.uint8, ("n", *model.architecture.input_shape))
    graph.output("integers", integer_layers(graph, model, source), np.int32, ("n", len(model.classes)))
    session = _session_of(graph.content(), threads)
    return lambda pixels: model.probabilities(*session.run(None, {source: pixels}))


def open_session(graph: "onnx.ModelProto", threads: int = 1) -> Any:
    return _session_of(graph.SerializeToString(), threads)


def _session_of(content: bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, ERRORS_ONLY
    # Between batches the cores are needed for decoding, and by other tasks.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def seconds_an_image(model: ImageModel) -> float:
    """For one image at a time on one thread. The least of several in CPU time, which others disturb least."""
    engine, timings = Engine(model), list[float]()
    pixels = np.random.default_rng(0).integers(256, size=(1, *model.architecture.input_shape), dtype=np.uint8)
    deadline = time.monotonic() + LEAST_SECONDS
    while len(timings) < LEAST_TIMINGS or time.monotonic() < deadline:
        started = time.thread_time()
        engine.probabilities(pixels)
        timings.append(time.thread_time() - started)
    return min(timings)
