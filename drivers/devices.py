"""Whether a run trains on CPUs or GPUs, and in what precision."""

from howdah.drivers.submission import runs_on_this_machine
from howdah.lib.cpu import fastest_precision
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.gpu import YARN_GPU, YARN_GPUS, local_gpus
from howdah.lib.hadoop_conf import site_properties


def choose_device(asked: str | None, execution: Execution) -> str:
    """Unasked, a GPU is used where a task would have one anyway. A cluster's are too scarce to take."""
    if asked == "cpu":
        return asked
    if execution.runner == "hadoop":
        properties = site_properties() | dict(each.split("=", 1) for each in execution.properties)
        if not asked and properties.get(YARN_GPUS, "0").strip() == "0":
            return "cpu"
        _require_gpus_on_yarn()
        return "cuda"
    if not runs_on_this_machine(execution):
        return asked or "cpu"
    if asked and not local_gpus().number:
        raise HowdahError(
            "PyTorch finds no GPU on this machine; install its CUDA build and a driver, or use --device cpu."
        )
    return "cuda" if local_gpus().number else "cpu"


def _require_gpus_on_yarn() -> None:
    """A job that asks for what no node has would fail obscurely, or wait for ever."""
    from howdah.jobs.runners.yarn import ResourceManager

    if ResourceManager.configured().total_of(YARN_GPU) == 0:
        raise HowdahError(
            f"No node of this cluster offers YARN's resource {YARN_GPU}; have GPU scheduling turned on, "
            "or use --device cpu."
        )


def default_precision(device: str, execution: Execution) -> str:
    """A cluster's CPUs may be older than this machine's, and bfloat16 is slow without the hardware."""
    is_here = runs_on_this_machine(execution)
    if device == "cuda":
        return "float32" if is_here and not local_gpus().have_bfloat16 else "bfloat16"
    return fastest_precision() if is_here else "float32"
