"""The earlier releases themselves, run as processes."""

import pytest

from tests.support.releases import FIRST_RELEASE, LAST_RELEASE, checked_out, python_of


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return checked_out(FIRST_RELEASE, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def last_source(tmp_path_factory):
    return checked_out(LAST_RELEASE, tmp_path_factory.mktemp("last-release"))


@pytest.fixture
def old_python(release):
    return python_of(release)


@pytest.fixture
def last_python(last_source):
    return python_of(last_source)
