"""The reader of delimited text, against Python's csv module."""

import bz2
import csv
import gzip
import io
import json
import random
import zlib
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah.lib.errors import HowdahError
from howdah.lib.tables import delimited, syntax
from howdah.lib.tables.delimited import DelimitedText, Piece, Skipped
from howdah.lib.tables.dialect import Dialect
from howdah.lib.tables.limits import MOST_COLUMNS, MOST_ROW_BYTES

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CLEAN = "id,name,size\n1,Zoë,2.5\n2,Bo,3\n3,Cy,4\n"
NAMES, *ROWS = csv.reader(io.StringIO(CLEAN))


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def open_text(content, name="a table #1.csv", **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return DelimitedText.open(folder / name, **options)

    return open_text


def read(table, pieces=None):
    """Every row in its place, with None for one that does not fit; and the number of empty rows."""
    rows, empty = [], 0
    for block in (block for piece in pieces or table.pieces() for block in table.blocks(piece)):
        own = [list(row) for row in zip(*block.batch.to_pydict().values(), strict=True)]
        for misfit in block.misfits:
            own.insert(misfit.place, None)
        rows, empty = rows + own, empty + block.empty
    return rows, empty


def rows_of(table):
    return read(table)[0]


def rows_in_pieces(table, piece_bytes):
    task = DelimitedText(table.location, Dialect.from_json(json.loads(json.dumps(table.dialect.to_json()))))
    assert task == table
    return read(task, table.pieces(piece_bytes))[0]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def tidied(rows):
    rows = ([cell.replace("\r\n", "\n").replace("\r", "\n").strip() for cell in row] for row in rows)
    return [row for row in rows if any(row)]


@settings(max_examples=60)
@given(
    rows=st.lists(st.lists(st.text('ab1é,;|\t "\r\n#', max_size=5), min_size=3, max_size=3), max_size=8),
    separator=st.sampled_from(",;|\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    final_newline=st.booleans(),
    piece_bytes=st.integers(5, 40),
)
def test_whole_and_pieces_give_what_csv_wrote(
    opened, rows, separator, ending, quoting, final_newline, piece_bytes
):
    lines = [written([row], delimiter=separator, quoting=quoting)[:-2] for row in [NAMES, *rows]]
    table = opened(ending.join(lines) + ending * final_newline, header=True, separator=separator)
    assert table.columns == tuple(NAMES)
    assert rows_of(table) == rows_in_pieces(table, piece_bytes) == tidied(rows)


@pytest.mark.parametrize(
    "cells",
    [
        ["x", '"a\nb,c\n"', '""'],
        ["x"],
        ['"\n"', '",\n,"'],
        ['5"', '"\n"', "x"],
        [' "a,\nb" ', "x", '"""\r\n"'],
    ],
)
def test_pieces_find_their_rows_from_far_inside_a_file(opened, monkeypatch, cells):
    for module in (delimited, syntax):
        monkeypatch.setattr(module, "MOST_ROW_BYTES", 64)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 50)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_A_COLUMN", 0)
    choose = random.Random(0).choice
    text = "".join(f"{choose(cells)},{choose(cells)}\r\n" for _ in range(120))
    table = opened("left,right\n" + text, header=True, separator=",")
    expected = tidied(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))
    assert expected
    assert rows_of(table) == rows_in_pieces(table, 37) == expected


