"""A request's body: received within limits, and read as JSON or as a form's one file."""

import re
from typing import Any, NamedTuple, TypeVar

import msgspec
from python_multipart import create_form_parser
from python_multipart.multipart import File
from starlette.types import Receive

from howdah.lib.errors import HowdahError
from howdah.lib.serving.access import Headers
from howdah.lib.serving.limits import MOST_BODIES_HELD, MOST_FORM_PARTS, MOST_JSON_BYTES, RefusalError
from howdah.lib.serving.options import ServingOptions

Shape = TypeVar("Shape")

_VAGUE_TYPES = (b"", b"application/x-www-form-urlencoded", b"text/plain")  # what curl and fetch send unasked
_SOON = {"retry-after": "1"}
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_OPENS_AS_JSON = re.compile(rb"(\xef\xbb\xbf)?\s{0,64}(\{|\[\s{0,64}[\[{])")
_NOT_FINITE = re.compile(rb"-?(NaN|Infinity|nan|inf)")


class Upload(NamedTuple):
    content: bytes
    name: str = ""


class Receiver:
    """Counts the bytes of all the bodies that are arriving or waiting, so that memory has a bound."""

    def __init__(self, options: ServingOptions) -> None:
        self._options, self._most, self._held = options, options.most_body_bytes, 0

    async def receive(self, headers: Headers, receive: Receive) -> bytes:
        """The body counts until it is given to `release`."""
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise RefusalError(415, "The body has a Content-Encoding; send it without one.")
        self._require_fit(int(headers.get(b"content-length", 0)))
        chunks, size, has_more = [], 0, True
        try:
            while has_more:
                if (message := await receive())["type"] == "http.disconnect":
                    raise RefusalError(400, "The body is cut short.")
                chunks.append(chunk := message["body"])
                size, self._held, has_more = size + len(chunk), self._held + len(chunk), message["more_body"]
                self._require_fit(size)
                if self._held > MOST_BODIES_HELD * self._most:
                    raise RefusalError(503, "The server is busy with other files; try again.", _SOON)
        except BaseException:
            self._held -= size
            raise
        if not size:
            raise RefusalError(400, "The body is empty; send JSON or a file.")
        return b"".join(chunks)

    def release(self, body: bytes) -> None:
        self._held -= len(body)

    def _require_fit(self, size: int) -> None:
        if size > self._most:
            raise RefusalError(
                413, f"The body is over the limit of {self._options.max_body:g} MiB, the server's --max-body."
            )


def is_json(content_type: bytes, body: bytes) -> bool:
    kind = _media_type(content_type)
    return kind == b"application/json" or (kind in _VAGUE_TYPES and bool(_OPENS_AS_JSON.match(body)))


def read_json(body: bytes, decoder: msgspec.json.Decoder[Shape]) -> Shape:
    if len(body) > MOST_JSON_BYTES:
        raise RefusalError(
            413, f"The JSON is over the limit of {MOST_JSON_BYTES >> 20} MiB; send a file instead."
        )
    body = body.removeprefix(_BYTE_ORDER_MARK)
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise HowdahError(f"The JSON has the wrong shape: {error}. /docs shows the right one.") from None
    except msgspec.DecodeError as error:
        raise RefusalError(400, _fault_in(body, str(error))) from None
    except UnicodeError:
        raise RefusalError(400, "The JSON is not UTF-8.") from None


def _fault_in(body: bytes, complaint: str) -> str:
    """Python writes NaN into JSON unasked, and the parser calls that an invalid character."""
    if place := re.search(r"\(byte (\d+)\)", complaint):
        byte = int(place[1])
        if word := _NOT_FINITE.search(body, max(0, byte - 4), byte + len("-Infinity")):
            return f"The JSON holds {word[0].decode()} at byte {word.start()}; numbers must be finite."
    return f"The JSON is broken: {complaint.removeprefix('JSON is malformed: ')}."


def read_upload(content_type: bytes, body: bytes) -> Upload:
    """The body itself, unless it is a form."""
    if _media_type(content_type) != b"multipart/form-data":
        return Upload(body)
    parts: list[Any] = []

    def keep(part: Any) -> None:
        parts.append(part)
        if len(parts) > MOST_FORM_PARTS:
            raise RefusalError(413, f"The form has over {MOST_FORM_PARTS} parts; send just one file.")

    try:
        form = create_form_parser(
            {"Content-Type": content_type}, keep, keep, {"MAX_MEMORY_FILE_SIZE": len(body)}
        )
        form.write(body)
        form.finalize()
    except ValueError as error:
        raise RefusalError(400, f"The form is broken: {error}.") from None
    if len(files := [part for part in parts if isinstance(part, File)]) != 1:
        raise HowdahError(f"The form holds {len(files)} whole files; send one, as with `curl -F file=@NAME`.")
    files[0].file_object.seek(0)
    return Upload(files[0].file_object.read(), (files[0].file_name or b"").decode(errors="replace"))


def _media_type(content_type: bytes) -> bytes:
    return content_type.partition(b";")[0].strip().lower()
