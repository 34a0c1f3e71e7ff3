import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from support.models import small_model

from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.catalogue import NETS, build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.model_file import MODEL_FILE
from howdah.lib.nets.soundness import check_architecture
from howdah.lib.storage import Location


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / MODEL_FILE
    small_model(("cat", "=dog", "象")).save(Location.parse(path))
    return path


def load_bytes(saved, content):
    path = saved.with_name("changed")
    path.write_bytes(content)
    return Model.load(Location.parse(path))


def with_description(saved, change):
    with safe_open(saved, "np") as file:
        description = json.loads(file.metadata()["howdah"])
    change(description)
    return safetensors.numpy.save(safetensors.numpy.load_file(saved), {"howdah": json.dumps(description)})


def test_a_model_comes_back_from_its_file_or_its_run_and_saves_to_the_same_bytes(saved, tmp_path):
    original = small_model(("cat", "=dog", "象"))
    for number, place in enumerate((saved, saved.parent)):
        loaded = Model.load(Location.parse(place))
        np.testing.assert_array_equal(loaded.weights, original.weights)
        for name in ("architecture", "classes", "preparation", "mean", "deviation", "digest"):
            assert getattr(loaded, name) == getattr(original, name)
        loaded.save(Location.parse(tmp_path / str(number)))
        assert (tmp_path / str(number)).read_bytes() == saved.read_bytes()


def test_saving_never_overwrites(saved):
    with pytest.raises(FileExistsError):
        small_model().save(Location.parse(saved))


def test_a_missing_model_and_an_unfinished_run_are_told_apart(tmp_path):
    with pytest.raises(HowdahError, match="no model at"):
        Model.load(Location.parse(tmp_path / "absent"))
    with pytest.raises(HowdahError, match="has not finished"):
        Model.load(Location.parse(tmp_path))


@pytest.mark.parametrize(
    "content",
    [b"", b"\x80\x04pickle" * 9, b"\xff" * 8 + b"{}", safetensors.numpy.save({"weight": np.ones(3)})],
    ids=["empty", "pickle", "huge header", "another safetensors file"],
)
def test_foreign_files_are_refused(saved, content):
    with pytest.raises(HowdahError, match="is not a howdah model"):
        load_bytes(saved, content)


def test_a_newer_format_asks_for_an_upgrade(saved):
    with pytest.raises(HowdahError, match="upgrade howdah"):
        load_bytes(saved, with_description(saved, lambda stored: stored.update(format_version=4, classes=0)))


@given(st.data())
def test_every_truncation_is_noticed(saved, data):
    content = saved.read_bytes()
    with pytest.raises(DamagedFileError, match="cut short"):
        load_bytes(saved, content[: data.draw(st.integers(9, len(content) - 1))])


def test_no_flipped_bit_changes_a_model_unnoticed(saved):
    content, checksum = saved.read_bytes(), Model.load(Location.parse(saved)).checksum
    unnoticed = []
    for place in range(0, len(content), 3):
        changed = bytearray(content)
        changed[place] ^= 1 << place % 8
        try:
            unnoticed.append(load_bytes(saved, changed).checksum)
        except HowdahError:
            continue
    assert set(unnoticed) <= {checksum}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"width": 10**6}, "tensors do not fit"),
        ({"width": 10**9}, "more than 4 GiB"),
        ({"padding": 10**5}, "layer 1 is malformed"),
        ({"stride": 0}, "layer 1 is malformed"),
        ({"kernel": "3"}, "layer 1 is malformed"),
        ({"kind": "os.system"}, "layer 1 is malformed"),
        ({"inputs": ["head"]}, "layer 1 is malformed"),
        ({"kind": "dense"}, "layer 1 does not fit"),
        ({"module": "os"}, "description cannot be read"),
    ],
)
def test_an_unsound_net_is_refused_before_anything_is_allocated(saved, change, fault):
    content = with_description(saved, lambda stored: stored["architecture"]["layers"][0].update(change))
    with pytest.raises(DamagedFileError, match=fault):
        load_bytes(saved, content)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"classes": ("a", "b")}, "does not fit its classes"),
        ({"classes": ("a", "b", "a")}, "distinct names"),
        ({"preparation": small_model(size=10**5).preparation}, "image size"),
        ({"preparation": replace(small_model().preparation, fit="fold")}, "preparation"),
        ({"mean": (0, float("nan"), 0)}, "mean and deviation"),
        ({"weights": small_model().weights * np.inf}, "not all finite"),
    ],
)
def test_parts_that_disagree_are_refused_though_the_checksum_is_right(tmp_path, change, fault):
    replace(small_model(), **change).save(file := Location.parse(tmp_path / "model"))
    with pytest.raises(DamagedFileError, match=fault):
        Model.load(file)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 200, 1), (32, 32, 3), (224, 224, 3), (1024, 1024, 3)])
@pytest.mark.parametrize("net", NETS)
def test_every_built_in_net_is_within_the_limits(net, shape):
    assert check_architecture(build_architecture(net, shape, 1000)) is None


def test_standardise_works_by_channel_and_survives_a_constant_one():
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 3), np.uint8)[:, :, ::-1]
    result = standardise(pixels, (10, 20.5, 30), (2, 50, 0))
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, (pixels - np.array([10, 20.5, 30])) / [2, 50, 1], rtol=1e-6)
