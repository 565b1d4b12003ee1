"""Fixtures for the whole suite."""

import pytest
from hypothesis import settings

import support

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    return support.data_folder()
