"""Work out from a file's first rows how to read it as a log."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from howdah.lib.errors import HowdahError, StoreUnavailableError
from howdah.lib.logs import hapt, wisdm
from howdah.lib.logs.batches import with_partitions
from howdah.lib.logs.log_file import TEXT, WISDM, LogFile
from howdah.lib.logs.options import LogOptions
from howdah.lib.logs.paths import recording_of
from howdah.lib.logs.roles import NotALogError, Roles, roles_of
from howdah.lib.logs.stamps import are_dates, are_times_of_day, day_column, finest_time, with_usual_fractions
from howdah.lib.tables import streams
from howdah.lib.tables.cells import as_text, is_plain, is_text, matches
from howdah.lib.tables.columns import NUMBER, TIME
from howdah.lib.tables.delimited import DelimitedText
from howdah.lib.tables.dialect import Dialect
from howdah.lib.tables.files import File
from howdah.lib.tables.headers import column_names
from howdah.lib.tables.names import listing
from howdah.lib.tables.notation import evidence_of, pooled, settled_notation
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.tables.parsing import BlockParser
from howdah.lib.tables.syntax import BadTextError, first_lines

# A log may be thousands of files, so little of each is judged, unless that shows nothing.
_SAMPLES = (4 << 10, 256 << 10)
_SAMPLE_ROWS = 200
_ENOUGH_ROWS = 20


class Sample(NamedTuple):
    format: str
    dialect: Dialect | None
    batch: pa.RecordBatch

    @property
    def is_like_wisdm(self) -> bool:
        return self.format == WISDM or (self.format == TEXT and wisdm.has_same_columns(self.batch))


def sample_of(file: File, reading: ReadingOptions) -> Sample:
    form = file.format()
    if form in ("parquet", "orc"):
        return _stored_sample(file, form)
    if form != TEXT:
        raise NotALogError(f"{file.location} is {form}; save or unpack it as CSV.")
    with suppress(HowdahError, BadTextError):
        if len((sample := _text_sample(file, reading, _SAMPLES[0])).batch) >= _ENOUGH_ROWS:
            return sample
    try:
        return _text_sample(file, reading, _SAMPLES[1])
    except StoreUnavailableError:
        raise
    except HowdahError as error:
        raise NotALogError(str(error)) from None


def inspected(
    file: File, name: str, sample: Sample, options: LogOptions, reading: ReadingOptions, key: hapt.Key
) -> LogFile:
    """`name` is the file's path inside the source, and `key` belongs to its folder."""
    where, batch = file.location, with_partitions(sample.batch, file.partitions)
    roles = roles_of(sample.batch.schema.names, list(file.partitions), options, where, sample.is_like_wisdm)
    _check_cells(batch, roles, where)
    session = hapt.session_of(where.name)
    keys = [column for column in (roles.person, roles.device) if column]
    time = finest_time(batch, roles.times, keys, roles.axes, where) if roles.times else None
    rate = None if time else options.log_rate or (hapt.RATE if session else None)
    if not (time or rate):
        raise HowdahError(
            f"{where} has no column of times; give its samples a second with --log-rate, "
            f"or name its --time-column: {listing(batch.schema.names)}."
        )
    has_dates = time is not None and are_dates(batch[time])
    has_spans = session and not time and not roles.activity and options.activity_column is None
    day = day_column(batch, time, roles.times) if time and has_dates else None
    recording = recording_of(name)
    log = LogFile(
        name=name,
        format=sample.format,
        dialect=sample.dialect,
        partitions=file.partitions,
        axes=roles.axes,
        time=time,
        day=day,
        person=roles.person,
        device=roles.device,
        activity=roles.activity,
        has_dates=has_dates,
        notations={},
        rate=rate,
        owner=str(session.person) if session else recording or where.parent.name,
        clock=recording if time else name,
        spans=key.spans.get(session, ()) if session and has_spans else (),
        lacks_days=has_dates and not day and are_times_of_day(batch[time]),
    )
    return replace(log, notations=_notations(log, batch, reading))


