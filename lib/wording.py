"""Phrases that several messages share."""

from collections.abc import Sequence


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_classes(names: Sequence[str]) -> str:
    return f"the class{'es' if len(names) > 1 else ''} {some_of(names)}"