SAVED = {
    **{
        f"separator {mark!r}": CLEAN.replace(",", mark)
        for mark in [";", "\t", "|", ", ", " ; ", " ", "  \t ", ",\t"]
    },
    "aligned": '  id  name   size \n   1  "Zoë"   2.5\n   2  Bo   3  \n   3  Cy   4',
    "hint": "\ufeffsep=:\r\n" + CLEAN.replace(",", ":"),
    "mark and quotes": "\ufeff" + written([NAMES, *ROWS], quoting=csv.QUOTE_ALL),
    "padded quotes": written([NAMES, *ROWS], quoting=csv.QUOTE_ALL).replace(",", " , "),
    "titles": "Sizes\nMade on Monday, by hand\n\n" + CLEAN,
    "padded titles": "Sizes,,\n,,\n" + CLEAN,
    "titles as full as the table": "Made:,2020-01-05,noon\n" + CLEAN,
    "comments": '# one, two, "three\n#four\n' + CLEAN,
    "header in a comment": "# " + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after the header": CLEAN.replace("size", "size,"),
    "separator after the rows": CLEAN.replace("\n", ",\n").replace("size,", "size"),
    "separator after one row": CLEAN.replace("Bo,3", "Bo,3,"),
    "padded names": CLEAN.replace("name", "\xa0name "),
    "gzip in two members": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_gives_the_clean_cells(opened, form):
    table = opened(SAVED[form])
    assert (list(table.columns), rows_of(table)) == (NAMES, ROWS)


def test_deflate_and_other_encodings(opened):
    assert rows_in_pieces(opened(zlib.compress(CLEAN.encode()), name="000000_0.deflate"), 9) == ROWS
    for encoding in ("cp1252", "utf-16", "utf-8-sig"):
        assert rows_in_pieces(opened(CLEAN.encode(encoding), encoding=encoding), 9) == ROWS


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        ("a/1.jpg,cat\nb/2.jpg,dog\n", "1 2", ["a/1.jpg", "cat"]),
        ("pic,animal\na.jpg,cat\n", "pic animal", ["a.jpg", "cat"]),
        ("a.jpg,\nb.jpg,dog\nc.jpg,cat\n", "1 2", ["a.jpg", ""]),
        ("#1.jpg,cat\n#2.jpg,dog\n", "1 2", ["#1.jpg", "cat"]),
        ("a.jpg 0\nb.jpg 1\n", "1 2", ["a.jpg", "0"]),
        ("my cat.jpg\nmy dog.jpg\n", "1", ["my cat.jpg"]),
        ("address\n12 Main St\n14 Oak Rd\n", "address", ["12 Main St"]),
        ("land,2019,2020\nPeru,1.5,2\nChad,3,4\n", "land 2019 2020", ["Peru", "1.5", "2"]),
        ("2019,1999\n2018,2001\n2017,2002\n", "1 2", ["2019", "1999"]),
        ("0,1,2\n.5,.1,.2\n.3,.4,.6\n", "0 1 2", [".5", ".1", ".2"]),
        ("leaf,400,410,420\n1,.5,.2,.1\n2,.4,.3,.1\n", "leaf 400 410 420", ["1", ".5", ".2", ".1"]),
        ("# 9,9\n1,2\n3,4\n", "1 2", ["1", "2"]),
        ("#\tname\n1\tAnn\n2\tBo\n", "# name", ["1", "Ann"]),
        ("name,n\nTotal,1\nShell,2\n", "name n", ["Total", "1"]),
        ("name,n\nTotal,1\n", "name n", ["Total", "1"]),
        ('id,text\n1,"a;b\nc;d\ne;f\ng;h"\n2,x\n', "id text", ["1", "a;b\nc;d\ne;f\ng;h"]),
        ("1,5;2,5\n3,5;4,5\n", "1 2", ["1,5", "2,5"]),
        (",x,x,x_2\n0,1,2,3\n", "1 x x_3 x_2", ["0", "1", "2", "3"]),
        ('"a\x01\\N\x011,2\nb\x01c\x013\n', "1 2 3", ['"a', "", "1,2"]),
        ('id,text\n1,"say \\"hi\\", \\\\"\n', "id text", ["1", 'say "hi", \\']),
        ('id,text\n1,5" pipe\n2,6" pipe\n', "id text", ["1", '5" pipe']),
    ],
)
def test_what_is_worked_out(opened, text, columns, first):
    table = opened(text)
    assert (list(table.columns), rows_of(table)[0]) == (columns.split(), first)


