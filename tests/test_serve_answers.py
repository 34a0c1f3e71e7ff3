"""The server's answers are `predict`'s, and bad input is refused by its cause."""

import gzip
import io
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.activity_models import small_activity_model
from support.images import write_image_folder
from support.models import small_model
from support.serving import ROW, saved, served, table_model
from support.tables import write_csv

import howdah
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.screening.options import BlockOptions
from howdah.lib.screening.record import Screening
from howdah.lib.serving import limits

AS_JSON = {"content-type": "application/json"}
CSV = b"size,colour,day,ripe\n4.25,red,2024-03-05,true\n"
STILL = [[0, 0, 9.8]] * 200


def predicted(model, data, **options):
    howdah.predict(
        model, data, folder := data.with_name(f"predictions-{len(options)}"), runner="inline", **options
    )
    return pq.read_table(folder).to_pylist()


def serving_fixture(make):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        with served(
            model := saved(make(), tmp_path_factory.mktemp("serve") / "model"), max_body=10
        ) as client:
            client.model = model
            yield client

    return fixture


images, table, activity = map(serving_fixture, (small_model, table_model, small_activity_model))


@pytest.mark.parametrize("is_small", [False, True])
@pytest.mark.parametrize("has_tiles", [False, True])
def test_an_image_gets_the_row_that_predict_writes(tmp_path, has_tiles, is_small, monkeypatch):
    if not is_small:
        for home in ("drivers.scoring_images", "lib.serving.images"):
            monkeypatch.setattr(f"howdah.{home}.MOST_SECONDS_OF_A_SMALL_JOB", 0)
    model, folder = small_model(), write_image_folder(tmp_path / "images", per_class=3, size=40)
    if has_tiles:
        options = BlockOptions(output="tiles", block=16)
        screening = Screening.of(options, np.array([[3, 5], [8, 9]], np.float32))
        model = replace(model, preparation=ImagePreparation(48, 48, 3, "pad"), screening=screening)
    Image.open(folder / "class0" / "000.png").resize((90, 31)).save(folder / "class0" / "wide.jpg")
    rows = predicted(file := saved(model, tmp_path / "model"), folder)
    assert len({row["probability"] for row in rows}) == 10
    with served(file) as client:
        for row in rows:
            content = (folder / row["path"]).read_bytes()
            assert client.predictions(files={"file": (row["path"], content)}) == [row]
            assert client.predictions(data=content) == [row | {"path": ""}]


def test_bad_images(images):
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    Image.new("RGB", (50, 50)).save(whole := io.BytesIO(), "PNG")
    assert images.refusal(data=huge.getvalue()).startswith("413 The image has over 64,000,000 pixels")
    assert images.refusal(data=whole.getvalue()[:60]).startswith("422 The file cannot be read: damaged")
    assert images.refusal(data=CSV).startswith("422 The file cannot be read: not a JPEG")
    assert images.refusal(json=ROW).startswith("415 This model takes an image")
    assert images.refusal(files={"a": b"1", "b": b"2"}).startswith("422 The form holds 2")
    assert images.refusal(files={str(n): b"1" for n in range(17)}).startswith("413 The form has over 16")
    for kind in ("multipart/form-data", "multipart/form-data; boundary=b"):
        assert images.refusal(data=CSV, headers={"content-type": kind}).startswith("400 The form is broken")


@pytest.mark.parametrize("classes", [("low", "mid", "high"), ()])
def test_rows_get_what_predict_writes_alone_together_or_in_a_file(tmp_path, classes):
    random, count = np.random.default_rng(0), 600
    columns = {
        "id": [f"n{number}" for number in range(count)],
        "Size": [None, 7, "7.5", "NA", *random.normal(5, 2, count - 5).tolist(), "big"],
        "colour": [("blue", " RED", 7, "green", None)[each] for each in random.integers(5, size=count)],
        "day": [f"2024-{month:02}-17" for month in random.integers(1, 13, count)],
        "ripe": (random.random(count) < 0.5).tolist(),
    }
    model, file = saved(table_model(classes), tmp_path / "model"), write_csv(tmp_path / "rows.csv", columns)
    rows = predicted(model, file, keep="id")
    assert [row["row"] for row in rows if row["error"]] == [count]
    objects = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    with served(model) as client:
        client.params = {"keep": "id"}
        assert client.predictions(data=file.read_bytes()) == rows
        assert client.predictions(files={"file": gzip.compress(file.read_bytes())}) == rows
        assert client.predictions(json=objects) == rows
        for number in range(25):
            assert client.predictions(json=objects[number]) == [rows[number] | {"row": 1}]


def test_a_json_number_is_never_read_with_a_decimal_comma(table):
    rows = [ROW | {"size": 1.234}, ROW | {"size": "1,234"}]
    first, second = table.predictions(json=rows, params={"decimal": "comma"})
    assert first["probability"] == second["probability"] == table.predictions(json=rows[0])[0]["probability"]


