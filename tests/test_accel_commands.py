"""`howdah accel`, and `predict --engine`."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import howdah
from howdah.cli.main import main
from howdah.lib.accelerator.design import Design
from howdah.lib.accelerator.simulation import LEAST_MEMORY_WORDS, simulator
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer.quantising import quantise
from howdah.lib.nets.catalogue import build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.widths import narrowed, scaled_widths
from howdah.lib.storage import Location

SMALL = {"p_ch": 12, "p_num": 4, "input_depth": 64}  # as in test_accelerator.py, to share its simulator


def save_models(folder, net, pixels):
    weights = Layout(net).initial(0)
    Layout(net).views(weights)["head.weight"] *= 30
    model = Model(net, weights, ("a", "b", "c"), ImagePreparation(12, 12, 3, "crop"), (99,) * 3, (60,) * 3)
    model.save(Location.parse(folder / "float"))
    quantise(model, [pixels]).save(Location.parse(folder / "int8"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The `fast` net, narrowed, in both precisions; six images and one that is broken."""
    folder, random = tmp_path_factory.mktemp("accel"), np.random.default_rng(0)
    pixels = (random.random((6, 12, 12, 3)) * random.integers(256, size=(6, 1, 1, 3))).astype(np.uint8)
    net = build_architecture("fast", (12, 12, 3), 3)
    save_models(folder, narrowed(net, scaled_widths(net, 0.1, 1)), pixels)
    (folder / "images").mkdir()
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(folder / "images" / f"{number}.png")
    (folder / "images" / "broken.png").write_bytes(b"\x89PNG")
    howdah.predict(folder / "int8", folder / "images", folder / "usual.csv")
    return folder


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result.stdout


def test_opencl_writes_what_predict_writes(opencl, files, tmp_path):
    result = howdah.accel_run(files / "int8", files / "images", tmp_path / "a.csv", runner="local", **SMALL)
    assert (tmp_path / "a.csv").read_bytes() == (files / "usual.csv").read_bytes()
    assert (result.records, result.skipped, result.cycles, result.multipliers) == (6, 1, None, 144)
    assert [(opencl.name.strip() in name, count) for name, count in result.devices.items()] == [(True, 6)]


def test_the_rtl_does_too_and_counts_cycles(verilator, files, tmp_path):
    flags = ["--engine=rtl", "--p-ch=12", "--p-num=4", "--input-depth=64", "--json"]
    result = json.loads(run("accel", "run", files / "int8", files / "images", tmp_path / "a.csv", *flags))
    assert (tmp_path / "a.csv").read_bytes() == (files / "usual.csv").read_bytes()
    assert 0.2 < result["operations"] / (2 * result["multipliers"] * result["cycles"]) < 1


@pytest.mark.hadoop
def test_predict_on_yarn_uses_the_nodes_devices_or_else_their_cpus(opencl, files, hdfs_folder, tmp_path):
    (hdfs_folder / "images").make_folder()
    for image in (files / "images").iterdir():
        (hdfs_folder / "images" / image.name).write(image.read_bytes())
    hidden = {"mapreduce.map.env.OCL_ICD_VENDORS": str(tmp_path)}
    for name, properties in {opencl.name.strip(): {}, "ONNX Runtime": hidden}.items():
        answers = tmp_path / f"{len(properties)}.csv"
        options = {"engine": "opencl", "runner": "hadoop", "properties": properties, **SMALL}
        (device,) = howdah.predict(files / "int8", hdfs_folder / "images", answers, **options).devices
        assert name in device
        assert answers.read_bytes() == (files / "usual.csv").read_bytes()


def test_a_machine_with_no_device_is_told_so(opencl, files, tmp_path):
    command = [sys.executable, "-m", "howdah", "accel", "run", files / "int8", files / "images", "out"]
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    ended = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 1 and "no OpenCL device" in ended.stderr
    assert not list(tmp_path.iterdir())


