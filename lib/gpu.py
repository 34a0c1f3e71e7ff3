"""Whether this machine has GPUs that PyTorch can use."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

DEVICES = ("cpu", "cuda")
YARN_GPU = "yarn.io/gpu"
YARN_GPUS = f"mapreduce.map.resource.{YARN_GPU}"  # for each map task

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA's, WSL's and AMD's
# It convolves, since PyTorch also lists a GPU that is full, or too old for its kernels.
_PROBE = """import json, torch
ones = torch.ones(1, 1, 3, 3, device="cuda")
assert torch.nn.functional.conv2d(ones, ones).item() == 9
print(json.dumps([torch.cuda.device_count(), torch.cuda.is_bf16_supported(including_emulation=False)]))"""


class Gpus(NamedTuple):
    number: int
    have_bfloat16: bool


@cache
def local_gpus() -> Gpus:
    """Asked in another process, since one that has touched CUDA can no longer fork tasks."""
    if not any(Path(name).exists() for name in _DRIVER_FILES):
        return Gpus(0, False)
    probe = subprocess.run([sys.executable, "-P", "-c", _PROBE], capture_output=True, text=True)
    return Gpus(0, False) if probe.returncode else Gpus(*json.loads(probe.stdout.splitlines()[-1]))
