"""What quantisation alone costs a published net on ImageNet, beside ONNX Runtime's own static quantiser.

    python benchmarks/quantisation.py FOLDER [NET ...]

FOLDER has a folder for each class, whose name starts with the class's number. Alternate images form two
halves, and each half is scored by models that were calibrated on images of the other. The answers of the
float net and of ONNX Runtime's int8 one are kept in --cache, since they take most of the time.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from scipy.stats import binomtest

from howdah.lib.arrays import Integers
from howdah.lib.export.graph import Graph
from howdah.lib.export.images import float_layers
from howdah.lib.features.rewriting import fold_every_norm
from howdah.lib.images.decoding import Pixels, load_image
from howdah.lib.images.scaling import standardise
from howdah.lib.integer.engine import Engine, open_session
from howdah.lib.integer.quantising import quantise
from howdah.lib.nets.model import Model
from howdah.lib.nets.pretrained import IMAGENET, load_start
from howdah.lib.nets.weights import Layout

PUBLISHED = {"timm/resnet18.a1_in1k": 0.715, "timm/vgg16.tv_in1k": 0.716}
CALIBRATION_IMAGES = 64
BATCH = 4

Scorer = Callable[[Pixels], np.ndarray]


def ours(model: Model, calibration: Pixels) -> Scorer:
    return partial(Engine(quantise(model, [calibration])).output, "scores")


def theirs(model: Model, calibration: Pixels) -> Scorer:
    """By channel, with norms folded, standardisation outside the graph and the scores left unrounded."""
    from onnxruntime import quantization  # after our engine, which turns its telemetry off

    net, tensors = fold_every_norm(model.architecture, Layout(model.architecture).views(model.weights))
    graph = Graph("float")
    outputs = float_layers(graph, net, tensors, graph.input("images", np.float32, ("n", 3, 224, 224)))
    graph.output("scores", outputs[net.layers[-1].name], np.float32, ("n", len(model.classes)))

    def feed(pixels: Pixels) -> dict[str, np.ndarray]:
        return {"images": standardise(pixels, model.mean, model.deviation).transpose(0, 3, 1, 2).copy()}

    class Reader:
        get_next = partial(next, map(feed, calibration[:, None]), None)

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(graph.model(), f"{folder}/float.onnx")
        quantization.quantize_static(
            f"{folder}/float.onnx",
            f"{folder}/int8.onnx",
            Reader(),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )
        session = open_session(onnx.load(f"{folder}/int8.onnx"))
    return lambda pixels: session.run(None, feed(pixels))[0]


def answers(score: Scorer, images: Pixels) -> Integers:
    batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
    return np.concatenate([score(batch).argmax(axis=1) for batch in batches])


def float_answers(model: Model, images: Pixels) -> Integers:
    return answers(Engine(model).probabilities, images)


def crossed(quantiser: Callable[[Model, Pixels], Scorer], model: Model, images: Pixels) -> Integers:
    found = np.empty(len(images), np.int64)
    for half in (0, 1):
        others = images[1 - half :: 2]
        calibration = others[np.random.default_rng(0).permutation(len(others))[:CALIBRATION_IMAGES]]
        found[half::2] = answers(quantiser(model, calibration), images[half::2])
    return found


def cached(file: Path, compute: Callable[[], Integers]) -> Integers:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, compute())
    return np.load(file)


def paired(first: np.ndarray, second: np.ndarray) -> str:
    """The difference in points between two rates on the same images, and its 95% interval."""
    gains = 100.0 * first - 100.0 * second
    mean, margin = gains.mean(), 1.96 * gains.std(ddof=1) / np.sqrt(len(gains))
    return f"{mean:+.1f} ({mean - margin:+.1f} to {mean + margin:+.1f})"


def compare(name: str, images: Pixels, labels: Integers, cache: Path) -> None:
    model, stem = load_start(name), f"{Path(name).name}-{len(images)}"
    exact = cached(cache / f"{stem}-float.npy", partial(float_answers, model, images))
    low, high = binomtest(int((exact == labels).sum()), len(labels)).proportion_ci()
    print(
        f"{name}, {len(labels)} images: float top-1 {(exact == labels).mean():.1%} "
        f"({low:.1%} to {high:.1%}), published {PUBLISHED[name]:.1%}",
        flush=True,
    )
    peer = cached(cache / f"{stem}-peer.npy", partial(crossed, theirs, model, images))
    own = crossed(ours, model, images)
    for who, found in (("ONNX Runtime", peer), ("howdah", own)):
        print(
            f"  {who:12}  agrees with float on {(found == exact).mean():.1%}; "
            f"top-1 {(found == labels).mean():.1%}, against float {paired(found == labels, exact == labels)}"
        )
    print(f"  howdah's agreement against ONNX Runtime's: {paired(own == exact, peer == exact)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("nets", nargs="*", default=list(PUBLISHED), metavar="net", help=", ".join(PUBLISHED))
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "howdah-quantisation")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # the peer's advice to fold norms, which are folded
    files = sorted(arguments.folder.rglob("*.JPEG"))
    images = np.stack([load_image(file.read_bytes(), IMAGENET) for file in files])
    labels = np.array([int(file.parent.name[:3]) for file in files])
    for name in arguments.nets:
        compare(name, images, labels, arguments.cache)


if __name__ == "__main__":
    main()
