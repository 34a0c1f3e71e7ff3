"""The contact sheet: what each stage does to a few images, and what other values of ε would keep."""

import io
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from howdah.lib.arrays import Integers
from howdah.lib.datasets.numbering import shards_with
from howdah.lib.datasets.shards import load_shard
from howdah.lib.images.decoding import Pixels, as_image
from howdah.lib.screening.blocks import block_moments, covered, filtered
from howdah.lib.screening.exchange import ClassVerdict, ScreenPlan
from howdah.lib.screening.fci import Mask
from howdah.lib.screening.passing import passing
from howdah.lib.screening.tally import Tally

SHEET_FILE = "contact-sheet.png"
COLUMNS = 8  # three stages, and five values of ε
CELL, GAP, LINE = 144, 8, 17  # in pixels
MOST_DROPPED = 3 * COLUMNS
INK, RED, BLUE = (20, 20, 20), (215, 30, 30), (30, 80, 215)


class Cell(NamedTuple):
    caption: str
    pixels: Pixels | None = None
    frame: tuple[int, int, int] | None = None


class Photo(NamedTuple):
    class_name: str
    file_name: str
    pixels: Pixels


Row = str | list[Cell]  # a line of text, or a cell for each column


def contact_sheet(plan: ScreenPlan, tally: Tally) -> bytes:
    verdicts = {label: ClassVerdict.load(plan, label) for label in plan.shown_labels}
    ladders = {label: plan.unpacked(verdict.ladder) for label, verdict in verdicts.items()}
    passes = {
        label: np.array(
            [passing(rung.sum(axis=1), verdicts[label].peaks, plan.blocks, plan.options) for rung in ladder]
        )
        for label, ladder in ladders.items()
    }
    examples = {
        int(verdicts[label].numbers[image]): (ladder[:, image], passes[label][:, image])
        for label, ladder in ladders.items()
        for image in _telling(ladder, plan)
    }
    closest = np.argsort(-tally.surviving[tally.dropped], kind="stable")[:COLUMNS]
    dropped = np.append(tally.dropped[closest], np.delete(tally.dropped, closest))[:MOST_DROPPED]
    passed = np.flatnonzero(tally.kept.any(axis=1))
    weakest = passed[np.argsort(tally.surviving[passed], kind="stable")[:COLUMNS]]
    photos = dict(_photos(plan, np.unique([*examples, *dropped, *weakest])))
    rows = [
        *_heading(plan, tally, ladders, passes),
        *(_stages(photos[number], *example, plan) for number, example in examples.items()),
        f"Images dropped: {len(dropped)} of {len(tally.dropped):,}, the closest calls first",
        *_strip(dropped, photos, tally, RED),
        "The images that passed with the fewest blocks",
        *_strip(weakest, photos, tally, None),
    ]
    return _drawn(rows)


