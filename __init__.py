"""Neural networks as Hadoop Streaming jobs. Each command is one function here, with the same names."""

from importlib import import_module
from typing import Any

# Loaded on first use, because every task and `howdah --help` import this package.
_HOMES = {
    "HowdahError": "lib.errors",
    "accel_explore": "drivers.accel",
    "accel_run": "drivers.accel",
    "accel_verilog": "drivers.accel",
    "cluster_down": "drivers.cluster",
    "cluster_status": "drivers.cluster",
    "cluster_up": "drivers.cluster",
    "compress": "drivers.compress",
    "convolve": "drivers.convolve",
    "demo": "drivers.demo",
    "doctor": "drivers.doctor",
    "evaluate": "drivers.evaluate",
    "evolve": "drivers.evolve",
    "export": "drivers.export",
    "list_layers": "drivers.convolve",
    "pack_activity": "drivers.pack_activity",
    "pack_images": "drivers.pack_images",
    "pack_table": "drivers.pack_table",
    "pdcnn": "drivers.pdcnn",
    "predict": "drivers.predict",
    "pretrain": "drivers.pretrain",
    "screen": "drivers.screen",
    "serve": "drivers.serve",
    "train": "drivers.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'howdah' has no attribute {name!r}")
    return getattr(import_module(f"howdah.{_HOMES[name]}"), name)
