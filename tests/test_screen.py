import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageFilter
from safetensors import safe_open
from support.models import plain_probabilities, small_model

import howdah
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.nets.model import Model
from howdah.lib.screening.blocks import block_moments, filtered
from howdah.lib.screening.exchange import ScreenPlan
from howdah.lib.screening.options import ScreenOptions
from howdah.lib.storage import Location

SIDE, BLOCK = 32, 8
STRICT = {"epsilon": 0.995, "support": 3}  # so that FCI itself rejects some blocks
BAD = {"train/fine/blank.png", "train/fine/black.png", "train/coarse/blurred.png"}
screen = partial(howdah.screen, runner="inline")


def texture(random, grain, side=SIDE):
    """Coloured squares, but for a plain corner, which has no edges."""
    squares = random.integers(30, 220, (side // grain, side // grain, 3), np.uint8)
    pixels = squares.repeat(grain, axis=0).repeat(grain, axis=1)
    pixels[: side // 2, : side // 2] = 120
    return pixels


def save(path, pixels, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path, **settings)


def rows_of(folder):
    return {row["path"]: row for row in pq.read_table(folder).to_pylist()}


def pixels_of(row, side=SIDE):
    return np.frombuffer(row["image"], np.uint8).reshape(side, side, -1)


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def opened(folder):
    return Dataset.open(Location.parse(folder))


def moments_in(images):
    edges = filtered(np.stack(images), ScreenOptions()).edges.astype(float)
    blocks = edges.reshape(len(edges), 4, BLOCK, 4, BLOCK)
    return np.stack([blocks.mean((2, 4)), blocks.std((2, 4))], -1).reshape(-1, 2).astype(np.float32)


def all_pairs(ours, theirs):
    (mx, sx), (my, sy) = ours.astype(float).T[:, :, None], theirs.astype(float).T[:, None, :]
    return 2 * sx * sy / np.maximum(sx**2 + sy**2 + (mx - my) ** 2, 1e-300)


def masked(pixels, kept):
    return pixels * np.kron(kept.reshape(4, 4), np.ones((BLOCK, BLOCK), np.uint8))[..., None]


def tiles(pixels):
    return pixels.reshape(4, BLOCK, 4, BLOCK, -1).swapaxes(1, 2).reshape(16, BLOCK, BLOCK, -1)


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("screen") / "raw, 100% 石", np.random.default_rng(0)
    for name, grain in ("fine", 2), ("coarse", 4):
        for split, count in ("train", 12), ("test", 3):
            for number in range(count):
                save(folder / split / name / f"{number}.png", texture(random, grain))
    save(folder / "train/fine/blank.png", random.normal(128, 2, (SIDE, SIDE, 3)))
    save(folder / "train/fine/black.png", np.zeros((SIDE, SIDE, 3)))
    save(
        folder / "train/coarse/blurred.png",
        Image.fromarray(texture(random, 4)).filter(ImageFilter.GaussianBlur(5)),
    )
    save(folder / "test/fine/blank.png", np.full((SIDE, SIDE, 3), 99))
    save(folder / "test/untrained/0.png", texture(random, 8))
    Image.open(folder / "train/fine/0.png").save(folder / "train/fine/twin.bmp")
    shutil.copy(folder / "train/fine/1.png", folder / "train/coarse/mislabelled.png")
    shutil.copy(folder / "train/coarse/2.png", folder / "test/coarse/leaked.png")
    (folder / "train/fine/broken.png").write_bytes(b"not an image")
    return folder


@pytest.fixture(scope="module")
def packed(raw):
    howdah.pack_images(raw, raw.parent / "packed", runner="inline")
    return raw.parent / "packed"


@pytest.fixture(scope="module")
def expected(packed):
    """By the all-pairs definition: each training image's surviving blocks, and all their moments."""
    rows, kept, reference = rows_of(packed / "train"), {}, []
    for name in "fine", "coarse":
        paths = [path for path, row in rows.items() if row["class_name"] == name]
        moments = moments_in([pixels_of(rows[path]) for path in paths])
        alive = (all_pairs(moments, moments) >= STRICT["epsilon"]).sum(axis=1) > STRICT["support"]
        assert 0.3 < alive[moments[:, 1] > 0].mean() < 0.95
        kept |= {
            path: blocks for path, blocks in zip(paths, alive.reshape(-1, 16), strict=True) if blocks.any()
        }
        reference.append(moments[alive])
    return kept, np.concatenate(reference)


@pytest.fixture(scope="module")
def made(packed):
    for output in "masked", "tiles", "edges":
        screen(packed, packed.parent / output, output=output, workers=3, **STRICT)
    return packed.parent


def test_the_command_drops_bad_frames_and_reports_duplicates(raw, packed, tmp_path):
    out = tmp_path / "new set"
    command = [sys.executable, "-m", "howdah", "screen", raw, out, "--workers", "2", "--json"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    result = json.loads(ended.stdout)
    assert [result[key] for key in ("records", "skipped", "dropped", "blocks")] == [35, 1, 3, 29 * 16]
    assert 26 * 8 < result["kept"] < 26 * 16
    assert {line["path"]: line["reason"][:8] for line in lines_of(out / "dropped.jsonl")} == dict.fromkeys(
        BAD, "no edges"
    )
    assert rows_of(out / "train") == {
        path: row for path, row in rows_of(packed / "train").items() if path not in BAD
    }
    assert rows_of(out / "test") == rows_of(packed / "test")
    assert json.loads((out / "howdah-dataset.json").read_text())["version"] == 1
    assert [line["path"] for line in lines_of(out / "skipped.jsonl")] == ["train/fine/broken.png"]
    assert Image.open(result["contact_sheet"]).format == "PNG"

    assert result["duplicates"] == {"copies": 3, "groups": 3, "across_classes": 1, "across_splits": 1}
    assert {
        (*sorted(image["path"] for image in line["images"]), line["across_classes"], line["across_splits"])
        for line in lines_of(out / "duplicates.jsonl")
    } == {
        ("train/fine/0.png", "train/fine/twin.bmp", False, False),
        ("train/coarse/mislabelled.png", "train/fine/1.png", True, False),
        ("test/coarse/leaked.png", "train/coarse/2.png", False, True),
    }
    assert "more than one class" in ended.stderr and "more than one split" in ended.stderr
    assert screen(packed, tmp_path / "again", workers=5).digest == result["digest"]


def test_each_output_holds_the_blocks_that_all_pairs_would_keep(packed, made, expected):
    originals, (kept, _) = rows_of(packed / "train"), expected
    rows = {output: rows_of(made / output / "train") for output in ("masked", "tiles", "edges")}
    assert rows["masked"].keys() == rows["edges"].keys() == kept.keys()
    assert len(rows["tiles"]) == sum(map(sum, kept.values()))
    for path, blocks in kept.items():
        pixels = pixels_of(originals[path])
        edges = np.rint(4 * filtered(pixels[None], ScreenOptions()).edges[0, ..., None]).clip(0, 255)
        assert np.array_equal(pixels_of(rows["masked"][path]), masked(pixels, blocks))
        assert np.array_equal(pixels_of(rows["edges"][path]), masked(edges, blocks))
        for block in np.flatnonzero(blocks):
            tile = rows["tiles"][f"{path}#{block}"]
            assert np.array_equal(pixels_of(tile, BLOCK), tiles(pixels)[block])
            assert tile["class_name"] == originals[path]["class_name"]
    for output in rows:
        assert json.loads((made / output / "howdah-dataset.json").read_text())["version"] == 2
        assert opened(made / output).classes == ("coarse", "fine", "untrained")


def test_a_class_larger_than_memory_in_many_files_gives_the_same_set(packed, made, tmp_path, monkeypatch):
    monkeypatch.setattr("howdah.drivers.screen.ScreenPlan", partial(ScreenPlan, most_blocks=50))
    monkeypatch.setattr("howdah.mappers.screen.FILE_BYTES", 500)
    monkeypatch.setattr("howdah.lib.screening.blocks._BATCH_PIXELS", 3 * SIDE**2)
    assert (
        screen(packed, tmp_path / "out", output="masked", **STRICT).digest == opened(made / "masked").digest
    )


def test_a_screened_set_is_screened_afresh_from_its_whole_images(made, tmp_path, caplog):
    again = screen(made / "tiles", tmp_path / "out", output="masked", **STRICT)
    assert "screened already" in caplog.text
    assert (
        again.digest
        == screen(made / "edges/unscreened", tmp_path / "plain", output="masked", **STRICT).digest
    )


@pytest.mark.parametrize("output", ["masked", "tiles"])
def test_new_images_are_screened_once_and_without_labels(output, raw, packed, made, expected, tmp_path):
    dataset, file = opened(made / output), tmp_path / "model.safetensors"
    plain = small_model(dataset.classes, dataset.preparation.height)
    model = Model.trained_on(dataset, plain.architecture, plain.weights)
    replace(model, mean=plain.mean, deviation=plain.deviation).save(Location.parse(file))
    answers = []
    for number, data in enumerate([packed, made / output, raw]):
        howdah.predict(file, data, tmp_path / str(number), runner="inline")
        answers.append(rows_of(tmp_path / str(number)))
    whole = rows_of(packed / "train") | rows_of(packed / "test")
    assert answers[0].keys() == whole.keys() and answers[1].keys() >= whole.keys() - BAD
    for path, row in whole.items():
        pixels = pixels_of(row)
        kept = (all_pairs(moments_in([pixels]), expected[1]) >= STRICT["epsilon"]).any(axis=1)
        kept |= not kept.any()
        inputs = tiles(pixels)[kept] if output == "tiles" else [masked(pixels, kept)]
        probabilities = dict(
            zip(dataset.classes, plain_probabilities(file, inputs).mean(axis=0), strict=True)
        )
        for answer in (each[path] for each in answers if path in each):
            assert answer["probability"] == pytest.approx(probabilities[answer["class"]], abs=1e-5)
            assert answer["probability"] == pytest.approx(max(probabilities.values()), abs=1e-5)


@pytest.mark.parametrize("output", ["tiles", "edges"])
def test_training_carries_the_screening_and_counts_every_test_image(output, raw, packed, made, tmp_path):
    run = tmp_path / "run"
    trained = howdah.train(made / output, run, epochs=1, runner="inline", threads=1, precision="float32")
    scores = [howdah.evaluate(run, data, runner="inline") for data in (made / output, packed, raw)]
    assert [(each.records, each.confusion) for each in scores] == [(9, scores[0].confusion)] * 3
    assert trained.accuracy == scores[0].accuracy
    with safe_open(run / "model.safetensors", "np") as file:
        assert json.loads(file.metadata()["howdah"])["format_version"] == 2
    model = Model.load(Location.parse(run))
    assert model.screening == opened(made / output).screening
    replace(model, screening=replace(model.screening, block=64)).save(Location.parse(tmp_path / "bad"))
    with pytest.raises(DamagedFileError, match="screening does not fit"):
        Model.load(Location.parse(tmp_path / "bad"))


def test_the_pairs_file(packed, tmp_path):
    screen(packed, tmp_path / "out", pairs=True, epsilon=0.999)
    found = {
        (row["class_name"], row["x_path"], row["x_block"], row["y_path"], row["y_block"]): row["fci"]
        for row in pq.read_table(tmp_path / "out/pairs").to_pylist()
    }
    wanted = {}
    for name in "fine", "coarse":
        rows = [row for row in rows_of(packed / "train").values() if row["class_name"] == name]
        values = all_pairs(*[moments_in(list(map(pixels_of, rows)))] * 2)
        for x, y in np.argwhere(np.triu(values >= 0.999, 1)):
            wanted[name, rows[x // 16]["path"], x % 16, rows[y // 16]["path"], y % 16] = values[x, y]
    assert wanted and found == pytest.approx(wanted)


def test_a_class_with_no_edges_is_kept_whole_and_named(tmp_path, caplog):
    for number in range(3):
        save(tmp_path / f"raw/empty/{number}.png", np.full((9, 21), 50 * number))
        save(tmp_path / f"raw/also empty/{number}.png", np.full((1, 21), 200 + number))
    result = screen(tmp_path / "raw", tmp_path / "out", output="masked", size=21)
    assert (result.records, result.dropped, result.spared_classes) == (6, 0, ("also empty", "empty"))
    assert f"keep all their blocks: {result.splits['train']}." in caplog.text
    assert "lose none: 'also empty', 'empty'" in caplog.text
    assert rows_of(tmp_path / "out/train") == rows_of(tmp_path / "out/unscreened/train")


def ground(random, spot=0):
    """A plain, noisy frame, with a spot that lies inside one block and is darker by `spot`."""
    pixels = random.normal(140, 2, (64, 64))
    pixels[18:22, 42:46] -= spot
    return pixels


def grain(random, contrast):
    return 128 + contrast * random.uniform(-1, 1, (16, 16)).repeat(4, axis=0).repeat(4, axis=1)


def dropped_from(folder, classes, **options):
    for name, images in classes.items():
        for number, pixels in enumerate(images):
            save(folder / f"raw/train/{name}/{number}.png", pixels)
        save(folder / f"raw/test/{name}/0.png", images[0])
    result = screen(folder / "raw", folder / "out", **options)
    dropped = {line["path"] for file in folder.glob("out/dropped.jsonl") for line in lines_of(file)}
    assert len(dropped) == result.dropped
    return dropped


@pytest.mark.parametrize("output", ["images", "masked"])
def test_being_plain_is_a_fault_only_where_it_is_unusual(output, tmp_path):
    random = np.random.default_rng(2)
    plain = [np.full((64, 64), 140)] + [ground(random) for _ in range(7)]
    seam = ground(random) - 30 * (np.arange(64) // 2 == 15)
    rough = [grain(random, 60) for _ in range(8)]
    classes = {"good": [*plain, seam], "mixed": plain[:4] + rough, "rough": plain[1:2] + rough}
    assert dropped_from(tmp_path, classes, output=output) == {"train/rough/0.png"}
    assert np.array_equal(
        pixels_of(rows_of(tmp_path / "out/train")["train/good/1.png"], 64)[..., 0], plain[1].astype(np.uint8)
    )


def test_a_small_sharp_object_passes_whether_or_not_its_class_is_like_it(tmp_path):
    random = np.random.default_rng(3)
    classes = {
        "all": [ground(random)] + [ground(random, 100) for _ in range(8)],
        "some": [ground(random), ground(random, 100), ground(random, 25)]
        + [grain(random, 100) for _ in range(12)],
    }
    assert dropped_from(tmp_path, classes) == {"train/all/0.png", "train/some/0.png"}


def test_unusual_contrast_is_no_fault(tmp_path):
    random = np.random.default_rng(4)
    classes = {
        "severe": [grain(random, 120)] + [grain(random, 18) for _ in range(40)],
        "dim": [ground(random), grain(random, 4)] + [grain(random, 8) for _ in range(8)],
    }
    assert dropped_from(tmp_path, classes) == {"train/dim/0.png"}


def test_a_threshold_of_zero_passes_every_image_as_the_warning_says(packed, tmp_path, caplog):
    assert screen(packed, tmp_path / "usual").dropped == len(BAD)
    assert "lower --edge-threshold: at 0, every image passes" in caplog.text
    assert screen(packed, tmp_path / "all", edge_threshold=0).dropped == 0


def test_photos_lose_nothing_and_padding_is_no_edge(tmp_path):
    random = np.random.default_rng(1)
    for name in "ab":
        for number in range(3):
            save(tmp_path / f"raw/train/{name}/{number}.jpg", texture(random, 4, 112), quality=80)
        save(tmp_path / f"raw/test/{name}/0.jpg", texture(random, 4, 112))
    save(tmp_path / "raw/train/a/wide.jpg", np.full((150, 300, 3), 230))
    result = screen(tmp_path / "raw", tmp_path / "out", output="masked", size=112, block=24)
    assert [line["path"] for line in lines_of(tmp_path / "out/dropped.jsonl")] == ["train/a/wide.jpg"]
    whole = rows_of(tmp_path / "out/unscreened/train")
    assert len(whole) == result.splits["train"] == 6
    for path, row in rows_of(tmp_path / "out/train").items():
        assert whole[path]["image"] == (tmp_path / "raw" / path).read_bytes()
        before, after = (np.asarray(Image.open(io.BytesIO(each["image"]))) for each in (whole[path], row))
        assert not after[:24, :24].any() and np.array_equal(after[after > 0], before[after > 0])
        assert after.any(axis=2).mean() > 0.5


def test_the_last_block_of_a_line_overlaps_its_neighbour():
    edges = np.random.default_rng(0).random((2, 7, 10), np.float32)
    blocks = [edges[:, y : y + 4, x : x + 4] for y in (0, 3) for x in (0, 4, 6)]
    wanted = [(block.mean((1, 2)), block.std((1, 2))) for block in blocks]
    assert np.allclose(block_moments(edges, 4), np.transpose(wanted, (2, 0, 1)))


def test_the_published_settings_reach_the_filters(packed, tmp_path):
    published = {"denoiser": "cosine", "shading": 0, "support": 1, "output": "edges"}
    screen(packed, tmp_path / "out", **published)
    row, original = (rows_of(folder / "train")["train/fine/3.png"] for folder in (tmp_path / "out", packed))
    sharp = filtered(pixels_of(original)[None], ScreenOptions(shading=0)).edges
    assert 0 < pixels_of(row).max() < 4 * sharp.max() / 3  # the plain cosine is a box blur
    assert opened(tmp_path / "out").screening.denoiser == "cosine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 0}, "--epsilon must be at least"),
        ({"block": 33}, "--block must be from 2"),
        ({"least_blocks": 17}, "only 16 blocks"),
        ({"size": 16}, "packed already, so --size"),
        ({"pairs": True}, "53,656 pairs of blocks"),  # C(16 × 15, 2) + C(16 × 14, 2) = 28,680 + 24,976
    ],
)
def test_refusals_leave_nothing_behind(packed, tmp_path, options, message, monkeypatch):
    monkeypatch.setattr("howdah.drivers.screen.MOST_PAIRS", 50_000)
    with pytest.raises(HowdahError, match=message):
        screen(packed, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(packed, made):
    with pytest.raises(HowdahError, match="exists already"):
        screen(packed, made / "tiles")
    with pytest.raises(HowdahError, match="inside its data"):
        screen(packed, packed / "screened")


def test_yarn_gives_the_same_set(packed, made, hdfs_folder):
    for file in filter(lambda path: path.is_file(), packed.rglob("*")):
        target = hdfs_folder / "packed, 100%" / str(file.relative_to(packed))
        target.parent.make_folder()
        target.write(file.read_bytes(), durable=False)
    options = {"output": "tiles", "workers": 2, "pairs": True, **STRICT}
    result = howdah.screen(hdfs_folder / "packed, 100%", hdfs_folder / "out", **options)
    assert result.digest == opened(made / "tiles").digest
    for name in "duplicates.jsonl", "dropped.jsonl", "contact-sheet.png":
        assert (hdfs_folder / "out" / name).read() == (made / "tiles" / name).read_bytes()