def _telling(ladder: Mask, plan: ScreenPlan) -> list[int]:
    """Of a class's sample, a typical image, and the one that a stricter ε changes most."""
    counts, chosen = ladder.sum(axis=2), plan.ladder.index(plan.options.epsilon)
    typical = np.argsort(counts[chosen], kind="stable")[counts.shape[1] // 2]
    return [typical, (counts[0] - counts[chosen:].mean(axis=0)).argmax()]


def _photos(plan: ScreenPlan, numbers: Integers) -> Iterator[tuple[int, Photo]]:
    for placed, rows in shards_with(plan.dataset, numbers):
        shard = load_shard(plan.dataset, placed.shard)
        for row, pixels in zip(rows.tolist(), shard.pixels(rows), strict=True):
            names = plan.dataset.classes[shard.labels[row]], shard.paths[row].rpartition("/")[2]
            yield placed.first + row, Photo(*names, pixels)


def _heading(
    plan: ScreenPlan, tally: Tally, ladders: dict[int, Mask], passes: dict[int, Mask]
) -> Iterator[Row]:
    options, images = plan.options, len(tally.kept)
    yield (
        f"Epsilon {options.epsilon:.12g} keeps {tally.kept_blocks:,} of {images * plan.blocks:,} blocks "
        f"and drops {len(tally.dropped):,} of {images:,} training images. "
        f"A faint image needs {options.least_among(plan.blocks)} of its {plan.blocks} blocks."
    )
    yield "Red blocks are too unlike their class: a lower --epsilon keeps more. Blue ones have no edge."
    sampled = sum(ladder.shape[1] for ladder in ladders.values())
    yield f"The shares below are estimates, from {sampled:,} images of the {len(ladders)} classes shown."
    yield [Cell("Original"), Cell("Denoised"), Cell("Edges"), *_shares(plan, ladders, passes)]


def _shares(plan: ScreenPlan, ladders: dict[int, Mask], passes: dict[int, Mask]) -> Iterator[Cell]:
    sizes = [plan.dataset.class_counts["train"][label] for label in ladders]
    for rung, epsilon in enumerate(plan.ladder):
        kept = np.average([ladder[rung].mean() for ladder in ladders.values()], weights=sizes)
        lost = np.average([(~passed[rung]).mean() for passed in passes.values()], weights=sizes)
        title = f"Epsilon {epsilon:.12g}{' (used)' * (epsilon == plan.options.epsilon)}"
        yield Cell(f"{title}\n{kept:.1%} of blocks survive\n{lost:.1%} of images fail")


def _stages(photo: Photo, ladder: Mask, passes: Mask, plan: ScreenPlan) -> Row:
    options = plan.options
    denoised, edges, _ = filtered(photo.pixels[None], options)
    is_flat = block_moments(edges, options.side)[0, :, 1] == 0
    cells = [
        Cell(_short(photo.class_name), photo.pixels),
        Cell(_short(photo.file_name), np.rint(denoised[0, ..., None]).astype(np.uint8)),
        Cell(
            "", np.minimum(np.sqrt(edges[0, ..., None]) * 56, 255).astype(np.uint8)
        ),  # so that faint ones show
    ]
    for kept, fails in zip(ladder, ~passes, strict=True):
        tinted = photo.pixels
        for blocks, tint in (is_flat, BLUE), (~kept & ~is_flat, RED):
            inside = covered(blocks, options.side, *photo.pixels.shape[:2])
            tinted = np.where(inside, tinted // 2 + np.array(tint, np.uint8) // 2, tinted)
        cells.append(Cell(f"{kept.sum()} kept{': fails' * bool(fails)}", tinted, RED if fails else None))
    return cells


def _strip(
    numbers: Integers, photos: dict[int, Photo], tally: Tally, frame: tuple[int, int, int] | None
) -> Iterator[Row]:
    cells = []
    for number in numbers.tolist():
        photo, blocks = (
            photos[number],
            f"{tally.surviving[number]} kept" if tally.edged[number] else "no edges",
        )
        cells.append(
            Cell(f"{_short(photo.class_name)}\n{_short(photo.file_name)}\n{blocks}", photo.pixels, frame)
        )
    for start in range(0, len(cells), COLUMNS):
        yield cells[start : start + COLUMNS]


def _short(name: str) -> str:
    """Pillow's own font has little beyond ASCII."""
    spelt = ascii(name)[1:-1]
    return spelt if len(spelt) <= 22 else f"{spelt[:9]}...{spelt[-10:]}"


def _height(row: Row) -> int:
    if isinstance(row, str):
        return LINE + GAP
    return GAP + max(CELL * (cell.pixels is not None) + LINE * (cell.caption.count("\n") + 1) for cell in row)


def _drawn(rows: list[Row]) -> bytes:
    sheet = Image.new("RGB", (GAP + COLUMNS * (CELL + GAP), GAP + sum(map(_height, rows))), "white")
    pen, top = ImageDraw.Draw(sheet), GAP
    for row in rows:
        if isinstance(row, str):
            pen.text((GAP, top), row, INK, _font(16))
        else:
            for column, cell in enumerate(row):
                _draw_cell(sheet, pen, cell, GAP + column * (CELL + GAP), top)
        top += _height(row)
    file = io.BytesIO()
    sheet.save(file, "PNG", compress_level=1)
    return file.getvalue()


def _draw_cell(sheet: Image.Image, pen: ImageDraw.ImageDraw, cell: Cell, left: int, top: int) -> None:
    if cell.pixels is not None:
        image = as_image(cell.pixels)
        scale = CELL / max(image.size)
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        sheet.paste(image.resize(size, Image.Resampling.BOX), (left, top))
        if cell.frame:
            pen.rectangle(
                (left - 2, top - 2, left + size[0] + 1, top + size[1] + 1), outline=cell.frame, width=3
            )
        top += CELL + 1
    pen.text((left, top), cell.caption, cell.frame or INK, _font(12))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
