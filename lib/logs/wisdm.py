"""The records of WISDM and Actitracker: `person,activity,time,x,y,z;`, not always one to a line."""

import codecs
import re

import numpy as np
import pyarrow as pa

from howdah.lib.tables.cells import matches
from howdah.lib.tables.dialect import Dialect
from howdah.lib.tables.headers import column_names

WIDTH = 6
_NUMBER = r" *[-+]?\d[\d.]*(?:[eE][-+]?\d+)? *"
_RECORD = re.compile(rf"(?<![^;\r\n])[^,;\r\n]*,[^,;\r\n]*(?:,{_NUMBER}){{4}},?;".encode())
_START = re.compile(rf"(?<![^\r\n])[^,;\r\n]*,[^;\r\n]*,{_NUMBER}[,;]".encode())  # sound or flawed


def dialect_of(head: bytes, compression: str | None, encoding: str) -> Dialect | None:
    """None unless `head` holds records that end in semicolons. Flaws in the first would mislead sniffing."""
    text = head.removeprefix(codecs.BOM_UTF8)
    first = _START.search(text)
    if not first or b'"' in text[first.start() :] or not _RECORD.search(text, first.start()):
        return None
    above = [
        line for line in text[: first.start()].decode(errors="replace").splitlines() if line.strip(",; \t")
    ]
    names = [name.strip(' "') for name in above[-1].rstrip(",; ").split(",")] if above else []
    header = tuple(names) if len(names) == WIDTH and all(re.match(r"\D", name) for name in names) else ()
    return Dialect(
        compression=compression,
        encoding=encoding,
        separator=",",
        quoting="none",
        start=len(head) - len(text) + first.start(),
        width=WIDTH,
        kept=tuple(range(WIDTH)),
        columns=column_names(header or [""] * WIDTH),
        header=header,
        worded=(),
        totals_are_data=True,
        rows_above=len(above) - bool(header),
    )


def one_to_a_line(text: bytes) -> bytes:
    """Each `;` and `,;` becomes as many line ends, so that every record stays at its offset."""
    text = text.replace(b";", b"\n")
    codes = np.frombuffer(text, np.uint8)
    # Looking first is much quicker than a `replace` that finds nothing.
    has_commas = ((codes[:-1] == ord(",")) & (codes[1:] == ord("\n"))).any()
    return text.replace(b",\n", b"\n\n") if has_commas else text


def has_same_columns(sample: pa.RecordBatch) -> bool:
    """For such records saved again by a spreadsheet. Six columns of two sensors start with fractions."""
    if sample.schema.names != list(column_names([""] * WIDTH)):
        return False
    return not any(matches(cells, r"[-+]?\d*[.,]\d*[1-9].*").any() for cells in sample.columns[:2])