@pytest.mark.parametrize(
    ("text", "message", "option", "first"),
    [
        ("Ann,Rome\nBo,Oslo\n", "Line 1 .* --no-header", {"header": False}, ["Ann", "Rome"]),
        ("1|a,2\n3|b,4\n", "Line 2 .* --separator bar or comma", {"separator": "bar"}, ["1", "a,2"]),
        ("a,cat\nb.jpg,cat\nc.jpg,dog\n", "Line 1 .* --no-header", {"header": False}, ["a", "cat"]),
        ("Pets,\nb.jpg,cat\nc.jpg,dog\n", "Line 1 .* --skip-lines", {"skip_lines": 1}, ["b.jpg", "cat"]),
        ("price\n1,5\n2,5\n", "Line 1 .* --separator", {"separator": "none"}, ["1,5"]),
        ("Sizes\n1,5\n2,5\n", "Line 1 .* --skip-lines", {"skip_lines": 1}, ["1", "5"]),
        ('id,x\r\n1,"Big" Jo\r\n', "Line 2 .* --quoting none", {"quoting": "none"}, ["1", '"Big" Jo']),
        ('id,x\r1,a\r2,"b\r3,c\r', "Line 3 .* never closes", {"quoting": "none"}, ["1", "a"]),
        (b"id,x\n1,\xe9\n", "Line 2 .* --encoding", {"encoding": "cp1252"}, ["1", "é"]),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(opened, text, message, option, first):
    with pytest.raises(HowdahError, match=message):
        rows_of(opened(text))
    assert rows_of(opened(text, **option))[0] == first


def test_a_mark_inside_a_wide_table_is_not_its_separator(opened):
    names = [f"c{number}" for number in range(100)]
    assert list(opened(written([names, *[["a|b", *"1" * 99]] * 1000])).columns) == names


def test_the_header_can_be_overruled(opened):
    assert rows_of(opened(CLEAN, header=False)) == [NAMES, *ROWS]
    assert opened("7,8\n1,2\n", header=True).columns == ("7", "8")


@pytest.mark.parametrize("odd", ["Total: 3", "4,Di", "4,Di,5,6", "Total,,9.5", "id,name,size"])
def test_a_row_that_does_not_fit_is_counted(opened, odd):
    table, skipped = opened(CLEAN + odd), Skipped()
    assert rows_of(table) == [*ROWS, None]
    assert sum(map(len, table.batches(skipped))) == len(ROWS)
    assert skipped.count == 1
    assert odd.replace(",", ", ") in skipped.examples[0]


def test_a_late_value_in_a_dropped_column_is_not_lost(opened):
    table = opened("id,x,\n" + "1,2,\n" * 3000 + "1,2,3\n")
    assert rows_in_pieces(table, 5000) == [["1", "2"]] * 3000 + [None]


LINES = {
    "7,Di,1": ["7", "Di", "1"],
    '8,"E\n\nd",2,,': ["8", "E\n\nd", "2"],
    **dict.fromkeys(["9", '"a\nb",1', "1,2,3,4", "id,name,size", "Total,,6"]),
}
EMPTY = [",,", ",", ' ,"",,,', " "]


@given(st.lists(st.sampled_from([*LINES, *EMPTY, ""]), max_size=12), st.integers(5, 60), st.booleans())
def test_every_row_keeps_its_place_or_is_counted_as_empty(opened, lines, piece_bytes, windows):
    text = CLEAN + "4,Al,5\n" * 12 + "\n".join(lines)
    table = opened(text.replace("\n", "\r\n") if windows else text)
    rows = [*ROWS, *[["4", "Al", "5"]] * 12, *(LINES[line] for line in lines if line in LINES)]
    expected = rows, sum(line in EMPTY for line in lines)
    assert read(table) == read(table, table.pieces(piece_bytes)) == expected


def test_empty_cells_of_a_lone_column_are_counted(opened):
    assert read(opened('x\n1\n""\n2\n\n,\n3,4\n5\n6\n')) == ([["1"], ["2"], None, ["5"], ["6"]], 3)


@pytest.mark.parametrize(
    ("usual", "last", "kept"),
    [
        ("BP,UK,1", "Total,France,2\nEni,Italy,3", [True, True]),
        ("BP,UK,1", "Total,,2\nEni,Italy,3", [False, True]),
        ("BP,UK,1", "Total,France,2\nTotal,All,3\n,,\nSource: us", [True, False, False]),
        ("BP,,1", "Total,,2\nEni,,3\nTotal,,9", [True, True, False]),
        ("5,6,1", "Total,7,2\n4,4,3", [False, True]),
    ],
)
def test_total_is_a_name_unless_its_row_looks_like_a_footer(opened, usual, last, kept):
    table = opened("name,land,n\n" + f"{usual}\n" * 2100 + last)
    for cut in range(table.location.status().size - len(last), table.location.status().size, 3):
        rows, _ = read(table, [Piece(table.dialect.start, cut), Piece(cut, None)])
        assert list(map(bool, rows[2100:])) == kept


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "starts no table"),
        (b"PK\3\4\0\0", "not plain text"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (CLEAN + '4,"' + "x" * 3 * MOST_ROW_BYTES, "Line 5 .* 1 MiB"),
        ("1," * MOST_COLUMNS + "1", "limit is 50,000"),
    ],
    ids=range(5),
)
def test_what_is_no_table_is_refused(opened, content, message):
    with pytest.raises(HowdahError, match=message):
        rows_of(opened(content))


