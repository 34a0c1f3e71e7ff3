"""Fixtures for the optional parts. Each skips where its part is missing; in CI, fails."""

from importlib.util import find_spec
from shutil import which

import pytest
from support.hadoop import lacking

from howdah.lib.storage import Location


def _require(module, remedy):
    if not find_spec(module):
        lacking(f"needs {module}: {remedy}")


@pytest.fixture(scope="session")
def pyspark():
    _require("pyspark", "run scripts/install test")


@pytest.fixture(scope="session")
def pydoop():
    _require("pydoop", "run scripts/install-pydoop, on Python 3.11")


@pytest.fixture(scope="session")
def opencl():
    """A device."""
    from howdah.lib.accelerator.opencl import find_device

    return find_device() or lacking("needs an OpenCL driver: apt install pocl-opencl-icd")


@pytest.fixture(scope="session")
def verilator():
    return which("verilator") or lacking("needs Verilator: apt install verilator")


@pytest.fixture(scope="session")
def icarus():
    return which("iverilog") or lacking("needs Icarus Verilog: apt install iverilog")


@pytest.fixture
def pydoop_folder(pydoop, hdfs_folder):
    """`hdfs_folder`, through the Java client."""
    return Location.parse(str(hdfs_folder).replace("hdfs://", "pydoop://", 1))
