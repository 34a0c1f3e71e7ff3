"""A raw accelerometer log of any format, as parts that tasks read independently."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from itertools import islice
from math import ceil
from typing import Any, Self

import xxhash

from howdah.lib.arrays import equal_ranges
from howdah.lib.datasets.manifest import is_dataset
from howdah.lib.errors import HowdahError, StoreUnavailableError
from howdah.lib.logs import hapt
from howdah.lib.logs.batches import rows_of
from howdah.lib.logs.inspection import first_label, inspected, sample_of
from howdah.lib.logs.log_file import WISDM, LogFile
from howdah.lib.logs.notes import notes_on
from howdah.lib.logs.options import LogOptions
from howdah.lib.logs.paths import named_by_paths
from howdah.lib.logs.readings import Readings
from howdah.lib.logs.records import RecordReader
from howdah.lib.logs.roles import NotALogError, is_other_sensor, roles_of
from howdah.lib.logs.tally import Tally
from howdah.lib.skipped import Skipped
from howdah.lib.storage import Location
from howdah.lib.tables.delimited import DelimitedText
from howdah.lib.tables.files import File, TransactionalError, files_of, first_files, table_fingerprint
from howdah.lib.tables.limits import MOST_FOLDER_DEPTH
from howdah.lib.tables.options import ReadingOptions

PART_BYTES = 16 << 20
_USUAL_COMPRESSION = 4
_BYTES_A_RECORD = 50  # as text
_KEY = re.compile(r"(activity_)?(labels|key)\.txt", re.IGNORECASE)
_IMAGE = re.compile(r".*\.(jpe?g|jfif|png|gif|bmp|tiff?|webp|p[bgpn]m)", re.IGNORECASE)
Part = dict[str, Any]  # JSON, with a "size": a guess at its bytes as plain text


@dataclass(frozen=True)
class LogSource:
    location: Location
    options: LogOptions
    parts: tuple[Part, ...]  # in order, they hold each record once
    passed_over: Skipped  # the files that are not accelerometer logs
    notes: tuple[str, ...]  # what was worked out, in sentences for the user

    @classmethod
    def open(
        cls,
        location: Location,
        options: LogOptions | None = None,
        reading: ReadingOptions | None = None,
        part_bytes: int = PART_BYTES,
    ) -> Self:
        options = options or LogOptions()
        logs, passed = _logs_in(location, options, reading or ReadingOptions())
        parts = [part for file, log in logs for part in _parts(location, file, log, part_bytes)]
        notes = notes_on([log for _, log in logs], options)
        return cls(location, options, tuple(parts), Skipped.joined([(len(passed), passed)]), notes)

    @property
    def size(self) -> int:
        return sum(part["size"] for part in self.parts)

    def fingerprint(self) -> str:
        """Of the files, and of how they are read, which covers labels that lie outside the source."""
        logs = dict.fromkeys(json.dumps(part["log"]) for part in self.parts)
        return xxhash.xxh3_128_hexdigest("".join([table_fingerprint(self.location), *logs]).encode())

    def read(self, part: Part, tally: Tally) -> Iterator[Readings]:
        """A megabyte or so of the file at a time, whatever the part's size."""
        log = LogFile.from_json(part["log"])
        reader = RecordReader(log, tally)
        for rows in rows_of(
            self.location / log.name if part["in_folder"] else self.location, log, part["range"]
        ):
            yield from reader.readings(rows)

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "location": str(self.location), "options": asdict(self.options)}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(
            Location.parse(value["location"]),
            LogOptions(**value["options"]),
            tuple(value["parts"]),
            Skipped.joined([value["passed_over"]]),
            tuple(value["notes"]),
        )


def is_activity_log(location: Location) -> bool:
    """Whether one of the first files is plainly a log. Three columns named x, y and z are not enough."""
    if is_dataset(location):
        return False
    with suppress(TransactionalError):
        return any(map(_is_plainly_log, first_files(location)))
    return False


def has_image_folders(location: Location) -> bool:
    """Whether two folders hold images, as classes do. Only names are read, and no more than it takes."""
    return location.status().is_folder and len(list(islice(_image_folders(location), 2))) == 2


