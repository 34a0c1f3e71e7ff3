"""The readers of accelerometer logs, against the records from which each file was written."""

import gzip
import json
import logging
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah.drivers.pack_table import pack_table
from howdah.lib.errors import HowdahError
from howdah.lib.logs import batches
from howdah.lib.logs.options import LogOptions
from howdah.lib.logs.sources import LogSource, is_activity_log
from howdah.lib.logs.tally import Tally
from howdah.lib.storage import Location
from howdah.lib.tables import delimited
from howdah.lib.tables.options import ReadingOptions

# Person, activity, time, x, y, z. Eighths are exact in float32.
RECORDS = [
    (
        "7" if row < 25 else "12",
        "Walking" if row % 20 < 10 else "Stairs up",
        1000 + 50 * row,
        row / 8,
        -2.5,
        9 + row,
    )
    for row in range(40)
]
HEADER = "user,activity,timestamp,x,y,z\n"
CSV = HEADER + "".join(",".join(map(str, record)) + "\n" for record in RECORDS)
LINES = CSV.removeprefix(HEADER).replace("\n", ";\n")
BARE = "".join(f"{x} {y} {z}\n" for *_, x, y, z in RECORDS)


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Location.parse(folder / next(iter(files)) if len(files) == 1 else folder)


class Log:
    """Read as a job does: the source and the tallies travel as JSON."""

    def __init__(self, location, part_bytes=1 << 20, **options):
        reading = ReadingOptions.take_from(options)
        opened = LogSource.open(location, LogOptions(**options), reading, part_bytes)
        self.source = LogSource.from_json(json.loads(json.dumps(opened.to_json())))
        self.readings, self.tally = [], Tally()
        for part in self.source.parts:
            self.readings += self.source.read(part, tally := Tally())
            self.tally += Tally.from_json(json.loads(json.dumps(tally.to_json())))
        self.records = [
            (each.person, each.names[label] if label >= 0 else None, time, *values)
            for each in self.readings
            for label, time, values in zip(
                each.labels, each.times.tolist(), each.values.tolist(), strict=True
            )
        ]
        self.times = [record[2] for record in self.records]


