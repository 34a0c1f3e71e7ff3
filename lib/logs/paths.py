"""The person and the activity of a file whose columns do not name them, from its folders and its name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from howdah.lib.errors import HowdahError
from howdah.lib.logs import hapt
from howdah.lib.logs.log_file import LogFile
from howdah.lib.logs.options import FILE, FOLDER, LogOptions
from howdah.lib.storage import Location

_HADOOP_PART = re.compile(r"part-\d.*|part-[mr]-\d.*|\d{6}_\d.*")
_ENDINGS = re.compile(r"(\.(csv|tsv|txt|dat|log|parquet|orc|gz|bz2|zst|deflate))+$", re.IGNORECASE)
_ACTIVITY = re.compile(
    r"(walk|run|jog|sit|stand|lie|lay|ly|cycl|bik|(up|down)?stairs)(e|[ntg]?ing)?", re.IGNORECASE
)
_NOBODY = re.compile(
    r"train(ing)?|test(ing)?|val(id|idation)?|raw(data)?|data|logs?|csv|acc(el(erometer)?)?|phone|watch",
    re.IGNORECASE,
)
_MARKS = " _-."
_SHORTEST_LABEL = 3  # a shorter one is too easily part of a person's name


def recording_of(name: str) -> str:
    """Hadoop cuts one recording into parts anywhere. Other files may each start their clock again."""
    folder, own = posixpath.split(name)
    return folder if _HADOOP_PART.fullmatch(own) else _ENDINGS.sub("", name)


class _Path(NamedTuple):
    folders: list[str]  # below the source
    stem: str
    label: str  # of the first rows; or empty

    @classmethod
    def of(cls, log: LogFile, label: str) -> Self:
        *folders, stem = (recording_of(log.name) or log.owner).split("/")
        return cls(folders, stem, label)

    def is_label(self, folder: str) -> bool:
        return folder.rpartition("=")[2].casefold() == self.label.casefold()

    def without_label(self) -> str | None:
        """`ann` for `ann_walk2`, and `2` for `walk2`."""
        if len(self.label) < _SHORTEST_LABEL or self.label.isdigit():
            return self.stem
        label = rf"(?<![^\W\d_]){re.escape(self.label)}(?![^\W\d_])"
        for pattern in (rf"{label}[ _-]*\d*", label):
            if rest := re.sub(pattern, "", self.stem, count=1, flags=re.IGNORECASE).strip(_MARKS):
                return rest
        return None


def named_by_paths(
    logs: Sequence[LogFile], labels: Sequence[str], options: LogOptions, source: Location
) -> list[LogFile]:
    """`labels` has each file's first label, or an empty text."""
    logs, home = list(logs), source.name if source.status().is_folder else source.parent.name
    paths = {}
    for place, (log, label) in enumerate(zip(logs, labels, strict=True)):
        path = _Path.of(log, label)
        if not log.activity and options.activity_column in (FOLDER, FILE):
            path = path._replace(label=_activity(path, options.activity_column, home))
            column = f"({options.activity_column} name)"
            logs[place] = replace(log, activity=column, partitions=log.partitions | {column: path.label})
        if not log.person and (options.person_column or not hapt.session_of(posixpath.basename(log.name))):
            paths[place] = path
    for place, person in zip(paths, _people(list(paths.values()), options, source, home), strict=False):
        logs[place] = replace(logs[place], owner=person)
    return logs


def _activity(path: _Path, choice: str | None, home: str) -> str:
    if choice == FILE:
        return re.sub(r"[ _-]*\d+$", "", path.stem) or path.stem
    inside_out = [*reversed(path.folders), home]
    return next(filter(_ACTIVITY.fullmatch, inside_out), inside_out[0])


def _people(paths: list[_Path], options: LogOptions, source: Location, home: str) -> list[str]:
    """One for each path; or none, if each file is to keep its own. In doubt, files are joined.

    Two people taken for one cost little, while one taken for two may be both trained and tested on.
    """
    choice = options.person_column
    if choice == FILE:
        return [path.stem for path in paths]
    if choice != FOLDER and (choice or len(paths) < 2):
        return []
    if all(any(map(path.is_label, path.folders)) for path in paths):
        paths = [
            path._replace(folders=[name for name in path.folders if not path.is_label(name)])
            for path in paths
        ]
    if choice == FOLDER:
        return [folder or home for folder in _outermost([path.folders for path in paths])]
    folders = _outermost([list(filter(_may_be_person, path.folders)) for path in paths])
    _refuse_unclear(paths, folders, source)
    return [folder or path.without_label() or home for path, folder in zip(paths, folders, strict=True)]


def _may_be_person(folder: str) -> bool:
    return not (_ACTIVITY.fullmatch(folder) or _NOBODY.fullmatch(folder))


def _outermost(folders: list[list[str]]) -> list[str]:
    """The first of each file's folders, past those that only wrap them all; or an empty text."""
    shared = len(posixpath.commonprefix(folders))
    return [own[min(shared, len(own) - 1)] if own else "" for own in folders]


def _refuse_unclear(paths: list[_Path], folders: list[str], source: Location) -> None:
    """Folders that each begin with a label of their own, and repeat their files' names, may be activities."""
    inside = defaultdict(list)
    for path, folder in zip(paths, folders, strict=True):
        inside[folder].append(path)
    labels = [{path.label for path in own} for own in inside.values()]
    if (
        len(inside) > 1
        and all(inside)
        and all(len(own) > 1 for own in inside.values())
        and all(len(own) == 1 for own in labels)
        and len(set().union(*labels) - {""}) == len(inside)
        and len({path.stem for path in paths}) < len(paths)
    ):
        raise HowdahError(
            f"No column names the person in {source}, and its folders may be people or activities; "
            "give --person-column folder or --person-column file."
        )
