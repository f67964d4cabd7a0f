"""Clusters with a past, and Chromium to look at their page."""

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.clients import mongodb
from tests.support.browser import CHROMIUM, chromium
from tests.support.estate import Life, days_ago
from tests.support.replica_set import LocalReplicaSet
from tests.support.samples import tls_data, users


@pytest.fixture(autouse=True)
def _patient_logins(monkeypatch):
    """A report tries many logins at once, and on a busy machine one that timed out would hide a rejection."""
    monkeypatch.setattr(mongodb, "_TIMEOUT_MS", 10_000)


@pytest.fixture(scope="session")
def authority():
    return pki.new_authority("estate", days_ago(41))


@pytest.fixture(scope="module")
def mongod(authority, tmp_path_factory):
    with LocalReplicaSet(tmp_path_factory.mktemp("mongodb"), "rs0", 1, tls_data(authority=authority)) as started:
        started.set_users(users())
        yield started


@pytest.fixture
def new_life(new_world, operator, mongod, authority, _seaweedfs):
    return lambda **options: Life(new_world(), operator, mongod, authority, _seaweedfs, **options)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    with chromium() as started:
        yield started


@pytest.fixture
def open_page(browser):
    """Each page has `requests` for what it asked for, and `complaints` for what the browser logged."""

    def opened(path, width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        page.requests, page.complaints = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.goto(path.as_uri())
        return page

    yield opened
    for context in browser.contexts:
        context.close()
