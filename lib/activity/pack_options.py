"""What a user may choose about windows: how they are cut, kept, split and listed."""

from dataclasses import dataclass, fields

from howdah.lib.errors import HowdahError
from howdah.lib.options import Options, flag_name, option


@dataclass(frozen=True, kw_only=True)
class ActivityChoice(Options):
    activities: tuple[str, ...] = option(
        (), "The activities to keep, with commas between them. Default: all."
    )

    def __post_init__(self) -> None:
        # A list of names may be given as one text, as several, or by a program as numbers.
        for name in (each.name for each in fields(self) if each.default == ()):
            value = getattr(self, name)
            items = value if isinstance(value, list | tuple | range | None) else [value]
            names = [each.strip() for item in items or () for each in str(item).split(",")]
            if not all(names):
                raise HowdahError(
                    f"{flag_name(name)} has an empty name; give names with commas between them."
                )
            object.__setattr__(self, name, tuple(dict.fromkeys(names)))
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class WindowOptions(ActivityChoice):
    """How a log is packed."""

    window_seconds: float = option(10.0, "The length of a window.", least=0.1, most=3600)
    window_rate: float = option(20.0, "Samples a second in a window.", least=1, most=1000)
    overlap: float = option(
        0.0, "The share by which training people's windows overlap, such as 0.5 or 0.75.", least=0, most=0.9
    )
    split_by: str = option("person", "What is held out whole.", choices=("person", "window"))
    test_share: float = option(0.1, "The share of the people, or windows, to test on.", least=0, most=0.9)
    validation_share: float = option(0.1, "The share to validate on.", least=0, most=0.9)
    test_people: tuple[str, ...] = option((), "The people to test on, with commas between them.")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.given()
        if self.split_by == "window" and (clashing := {"--test-people", "--overlap"}.intersection(given)):
            raise HowdahError(f"{min(clashing)} needs a split by person; leave out it or --split-by.")
        if self.test_people and "--test-share" in given:
            raise HowdahError("--test-people and --test-share exclude each other; give one.")
        if self.validation_share + (0 if self.test_people else self.test_share) >= 1:
            raise HowdahError("--test-share and --validation-share leave nothing to train on; lower them.")
        if abs(1 - 1 / self.shifts - self.overlap) > 0.01:
            raise HowdahError(f"--overlap must be 1 - 1/n, such as 0.5, 0.67 or 0.75, not {self.overlap}.")

    @property
    def shifts(self) -> int:
        """How many windows start within the length of one."""
        return round(1 / (1 - self.overlap))


@dataclass(frozen=True, kw_only=True)
class TimelineOptions(Options):
    merge: bool = option(False, "In a timeline, join neighbouring windows of one activity into one row.")
