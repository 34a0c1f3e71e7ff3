"""A packed data set: a folder of Parquet shards, and the manifest that describes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.screening.record import Screening
from howdah.lib.storage import Location

MANIFEST_FILE = "howdah-dataset.json"
SKIPPED_FILE = "skipped.jsonl"
UNSCREENED_FOLDER = "unscreened"
VERSION = 3  # each data set carries the lowest that can hold it
SPLITS = ("train", "validation", "test")
_KINDS = {"images": "images", "table": "a table's rows", "activity": "accelerometer windows"}


class Shard(NamedTuple):
    name: str  # relative to the data set, such as "train/part-00000.parquet"
    rows: int


@dataclass(frozen=True)
class Manifest:
    """What data sets of every kind share."""

    KIND: ClassVar[str]

    location: Location
    kind: str
    classes: tuple[str, ...]
    splits: dict[str, tuple[Shard, ...]]  # only those that have rows
    class_counts: dict[str, tuple[int, ...]]  # by split, in the order of `classes`
    skipped: int
    digest: str

    def rows(self, split: str) -> int:
        return sum(shard.rows for shard in self.splits.get(split, ()))

    @classmethod
    def open(cls, location: Location) -> Self:
        if not is_dataset(location):
            raise HowdahError(f"{location} is not a packed data set; make one with `howdah pack`.")
        with _reading(location) as manifest:
            if manifest["kind"] != cls.KIND:
                raise HowdahError(
                    f"{location} holds {_KINDS[manifest['kind']]}; give a data set of {_KINDS[cls.KIND]}."
                )
            splits = manifest["splits"].items()
            return cls(
                location=location,
                kind=cls.KIND,
                classes=tuple(manifest["classes"]),
                splits={name: tuple(Shard(**each) for each in split["shards"]) for name, split in splits},
                class_counts={name: tuple(split["class_counts"]) for name, split in splits},
                skipped=manifest["skipped"],
                digest=manifest["digest"],
                **cls._own_fields(manifest),
            )

    def write_manifest(self) -> None:
        splits = {
            name: {"shards": [shard._asdict() for shard in shards], "class_counts": self.class_counts[name]}
            for name, shards in self.splits.items()
        }
        manifest = {"version": 1, "kind": self.kind, "digest": self.digest, "skipped": self.skipped}
        manifest |= {"classes": self.classes, **self._own_json(), "splits": splits}
        (self.location / MANIFEST_FILE).write_json(manifest)

    @classmethod
    def _own_fields(cls, manifest: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _own_json(self) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class Dataset(Manifest):
    KIND = "images"

    preparation: ImagePreparation
    encoding: str  # "raw" pixels or "compressed" files
    mean: tuple[float, ...]  # by channel, from 0 to 255, over the training split
    deviation: tuple[float, ...]
    # If set, it made the training rows, and the other splits name the whole images of `unscreened`.
    screening: Screening | None = None

    def unscreened(self) -> "Dataset":
        """The plain set of whole images behind this one, which is what a model is scored on."""
        return Dataset.open(self.location / UNSCREENED_FOLDER) if self.screening else self

    @classmethod
    def _own_fields(cls, manifest: dict[str, Any]) -> dict[str, Any]:
        images = manifest["images"]
        return {
            "preparation": ImagePreparation.from_json(images["preparation"]),
            "encoding": images["encoding"],
            "mean": tuple(images["mean"]),
            "deviation": tuple(images["deviation"]),
            "screening": Screening(**manifest["screening"]) if manifest["version"] > 1 else None,
        }

    def _own_json(self) -> dict[str, Any]:
        images = {
            "preparation": self.preparation.to_json(),
            "encoding": self.encoding,
            "mean": self.mean,
            "deviation": self.deviation,
        }
        screened = {"version": 2, "screening": self.screening.to_json()} if self.screening else {}
        return {"images": images, **screened}


def is_dataset(location: Location) -> bool:
    return (location / MANIFEST_FILE).exists()


def dataset_kind(location: Location) -> str | None:
    """One of "images", "table" and "activity". None for anything but a packed data set."""
    if not is_dataset(location):
        return None
    with _reading(location) as manifest:
        return manifest["kind"]


def move_shards(summaries: list[dict[str, Any]], work: Location, folder: Location) -> tuple[Shard, ...]:
    """Give the files that reducers left in `work` their names in a split's folder."""
    folder.make_folder()
    shards = tuple(
        Shard(f"{folder.name}/part-{each['number']:05}.parquet", each["rows"]) for each in summaries
    )
    for summary, shard in zip(summaries, shards, strict=True):
        (work / summary["file"]).rename(folder.parent / shard.name)
    return shards


@contextmanager
def _reading(location: Location) -> Iterator[dict[str, Any]]:
    try:
        manifest = (location / MANIFEST_FILE).read_json()
        if manifest["version"] > VERSION or manifest["kind"] not in _KINDS:
            raise HowdahError(f"{location} was packed by a newer howdah; upgrade howdah to read it.")
        yield manifest
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedFileError(f"{location / MANIFEST_FILE} is damaged; pack the data again.") from error
