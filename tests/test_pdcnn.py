"""The pipeline in one command is its phases in three."""

import numpy as np
import pytest
from PIL import Image
from support.training import run_command

import howdah
from howdah.lib.nets.model import Model
from howdah.lib.storage import Location

SETTINGS = {"epochs": 8, "workers": 1, "threads": 1, "precision": "float32", "runner": "inline"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Colour pictures of upright or level bars, and four blank frames among those for training."""
    folder, random = tmp_path_factory.mktemp("pdcnn") / "photos", np.random.default_rng(0)
    for split, count in ("train", 24), ("test", 6):
        for axis, name in enumerate(("level", "upright")):
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                bars = (np.indices((16, 16))[axis] + random.integers(8)) // 4 % 2
                pixels = bars[..., None] * random.uniform(100, 200, 3) + random.uniform(0, 4, (16, 16, 3))
                pixels *= split == "test" or number > 1
                Image.fromarray(pixels.astype(np.uint8)).save(folder / split / name / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def chained(photos):
    return run_command("pdcnn", photos, photos.parent / "run", **SETTINGS)


def test_it_gives_the_model_of_the_separate_commands(photos, chained, tmp_path):
    howdah.pack_images(photos, tmp_path / "packed", grey=True, fit="pad", runner="inline")
    screened = howdah.screen(tmp_path / "packed", tmp_path / "screened", runner="inline")
    trained = howdah.train(tmp_path / "screened", tmp_path / "run", prune=0.3, **SETTINGS)
    assert chained["digest"] == trained.digest
    assert chained["screened_out"] == screened.dropped == 4
    assert chained["forward_flops"] <= 0.7 * chained["unpruned_forward_flops"]
    assert Model.load(Location.parse(chained["model"])).preparation.channels == 1


def test_it_resumes_only_as_it_began(photos, chained):
    run = photos.parent / "run"
    assert howdah.pdcnn(photos, run, **SETTINGS).digest == chained["digest"]
    with pytest.raises(howdah.HowdahError, match=r"--epsilon 0\.8, not --epsilon 0\.5"):
        howdah.pdcnn(photos, run, epsilon=0.5, **SETTINGS)
    with pytest.raises(howdah.HowdahError, match="howdah pdcnn"):
        howdah.train(photos, run, grey=True, fit="pad", prune=0.3, **SETTINGS)


def test_a_packed_set_is_screened_as_it_is(photos, tmp_path):
    howdah.pack_images(photos, tmp_path / "packed", runner="inline")
    result = howdah.pdcnn(tmp_path / "packed", tmp_path / "run", output="edges", **SETTINGS | {"epochs": 1})
    assert result.records == 44
    assert howdah.evaluate(tmp_path / "run", photos, runner="inline").accuracy == result.accuracy