@pytest.mark.parametrize(
    ("name", "separator", "has_header"),
    [
        ("tables/adult.data", ",", False),
        ("tables/lung-cancer.data", ",", False),
        ("tables/beijing-pm25.csv", ",", True),
        ("tables/winequality-red.csv", ";", True),
        ("sensors/hhar-sample.csv", ",", True),
    ],
)
def test_real_tables(name, separator, has_header):
    if not DATA.exists():
        pytest.skip("needs ../shared/data, which is absent")
    table = DelimitedText.open(DATA / name)
    with (DATA / name).open(newline="") as file:
        expected = tidied(csv.reader(file, delimiter=separator))
    assert table.has_header == has_header
    assert [list(table.columns)] * has_header + rows_in_pieces(table, 700_000) == expected


@pytest.mark.hadoop
def test_on_hdfs(hdfs_folder):
    for name, content in {"plain": CLEAN.encode(), "packed": gzip.compress(CLEAN.encode())}.items():
        (hdfs_folder / name).write(content)
        assert rows_in_pieces(DelimitedText.open(hdfs_folder / name), 9) == ROWS
    (hdfs_folder / "no rows").write(b"id,name")
    assert rows_of(DelimitedText.open(hdfs_folder / "no rows")) == []


@pytest.mark.parametrize("units", ["-,,kg", ",,[m/s^2]", "count,text,°C", "furlongs,,stone"])
def test_a_row_of_units_is_no_record_even_where_files_were_joined(opened, units):
    text = CLEAN.replace("\n", f"\n{units}\n", 1)
    table = opened(text)
    assert (rows_of(table), table.dialect.units) == (ROWS, tuple(units.split(",")))
    assert read(opened(text + text))[0] == [*ROWS, None, None, *ROWS]


@pytest.mark.parametrize("row", ["?,Al,NA", "refused,Al,absent", "0,Al,kg", ",Al,m", "kg,Bo,cm", "-,-,-"])
def test_a_first_record_with_words_for_numbers_is_kept(opened, row):
    assert rows_of(opened(CLEAN.replace("\n", f"\n{row}\n", 1), header=True)) == [row.split(","), *ROWS]


@pytest.mark.parametrize("name", ["undefined", "punycode", "hex", "a\0"])
def test_what_no_file_is_encoded_in_is_refused(opened, name):
    with pytest.raises(HowdahError, match="is not an encoding"):
        opened(CLEAN, encoding=name)
