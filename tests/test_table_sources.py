import bz2
import gzip
import json
from datetime import datetime, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support.tables import packed, write_csv

from howdah import HowdahError
from howdah.lib.storage import Location
from howdah.lib.tables import columnar
from howdah.lib.tables.delimited import Skipped
from howdah.lib.tables.sources import TableSource, is_table, read_piece, table_fingerprint

ROWS = range(60)
COLUMNS = {
    "weight": [None if row % 9 == 0 else 1000 + row * 37 % 50 + 0.25 for row in ROWS],
    "count": [row * 7 % 11 for row in ROWS],
    "ripe": [row % 3 == 0 for row in ROWS],
    "picked": [datetime(2024, 1, 5) + timedelta(hours=31 * row) for row in ROWS],
    "grade": [row % 4 for row in ROWS],
    "farm": ["a/b=c"] * 20 + ["zed 100%"] * 25 + [None] * 15,
}
TABLE = pa.table(COLUMNS)
FRAME = pd.DataFrame(COLUMNS)


def parquet(path):
    kinds = {
        "weight": pa.float32(),
        "farm": pa.dictionary(pa.int8(), pa.string()),
        "picked": pa.timestamp("ns", "UTC"),
    }
    pq.write_table(
        TABLE.cast(pa.schema(dict(zip(TABLE.schema.names, TABLE.schema.types, strict=True)) | kinds)), path, 7
    )


def orc(path):
    pyarrow.orc.write_table(TABLE, path)


def compressed_tabs(path):
    path.write_bytes(gzip.compress(FRAME.to_csv(sep="\t", index=False, na_rep="NA").encode()))


def german_spreadsheet(path):
    text = FRAME.to_csv(
        sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M", lineterminator=";\r\n"
    )
    path.write_text("Ernte 2024;;;;;;\r\n;;;;;;\r\n" + text, encoding="utf-8-sig", newline="")


def spark_csv(path):
    path.mkdir()
    for number, rows in enumerate([ROWS[:1], ROWS[:0], *(ROWS[at : at + 6] for at in range(1, 60, 6))]):
        FRAME.iloc[rows].to_csv(path / f"part-{number}.csv", index=False)
    (path / "_temporary").mkdir()
    (path / "_temporary" / "part-0.csv").write_text("not,yet\n1,2\n")


def drifting_parquet(path):
    path.mkdir()
    pq.write_table(TABLE[:45].set_column(1, "count", TABLE[:45]["count"].cast(pa.float64())), path / "0")
    pq.write_table(TABLE[45:].select(["grade", "picked", "ripe", "count", "weight"]), path / "1")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    result, _ = packed(write_csv(tmp_path_factory.mktemp("plain") / "a.csv", COLUMNS), target="grade")
    assert list(result.inputs.values()) == ["number", "number", "truth", "time", "category"]
    return result


@pytest.mark.parametrize(
    "write", [parquet, orc, compressed_tabs, german_spreadsheet, spark_csv, drifting_parquet]
)
def test_every_format_gives_the_same_rows(tmp_path, plain, write):
    write(source := tmp_path / "table")
    assert is_table(Location.parse(source))
    assert packed(source, target="grade")[0].digest == plain.digest


def test_a_hive_table_gives_the_same_rows(tmp_path):
    # In the order of the partitions' names.
    frame = FRAME.iloc[[*ROWS[45:], *ROWS[:45]]]
    frame.to_csv(tmp_path / "a.csv", index=False)
    for folder, rows in {
        "__HIVE_DEFAULT_PARTITION__": ROWS[45:],
        "a%2Fb%3Dc": ROWS[:20],
        "zed 100%25": ROWS[20:45],
    }.items():
        (part := tmp_path / "table" / f"farm={folder}").mkdir(parents=True)
        text = (
            FRAME.iloc[rows].drop(columns="farm").to_csv(sep="\x01", na_rep="\\N", header=False, index=False)
        )
        first, _, rest = text.partition("\n")
        (part / "000000_0").write_text(first + "\n")
        (part / "000001_0").touch()
        (part / "000002_0.gz").write_bytes(gzip.compress(b""))
        (part / "000003_0.bz2").write_bytes(bz2.compress(rest.encode()))
        (part / ".000000_0.crc").write_bytes(b"crc\0")
    (tmp_path / "table" / "_SUCCESS").touch()
    assert TableSource.open(Location.parse(tmp_path / "table")).columns == ("1", "2", "3", "4", "5", "farm")
    result, _ = packed(tmp_path / "table", columns="weight, count,ripe,picked,grade", target="grade")
    assert result.digest == packed(tmp_path / "a.csv", target="grade")[0].digest