def parquet():
    pq.write_table(pa.Table.from_pylist([ROW]), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("request_", "refusal"),
    [
        ({"json": {"size": 1}}, "422 The JSON lacks the columns 'colour', 'day', 'ripe'"),
        ({"json": ROW | {"size": "big"}}, "422 The row cannot be read: the column 'size' holds 'big'"),
        ({"json": ROW | {"size": [1]}}, "422 The JSON has the wrong shape"),
        ({"json": ROW | {"day": "01/02/2024"}}, "give ?dates=day-first or ?dates=month-first"),
        ({"json": [ROW, {"size": 1}]}, "422 Rows 1 and 2 differ in the columns 'colour'"),
        ({"json": []}, "422 The JSON has no cells"),
        ({"data": b'{"size": "\xff"}'}, "UTF-8"),
        ({"data": b'{"size": "\\ud800"}'}, "400 The JSON is broken"),
        ({"data": b"{" + b" " * (8 << 20)}, "413 The JSON is over the limit of 8 MiB"),
        ({"data": b""}, "400 The body is empty"),
        ({"data": b"\n\n"}, "422 The file is empty"),
        ({"data": b"size,colour\n1,red\n"}, "422 The file lacks the columns 'day', 'ripe'"),
        ({"data": gzip.compress(CSV)[:-12]}, "422 The file is cut short"),
        ({"data": gzip.compress(CSV + b"\n" * (11 << 20))}, "413 The file unpacks to over 10 MiB"),
        (
            {"data": gzip.compress(CSV), "headers": {"content-encoding": "gzip"}},
            "415 The body has a Content-Enc",
        ),
        ({"data": parquet()}, "415 The file is a Parquet file"),
        ({"data": CSV, "params": {"decimal": "dot"}}, "422 ?decimal must be one of point, comma"),
        ({"data": CSV, "params": {"skip_lines": "x"}}, "422 The parameter 'skip_lines' is wrong"),
        ({"data": CSV, "params": {"encoding": "undefined"}}, "422 'undefined' is not an encoding"),
        ({"data": CSV, "params": {"encoding": "\0"}}, "is not an encoding"),
        ({"data": CSV, "params": {"colour": "x"}}, "422 There is no parameter 'colour'"),
    ],
)
def test_bad_tables(table, request_, refusal):
    assert refusal in table.refusal(**request_)