SAVED = {
    "csv": CSV,
    "wisdm": LINES,
    "wisdm with a header, a mark and CRLF": "\ufeff" + (HEADER + LINES).replace("\n", "\r\n"),
    "wisdm through a spreadsheet": LINES.replace(";", "").replace(",", ";").replace(".", ","),
    "rows that end in semicolons": "row," + HEADER + "".join(f"0,{line}\n" for line in LINES.splitlines()),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs and capitals": CSV.replace(
        HEADER, "Subject ID,LABEL,Time (ms),AccX [g],AccY [g],AccZ [g]\n"
    ).replace(",", "\t"),
    "a title and empty rows": "Session 4,,,,,\n,,,,,\n" + CSV.replace("\n12", "\n,,,,,\n\n12"),
    "a row of units": CSV.replace(HEADER, HEADER + "-,-,ms,m/s²,m/s²,m/s²\n"),
    "wisdm with a row of units": HEADER + "-,-,ms,g,g,g\n" + LINES,
    "quotes and padding": CSV.replace("Walking", '"Walking"').replace(",", ", "),
    "minus signs": CSV.replace("-2.5", "−2.500"),
    "gzip": gzip.compress(CSV.encode()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_records(tmp_path, content):
    assert Log(written(tmp_path, {"log": content})).records == RECORDS


FLAWS = {
    "{};\n": None,
    "{};": None,
    "{},;\n": None,
    "{};\r\n\n": None,
    "7,Walking,5,1.5,2.5,;\n": "with too few cells",
    "7,Walking,5,1.5,2.5,3.5,4.5;\n": "with too many cells",
    "7,Walking,0,0,0,0.0;\n": "with time 0 and all values 0",
    "7,Walking,5,1e99,2,3;\n": "with an axis missing or not a number",
    "7,Walking,soon,1,2,3;\n": "with a time missing or unreadable",
    " ,Walking,5,1,2,3;\n": "with no person",
}


@settings(max_examples=40)
@given(st.lists(st.sampled_from(list(FLAWS)), max_size=30), st.integers(20, 900))
def test_flawed_wisdm_lines_are_read_or_counted_wherever_parts_end(tmp_path_factory, forms, part_bytes):
    text, kept, lines = "", [], {}
    for form, record in zip([*forms, "{};\n", "{};\n"], RECORDS, strict=False):
        if reason := FLAWS[form]:
            lines.setdefault(reason, []).append("log:" + str(text.count("\n") + 1))
        else:
            kept.append(record)
        text += form.format(",".join(map(str, record)))
    log = Log(written(tmp_path_factory.mktemp("flaws"), {"log": text}), part_bytes)
    assert log.records == kept
    assert log.tally.counts == {reason: len(found) for reason, found in lines.items()}
    assert log.tally.examples == {reason: found[:3] for reason, found in lines.items()}


def test_a_drop_is_named_by_its_line_or_far_into_a_file_by_its_byte(tmp_path, monkeypatch):
    text = "Session 4\n" + CSV + ',,,,,\n7,"two\nlines",1,1,1,1\n' + HEADER + "7,Walking,1,?,1,1\n"
    location = written(tmp_path, {"a.csv": text})
    log = Log(location)
    assert sorted(log.tally.lines()) == [
        "1 where the row repeats the header (a.csv:46)",
        "1 with an axis missing or not a number (a.csv:47)",
        "1 with every cell empty",
    ]
    assert "Passed over 1 row above the records in 'a.csv'." in log.source.notes
    monkeypatch.setattr(batches, "MOST_COUNTED_BYTES", 100)
    assert f"(a.csv at byte {text.rindex('7,Walking'):,})" in "".join(Log(location).tally.lines())


@pytest.mark.parametrize("spelling", ["NoLabel", "null", "", "N/A"])
def test_records_without_a_label_are_kept(tmp_path, spelling):
    log = Log(written(tmp_path, {"log": LINES.replace("Walking", spelling)}))
    assert Counter(record[1] for record in log.records) == {None: 20, "Stairs up": 20}


def test_devices_are_kept_apart_and_the_finer_time_is_used(tmp_path):
    devices = ("phone", "watch", "gyroscope")
    rows = [f"1.42470E+18,{500 + row // 3},{row},0,1,Nat,{devices[row % 3]},sit\n" for row in range(60)]
    location = written(tmp_path, {"a": "Creation_Time,Arrival_Time,x,y,z,User,Device,gt\n" + "".join(rows)})
    log = Log(location)
    assert [
        (each.person, each.sensor, each.times.tolist(), each.values[:, 0].tolist()) for each in log.readings
    ] == [
        ("Nat", f"a {devices[first]}", list(range(500, 520)), list(range(first, 60, 3))) for first in (0, 1)
    ]
    assert log.tally.counts == {"of another kind of sensor": 20}
    with pytest.raises(HowdahError, match=r"'1.42470E\+18', are too coarse"):
        Log(location, time_column="creation time")
    assert Log(location, time_column="none", log_rate=4).times == [row / 4 for row in range(20)] * 2


@pytest.mark.parametrize(
    "header, row",
    [
        (
            '"Time (s)","Acceleration x (m/s^2)","Acceleration y (m/s^2)","Acceleration z (m/s^2)"',
            "{0},1,2,3",
        ),
        ("time,seconds_elapsed,z,y,x", "{0},0.{0},3,2,1"),
        ("t,X (rad/s),Y (rad/s),Z (rad/s),X (g),Y (g),Z (g)", "{0},7,8,9,1,2,3"),
        ("time_ms,gyro_x,gyro_y,gyro_z,wrist_acc_x,wrist_acc_y,wrist_acc_z", "{0},7,8,9,1,2,3"),
    ],
)
def test_an_apps_export_is_one_person_without_labels(tmp_path, header, row):
    log = Log(written(tmp_path, {"ann.csv": "\n".join([header, *map(row.format, range(5))])}))
    assert log.records == [("ann", None, time, 1, 2, 3) for time in range(5)]
    assert "each file is taken for one person" in log.source.notes[1]


@pytest.mark.parametrize(
    "header, form, options",
    [
        ("time", " %Y-%m-%d %H:%M:%S.%f", {}),
        ("time", "%Y-%m-%dT%H:%M:%S.%fZ", {}),
        ("time", "%d.%m.%Y %H:%M:%S,%f", {}),
        ("time", "%m/%d/%Y %H:%M:%S:%f", {"dates": "month-first"}),
        ("Date;Time", "%Y-%m-%d;%H:%M:%S.%f", {}),
    ],
)
def test_dates_become_seconds(tmp_path, header, form, options):
    times = datetime(2024, 3, 4, 23, 59, 58, tzinfo=UTC).timestamp() + np.arange(30) / 8
    rows = (datetime.fromtimestamp(time, UTC).strftime(f"1;2;3;{form}\n") for time in times)
    log = Log(written(tmp_path, {"a": f"x;y;z;{header}\n" + "".join(rows)}), **options)
    np.testing.assert_allclose(log.times, times, rtol=0, atol=1e-6)
    assert log.readings[0].time_unit == "s"


def test_hapt_labels_go_by_row_number_across_blocks_and_dropped_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_A_COLUMN", 0)
    files = {
        "RawData/acc_exp03_user02.txt": BARE.replace("0.5 -2.5 13", "0.5 -2.5"),
        "RawData/gyro_exp03_user02.txt": BARE,
        "RawData/labels.txt": "3 2 5 3 20\n3 2 1 22 39\n4 2 1 1 40\n",
        "activity_labels.txt": "1 WALKING   \n5 STANDING  \n",
    }
    location = written(tmp_path, files)
    labels = [None] * 2 + ["STANDING"] * 18 + [None] + ["WALKING"] * 18 + [None]
    log = Log(location, part_bytes=100)
    assert len(log.readings) > 3
    assert log.records == [("2", labels[row], row / 50, *RECORDS[row][3:]) for row in range(40) if row != 4]
    before = Log(location / "RawData").source.fingerprint()
    written(tmp_path, {"activity_labels.txt": "1 JOGGING   \n5 STANDING  \n"})
    assert Log(location / "RawData").source.fingerprint() != before
    written(tmp_path, {"RawData/labels.txt": "3 2 5 3 20\n3 2 1 22\n"})
    with pytest.raises(HowdahError, match=r"Line 2 of .*labels.txt is not five"):
        Log(location)


def test_a_folder_is_read_in_order_and_the_rest_is_named(tmp_path):
    others = {
        ".DS_Store": "x",
        "README.md": "x",
        "gyro/2.csv": CSV,
        "notes.csv": "name,age\nAnn,31\nBo,45\n",
        "photo.png": b"\x89PNG",
    }
    logs = {"accel/10.txt": LINES.replace("Walking", "Ten"), "accel/2.txt": LINES}
    log = Log(written(tmp_path, others | logs))
    assert log.records[:40] == RECORDS
    assert [each.sensor for each in log.readings] == ["accel/2"] * 2 + ["accel/10"] * 2
    assert (log.source.passed_over.total, [name for name, _ in log.source.passed_over.named]) == (
        5,
        list(others),
    )


def test_a_spark_table_is_one_recording_for_each_partition(tmp_path):
    (folder := tmp_path / "user=ann").mkdir()
    for number in range(2):
        times = pa.array(range(4 * number, 4 * number + 4), pa.timestamp("ms"))
        columns = {"time": times, "x": [1.5, None, 2.5, 3.5], "y": [1] * 4, "z": [2.0] * 4, "label": [3] * 4}
        pq.write_table(pa.table(columns), folder / f"part-0000{number}.parquet", row_group_size=2)
    log = Log(Location.parse(tmp_path), part_bytes=10)
    assert log.records == [
        ("ann", "3", time / 1000, x, 1, 2)
        for time, x in zip((0, 2, 3, 4, 6, 7), [1.5, 2.5, 3.5] * 2, strict=True)
    ]
    assert (len(log.source.parts), len({each.sensor for each in log.readings}), log.tally.total) == (4, 1, 2)


def test_options_name_the_columns(tmp_path):
    location = written(tmp_path, {"a": CSV.replace(HEADER, "who,what,when,p,q,r\n")})
    log = Log(location, person_column="Who", activity_column=2, time_column="when", axes=["r", "q", "p"])
    assert log.records == [(*record[:3], *record[:2:-1]) for record in RECORDS]


@pytest.mark.parametrize(
    "content, options, message",
    [
        ("", {}, "is empty"),
        (HEADER, {"header": True}, "has no rows"),
        (BARE, {}, "no column of times; give its samples a second with --log-rate"),
        (BARE.replace("\n", " 0.5 0.5 0.5\n"), {"log_rate": 50}, "name them with --axes"),
        (CSV, {"person_column": "who"}, "no column 'who' for --person-column"),
        (CSV, {"time_column": "x"}, "two meanings"),
        (CSV, {"axes": "x,y"}, "three columns"),
        (CSV, {"axes": "x,y,activity"}, "no numbers in the column 'activity'"),
        ("t,hip_acc_x,hip_acc_y,hip_acc_z,arm_acc_x\n1,2,3,4,5\n", {}, "several sensors"),
        ("time,x,y,z\n01/02/2024 10:00:00,1,2,3\n", {}, "--dates day-first"),
        ((CSV * 9).encode() + b"7,Caf\xe9,1,1,1,1\n", {}, "Line 370 .* is not UTF-8"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_refusal_names_the_cause(tmp_path, content, options, message):
    with pytest.raises(HowdahError, match=message):
        Log(written(tmp_path, {"a": content}), **options)


@pytest.mark.parametrize(
    "name, content, expected",
    [
        ("a.txt", LINES, True),
        ("a.csv", CSV, True),
        ("acc_exp01_user01.txt", BARE, True),
        ("diamonds.csv", "carat,cut,x,y,z\n0.2,Good,3.9,3.9,2.4\n0.3,Fair,4.1,4.2,2.5\n", False),
        ("six.csv", LINES.replace(";", ""), False),
        ("a.png", b"\x89PNG\0", False),
    ],
    ids=lambda value: str(value)[:12],
)
def test_only_plain_logs_are_claimed(tmp_path, name, content, expected):
    assert is_activity_log(written(tmp_path, {name: content})) is expected


def test_reading_imports_nothing_heavy(tmp_path):
    written(tmp_path, {"a": LINES + "7,A,1,?,1,1;\n", "b": "time;x;y;z\n13.02.2024 10:00:00;1,5;2;3\n"})
    program = (
        "import sys; from howdah.lib.logs.sources import *\n"
        "source = LogSource.open(Location.parse(sys.argv[1]))\n"
        "print(sum(len(each.times) for part in source.parts for each in source.read(part, Tally())),"
        " *{'pandas', 'torch', 'scipy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "41\n"


def test_packing_a_table_reports_its_title_rows(tmp_path, caplog):
    table = written(tmp_path, {"a.csv": "Session 4\n# exported on Monday\n" + CSV})
    with caplog.at_level(logging.WARNING, "howdah"):
        pack_table(table, tmp_path / "packed", target="activity")
    assert "Passed over 2 rows above the table in 'a.csv'" in caplog.text


def test_a_row_of_units_is_reported_and_changes_no_digest(tmp_path, caplog):
    clean = written(tmp_path, {"a.csv": CSV})
    expected = pack_table(clean, tmp_path.with_name(f"{tmp_path.name}-clean"), target="activity").digest
    table = written(tmp_path, {"a.csv": SAVED["a row of units"]})
    assert "1 row of units" in " ".join(LogSource.open(Location.parse(table)).notes)
    assert pack_table(table, tmp_path / "packed", target="activity").digest == expected
    assert "1 row of units" in caplog.text


def plain(label=None):
    return "time,x,y,z" + ",label" * bool(label) + "\n1,1,2,3" + f",{label}" * bool(label) + "\n"


@pytest.mark.parametrize(
    "path, is_labelled, options, people",
    [
        ("{who}/{what}1", True, {}, "{who}"),
        ("study/{who}/{what}/1", True, {}, "{who}"),
        ("{what}/{who}", True, {}, "{who}"),
        ("data/{who}_{what}2", True, {}, "{who}"),
        ("{what}/{who}", False, {"activity_column": "folder"}, "{who}"),
        ("{who}/{what}_2", False, {"activity_column": "file"}, "{who}"),
        ("{who}/{what}/1", False, {"activity_column": "folder", "person_column": "folder"}, "{who}"),
        ("x{what}/{who}", True, {"person_column": "file"}, "{who}"),
        ("{who}/{what}", True, {"person_column": "none"}, "{who}/{what}"),
    ],
)
def test_paths_name_people_and_activities(tmp_path, path, is_labelled, options, people):
    pairs = [{"who": who, "what": what} for who in ("ann", "bob") for what in ("hop", "row")]
    files = {path.format(**each) + ".csv": plain(is_labelled and each["what"]) for each in pairs}
    found = sorted(record[:2] for record in Log(written(tmp_path, files), **options).records)
    assert found == [(people.format(**each), each["what"]) for each in pairs]


def test_folders_that_may_be_people_or_activities_are_refused(tmp_path):
    files = {f"x{what}/{who}.csv": plain(what) for who in ("ann", "bob") for what in "AB"}
    with pytest.raises(HowdahError, match="--person-column folder or --person-column file"):
        Log(written(tmp_path, files))


def test_huge_values_are_dropped(tmp_path):
    log = Log(written(tmp_path, {"a.csv": CSV + "7,A,1,3.4028235E38,1,1\n7,A,2,1,-1e20,1\n"}))
    assert log.records == RECORDS and log.tally.counts == {"with a value too large for a sensor": 2}


def test_an_exercise_is_not_taken_for_a_sensor(tmp_path):
    names = ("ann_arm_rotation.csv", "Rotation.csv", "game_rotation_vector.csv")
    assert [each.person for each in Log(written(tmp_path, dict.fromkeys(names, plain()))).readings] == [
        "ann_arm_rotation"
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_times_of_day_go_on_past_midnight(tmp_path, monkeypatch, step):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_A_COLUMN", 0)
    seconds = range(86_300, 86_500)[::step]
    rows = "".join(f"{datetime.fromtimestamp(each, UTC):%H:%M:%S}:000,1,2,3\n" for each in seconds)
    log = Log(written(tmp_path, {"a.csv": "time,x,y,z\n" + rows}), part_bytes=500)
    assert set(np.diff(log.times)) == {step}
