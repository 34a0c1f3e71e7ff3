"""List the `tf.train.Example` records of TFRecord files, plain or gzipped."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from google.protobuf.message import DecodeError

from howdah.lib.images.files import ImageFile
from howdah.lib.images.limits import MOST_FILE_BYTES
from howdah.lib.records.columns import Columns, Rows, choose, unclear
from howdah.lib.records.example import parse_features, value_of
from howdah.lib.records.framing import CHECKSUM_BYTES, HEADER, checksum, is_header
from howdah.lib.records.options import ColumnOptions
from howdah.lib.records.parts import Bundle, Part, Stream


def list_records(bundle: Bundle, asked: ColumnOptions) -> Iterator[ImageFile]:
    for part in bundle.parts:
        with bundle.stream(part) as stream:
            yield from _list_part(bundle, part, stream, asked)


def _list_part(bundle: Bundle, part: Part, stream: Stream, asked: ColumnOptions) -> Iterator[ImageFile]:
    columns = Columns("", None, None)
    rows = Rows(bundle, part, columns, {})
    for number, (record, position, sound) in enumerate(_records(part, stream)):
        try:
            features = parse_features(record) if sound else None
        except DecodeError:
            features = None
        if not features:
            yield rows.skipped(number, "not a tf.train.Example" if sound else "the record fails its checksum")
            continue
        # Until a record has shown a label, those before it may merely have lacked one.
        if not columns.label and (chosen := _choose(part, features, asked, columns.image)) != columns:
            columns = chosen
            columns.announce(bundle, features)
            rows = Rows(bundle, part, columns, _class_names(bundle, part, columns.label))
        cells = [name and value_of(features.get(name)) for name in columns]
        yield rows.image(number, cells, partial(_keep, stream, record, position))


def _records(part: Part, stream: Stream) -> Iterator[tuple[bytes, int, bool]]:
    """Each record, its position, and whether it is sound. Past a bad length no record can be found."""
    while header := stream.read(HEADER.size):
        start, length = stream.position - len(header), int.from_bytes(header[:8], "little")
        if len(header) < HEADER.size:
            raise part.damaged("is cut short")
        if not is_header(header):
            raise part.damaged(f"is damaged at byte {start:,}, or is not a TFRecord file, plain or gzipped")
        if length > MOST_FILE_BYTES:
            raise part.damaged(f"claims a record of more than {MOST_FILE_BYTES >> 20} MB at byte {start:,}")
        record = stream.exactly(length)
        yield record, start + HEADER.size, stream.exactly(CHECKSUM_BYTES) == checksum(record)


def _keep(stream: Stream, record: bytes, position: int, image: bytes) -> tuple[str, int]:
    """Tasks then read the image like a member of a tar, and need no protobuf."""
    start = record.find(image[:64])
    if not record.startswith(image, start):
        start = record.index(image)
    return stream.keep(image, position + start)


def _choose(part: Part, features: Mapping[str, Any], asked: ColumnOptions, image: str) -> Columns:
    if not image:
        binary = [name for name in features if features[name].HasField("bytes_list")]
        image = choose(part.name, "image", asked.image_column, binary) or ""
        if not image:
            raise unclear(part.name, "image", "has no feature of bytes with an image's usual name", binary)
    return Columns.choose(part.name, image, sorted(features), asked)


def _class_names(bundle: Bundle, part: Part, feature: str | None) -> dict[int, str]:
    """From TFDS's FEATURE.labels.txt, or TF-Slim's labels.txt of lines such as `0:daisy`."""
    if lines := bundle.lines_beside(part, f"{str(feature).replace('/', '-')}.labels.txt"):
        return dict(enumerate(lines))
    pairs = (line.partition(":") for line in bundle.lines_beside(part, "labels.txt"))
    return {int(number): name for number, _, name in pairs if number.isdecimal() and name}
