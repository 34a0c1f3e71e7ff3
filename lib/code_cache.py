"""Where compiled code is kept for the next task, and what tells that it is stale."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import xxhash


@cache
def source_digest(folder: Path) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(source.read_bytes() for source in sorted(folder.glob("*.py"))))


@cache
def cache_folder() -> Path | None:
    """The first folder that is ours alone to write to: whoever writes there chooses the code we run."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    caches = chosen or os.path.expanduser("~/.cache")  # noqa: PTH111
    for parent in (caches, tempfile.gettempdir()):
        folder = Path(parent, f"howdah-kernels-{os.getuid()}")
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            private = status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if private and os.access(folder, os.W_OK):
                return folder
    return None
