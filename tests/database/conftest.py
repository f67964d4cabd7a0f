import pytest

from tests.support.mongodb import attach, replica_set_spec
from tests.support.replica_set import LocalReplicaSet
from tests.support.samples import tls_data


@pytest.fixture(scope="session")
def ssl():
    return tls_data()


@pytest.fixture(scope="module")
def rs0(ssl, tmp_path_factory):
    with LocalReplicaSet(tmp_path_factory.mktemp("mongodb"), "rs0", 1, ssl) as started:
        yield started


@pytest.fixture
def database(new_world, rs0, ssl):
    """Makes a cluster in which MongoDB, the users Secret and the internal Secret hold the given values."""

    def make(mongodb, users, internal, state="error"):
        rs0.set_users(mongodb)
        return attach(new_world(), {"replsets": [replica_set_spec(rs0)]}, ssl, users, internal, state)

    return make
