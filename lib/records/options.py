"""What a user may choose about records."""

from dataclasses import dataclass, fields

from howdah.lib.errors import HowdahError
from howdah.lib.options import Options, flag_name, option


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    """Every command that takes raw images inherits these."""

    image_column: str | None = option(
        None, "The column or feature that holds the images or, in a CSV, their paths."
    )
    label_column: str | None = option(None, "The column or feature that holds the labels.")
    split_column: str | None = option(None, "The column or feature that says train, validation or test.")

    def refuse_columns(self, source: object, but: str = "") -> None:
        """For a source that has no columns to choose from."""
        for name in (each.name for each in fields(ColumnOptions)):
            if name != but and getattr(self, name) is not None:
                raise HowdahError(f"{source} has no columns for {flag_name(name)} to name; leave it out.")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    format: str = option(
        "parquet", "A data set for howdah, or TFRecord files for TensorFlow.", choices=("parquet", "tfrecord")
    )


NO_COLUMNS = ColumnOptions()
