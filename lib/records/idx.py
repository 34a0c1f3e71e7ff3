"""List IDX files, as MNIST, Fashion-MNIST, KMNIST and EMNIST come: pairs of images and labels."""

import posixpath
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack

from howdah.lib.errors import HowdahError
from howdah.lib.images.files import ImageFile
from howdah.lib.images.limits import MOST_PIXELS
from howdah.lib.progress import log
from howdah.lib.records.options import ColumnOptions
from howdah.lib.records.parts import SPLIT_WORDS, Bundle, Part, Stream
from howdah.lib.wording import some_of

BLOCK_BYTES = 1 << 20
_NAME = re.compile(r"(.*?)(image|label)s?[-._]idx\d-\w+(\.gz)?", re.IGNORECASE)
_SPLIT = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})[-_./]", re.IGNORECASE)


def list_records(bundle: Bundle, asked: ColumnOptions) -> Iterator[ImageFile]:
    asked.refuse_columns(bundle.name)
    images = _by_stem(bundle.parts, "image")
    labels = _by_stem([*bundle.parts, *bundle.others.values()], "label")
    if not images:
        raise HowdahError(
            f"{bundle.name} has no file named like train-images-idx3-ubyte; give the folder of both."
        )
    if len(sets := sorted({_SPLIT.sub("", stem) for stem in images})) > 1:
        raise HowdahError(
            f"{bundle.name} holds several sets, {some_of(sets)}; put one in a folder of its own."
        )
    name = posixpath.basename(sets[0])
    order = "transposed" if name.lower().startswith("emnist") else "L"
    if order == "transposed":
        log.info("EMNIST stores its images transposed; they are turned upright.")
    for stem, part in images.items():
        if stem not in labels:
            log.warning("%s has no file of labels beside it.", part.name)
        yield from _list_pair(bundle, part, labels.get(stem), order, _characters(bundle, part, name))


def _by_stem(parts: list[Part], role: str) -> dict[str, Part]:
    """Downloaders leave a .gz beside what they unpacked from it. The plain file wins."""
    found: dict[str, Part] = {}
    for part in sorted(parts, key=lambda part: part.file.path):
        if (match := _NAME.fullmatch(part.file.path)) and match[2].lower() == role:
            found.setdefault(match[1], part)
    return found


def _characters(bundle: Bundle, part: Part, name: str) -> dict[int, str]:
    """EMNIST's mapping has lines of a label and its character's code."""
    lines = (
        re.match(r"(\d{1,3})\s+(\d{2,3})\b", line) for line in bundle.lines_beside(part, f"{name}mapping.txt")
    )
    return {int(line[1]): chr(int(line[2])) for line in lines if line}


def _list_pair(
    bundle: Bundle, part: Part, labelled: Part | None, order: str, names: dict[int, str]
) -> Iterator[ImageFile]:
    classes = [names.get(label, str(label)) for label in range(256)]
    with ExitStack() as opened:
        images = opened.enter_context(bundle.stream(part))
        count, height, width = _dimensions(part, images, 3)
        if not 0 < (size := height * width) <= MOST_PIXELS:
            raise part.damaged(f"claims images of {width:,}×{height:,} pixels")
        labels = opened.enter_context(bundle.stream(labelled)) if labelled else None
        if labelled and labels and (other := _dimensions(labelled, labels, 1)[0]) != count:
            raise labelled.damaged(f"has {other:,} labels for {count:,} images")
        step, split, raw = max(1, BLOCK_BYTES // size), part.split, (height, width, order)
        for first in range(0, count, step):
            length, position = min(step, count - first), images.position
            holder, offset = images.keep(images.exactly(length * size), position)
            block = [classes[label] for label in labels.exactly(length)] if labels else [None] * length
            for row, label in enumerate(block):
                path, span = f"{part.file.path}#{first + row}", (offset + row * size, size)
                yield ImageFile(path, size, None, span, None, split, label, holder, raw)
        # Reading to the end is also what makes gzip verify its checksum.
        for each, stream in (part, images), (labelled, labels):
            if each and stream and stream.read(1):
                raise each.damaged("is longer than its header says")


def _dimensions(part: Part, stream: Stream, count: int) -> tuple[int, ...]:
    if stream.exactly(4) != bytes([0, 0, 8, count]):
        raise part.damaged(f"is not an IDX file of unsigned bytes in {count} dimension{'s' * (count > 1)}")
    return struct.unpack(f">{count}I", stream.exactly(4 * count))