def _image_folders(folder: Location, depth: int = 0) -> Iterator[Location]:
    entries = [entry for entry in folder.list() if not entry.name.startswith((".", "__MACOSX"))]
    if depth and any(_IMAGE.fullmatch(entry.name) for entry in entries):
        yield folder
    for entry in entries:
        if entry.is_folder and depth < MOST_FOLDER_DEPTH:
            yield from _image_folders(folder / entry.name, depth + 1)


def _is_plainly_log(file: File) -> bool:
    if hapt.session_of(file.location.name):
        return True
    try:
        sample = sample_of(file, ReadingOptions())
        columns, is_wisdm = sample.batch.schema.names, sample.format == WISDM
        return bool(roles_of(columns, [], LogOptions(), file.location, is_wisdm).times)
    except StoreUnavailableError:
        raise
    except HowdahError:
        return False


def _logs_in(
    location: Location, options: LogOptions, reading: ReadingOptions
) -> tuple[list[tuple[File, LogFile]], list[tuple[str, str]]]:
    """The logs; and the names of the other files, each with the reason."""
    left_out: list[Location] = []
    files = files_of(location, left_out.append)
    passed = [(_name(each, location), "empty, hidden or a description") for each in left_out]
    kept, logs, labels, refusals = [], [], [], []
    paths, key_of = {file.location.path for file in files}, cache(lambda path: hapt.Key(Location.parse(path)))
    for file in files:
        name = _name(file.location, location)
        if file.location != location and (reason := _reason_in_name(name, file.location, paths)):
            passed.append((name, reason))
            continue
        try:
            key, sample = key_of(str(file.location.parent)), sample_of(file, reading)
            logs.append(log := inspected(file, name, sample, options, reading, key))
            labels.append("" if log.person else first_label(log, sample))
            kept.append(file)
        except NotALogError as error:
            refusals.append((file.size, str(error)))
            passed.append((name, str(error).partition("; ")[0].replace(str(file.location), "it")))
    if not logs and refusals:
        raise HowdahError(max(refusals)[1])  # The largest file is the likeliest to be meant.
    if left_out == [location]:
        raise HowdahError(f"{location} is empty; check the path.")
    if not logs:
        others = f" Passed over {Skipped(len(passed), passed)}." if passed else ""
        raise HowdahError(f"{location} holds no accelerometer log; check the path.{others}")
    return list(zip(kept, named_by_paths(logs, labels, options, location), strict=True)), passed


def _name(file: Location, source: Location) -> str:
    return file.path.removeprefix(source.path).lstrip("/") or file.name


def _reason_in_name(name: str, file: Location, paths: set[str]) -> str | None:
    """Other sensors' files have the same columns, so only their names tell."""
    if any(map(is_other_sensor, name.split("/"))):
        return "another kind of sensor"
    if _KEY.fullmatch(file.name):
        return "a key to the labels"
    # Sensor Logger writes up to three accounts of one recording. This one has gravity in it.
    if file.name.startswith("Accelerometer") and (file.parent / "TotalAcceleration.csv").path in paths:
        return "TotalAcceleration.csv is read instead"
    if file.name == "AccelerometerUncalibrated.csv" and (file.parent / "Accelerometer.csv").path in paths:
        return "Accelerometer.csv is read instead"
    return None


def _parts(source: Location, file: File, log: LogFile, part_bytes: int) -> list[Part]:
    """A file with no times, or only times of day, is not cut: a row's time depends on those before it."""
    ranges: list[Any]
    is_cut = log.time and not log.lacks_days
    if log.dialect:
        size = file.size * (_USUAL_COMPRESSION if log.dialect.compression else 1)
        ranges = DelimitedText(file.location, log.dialect).pieces(part_bytes if is_cut else file.size)
    else:
        from howdah.lib.tables.columnar import layout_of

        layout = layout_of(file.location, log.format)
        size = layout.rows * _BYTES_A_RECORD
        count = min(layout.parts, ceil(size / part_bytes)) if is_cut else 1
        ranges = [(each.start, each.stop) for each in equal_ranges(layout.parts, count)]
    shared = {"log": log.to_json(), "in_folder": file.location != source, "size": size // len(ranges)}
    return [shared | {"range": list(each)} for each in ranges]
