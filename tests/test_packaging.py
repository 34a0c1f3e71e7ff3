import configparser
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_the_wheel_lists_every_package():
    """An editable install finds a package that setup.cfg leaves out, so no other test would notice."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {file.parent.relative_to(ROOT) for file in ROOT.glob("[!._]*/**/__init__.py")}
    packages = {".".join(("howdah", *folder.parts)) for folder in folders if folder.parts[0] != "build"}
    assert set(setup["options"]["packages"].split()) == packages | {"howdah"}
