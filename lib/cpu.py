"""What this machine's processor offers."""

import os
import sys
from functools import cache

PRECISIONS = ("float32", "bfloat16")
FLOPS_PER_SECOND = 5e10  # of one core, roughly: for sizing jobs


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@cache
def features() -> frozenset[str]:
    """The instruction sets that kernels may use, by LLVM's names. NUMBA_CPU_FEATURES caps them."""
    from llvmlite import binding

    listed = os.environ.get("NUMBA_CPU_FEATURES")
    if listed is None:
        generic = os.environ.get("NUMBA_CPU_NAME") == "generic"
        listed = "" if generic else binding.get_host_cpu_features().flatten()
    return frozenset(name[1:] for name in listed.split(",") if name.startswith("+"))


def fastest_precision() -> str:
    """bfloat16 where the processor multiplies it in hardware."""
    return "bfloat16" if "avx512bf16" in features() else "float32"
