"""A packed data set: a folder of Parquet shards, and the manifest that describes them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.screening.record import Screening
from howdah.lib.storage import Location

MANIFEST_FILE = "howdah-dataset.json"
SKIPPED_FILE = "skipped.jsonl"
UNSCREENED_FOLDER = "unscreened"
VERSION = 2  # only a set that records a screening needs more than 1
SPLITS = ("train", "validation", "test")


class Shard(NamedTuple):
    name: str  # relative to the data set, such as "train/part-00000.parquet"
    rows: int


@dataclass(frozen=True)
class Dataset:
    location: Location
    kind: str
    classes: tuple[str, ...]
    splits: dict[str, tuple[Shard, ...]]  # only those that have rows
    class_counts: dict[str, tuple[int, ...]]  # by split, in the order of `classes`
    skipped: int
    digest: str
    preparation: ImagePreparation
    encoding: str  # "raw" pixels or "compressed" files
    mean: tuple[float, ...]  # by channel, from 0 to 255, over the training split
    deviation: tuple[float, ...]
    # If set, it made the training rows, and the other splits name the whole images of `unscreened`.
    screening: Screening | None = None

    def unscreened(self) -> "Dataset":
        """The plain set of whole images behind this one, which is what a model is scored on."""
        return Dataset.open(self.location / UNSCREENED_FOLDER) if self.screening else self

    def rows(self, split: str) -> int:
        return sum(shard.rows for shard in self.splits.get(split, ()))

    @classmethod
    def open(cls, location: Location) -> Self:
        if not is_dataset(location):
            raise HowdahError(f"{location} is not a packed data set; make one with `howdah pack`.")
        try:
            return cls._from_json(location, (location / MANIFEST_FILE).read_json())
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedFileError(f"{location / MANIFEST_FILE} is damaged; pack the data again.") from error

    @classmethod
    def _from_json(cls, location: Location, manifest: dict[str, Any]) -> Self:
        if manifest["version"] > VERSION or manifest["kind"] != "images":
            raise HowdahError(f"{location} was packed by a newer howdah; upgrade howdah to read it.")
        splits, images = manifest["splits"], manifest["images"]
        return cls(
            location=location,
            kind=manifest["kind"],
            classes=tuple(manifest["classes"]),
            splits={name: tuple(Shard(**each) for each in split["shards"]) for name, split in splits.items()},
            class_counts={name: tuple(split["class_counts"]) for name, split in splits.items()},
            skipped=manifest["skipped"],
            digest=manifest["digest"],
            preparation=ImagePreparation.from_json(images["preparation"]),
            encoding=images["encoding"],
            mean=tuple(images["mean"]),
            deviation=tuple(images["deviation"]),
            screening=Screening(**manifest["screening"]) if manifest["version"] > 1 else None,
        )

    def write_manifest(self) -> None:
        splits = {
            name: {"shards": [shard._asdict() for shard in shards], "class_counts": self.class_counts[name]}
            for name, shards in self.splits.items()
        }
        images = {
            "preparation": self.preparation.to_json(),
            "encoding": self.encoding,
            "mean": self.mean,
            "deviation": self.deviation,
        }
        version = VERSION if self.screening else 1
        manifest = {"version": version, "kind": self.kind, "digest": self.digest, "skipped": self.skipped}
        manifest |= {"classes": self.classes, "images": images, "splits": splits}
        if self.screening:
            manifest["screening"] = self.screening.to_json()
        (self.location / MANIFEST_FILE).write_json(manifest)


def is_dataset(location: Location) -> bool:
    return (location / MANIFEST_FILE).exists()
