"""Accelerometer samples that come as JSON."""

from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from howdah.lib.activity.preparation import GRAVITY, WindowPreparation
from howdah.lib.activity.units import in_metres, unit_of
from howdah.lib.activity.windowing import cut_windows
from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError
from howdah.lib.logs.options import LogOptions
from howdah.lib.logs.readings import LARGEST_VALUE
from howdah.lib.progress import log
from howdah.lib.wording import counted

Acceleration = Annotated[float, msgspec.Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Time = Annotated[float, msgspec.Meta(ge=-1e19, le=1e19)]  # far beyond any clock


class Recording(msgspec.Struct, forbid_unknown_fields=True):
    """Samples of x, y and z, with a time for each or a rate in Hz; without either, at the model's rate.

    Units that are not given are worked out. `person` names the answers.
    """

    samples: list[tuple[Acceleration, Acceleration, Acceleration]]
    times: list[Time] | None = None
    rate: Annotated[float, msgspec.Meta(ge=1, le=100_000)] | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    unit: Literal["g", "mg", "m/s2"] | None = None
    person: Annotated[str, msgspec.Meta(max_length=200)] | int = ""


def example_recording(preparation: WindowPreparation) -> dict[str, Any]:
    strides = np.sin(4 * np.pi * np.arange(preparation.length) / preparation.rate)
    samples = np.outer(strides, (1, 3, 0.5)) + np.array([0, GRAVITY, 0])
    return {"rate": preparation.rate, "samples": samples.round(2).tolist()}


def cut_recording(
    recording: Recording, preparation: WindowPreparation, options: LogOptions
) -> tuple[np.ndarray, Floats]:
    """The starts and samples of one window or more. `options` stand in for what the recording omits."""
    count, unit = len(recording.samples), recording.unit or options.unit
    values = np.fromiter(chain.from_iterable(recording.samples), np.float32, 3 * count).reshape(-1, 3)
    if recording.times is not None:
        times, time_unit = _times_of(recording), recording.time_unit or options.time_unit
    else:
        rate = recording.rate or options.log_rate or preparation.rate
        if (rate, count) == (preparation.rate, preparation.length):  # cutting would only copy it
            return np.zeros(1), in_metres(values[None], unit or unit_of(values[None], preparation.seconds))
        times, time_unit = np.arange(count) / rate, "s"
    cut = cut_windows(times, values, None, preparation, time_unit=time_unit, unit=unit)
    if not len(cut.starts):
        raise HowdahError(
            f"There are too few samples: {count:,}, where a window takes {preparation.seconds:g} s without a "
            f"gap, which is {preparation.length:,} at {preparation.rate:g} Hz."
        )
    for reason, dropped in cut.dropped.items():
        log.warning("No window holds %s: %s.", counted(dropped, "sample"), reason)
    return cut.starts, cut.samples


def _times_of(recording: Recording) -> np.ndarray:
    count, times = len(recording.samples), np.array(recording.times)
    if recording.rate:
        raise HowdahError("There are both `times` and a `rate`; give one.")
    if len(times) != count:
        raise HowdahError(
            f"There are {counted(count, 'sample')} but {counted(len(times), 'time')}; give one each."
        )
    return times
