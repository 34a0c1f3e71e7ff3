"""What one pass over all rows finds out, and what kind of target that shows."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from howdah.lib.errors import HowdahError
from howdah.lib.progress import log
from howdah.lib.tables import cells as text
from howdah.lib.tables.arrow import strings
from howdah.lib.tables.columns import CATEGORY, NUMBER, TIME, Column, Reading
from howdah.lib.tables.delimited import Skipped
from howdah.lib.tables.letter_case import are_genotypes, case_variants
from howdah.lib.tables.limits import MOST_CLASSES
from howdah.lib.tables.notation import Evidence, evidence_of, known_notation
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.wording import some_of

MOST_NUMBERED_CLASSES = 20  # more distinct whole numbers are taken for a quantity
_MOST_SPELLINGS = 5 * MOST_CLASSES


@dataclass
class Survey:
    rows: int = 0
    size: int = 0  # bytes in memory
    numbers: int = 0  # rows whose target is a finite number
    spellings: Counter[str] = field(
        default_factory=Counter
    )  # of the target; given up once there are too many
    target: Evidence = field(default_factory=Evidence)
    time: Evidence = field(default_factory=Evidence)
    misfits: Skipped = field(default_factory=Skipped)

    @classmethod
    def of(cls, batch: pa.RecordBatch, options: TableOptions, known: "Survey") -> Self:
        """`known` is what earlier batches showed."""
        cells, missing = batch[options.target], missing_labels(options)
        numbers = np.count_nonzero(~np.isnan(Reading(NUMBER, "point", missing).values(cells)[0]))
        survey = cls(len(batch), batch.nbytes, int(numbers), target=evidence_of(cells, missing))
        if not known.has_many_spellings:
            found = text.distinct(cells)
            kept = slice(_MOST_SPELLINGS + 1)
            for spelling, count in zip(
                found.texts[kept].to_pylist(), found.counts[kept].tolist(), strict=True
            ):
                survey.spellings[spelling[: text.LONGEST_LABEL]] += count
        if options.split_by_time:
            survey.time = evidence_of(batch[options.split_by_time], missing)
        return survey

    @property
    def has_many_spellings(self) -> bool:
        return len(self.spellings) > _MOST_SPELLINGS

    def add(self, other: "Survey") -> None:
        self.rows += other.rows
        self.size += other.size
        self.numbers += other.numbers
        self.spellings.update({} if self.has_many_spellings else other.spellings)
        self.target.add(other.target)
        self.time.add(other.time)
        self.misfits.count += other.misfits.count
        self.misfits.examples = (self.misfits.examples + other.misfits.examples)[:5]

    def counts_by_class(self, goal: TablePreparation) -> list[int]:
        """For regression, one count: of the rows that have a target."""
        if not goal.classes:
            return [self.numbers]
        classes, _ = goal.target_values(pa.RecordBatch.from_arrays([strings(self.spellings)], [goal.target]))
        known, counts = ~np.isnan(classes), np.array(list(self.spellings.values()))
        return np.bincount(classes[known].astype(int), counts[known], len(goal.classes)).astype(int).tolist()

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {name: vars(getattr(self, name)) for name in ("target", "time", "misfits")}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        inner: dict[str, Any] = {name: Evidence.from_json(value[name]) for name in ("target", "time")}
        inner.update(spellings=Counter(value["spellings"]), misfits=Skipped(**value["misfits"]))
        return cls(**value | inner)


class _Group(NamedTuple):
    """The target's spellings of one value."""

    number: float  # infinite for a word
    label: str
    name: str
    spellings: list[str]
    rows: int


def missing_labels(options: TableOptions) -> tuple[str, ...]:
    if not options.missing + options.not_missing:
        return text.MISSING
    more, fewer = map(text.labels_of, (options.missing, options.not_missing))
    return tuple(each for each in dict.fromkeys((*text.MISSING, *more)) if each not in fewer)


def choose_goal(survey: Survey, options: TableOptions) -> TablePreparation:
    """Say which task the target is, and return a preparation that has only that target, not yet scaled."""
    name, missing = str(options.target), missing_labels(options)
    # Summed over batches, the counts of distinct cells would depend on how the file was cut.
    evidence = Evidence(Counter({key: survey.target.counts[key] for key in (NUMBER, TIME, "word")}))
    if not survey.has_many_spellings:
        distinct = evidence_of(strings(survey.spellings), missing).counts
        evidence.counts.update({key: count for key, count in distinct.items() if key.startswith("distinct")})
    is_mostly_numbers = survey.has_many_spellings and 2 * survey.numbers > evidence.present
    is_numeric = evidence.kind == NUMBER or is_mostly_numbers or name in options.as_number
    is_numeric &= name not in options.as_category
    if evidence.kind == TIME and not options.task:
        raise HowdahError(f"The target {name!r} holds dates or times; give a column of numbers or of labels.")
    if is_numeric:
        notation = known_notation(NUMBER, survey.target, survey.target, options) or "point"
        reading = Reading(CATEGORY, notation, (*missing, *text.NOTHING))
    else:
        keeps_case = name in options.keep_case or are_genotypes(case_variants(survey.spellings))
        reading = Reading(CATEGORY, None, _missing_among_words(survey, options), keeps_case)
    groups = _groups(survey, reading)
    task, reason = _task(survey, groups, is_numeric)
    if is_numeric and options.task != "classification":  # a word is a class only if it is no stray
        least = max(2, evidence.present / 100) if (options.task or task) == "classification" else math.inf
        groups = [each for each in groups if each.number < math.inf or each.rows >= least]
    if options.task == "regression" and not survey.numbers:
        raise HowdahError(
            f"The target {name!r} holds no numbers, so it cannot be --task regression; check --target."
        )
    if len(groups) < 2 and not survey.has_many_spellings:
        found = f"only the value {groups[0].name!r}" if groups else "no values"
        raise HowdahError(f"The target {name!r} has {found}, so there is nothing to learn; check --target.")
    other = "regression" if task == "classification" else "classification"
    overruling = f"; --task {other} overrules that" if is_numeric else ""
    why = "as asked" if options.task else f"since {reason}{overruling}"
    log.info("Predicting %r by %s, %s.", name, options.task or task, why)
    if (options.task or task) == "regression":
        return TablePreparation((), Column(name, Reading(NUMBER, "point", missing_labels(options))), ())
    return TablePreparation((), Column(name, reading), _classes(name, survey, groups, is_numeric))


