"""Which split is scored."""

from collections.abc import Collection

from howdah.lib.errors import HowdahError
from howdah.lib.progress import log
from howdah.lib.storage import Location


def choose_split(
    data: Location, present: Collection[str], asked: str | None, held_out: bool, unit: str
) -> str | None:
    """Unless one is `asked` for, take everything or, if `held_out`, the split that training did not see."""
    if asked or not held_out or not present:
        return asked
    if "test" in present:
        return "test"
    if "validation" not in present:
        raise HowdahError(
            f"{data} has no labelled test or validation {unit}; to score its training {unit}, "
            "give --split train."
        )
    log.warning("%s has no labelled test %s, so its validation split is scored.", data, unit)
    return "validation"


def no_such_split(data: Location, split: str | None) -> HowdahError:
    return HowdahError(f"{data} has no {split} split; choose another --split, or leave it out.")
