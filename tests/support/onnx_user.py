"""Someone who has an exported file, and no howdah: all that is done here is what its metadata says."""

import json
import re
import unicodedata
from datetime import UTC, datetime

import numpy as np
import onnx
import onnxruntime
from PIL import Image, ImageOps


class OnnxUser:
    def __init__(self, file):
        onnx.checker.check_model(file, full_check=True)
        assert [each.domain for each in onnx.load(file).opset_import] == [""]
        self.session = onnxruntime.InferenceSession(file)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["howdah"])
        assert list(self.about["inputs"]) == [each.name for each in self.session.get_inputs()]

    def run(self, **inputs):
        names = list(self.about["outputs"])
        return dict(zip(names, self.session.run(names, inputs), strict=True))

    def images(self, files):
        [(name, wanted)] = self.about["inputs"].items()
        return self.run(**{name: np.stack([_pixels(file, wanted) for file in files])})

    def rows(self, rows):
        """Each is a dictionary of texts."""
        readers = {
            "numbers": (_number, float),
            "bounds": (_is_bound, bool),
            "categories": (_category, object),
        }
        inputs = {}
        for name, wanted in self.about["inputs"].items():
            read, dtype = readers[name]
            cells = [[read(row[column["name"]], column) for column in wanted["columns"]] for row in rows]
            inputs[name] = np.array(cells, dtype)
        return self.run(**inputs)


def _pixels(file, wanted):
    image = ImageOps.exif_transpose(Image.open(file)).convert("RGB" if wanted["channels"] == 3 else "L")
    size = np.array([wanted["width"], wanted["height"]])
    if wanted["fit"] == "pad":
        inner = np.maximum(np.rint(np.array(image.size) * (size / image.size).min()), 1).astype(int)
        fitted = Image.new(image.mode, size.tolist())
        fitted.paste(image.resize(inner.tolist(), Image.BILINEAR), ((size - inner) // 2).tolist())
    else:
        fit = ImageOps.fit if wanted["fit"] == "crop" else Image.Image.resize
        fitted = fit(image, tuple(size.tolist()), Image.BILINEAR)
    return np.atleast_3d(fitted)


def _label(cell, column):
    label = unicodedata.normalize("NFKC", cell.strip()[:200])
    label = (label if column.get("keeps_case") else label.lower()).strip()
    for pattern, replacement in (r"\s+", " "), (r"(\w)\.$", r"\1"), (r"^(-?\d+)(?:\.0+|,00?)$", r"\1"):
        label = re.sub(pattern, replacement, label, flags=re.ASCII)
    return label


def _category(cell, column):
    label = _label(cell, column)
    if column["notation"] and re.fullmatch(r"[\d.]+", label):
        label = next((each for each in column["labels"] if float(each) == float(label)), label)
    return "" if label.lower() in column["missing"] else label


def _number(cell, column):
    if (label := _label(cell, column)) in column["missing"]:
        return np.nan
    if column["kind"] == "time":
        return datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp()
    return label in ("true", "yes") if column["kind"] == "truth" else float(cell.strip("<>+"))


def _is_bound(cell, _column):
    return cell.startswith(("<", ">")) or cell.endswith("+")
