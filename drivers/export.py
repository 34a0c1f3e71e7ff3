"""`howdah export`: a model as one file of standard ONNX."""

import time
from dataclasses import dataclass

import onnx

from howdah.lib.activity.model import ActivityModel
from howdah.lib.dense.model import TableModel
from howdah.lib.errors import HowdahError
from howdah.lib.export import description
from howdah.lib.export.activity import activity_graph
from howdah.lib.export.images import image_graph
from howdah.lib.export.tables import table_graph
from howdah.lib.integer.model import load_image_model
from howdah.lib.nets.model_file import find_model, model_kind
from howdah.lib.scratch import drafted
from howdah.lib.storage import Location, Place

MOST_MODEL_BYTES = 2_000_000_000  # an ONNX file holds 2 GiB, and the graph needs some of it

_Parts = tuple[onnx.ModelProto, str, description.Description]  # with the digest between them


@dataclass(frozen=True)
class Exported:
    model: str
    kind: str
    inputs: list[str]
    outputs: list[str]
    bytes: int
    digest: str
    seconds: float


def export(model: Place, destination: Place) -> Exported:
    """Write a new ONNX file, whose metadata says how to feed it. Equal models give equal bytes."""
    started, source, target = time.monotonic(), Location.parse(model), Location.parse(destination)
    target.require_free()
    kind = model_kind(source)
    if find_model(source).status().size > MOST_MODEL_BYTES:
        raise HowdahError(
            f"The model {source} is over {MOST_MODEL_BYTES / 1e9:g} GB, which is all that an ONNX file "
            "holds; compress it, or train a narrower one."
        )
    exported, digest, own = {"table": _table, "activity": _activity}.get(kind, _images)(source)
    description.describe(exported, kind, digest, own)
    content = exported.SerializeToString(deterministic=True)
    with drafted(target) as draft:
        draft.write(content)
    return Exported(
        model=str(target),
        kind=kind,
        inputs=[each.name for each in exported.graph.input],
        outputs=[each.name for each in exported.graph.output],
        bytes=len(content),
        digest=digest,
        seconds=time.monotonic() - started,
    )


def _table(source: Location) -> _Parts:
    model = TableModel.load(source)
    return table_graph(model), model.digest, description.of_table(model)


def _activity(source: Location) -> _Parts:
    model = ActivityModel.load(source)
    return activity_graph(model), model.digest, description.of_activity(model)


def _images(source: Location) -> _Parts:
    model = load_image_model(source)
    if model.screening:
        raise HowdahError(
            f"The model {source} was trained on a set screened with --output {model.screening.output}. "
            "ONNX cannot hold that screening, and the answers would differ without it. Use `howdah predict` "
            "or `howdah serve`, or train on a set screened with --output images and export that model."
        )
    return image_graph(model), model.digest, description.of_images(model)