def test_answers_are_limited(table, activity, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ANSWERS", 2)
    assert len(table.predictions(json=[ROW] * 2)) == 2
    assert table.refusal(json=[ROW] * 3).startswith("413")
    assert table.refusal(data=CSV + b"1,red,2024-03-05,no\n" * 2).startswith("413")
    assert activity.refusal(json={"samples": STILL * 3}).startswith("413")


def test_a_log_gets_the_timeline_that_predict_writes_as_a_file_or_as_json(activity, tmp_path):
    random, recordings = np.random.default_rng(0), []
    for person, step, gravity in (("ann", 50, 9.8), ("bob", 20, 1)):
        times = np.arange(35_000, step=step) + random.integers(4, size=35_000 // step)
        samples = (gravity * (random.normal(0, 0.2, (len(times), 3)) + np.array([0, 1, 0]))).round(4)
        recordings.append({"person": person, "times": times.tolist(), "samples": samples.tolist()})
    lines = (
        f"{each['person']},{time},{x},{y},{z}\n"
        for each in recordings
        for time, (x, y, z) in zip(each["times"], each["samples"], strict=True)
    )
    (log := tmp_path / "log.csv").write_text("user,timestamp,x,y,z\n" + "".join(lines))
    rows = predicted(activity.model, log)
    assert len({row["confidence"] for row in rows}) == 6
    upload = {"file": (log.name, log.read_bytes())}
    assert activity.predictions(files=upload) == rows
    assert activity.predictions(json=recordings) == rows
    assert activity.predictions(json=recordings[1]) == rows[3:]
    first = {
        "person": "ann",
        "times": recordings[0]["times"][:390],
        "samples": recordings[0]["samples"][:390],
    }
    assert activity.predictions(json=first) == rows[:1]
    merged = predicted(activity.model, log, merge=True)
    assert activity.predictions(files=upload, params={"merge": "true"}) == merged and len(merged) < len(rows)


def test_a_log_without_people_is_named_as_predict_names_it_and_drops_are_told(activity, tmp_path):
    (log := tmp_path / "Zoë 1.csv").write_text(
        "time,x,y,z\n" + "".join(f"{n * 50},0,1,9.7\n" for n in range(230))
    )
    answer = activity.post("/predict", files={"file": (log.name, log.read_bytes())}).json()
    assert answer["predictions"] == predicted(activity.model, log) and "30 samples" in answer["warnings"][0]
    assert activity.predictions(files={"file": ("../../x.csv", log.read_bytes())})[0]["person"] == "upload"
    assert activity.refusal(data=log.read_bytes()[:900]).startswith("422 The file gives no window")


def test_one_persons_devices_are_told_apart_as_predict_tells_them(activity, tmp_path):
    lines = (f"ann,{device},{n * 50},0,{n % 3},9.7\n" for n in range(200) for device in ("watch", "phone"))
    (log := tmp_path / "log.csv").write_text("user,device,time,x,y,z\n" + "".join(lines))
    rows = activity.predictions(files={"file": (log.name, log.read_bytes())})
    assert rows == predicted(activity.model, log) and len({row["sensor"] for row in rows}) == 2


def test_a_person_has_one_spelling_in_a_file_and_in_json(activity, tmp_path):
    lines = (f"{('ANN', 'Ann')[n % 2]},{n * 50},0,1,9.7\n" for n in range(400))
    (log := tmp_path / "log.csv").write_text("user,time,x,y,z\n-,ms,m/s2,m/s2,m/s2\n" + "".join(lines))
    from_file = activity.post("/predict", files={"file": (log.name, log.read_bytes())}).json()
    assert from_file["predictions"] == predicted(activity.model, log)
    recordings = [{"samples": STILL, "person": name} for name in ("ANN", " Ann")]
    for answer in (from_file, activity.post("/predict", json=recordings).json()):
        assert [row["person"] for row in answer["predictions"]] == ["Ann", "Ann"]
        assert "'ANN = Ann'" in answer["warnings"][0]


def test_samples_without_times_come_at_the_rate_given_or_the_models(activity):
    samples = np.random.default_rng(0).normal((0, 9.8, 0), 2, (500, 3)).tolist()
    for rate, given_rate, windows in ((20, {}, 2), (50, {"rate": 50}, 1)):
        timed = activity.predictions(json={"samples": samples, "times": (np.arange(500) / rate).tolist()})
        assert activity.predictions(json={"samples": samples} | given_rate) == timed and len(timed) == windows


@pytest.mark.parametrize(("gravity", "unit"), [(9.8, None), (1, None), (1000, None), (0.1, "g")])
def test_one_ready_window_gets_what_cutting_it_would_give(activity, gravity, unit):
    ready = {
        "samples": (np.random.default_rng(0).normal((0, 1, 0), 0.2, (200, 3)) * gravity).tolist(),
        "unit": unit,
    }
    assert activity.predictions(json=ready) == activity.predictions(
        json=ready | {"times": [*range(0, 10_000, 50)]}
    )


@pytest.mark.parametrize(
    ("body", "refusal"),
    [
        ({"samples": STILL[:150]}, "422 There are too few samples: 150, where a window takes 10 s"),
        ({"samples": []}, "422 There are too few samples: 0"),
        ([{"samples": STILL}, {"samples": STILL, "rate": 50}], "422 Recording 2: There are too few samples"),
        ({"samples": [[0, float("nan"), 1], *STILL]}, "400 The JSON holds NaN at byte 17"),
        ({"samples": [[0, float("-inf"), 1], *STILL]}, "400 The JSON holds -Infinity"),
        ({"samples": [*STILL, [0, None, 1]]}, "got `null` - at `$.samples[200][1]`"),
        ({"samples": [[0, 1e39, 1], *STILL]}, "at `$.samples[0][1]`"),
        ({"samples": [[0, 1], *STILL]}, "Expected `array` of length 3"),
        ({"samples": STILL, "rate": 0}, "at `$.rate`"),
        ({"samples": STILL, "hz": 50}, "unknown field `hz`"),
        ({"samples": STILL, "times": [1]}, "422 There are 200 samples but 1 time"),
        ({"samples": STILL, "times": [1] * 200, "rate": 20}, "422 There are both"),
        ({"samples": [[0, 0, 0]] * 200}, "name the unit with ?unit"),
        (b'{"samples": [[0, 0, 9.8]', "400 The JSON is broken: Input data was truncated"),
        (b"{'samples': []}", "400 The JSON is broken"),
        pytest.param(b'{"samples": ' + b"[" * 100_000, "Expected `float`, got `array`", id="deep"),
    ],
)
def test_bad_samples(activity, body, refusal):
    assert refusal in activity.refusal(
        data=body if isinstance(body, bytes) else json.dumps(body), headers=AS_JSON
    )


CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)


@settings(max_examples=40)
@given(st.lists(st.fixed_dictionaries(dict.fromkeys(ROW, CELLS)), max_size=3), st.binary(max_size=40))
def test_no_row_or_file_gives_a_500(table, rows, tail):
    for body in (json.dumps(rows), CSV + tail, tail):
        assert table.post("/predict", data=body).status_code < 500


def test_a_recording_may_be_a_json_file_and_its_person_a_number(activity):
    recording = {"samples": STILL, "person": 7}
    rows = activity.predictions(files={"file": ("recording.json", json.dumps(recording).encode())})
    assert rows == activity.predictions(json=recording) and rows[0]["person"] == "7"