def first_label(log: LogFile, sample: Sample) -> str:
    if not log.activity:
        return ""
    cells = as_text(with_partitions(sample.batch, log.partitions)[log.activity])
    return str(next(filter(None, cells.to_pylist()), "")).strip()


def _text_sample(file: File, reading: ReadingOptions, size: int) -> Sample:
    location, encoding = file.location, streams.encoding_named(reading.encoding or streams.UTF_8)
    compression = streams.compression_of(location)
    with streams.opened(location, compression, encoding) as stream:
        head = first_lines(stream, size)
    form, dialect = WISDM, wisdm.dialect_of(head, compression, encoding)
    if dialect is None:
        header = False if reading.columns and reading.header is None else reading.header
        choices: dict[str, Any] = {"quoting": reading.quoting, "skip_lines": reading.skip_lines}
        text = DelimitedText.open(
            location, header, reading.separator, encoding=encoding, sample_bytes=size, **choices
        )
        form, dialect = TEXT, text.dialect
    if reading.columns:
        dialect = replace(dialect, columns=_given_names(file, reading.columns, len(dialect.columns)))
    parser = BlockParser(dialect)
    with DelimitedText(location, dialect).naming_lines():
        rows, _ = parser.syntax.split(head[dialect.start :] + b"\n", dialect.start)
        block = parser.parse(wisdm.one_to_a_line(rows) if form == WISDM else rows, dialect.start)
    return Sample(form, dialect, block.batch[:_SAMPLE_ROWS])


def _stored_sample(file: File, form: str) -> Sample:
    from howdah.lib.tables.columnar import layout_of, read_parts

    for batch in read_parts(file.location, form, range(layout_of(file.location, form).parts)):
        if batch:
            return Sample(form, None, batch[:_SAMPLE_ROWS])
    raise NotALogError(f"{file.location} has no rows; check the path.")


def _given_names(file: File, given: str, count: int) -> tuple[str, ...]:
    if len(names := [name.strip() for name in given.split(",")]) != count:
        raise NotALogError(
            f"--columns has {len(names)} names, but {file.location} has {count} columns; give one each."
        )
    return column_names(names)


def _check_cells(batch: pa.RecordBatch, roles: Roles, where: object) -> None:
    if not batch:
        raise NotALogError(f"{where} has no rows; check the path.")
    for name in filter(None, (*roles.axes, *roles.times, roles.person, roles.device, roles.activity)):
        if not is_plain(kind := batch[name].type):
            raise HowdahError(f"The column {name!r} of {where} holds {kind}; name one of single values.")
    for name in roles.axes:
        cells = list(filter(None, as_text(batch[name]).to_pylist()))
        if cells and not any(re.search(r"\d|^(?i:nan?|null)$", cell) for cell in cells):
            raise NotALogError(
                f"{where} has no numbers in the column {name!r}, but {cells[0]!r}; name the --axes."
            )


def _notations(log: LogFile, batch: pa.RecordBatch, reading: ReadingOptions) -> dict[str, str | None]:
    """What settles 1,234 and 01/02/2024. Without any comma, 1.234 is taken as it stands."""
    written = [name for name in log.numbers if is_text(batch[name])]
    has_points = any(matches(batch[name], r".*\..*").any() for name in written)
    notations: dict[str, str | None] = dict.fromkeys(
        log.numbers, reading.decimal or ("point" if has_points else None)
    )
    if any(matches(batch[name], ".*,.*").any() for name in written):
        evidence = {name: evidence_of(batch[name]) for name in written}
        table = pooled(evidence.values())
        for name, own in evidence.items():
            notations[name] = settled_notation(name, NUMBER, own, table, reading, has_points=True)
    for name in log.dates:
        own = evidence_of(with_usual_fractions(batch[name]))
        notations[name] = settled_notation(name, TIME, own, own, reading, has_points=True)
    return notations
