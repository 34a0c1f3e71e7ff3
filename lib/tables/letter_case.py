"""Labels that differ only in letter case: mostly one label, carelessly typed."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import strings

_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1)+")


def case_variants(counts: Mapping[str, int]) -> dict[str, list[str]]:
    """By label, its spellings, where several are common."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    cased = text.labels(strings(counts), keeps_case=True).to_pylist()
    for spelling, count in zip(cased, counts.values(), strict=True):
        found[spelling.lower()][spelling] += count
    common = {
        label: sorted(each for each, count in own.items() if count >= max(2, own.total() / 20))
        for label, own in sorted(found.items())
        if len(own) > 1
    }
    return {label: spellings for label, spellings in common.items() if len(spellings) > 1}


def are_genotypes(variants: Mapping[str, list[str]]) -> bool:
    """AA, Aa and aa can only be meant to differ. Yes and YES, or M and m, may come from two clerks."""
    return any(map(_GENOTYPE.fullmatch, variants))
