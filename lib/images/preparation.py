"""How an image file becomes a net's input. Data sets and models both record it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from howdah.lib.options import option
from howdah.lib.records.options import ColumnOptions


@dataclass(frozen=True, kw_only=True)
class ImageOptions(ColumnOptions):
    size: int | None = option(
        None,
        "Side of the square that images are scaled to. Default: their own size, up to 224.",
        least=1,
        most=1024,
    )
    fit: str | None = option(
        None, "What to do with an image of another shape. Default: pad.", choices=("pad", "crop", "stretch")
    )
    grey: bool | None = option(None, "Keep one channel. Default: only if the images are grey.")


@dataclass(frozen=True)
class ImagePreparation:
    height: int
    width: int
    channels: int
    fit: str

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(**value)

    def __str__(self) -> str:
        return f"{self.width}×{self.height} {'grey' if self.channels == 1 else 'colour'}"
