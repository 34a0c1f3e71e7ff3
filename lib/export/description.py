"""What an exported file says of itself: enough to feed it and read it without howdah."""

import json
from typing import Any

import onnx

from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.preparation import GRAVITY
from howdah.lib.dense.model import TableModel
from howdah.lib.export.images import PIXELS
from howdah.lib.export.tables import TableInputs
from howdah.lib.integer.model import ImageModel
from howdah.lib.tables.cells import FALSE, LONGEST_LABEL, NOTHING, TRUE
from howdah.lib.tables.columns import CATEGORY, NUMBER, TIME, TRUTH, Column

METADATA_KEY = "howdah"
FORMAT_VERSION = 1

Description = dict[str, Any]

_OUTPUTS = {
    "probabilities": "For each of `classes`, in that order. They sum to 1.",
    "scores": "For each of `classes`. `probabilities` is their softmax.",
    "integers": "The last layer's exact integers. Each score is one of them, times its class's power of two.",
    "value": "The `target` column, in its own units.",
    "unseen": "For each cell of `categories`, whether it is neither empty nor one of its column's `labels`. "
    "Such a cell is answered as a rare category. If many are, check how the labels were made.",
}
_FITS = {
    "stretch": "Resize to `width` × `height`.",
    "crop": "Resize the largest central part that has the shape of `width` × `height` to that size, "
    "as Pillow's ImageOps.fit does.",
    "pad": "Resize by min(`width` / its width, `height` / its height), rounding each side to the nearest "
    "pixel (a half to even) and to at least 1. Centre it on black of `width` × `height`, "
    "rounding the left and top margins down.",
}
_LABELS = (
    f"To make a cell's label: trim it; keep its first {LONGEST_LABEL} characters; normalise it to NFKC; "
    "put it in lower case, unless its column has `keeps_case`; trim it again; then replace the regular "
    r"expression \s+ by a space, (\w)\.$ by \1, and ^(-?\d+)(?:\.0+|,00?)$ by \1. "
    r"In those, \s, \w and \d match only ASCII. "
    "A cell is missing if it is null, or its label in lower case is among its column's `missing`."
)
_KINDS = {
    NUMBER: "The number, without currency or grouping; 12% is 12, (3) is -3, and <0.1 is 0.1. "
    "`notation` is the decimal mark of the training table.",
    TIME: "Seconds since 1970 in UTC; a time with no zone counts as UTC. "
    "With no date, seconds since midnight. `notation` is the order of the training table.",
    TRUTH: f"1 for the labels {', '.join(TRUE)} and 1; 0 for {', '.join(FALSE)} and 0.",
}
_TABLE_INPUTS = {
    "numbers": "A row's cells in `columns`, unscaled, each as `kinds` says. NaN for a missing cell. "
    "howdah gives a raw row no answer if one of its cells cannot be read.",
    "bounds": "Whether the cell in each of `columns` starts with <, >, ≤ or ≥, or ends with +.",
    "categories": "The labels of a row's cells in `columns`; the empty string for a missing cell. "
    "In a column with a `notation`, which is its decimal mark, numbers are compared by value: "
    "a cell that equals a number among `labels` or `missing` takes that spelling.",
}


def describe(exported: onnx.ModelProto, kind: str, digest: str, own: Description) -> None:
    """In place. `own` is what one of the functions below gives."""
    outputs = {each.name: _OUTPUTS[each.name] for each in exported.graph.output}
    described = {"format_version": FORMAT_VERSION, "kind": kind, "digest": digest, **own, "outputs": outputs}
    exported.metadata_props.add(key=METADATA_KEY, value=json.dumps(described))
    exported.doc_string = f"The metadata `{METADATA_KEY}` is JSON that describes the inputs and the outputs."


def of_images(model: ImageModel) -> Description:
    preparation = model.preparation
    colours = "RGB" if preparation.channels == 3 else "grey (0.299 R + 0.587 G + 0.114 B, Pillow's mode L)"
    steps = [
        "Turn the image upright by its EXIF orientation.",
        "Scale deeper pixels to 8 bits, and lay transparent ones on white.",
        f"Convert it to {colours}.",
        f"{_FITS[preparation.fit]} Use Pillow's BILINEAR filter, which smooths as it shrinks.",
    ]
    about = (
        "(n, height, width, channels), from 0 to 255; the graph scales them. howdah decodes a JPEG at 1/2, "
        "1/4 or 1/8 of its size if that leaves twice the size needed, which moves its pixels slightly."
    )
    pixels = {"about": about, **preparation.to_json(), "steps": steps}
    return {"classes": model.classes, "precision": model.precision, "inputs": {PIXELS: pixels}}


def of_activity(model: ActivityModel) -> Description:
    windows = model.preparation
    about = (
        f"(n, length, 3): x, y and z in m/s², with gravity (1 g is {GRAVITY}), evenly spaced at `rate` Hz. "
        "Resample a recording at another rate, first removing what lies above half of `rate`. "
        "A window must not cross a gap. Wear the sensor as it was worn in training."
    )
    samples = {"about": about, "length": windows.length, **windows.to_json()}
    return {"classes": model.classes, "features": model.features.name, "inputs": {"samples": samples}}


def of_table(model: TableModel) -> Description:
    inputs: Description = {
        name: {"about": _TABLE_INPUTS[name], "columns": [_column(each) for each in columns]}
        for name, columns in TableInputs.of(model.preparation.columns)._asdict().items()
        if columns
    }
    if "numbers" in inputs:
        inputs["numbers"]["kinds"] = _KINDS
    return {"classes": model.classes, "target": model.preparation.target, "cells": _LABELS, "inputs": inputs}


def _column(column: Column) -> Description:
    reading = column.reading
    described = {"name": column.name, "kind": reading.kind, "notation": reading.notation}
    if reading.kind != CATEGORY:
        return {**described, "missing": [*reading.missing, *NOTHING]}
    labels = [each for each in column.categories if each]
    return {**described, "missing": reading.missing, "keeps_case": reading.keeps_case, "labels": labels}
