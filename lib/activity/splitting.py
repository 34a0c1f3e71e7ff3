"""Decide which people, or which windows, are held out."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from howdah.lib.activity.pack_options import WindowOptions
from howdah.lib.errors import HowdahError
from howdah.lib.wording import some_of


class Division(NamedTuple):
    people: dict[str, str]  # the split of each labelled or named person
    window_shares: dict[str, float]  # by held-out split, the share that it takes of training's windows


def divide(classes_of: Mapping[str, set[str]], options: WindowOptions, seed: int) -> Division:
    """`classes_of` has everyone with a window. A split that can get no whole person gets windows."""
    shares = {"test": options.test_share, "validation": options.validation_share}
    people = {person: "train" for person, classes in classes_of.items() if classes}
    if options.split_by == "window":
        return Division(people, {split: share for split, share in shares.items() if share})
    wanted = {split: held_out(len(people), share) for split, share in shares.items() if share}
    if options.test_people:
        people |= dict.fromkeys(_people_named(options.test_people, classes_of), "test")
        wanted.pop("test", None)
    waiting = [person for person, split in people.items() if split == "train"]
    waiting.sort(key=lambda person: (xxh3_64_intdigest(person.casefold().encode(), seed), person))
    teachers = Counter(name for person in waiting for name in classes_of[person])
    for split, count in wanted.items():
        for person in waiting:
            # Whoever is the last to teach a class stays in training.
            if count and people[person] == "train" and all(teachers[name] > 1 for name in classes_of[person]):
                people[person], count = split, count - 1
                teachers.subtract(classes_of[person])
    return Division(people, {split: shares[split] for split in wanted if split not in people.values()})


def held_out(count: int, share: float) -> int:
    """At least one of any."""
    return min(count, max(1, round(count * share)))


def window_quotas(count: int, shares: Mapping[str, float]) -> dict[str, int]:
    """How many of a class's windows each held-out split takes. Training keeps at least one."""
    quotas: dict[str, int] = {}
    for split, share in shares.items():
        quotas[split] = max(0, min(held_out(count, share), count - 1 - sum(quotas.values())))
    return quotas


def natural_order(person: str) -> tuple[list[str | int], str]:
    """A key that puts 2 before 10."""
    pieces = re.split(r"([0-9]{1,18})", person)
    return [int(piece) if number % 2 else piece for number, piece in enumerate(pieces)], person


def _people_named(given: tuple[str, ...], classes_of: Mapping[str, set[str]]) -> list[str]:
    """As the log spells them."""
    known = {person.casefold(): person for person in classes_of}
    named = [known.get(person.casefold(), person) for person in given]
    if unknown := [person for person in named if person not in classes_of]:
        raise HowdahError(
            f"--test-people names {some_of(unknown)}, with no window in this log; "
            f"choose among {some_of(sorted(classes_of, key=natural_order), 10)}."
        )
    if not any(classes for person, classes in classes_of.items() if person not in named):
        raise HowdahError("--test-people leaves no labelled person to train on; name fewer.")
    return named
