"""VGG16's features as a PyTorch user would extract them, tuned: the peer in convolve.py.

A process for each core decodes, convolves and writes its share. They are forked after the imports.
"""

import argparse
import json
import multiprocessing
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from safetensors import safe_open
from torch import Tensor, nn

ROW_GROUP_VALUES = 1 << 22


class Features:
    def __init__(self, model: Path, last: str) -> None:
        modules: list[nn.Module] = []
        with safe_open(model, "pt") as file:
            description = json.loads(file.metadata()["howdah"])
            for layer in description["architecture"]["layers"]:
                modules.append(_module(layer, file))
                if layer["name"] == last:
                    break
        self.net = nn.Sequential(*modules).eval().to(memory_format=torch.channels_last)
        self.mean, self.deviation = (torch.tensor(description[key]) for key in ("mean", "deviation"))

    @torch.inference_mode()
    def __call__(self, files: list[Path]) -> Tensor:
        pixels = torch.from_numpy(np.stack([Image.open(file).convert("RGB") for file in files]))
        x = pixels.float().sub_(self.mean).div_(self.deviation).permute(0, 3, 1, 2)
        return self.net(x).movedim(1, -1)


def _module(layer: dict, file: safe_open) -> nn.Module:
    match layer["kind"]:
        case "conv":
            tensors = {role: file.get_tensor(f"{layer['name']}.{role}") for role in ("weight", "bias")}
            conv = nn.Conv2d(tensors["weight"].shape[1], layer["width"], 3, padding=1, device="meta")
            conv.load_state_dict(tensors, assign=True)
            return conv
        case "relu":
            return nn.ReLU(inplace=True)
        case "max_pool":
            return nn.MaxPool2d(2)
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def as_table(files: list[Path], features: Tensor) -> pa.Table:
    offsets = np.arange(len(files) + 1, dtype=np.int32) * features[0].numel()
    kind = pa.list_(pa.field("element", pa.float32(), nullable=False))
    columns = {
        "path": [f"{file.parent.name}/{file.name}" for file in files],
        "label": [file.parent.name for file in files],
        "features": pa.ListArray.from_arrays(offsets, features.numpy().ravel(), kind),
        "shape": pa.array([features.shape[1:]] * len(files), pa.list_(pa.int32())),
        "error": pa.nulls(len(files), pa.string()),
    }
    return pa.table(columns)


def write_part(features: Features, files: list[Path], batch: int, part: Path) -> None:
    writer, waiting = None, []
    for start in range(0, len(files), batch):
        maps = features(some := files[start : start + batch])
        waiting.append(as_table(some, maps))
        if len(waiting) * maps.numel() >= ROW_GROUP_VALUES or start + batch >= len(files):
            plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
            writer = writer or pq.ParquetWriter(part, waiting[0].schema, **plain)
            writer.write_table(pa.concat_tables(waiting))
            waiting = []
    if writer:
        writer.close()


def quickest_batch(features: Features, files: list[Path]) -> int:
    def seconds_per_image(batch: int) -> float:
        started = time.process_time()
        features(files[:batch])
        return (time.process_time() - started) / batch

    return min((1, 2, 4, 8, 16), key=lambda batch: min(seconds_per_image(batch) for _ in range(2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "images", "destination"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--layer", required=True)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--batch", type=int, help="Without it, only print the quickest.")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    features, files = Features(arguments.model, arguments.layer), sorted(arguments.images.glob("*/*.jpg"))
    if not arguments.batch:
        print(quickest_batch(features, files))
        return
    arguments.destination.mkdir()
    workers = [
        multiprocessing.get_context("fork").Process(
            target=write_part,
            args=(
                features,
                list(share),
                arguments.batch,
                arguments.destination / f"part-{number:05}.parquet",
            ),
        )
        for number, share in enumerate(np.array_split(np.array(files), arguments.workers))
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
