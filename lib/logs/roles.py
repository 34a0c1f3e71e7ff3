"""Which columns of a log hold the axes, the time, the person, the device and the activity."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from howdah.lib.errors import HowdahError
from howdah.lib.logs.options import FILE, FOLDER, LogOptions
from howdah.lib.tables.names import find_column, listing
from howdah.lib.wording import some_of

_OTHER_SENSORS = re.compile(
    r"gyro|magnetom|magnetic|gravity|orientation|compass|barometer|(?<![a-z])(gyr|mag)(?![a-z])"
    # With other words, as in arm_rotation, it is an exercise.
    r"|rotation[\W_]?(vector|rate|matrix|sensor)|^[\W\d_]*rotation[\W\d_]*(\.\w+)*$",
    re.IGNORECASE,
)
_OTHER_UNITS = re.compile(r"(rad|deg|°)/s|[µμu]T\b")
_ACC, _UNIT = "acc(el(eration|erometer)?)?", "(g|mg|ms2)?"
_TICKS = "(in)?(s|secs?|seconds|ms|millis|milliseconds|us|micros|ns|nanos|nanoseconds|utc)?"
# Names without case, marks or what stands in brackets. Earlier patterns win, and @ is the axis.
_AXIS_NAMES = (
    f"(total|raw)?({_ACC}){{1,2}}(axis)?@(axis)?{_UNIT}|@(axis)?{_ACC}{_UNIT}|(a|gf|gforce)@{_UNIT}",
    f"(axis|value)?@(axis|value)?{_UNIT}",
    f".*{_ACC}(axis)?@(axis)?{_UNIT}",
)
_NAMES = {
    "time": (
        f"(sensor|event|creation|sample)?(time(stamp)?s?|ts|t|datetime){_TICKS}",
        f".*time(stamp)?(sincereboot|since1970)?{_TICKS}|(seconds|time)?elapsed{_TICKS}|epoch?{_TICKS}",
        "seconds|secs|millis|milliseconds|nanos|date",
    ),
    "person": ("(person|user|subject|subj|participant|volunteer|patient)(id|no|number|name|code)?|[pu]id",),
    "device": ("device(id|name)?", "sensor(id|name|type)?|(body|sensor)(position|location)|placement"),
    "activity": ("activity(id|name|label|code|type)?", "labels?|gt|groundtruth|class|annotation|action"),
}
_WISDM = {"person": 0, "activity": 1, "time": 2}


class NotALogError(HowdahError):
    """In a folder, such a file is passed over."""


class Roles(NamedTuple):
    axes: Sequence[str]
    times: Sequence[str]  # those that may be the time, the likeliest first
    person: str | None
    device: str | None
    activity: str | None


def roles_of(
    stored: Sequence[str], partitions: Sequence[str], options: LogOptions, where: object, is_wisdm: bool
) -> Roles:
    """The options; or else the names; or else, for lines like WISDM's, the places."""
    axes, columns = _axes(stored, options, where, is_wisdm), list(dict.fromkeys([*stored, *partitions]))
    given = {role: getattr(options, f"{role}_column") for role in _NAMES}
    found = {
        role: []
        if _is_no_column(role, name, columns)
        else [find_column(name, columns, f"--{role}-column", where)]
        for role, name in given.items()
        if name is not None
    }
    taken = [*axes, *(column for own in found.values() for column in own)]
    if twice := [column for column in taken if taken.count(column) > 1]:
        raise HowdahError(f"The column {twice[0]!r} of {where} is given two meanings; name another for one.")
    for role in (role for role in _NAMES if role not in found):
        free = [column for column in columns if column not in taken]
        found[role] = [column for pattern in _NAMES[role] for column in _called(pattern, free)]
        if not found[role] and is_wisdm and role in _WISDM and list(axes) == list(stored[3:]):
            found[role] = [column for column in [columns[_WISDM[role]]] if column in free]
    person, device, activity = (next(iter(found[role]), None) for role in ("person", "device", "activity"))
    return Roles(axes, list(dict.fromkeys(found["time"])), person, device, activity)


def is_other_sensor(name: str) -> bool:
    """For the name of a file, a folder or a device."""
    return bool(_OTHER_SENSORS.search(name)) and "acc" not in name.lower()


def _is_no_column(role: str, name: str, columns: Sequence[str]) -> bool:
    if role in ("person", "activity") and name in (FOLDER, FILE):
        return name not in map(str.lower, columns)
    return name.lower() == "none"


def _axes(columns: Sequence[str], options: LogOptions, where: object, is_wisdm: bool) -> Sequence[str]:
    if options.axes:
        try:
            return [find_column(name.strip(), columns, "--axes", where) for name in options.axes.split(",")]
        except HowdahError as error:
            raise NotALogError(str(error)) from None
    possible = [column for column in columns if not _OTHER_UNITS.search(column)]
    for pattern in _AXIS_NAMES:
        found = [_called(pattern.replace("@", axis), possible) for axis in "xyz"]
        if all(found):
            if several := next((own for own in found if len(own) > 1), None):
                raise HowdahError(
                    f"{where} has several sensors, as in {some_of(several)}; choose with --axes."
                )
            return [own[0] for own in found]
    if is_wisdm or list(columns) == ["1", "2", "3"]:
        return columns[-3:]
    raise NotALogError(
        f"{where} has no columns that are named like an accelerometer's x, y and z; "
        f"name them with --axes: {listing(columns)}."
    )


def _called(pattern: str, columns: Sequence[str]) -> list[str]:
    return [column for column in columns if re.fullmatch(pattern, _bare(column))]


def _bare(name: str) -> str:
    return re.sub(r"[(\[].*?[)\]]|[\W_]", "", name.lower().replace("²", "2"))
