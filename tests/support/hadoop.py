"""Fixtures for tests on a real HDFS and YARN."""

import os
import secrets
import tempfile
from contextlib import contextmanager

import pytest

from howdah.cluster.distribution import MissingToolError, fetch_jars, find_java_home
from howdah.drivers.cluster import cluster_down, cluster_status, cluster_up
from howdah.lib.storage import Location


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "hadoop_tools" in item.fixturenames:
            item.add_marker("hadoop")
        # So that only one process starts the shared cluster, or makes a file's fixtures.
        item.add_marker(
            pytest.mark.xdist_group("cluster" if "cluster" in item.fixturenames else item.path.stem)
        )


def lacking(reason):
    """Skip the test, which this machine cannot run; in CI, fail it."""
    (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def hadoop_tools():
    try:
        find_java_home()
        fetch_jars()
    except MissingToolError as error:
        lacking(str(error))


@contextmanager
def pointed_at(running):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in running.env.items():
            patch.setenv(name, value)
        yield running


@contextmanager
def own_cluster(nodes=1, properties=None):
    """A cluster in a temporary home, which os.environ points at. The test must ask for `hadoop_tools`."""
    with tempfile.TemporaryDirectory(prefix="howdah-") as home:
        try:
            with pointed_at(cluster_up(home, nodes, properties)) as running:
                yield running
        finally:
            cluster_down(home)


@pytest.fixture(scope="session")
def cluster(hadoop_tools):
    """A running cluster, which os.environ points at: its own, or the one in $HOWDAH_TEST_CLUSTER."""
    borrowed = os.environ.get("HOWDAH_TEST_CLUSTER")
    with pointed_at(cluster_status(borrowed)) if borrowed else own_cluster() as running:
        assert running.running, f"HOWDAH_TEST_CLUSTER names {borrowed}, where no cluster runs"
        yield running


@pytest.fixture
def hdfs_folder(cluster):
    folder = Location.parse(f"{cluster.hdfs}/tests/{secrets.token_hex(6)}")
    folder.make_folder()
    yield folder
    folder.delete()
