"""The shape of a window. A data set and its models carry it, so that new logs are cut the same way."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from howdah.lib.nets.soundness import require

GRAVITY = 9.80665  # windows are in m/s²
FEATURES = ("motion", "spectrogram")  # what a net may be told of a window
LEAST_LENGTH, MOST_LENGTH = 32, 8192  # samples in a window


@dataclass(frozen=True)
class WindowPreparation:
    rate: float = 20.0  # Hz
    seconds: float = 10.0

    def __post_init__(self) -> None:
        # JSON spells 20 and 20.0 differently, and digests are made from it.
        for name in ("rate", "seconds"):
            object.__setattr__(self, name, float(getattr(self, name)))

    @property
    def length(self) -> int:
        return round(self.rate * self.seconds)

    def __str__(self) -> str:
        return f"{self.seconds:g} s at {self.rate:g} Hz"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        preparation = cls(stored["rate"], stored["seconds"])
        is_sound = preparation.rate > 0 and LEAST_LENGTH <= preparation.length <= MOST_LENGTH
        require(is_sound, "its windows are malformed")
        return preparation
