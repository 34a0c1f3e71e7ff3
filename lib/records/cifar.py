"""List CIFAR's binary batches. A record is one label (CIFAR-100: coarse, then fine) and three planes."""

import posixpath
from collections.abc import Iterator

from howdah.lib.errors import HowdahError
from howdah.lib.images.files import ImageFile
from howdah.lib.progress import log
from howdah.lib.records.columns import choose
from howdah.lib.records.options import ColumnOptions
from howdah.lib.records.parts import Bundle, Part
from howdah.lib.wording import some_of

PIXELS = (32, 32, "planes")
IMAGE_BYTES = 3 * 32 * 32
BLOCK_RECORDS = 256
# In the order of a record's first bytes: each label's file of names, and its number of classes.
CIFAR_10 = {"label": ("batches.meta.txt", 10)}
CIFAR_100 = {"coarse_label": ("coarse_label_names.txt", 20), "fine_label": ("fine_label_names.txt", 100)}


def list_records(bundle: Bundle, asked: ColumnOptions) -> Iterator[ImageFile]:
    asked.refuse_columns(bundle.name, but="label_column")
    sets = {(part.folder, "batch" in _name(part)) for part in bundle.parts}
    if len(sets) > 1:
        files = some_of([part.file.path for part in bundle.parts], 8)
        raise HowdahError(f"{bundle.name} holds several sets, {files}; put one in a folder of its own.")
    labels = CIFAR_10 if sets.pop()[1] else CIFAR_100
    chosen = str(choose(bundle.name, "label", asked.label_column or list(labels)[-1], labels))
    if labels is CIFAR_100 and not asked.label_column:
        log.info("Reading CIFAR-100's 100 classes; --label-column coarse_label gives the 20 groups.")
    names_file, count = labels[chosen]
    if not (names := bundle.lines_beside(bundle.parts[0], names_file)):
        log.warning("%s lacks %s, so its classes are named by their numbers.", bundle.name, names_file)
    for part in bundle.parts:
        classes = names or [str(number) for number in range(count)]
        yield from _list_batch(bundle, part, len(labels), list(labels).index(chosen), classes)


def _name(part: Part) -> str:
    return posixpath.basename(part.file.path).lower()


def _list_batch(
    bundle: Bundle, part: Part, labels: int, chosen: int, classes: list[str]
) -> Iterator[ImageFile]:
    size, name = labels + IMAGE_BYTES, _name(part)
    if not part.file.size or part.file.size % size:
        raise part.damaged(f"is cut short, or is not made of CIFAR's records of {size:,} bytes")
    split, count = "test" if name.startswith("test") else "train", part.file.size // size
    with bundle.stream(part) as stream:
        for first in range(0, count, BLOCK_RECORDS):
            block = stream.exactly(min(BLOCK_RECORDS, count - first) * size)
            holder, offset = stream.keep(block, first * size)
            for row, label in enumerate(block[chosen::size]):
                path, span = f"{name}#{first + row}", (offset + row * size + labels, IMAGE_BYTES)
                if label < len(classes):
                    yield ImageFile(
                        path, IMAGE_BYTES, None, span, None, split, classes[label], holder, PIXELS
                    )
                else:
                    problem = f"its label, {label}, is not among the {len(classes)} classes"
                    yield ImageFile(path, 0, problem, split=split, holder="")
