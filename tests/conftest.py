"""Fixtures for the whole suite."""

import os
import tempfile

import pytest
from hypothesis import settings

import support

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """xdist's workers inherit the folder in which `support.made_once` keeps its files."""
    if not hasattr(config, "workerinput"):
        scratch = tempfile.TemporaryDirectory(prefix="tokmap-tests-")
        config.add_cleanup(scratch.cleanup)
        os.environ["TOKMAP_TEST_SCRATCH"] = scratch.name


def pytest_collection_modifyitems(config, items):
    """Tests marked `full` are left to `make test-full`, and reported as deselected."""
    if not support.FULL:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def data():
    return support.data_folder()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """No test may use, or leave, a compiled file in the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKMAP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