def test_the_written_bench_passes_in_another_simulator(icarus, files, tmp_path):
    folder = Path(howdah.accel_verilog(files / "int8", tmp_path / "new" / "rtl", p_ch=4, p_num=4).folder)
    assert str(Path(howdah.__file__).parent) not in (folder / "accelerator.v").read_text()
    stages = json.loads((folder / "program.json").read_text())["stages"]
    assert [stage["layers"][0] for stage in stages][-2:] == ["pool", "head"]
    subprocess.run(["iverilog", "-o", "bench", "bench.v", "accelerator.v"], cwd=folder, check=True)
    assert "PASS" in subprocess.check_output(["vvp", "bench"], cwd=folder, text=True)


@pytest.mark.parametrize(
    ("file", "line", "text", "words"),
    [
        ("expected.hex", 0, "deadbeef", "not expected.hex"),
        ("settings.hex", 10, "1", "hangs"),
        ("settings.hex", 11, "02", "bus error"),
        ("settings.hex", 11, "30", "bus error"),
    ],
)
def test_the_bench_can_fail(verilator, files, tmp_path, file, line, text, words):
    design = Design(**howdah.accel_verilog(files / "int8", tmp_path / "rtl", **SMALL).design)
    lines = (tmp_path / "rtl" / file).read_text().splitlines()
    (tmp_path / "rtl" / file).write_text("\n".join([*lines[:line], text, *lines[line + 1 :], ""]))
    ended = subprocess.run(
        [simulator(design, LEAST_MEMORY_WORDS)], cwd=tmp_path / "rtl", capture_output=True, text=True
    )
    assert ended.returncode and words in ended.stdout and "PASS" not in ended.stdout


def test_opencl_needs_no_home_and_refuses_a_forked_process(opencl, files, tmp_path):
    script = f"""import os, howdah
run = lambda name: howdah.accel_run({str(files / "int8")!r}, {str(files / "images")!r}, name, **{SMALL})
run("first.csv")
os.wait() if os.fork() else run("second.csv")"""
    environment = os.environ | {"HOME": os.devnull, "XDG_CACHE_HOME": "", "TMPDIR": str(tmp_path)}
    ended = subprocess.run(
        [sys.executable, "-c", script],
        env=environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert (tmp_path / "first.csv").exists() and "would hang in this forked process" in ended.stderr


def test_explore_names_the_best_array_that_fits(files, tmp_path):
    limits = ["--multipliers=200", "--ram-blocks=90"]
    result = json.loads(run("accel", "explore", files / "float", tmp_path / "out", *limits, "--json"))
    rows = list(csv.DictReader((tmp_path / "out" / "choices.csv").read_text().splitlines()))
    assert len(rows) > 5
    assert all(int(row["multipliers"]) <= 200 and int(row["ram_blocks"]) <= 90 for row in rows)
    assert result["best"]["cycles"] <= 1.01 * min(int(row["cycles"]) for row in rows)
    assert result["multiple"] == max(result["best"]["p_ch"], result["best"]["p_num"])
    assert Image.open(tmp_path / "out" / "choices.png").width > 500
    sentence = run("accel", "explore", files / "int8", tmp_path / "again", *limits)
    assert f"--multiple {result['multiple']}" in sentence and f"{result['best']['cycles']:,}" in sentence


@pytest.mark.parametrize(
    ("command", "model", "options", "words"),
    [
        ("accel_run", "float", {}, "is in float; make one with `howdah compress`"),
        ("accel_run", "int8", {"p_num": 12}, "--p-num must be one of 4, 8"),
        ("accel_run", "int8", {"p_ch": 24}, "--p-ch must be a multiple or a divisor"),
        ("accel_run", "int8", {"engine": "cpu"}, "--engine must be one of opencl, rtl"),
        ("accel_run", "int8", {"latency": 9}, "--latency has no effect on --engine opencl"),
        ("predict", "int8", {"p_ch": 16}, "--p-ch has no effect on --engine cpu"),
        ("accel_verilog", "float", {}, "is in float"),
        ("accel_explore", "int8", {"multipliers": 5}, "No array for this net fits 5 multipliers"),
    ],
)
def test_refusals(files, tmp_path, command, model, options, words):
    data = [files / "images"] if command in ("accel_run", "predict") else []
    with pytest.raises(howdah.HowdahError, match=words):
        getattr(howdah, command)(files / model, *data, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
