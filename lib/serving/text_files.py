"""An uploaded table or log, put where the readers that the jobs use can read it."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from howdah.lib.errors import HowdahError
from howdah.lib.serving.bodies import Upload
from howdah.lib.serving.limits import RefusalError
from howdah.lib.serving.messages import rewording
from howdah.lib.storage import Location
from howdah.lib.tables.files import File

_FORMAT_NAMES = {"parquet": "a Parquet file", "orc": "an ORC file"}
_PLAIN_NAME = re.compile(r"\w[\w .,()+=-]{0,59}")  # in any script, within a file system's 255 bytes


@contextmanager
def stored_text(upload: Upload, most_bytes: int) -> Iterator[tuple[Location, Location]]:
    """The file, and a private folder for work. A plain name is kept, since a log's may be its person's."""
    with tempfile.TemporaryDirectory(prefix="howdah-upload-") as folder:
        path = Path(folder, "upload", upload.name if _PLAIN_NAME.fullmatch(upload.name) else "upload")
        path.parent.mkdir()
        path.write_bytes(upload.content)
        location = Location.parse(path)
        with rewording(str(location), "the file"):
            _require_text(File(location, len(upload.content), {}), most_bytes)
            yield location, Location.parse(folder)


def _require_text(file: File, most_bytes: int) -> None:
    """Only of text can we cheaply bound what it unpacks to."""
    if (form := file.format()) != "text":
        raise RefusalError(415, f"The file is {_FORMAT_NAMES.get(form, form)}; send text, such as CSV.")
    text = file.head(most_bytes + 1)
    if len(text) > most_bytes:
        raise RefusalError(
            413, f"The file unpacks to over {most_bytes / 2**20:.3g} MiB, the server's --max-body."
        )
    if not text.strip():
        raise HowdahError("The file is empty.")