def _missing_among_words(survey: Survey, options: TableOptions) -> tuple[str, ...]:
    """Among labels, `null` names the null class, and among EU and AS, `NA` is North America."""
    missing, asked = missing_labels(options), text.labels_of(options.missing)
    spellings = survey.spellings
    labels = dict(zip(spellings, text.labels_of(spellings), strict=True))
    words = [spelling for spelling, label in labels.items() if label not in missing]
    if {labels[word] for word in words} <= {*text.TRUE, *text.FALSE}:
        return missing
    are_codes = all(len(word) == 2 and word.isalpha() and word.isupper() for word in words)
    doubtful = ["null", *(["NA"] if are_codes else [])]
    kept = [each for each in doubtful if each in spellings and each.lower() in set(missing) - set(asked)]
    for each in kept:
        log.warning(
            "The target %r, in %s rows, is taken for a class; "
            "if it means that there is none, give --missing %s.",
            each,
            f"{spellings[each]:,}",
            each,
        )
    return tuple(label for label in missing if label not in text.labels_of(kept))


def _groups(survey: Survey, reading: Reading) -> list[_Group]:
    """Numbers in their order, and then words."""
    spellings = sorted(survey.spellings, key=lambda each: (-survey.spellings[each], each))
    by_label, missing = defaultdict(list), {*reading.missing, *reading.labels_of(reading.missing)}
    for spelling, label in zip(spellings, reading.labels_of(spellings), strict=True):
        if label.lower() not in missing:
            by_label[label].append(spelling)
    names, numbers = [own[0] for own in by_label.values()], np.full(len(by_label), math.inf)
    if reading.notation and names:
        names = [min(own, key=len) for own in by_label.values()]
        numbers = np.fmin(numbers, Reading(NUMBER, reading.notation).values(strings(names))[0])
        # 2.0 is named 2, unless it is written 2.000 and means two thousand.
        tidy = text.labels_of(names)
        names = [
            short if label == own and number < math.inf else name
            for name, short, label, own, number in zip(
                names, tidy, reading.labels_of(tidy), by_label, numbers, strict=True
            )
        ]
    return sorted(
        _Group(number, label, name, own, sum(survey.spellings[each] for each in own))
        for number, name, (label, own) in zip(numbers.tolist(), names, by_label.items(), strict=True)
    )


def _task(survey: Survey, groups: list[_Group], is_numeric: bool) -> tuple[str, str]:
    if not is_numeric:
        return "classification", "it holds labels"
    if survey.has_many_spellings:
        return "regression", "it holds thousands of different numbers"
    groups = [each for each in groups if each.number < math.inf]
    are_whole = all(each.number.is_integer() for each in groups)
    if len(groups) == 2 or (are_whole and len(groups) <= min(MOST_NUMBERED_CLASSES, survey.numbers / 2)):
        if _are_counts(groups):
            return "regression", "it holds counts, of which the greater are ever rarer"
        return "classification", f"it holds only {len(groups)} different numbers"
    return "regression", f"it holds {len(groups):,} different numbers"


def _are_counts(groups: list[_Group]) -> bool:
    """Whether the numbers thin out into a tail. Grades do too, but they are few and seldom start at 0."""
    if len(groups) < 5 or groups[0].number < 0 or (groups[0].number > 0 and len(groups) < 10):
        return False
    rows = np.array([each.rows for each in groups])
    tail = rows[rows.argmax() :]
    falls = (np.diff(tail) <= 3 * np.sqrt(tail[1:] + tail[:-1])).all()  # but for chance
    return bool(falls and rows[-1] < rows.sum() / 40 and rows[-2] < rows.max() / 3)


def _classes(name: str, survey: Survey, groups: list[_Group], is_numeric: bool) -> tuple[str, ...]:
    if survey.has_many_spellings or len(groups) > MOST_CLASSES:
        raise HowdahError(
            f"The target {name!r} has more than {MOST_CLASSES:,} classes; "
            "check --target, or give --task regression."
        )
    if merged := [" = ".join(each.spellings) for each in groups if len(each.spellings) > 1]:
        how, flag = (
            ("are one number", "--as-category")
            if is_numeric
            else ("differ only in case or spacing", "--keep-case")
        )
        log.warning(
            "Spellings that %s are one class: %s. If they should differ, see %s.", how, some_of(merged), flag
        )
    return tuple(each.name for each in groups)
