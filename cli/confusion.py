"""A confusion matrix as text."""

from collections.abc import Mapping

MOST_CLASSES = 20


def confusion_table(confusion: Mapping[str, Mapping[str, int]], recall: Mapping[str, float | None]) -> str:
    """A row for each true class, and a numbered column for each answer."""
    names = sorted({*confusion, *(name for row in confusion.values() for name in row)})
    if len(names) > MOST_CLASSES:
        return f"--json has the recall of each of the {len(names):,} classes, and the confusion matrix."
    rows = [["true class", "recall", *(f"as {number}" for number in range(1, len(names) + 1))]]
    for number, name in enumerate(names, 1):
        counts = (f"{confusion.get(name, {}).get(answer, 0):,}" for answer in names)
        rows.append(
            [f"{number:>2} {name}", "" if (got := recall.get(name)) is None else f"{got:.1%}", *counts]
        )
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