def test_pieces_hold_the_rows_that_arrow_partitioned(tmp_path):
    pq.write_to_dataset(TABLE, tmp_path, ["farm"], row_group_size=4)
    pieces = json.loads(json.dumps(TableSource.open(Location.parse(tmp_path)).pieces(piece_bytes=200)))
    rows = [row for piece in pieces for batch in read_piece(piece, Skipped()) for row in batch.to_pylist()]
    expected = [row | {"farm": row["farm"] or ""} for row in TABLE.to_pylist()]
    assert sorted(rows, key=lambda row: row["picked"]) == expected
    assert len(pieces) > 3


def test_a_large_stripe_is_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "_STRIPE_CELLS", 1300)
    monkeypatch.setattr(columnar, "_BATCH_CELLS", 1)
    table = pa.concat_tables([TABLE.add_column(1, "place", pa.array([{"x": 1, "y": [2]}] * 60))] * 10)
    pyarrow.orc.write_table(table, tmp_path / "a")
    [piece] = TableSource.open(Location.parse(tmp_path / "a")).pieces()
    assert pa.Table.from_batches(read_piece(piece, Skipped())).to_pylist() == table.to_pylist()


def test_lists_and_bytes_are_carried_but_are_no_inputs(tmp_path, plain):
    table = TABLE.append_column("tags", pa.array([[1]] * 60)).append_column("blob", pa.array([b"\xff"] * 60))
    pq.write_table(table, tmp_path / "a")
    result, _ = packed(tmp_path / "a", target="grade")
    assert (result.digest, list(result.left_out)) == (plain.digest, ["blob", "tags"])


def test_the_text_options_reach_the_reader(tmp_path):
    lines = ["a~b", "größe~2", *(f"{row * 3}~{row % 2}" for row in ROWS)]
    (tmp_path / "a").write_text("\n".join(lines), encoding="utf-16")
    options = {"encoding": "utf-16", "separator": "~", "skip_lines": 1, "header": True, "quoting": "none"}
    assert packed(tmp_path / "a", target=2, **options)[0].inputs == {"größe": "number"}


def test_a_point_among_commas_is_a_decimal_point(tmp_path):
    columns = {"x": [f"{row + 1}.125" for row in ROWS], "y": COLUMNS["grade"]}
    _, dataset = packed(write_csv(tmp_path / "a.csv", columns), target="y")
    assert dataset.preparation.columns[0].mean < 60
    with pytest.raises(HowdahError, match="--decimal point or --decimal comma"):
        packed(write_csv(tmp_path / "b.csv", columns, delimiter=";"), target="y")
    columns["z"] = [f"{row},5" for row in ROWS]
    _, dataset = packed(write_csv(tmp_path / "c.csv", columns, delimiter=";"), target="y")
    assert dataset.preparation.columns[0].mean > 1000


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"day=1/delta_0000001_0000001_0000/bucket_00000": b"ORC"},
            "Hive ACID table.*INSERT OVERWRITE DIRECTORY",
        ),
        ({"base_0000005/bucket_00000": b"ORC"}, "Hive ACID table"),
        ({"_delta_log/0.json": b"{}"}, "Delta Lake"),
        ({"000000_0": b"SEQ\x06"}, "SequenceFile; export it"),
        ({"a.xlsx": b"PK\x03\x04"}, "workbook"),
        ({"a": b"PAR1\x15 and no more"}, "cut short or damaged"),
        ({"a": b"PAR1\x15", "b": b"x,y\n1,2\n"}, "mixes formats"),
        ({"a": b"x,y\n1,2\n", "b": b"x,z\n1,2\n"}, "differ in the columns 'y', 'z'"),
        ({"_SUCCESS": b"", "000000_0": b""}, "has no rows"),
    ],
)
def test_refusals(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with pytest.raises(HowdahError, match=message):
        TableSource.open(Location.parse(tmp_path))


def test_sources_of_images_are_not_tables(tmp_path):
    (tmp_path / "photos" / "cat").mkdir(parents=True)
    Image.new("RGB", (4, 4)).save(tmp_path / "photos" / "cat" / "a.bmp")
    write_csv(tmp_path / "labels.csv", {"path": ["cat/a.bmp", "dog/b.bmp"], "label": ["cat", "dog"]})
    pq.write_table(pa.table({"image": [{"bytes": b"", "path": ""}], "label": [0]}), tmp_path / "a.parquet")
    (tmp_path / "images-idx3-ubyte.gz").write_bytes(gzip.compress(b"\0\0\x08\x03"))
    assert not any(is_table(Location.parse(each)) for each in [tmp_path, *tmp_path.iterdir()])


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    changed = COLUMNS | {"count": [*COLUMNS["count"][:30], 9, *COLUMNS["count"][31:]]}
    first, copy, other = (
        table_fingerprint(Location.parse(write_csv(tmp_path / name, columns)))
        for name, columns in {"a": COLUMNS, "b": COLUMNS, "c": changed}.items()
    )
    assert first == copy != other
