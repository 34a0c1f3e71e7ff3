"""The installed packages that tasks need, and where their files are."""

import csv
import json
from collections.abc import Iterable
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from howdah.lib.shipping.archive import files_under

_FOR_GPUS = ("triton", "cuda-bindings")  # PyTorch asks for them, and imports them only for a GPU
_FOR_THE_SERVER = (
    "fastapi-offline",
    "httptools",
    "msgspec",
    "python-multipart",
    "starlette",
    "uvicorn",
    "uvloop",
)
_FOR_THE_DRIVER = ("huggingface-hub", "matplotlib")
UNUSED = frozenset({*_FOR_GPUS, *_FOR_THE_SERVER, *_FOR_THE_DRIVER})
EXTRAS = ("accel", "kerberos", "pydoop")
_FOR_COMPILERS = (".h", ".hpp", ".cuh", ".a")


def closure(root: str, extras: Iterable[str] = ()) -> dict[str, Distribution]:
    """`root` and all that it requires here, as far as that is installed."""
    found: dict[str, Distribution] = {}
    waiting = [(root, extra) for extra in ("", *extras)]
    seen = set()
    while waiting:
        name, extra = step = waiting.pop()
        if step in seen or name in UNUSED:
            continue
        seen.add(step)
        try:
            package = found[name] = found.get(name) or distribution(name)
        except PackageNotFoundError:
            continue
        # Most lines are for extras, and parsing them would be most of the work.
        lines = (
            line for line in package.requires or () if "extra ==" not in line or (extra and extra in line)
        )
        for needed in map(Requirement, lines):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                waiting += [(canonicalize_name(needed.name), each) for each in ("", *needed.extras)]
    return dict(sorted(found.items()))


def fingerprint(package: Distribution) -> str:
    """A wheel's record has a hash of each file. Without one, sizes and times must do."""
    if record := _record(package):
        return record
    files = {name: file.stat() for name, file in package_files(package).items() if isinstance(file, Path)}
    return repr([package.version, sorted((name, s.st_size, s.st_mtime_ns) for name, s in files.items())])


def package_files(package: Distribution) -> dict[str, Path | bytes]:
    """By their names in site-packages."""
    found: dict[str, Path | bytes] = {}
    if record := _record(package):
        tops = {row[0].partition("/")[0] for row in csv.reader(record.splitlines()) if row} - {"..", ""}
        roots = [Path(str(package.locate_file(top))) for top in tops]
    else:
        label = package.name.replace("-", "_")
        modules = (package.read_text("top_level.txt") or label.lower()).split()
        roots = [root for module in modules for root in module_roots(module.partition("/")[0])]
        description = package.read_text("METADATA") or package.read_text("PKG-INFO") or ""
        found[f"{label}-{package.version}.dist-info/METADATA"] = description.encode()
    for root in roots:
        found |= files_under(root, root.name, _is_never_loaded)
    return found


def module_roots(name: str) -> list[Path]:
    """The folders or the file from which a top-level module is imported."""
    if not (spec := find_spec(name)):
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [Path(place) for place in places]


def _is_never_loaded(path: Path) -> bool:
    """YARN pays for each file that it unpacks. Helpers beside tests stay: NumPy has imported some."""
    if path.parent.name in ("tests", "test"):
        return path.name.startswith("test_") or path.name == "data"
    return path.suffix in _FOR_COMPILERS or path.name == ".git"


def _record(package: Distribution) -> str | None:
    """None for an editable install, whose files lie elsewhere, and for Debian's, which keep no record."""
    editable = json.loads(package.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable")
    return None if editable else package.read_text("RECORD")
