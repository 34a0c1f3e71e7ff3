"""Scoring images on the accelerator: what is checked before the job, and reported after it."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from howdah.drivers.scoring import Order, Scoring
from howdah.drivers.scoring_images import Int8Scoring
from howdah.drivers.submission import JobRequest, Pairs, runs_on_this_machine
from howdah.jobs.predict_accelerated import PredictAcceleratedJob
from howdah.lib.accelerator.engines import require_engine
from howdah.lib.accelerator.plan import plan_stages
from howdah.lib.accelerator.stages import stages_of
from howdah.lib.errors import HowdahError
from howdah.lib.integer.model import ImageModel, IntegerModel
from howdah.lib.progress import log
from howdah.lib.storage import Location
from howdah.lib.wording import counted

NO_DEVICE = "ONNX Runtime, on nodes with no OpenCL device"
_DRIVERS = "install your device's OpenCL driver, or for the CPU Debian's pocl-opencl-icd"
FLOPS_PER_SECOND = {"opencl": 3e10, "rtl": 3e8}  # rough, for one core


class AcceleratedScoring(Int8Scoring):
    PREDICT = PredictAcceleratedJob

    @property
    def flops_per_second(self) -> float:
        return FLOPS_PER_SECOND[self.order.engine.engine]

    def settings(self, data: Location) -> dict[str, Any]:
        return super().settings(data) | {"engine": asdict(self.order.engine)}

    def submit(self, request: JobRequest, phase: str, total: int) -> Pairs:
        if self.order.engine.engine == "opencl" and runs_on_this_machine(self.execution):
            from howdah.lib.accelerator.opencl import find_device

            if not find_device(request.threads):
                raise HowdahError(f"This machine has no OpenCL device; {_DRIVERS}.")
        return super().submit(request, phase, total)


def require_int8(model: ImageModel, source: object) -> IntegerModel:
    if not isinstance(model, IntegerModel):
        raise HowdahError(
            f"The accelerator runs int8 models, and {source} is in float; make one with `howdah compress`."
        )
    return model


def check_order(order: Order, model: ImageModel) -> None:
    """Refuse here what every task would refuse."""
    plan_stages(stages_of(require_int8(model, order.model_file).architecture), order.engine.design)
    require_engine(order.engine.engine)


def work_done(job: Scoring[Any, Any], parts: list[dict[str, Any]]) -> dict[str, Any]:
    """The fields that the accelerator adds to a result."""
    devices = Counter[str]()
    for part in parts:
        devices[part["device"] or NO_DEVICE] += sum(part["counts"].values())
    if left := devices.get(NO_DEVICE):
        log.warning("%s ran in %s; %s.", counted(left, "image"), NO_DEVICE, _DRIVERS)
    frames = sum(part["frames"] for part in parts)
    return {
        "devices": dict(+devices),
        "cycles": round(sum(part["cycles"] for part in parts) / frames) if frames else None,
        "operations": job.model.architecture.forward_flops,
        "multipliers": job.order.engine.design.multipliers,
    }
