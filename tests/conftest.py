import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["support.hadoop", "support.extras", "support.jobs"]

settings.register_profile(
    "howdah", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("howdah")

# A shell ignores these in a background job, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime before howdah does

UNPACK = Path(__file__).resolve().parents[2] / "shared" / "data" / "unpack"


@pytest.fixture(scope="session")
def shared_data():
    """`shared_data(name)` is the folder of a real data set."""

    def unpack(name):
        if not UNPACK.exists():
            pytest.skip(f"needs the data set {name}, and ../shared/data is absent")
        return Path(subprocess.check_output([sys.executable, UNPACK, name], text=True).strip())

    return unpack
