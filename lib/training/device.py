"""A training task's device, and the images that it keeps there."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod

import numpy as np
import torch
from torch import Tensor

from howdah.lib.arrays import Integers
from howdah.lib.datasets.manifest import Dataset, Shard
from howdah.lib.datasets.shards import ImageShard
from howdah.lib.errors import HowdahError
from howdah.lib.images.scaling import LEAST_DEVIATION
from howdah.lib.training.augmentation import Places, taken_from

SHARE_FOR_IMAGES = 0.4  # of the GPU's memory


def claim_device(name: str, precision: str) -> torch.device:
    """Tasks of one node take its GPUs in turn. Under YARN each sees only its own."""
    if name == "cpu":
        return torch.device(name)
    if not torch.cuda.is_available():
        raise HowdahError(
            f"A task found no GPU that PyTorch {torch.__version__} can use; install a CUDA build of PyTorch "
            "and a driver for it, or begin a new run with --device cpu."
        )
    task = int(os.environ.get("mapreduce_task_partition", 0))  # noqa: SIM112
    torch.cuda.set_device(device := torch.device(name, task % torch.cuda.device_count()))
    if precision == "bfloat16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        raise HowdahError(f"The {torch.cuda.get_device_name()} has no bfloat16; use --precision float32.")
    # So that a replayed round gives the same bytes.
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
    torch.backends.cudnn.allow_tf32 = False
    return device


class DeviceImages:
    """As `HostImages`. A shard is decoded and sent once if all fit the GPU, and otherwise each batch is."""

    def __init__(self, dataset: Dataset, load: Callable[[Shard], ImageShard], device: torch.device) -> None:
        self._load, self._device = load, device
        room = SHARE_FOR_IMAGES * torch.cuda.get_device_properties(device).total_memory
        self._all_fit = dataset.rows("train") * prod(dataset.preparation.shape) <= room
        self._resident = lru_cache(None)(lambda shard: self._sent(shard, np.arange(shard.rows)))
        self._mean = torch.tensor(dataset.mean, device=device)
        self._deviation = torch.tensor(dataset.deviation, device=device).clamp(LEAST_DEVIATION)

    def batch(self, parts: Sequence[tuple[Shard, Integers]], places: Places | None) -> Tensor:
        pixels = torch.cat([self._pixels(*part) for part in parts])
        if places:
            pixels = taken_from(pixels, [torch.from_numpy(each).to(self._device) for each in places])
        return (pixels - self._mean) / self._deviation

    def _pixels(self, shard: Shard, rows: Integers) -> Tensor:
        return self._resident(shard)[rows] if self._all_fit else self._sent(shard, rows)

    def _sent(self, shard: Shard, rows: Integers) -> Tensor:
        return torch.from_numpy(self._load(shard).pixels(rows)).to(self._device)
