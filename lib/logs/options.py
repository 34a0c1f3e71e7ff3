"""What a user may say about a raw accelerometer log."""

from dataclasses import dataclass

from howdah.lib.errors import HowdahError
from howdah.lib.options import Options, option

FOLDER, FILE = "folder", "file"  # in place of a column, unless there is one of that name


@dataclass(frozen=True, kw_only=True)
class LogOptions(Options):
    """What a log's columns mean. `ReadingOptions` say how its text is written."""

    person_column: str | None = option(
        None, "The column that names the person; or `folder`, `file` or `none`. Default: by name."
    )
    device_column: str | None = option(
        None, "The column that tells one person's devices apart, or `none`. Default: by name."
    )
    time_column: str | None = option(None, "The column of times, or `none`. Default: by name.")
    activity_column: str | None = option(
        None, "The column of labels; or `folder`, `file` or `none`. Default: by name."
    )
    axes: str | None = option(None, "The columns of x, y and z, with commas between them. Default: by name.")
    log_rate: float | None = option(
        None, "Samples a second, for a log that has no times.", least=1, most=100_000
    )
    time_unit: str | None = option(
        None, "What times are counted in. Default: worked out.", choices=("s", "ms", "us", "ns")
    )
    unit: str | None = option(
        None, "What accelerations are measured in. Default: worked out.", choices=("g", "mg", "m/s2")
    )

    def __post_init__(self) -> None:
        # A program may give a column's number, or the axes as a list.
        for name in ("person_column", "device_column", "time_column", "activity_column", "axes"):
            if isinstance(value := getattr(self, name), list | tuple):
                object.__setattr__(self, name, ",".join(map(str, value)))
            elif type(value) is int:
                object.__setattr__(self, name, str(value))
        super().__post_init__()
        if self.person_column == self.activity_column == FILE:
            raise HowdahError("A file's name cannot be both the person and the activity; give `file` once.")
        if self.axes is not None and self.axes.count(",") != 2:
            raise HowdahError(f"--axes must be three columns with commas between them, not {self.axes!r}.")
