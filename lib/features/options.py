"""What a user may choose about features."""

from dataclasses import dataclass

from howdah.lib.options import Options, option


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(Options):
    layer: str | None = option(None, "The layer whose output is written. Default: the one before the head.")
    pool: str | None = option(
        None, "Write one number for each channel, in place of its map.", choices=("mean", "max")
    )
    groups: int = option(
        1, "How many map tasks share the layer's kernels. Reducers then join their maps.", least=1, most=256
    )
