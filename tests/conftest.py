import os
import uuid

import pytest

from psmdb_reconciler.gate.policy import Gate, label_for
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.group_users import control_plane_with_groups
from tests.support.paths import UPSTREAM
from tests.support.proxy import ApiProxy
from tests.support.stand_in import StandInOfAnyVersion
from tests.support.world import World

for name in [name for name in os.environ if name.startswith(("AWS_", "VAULT_", "KUBERNETES_SERVICE_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "eu-west-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "KUBECONFIG": os.devnull,
    "COLUMNS": "80",
    # The API server and etcd would spend much of the suite's time collecting garbage.
    "GOGC": "400",
    "GOMEMLIMIT": "2GiB",
    # A test that wants a probe turns it on, with loopback hosts.
    "PSMDB_RECONCILER_PROBES": "none",
    # Likewise for the logins that doctor and wait try by default; see TRYING_LOGINS.
    "PSMDB_RECONCILER_LOGIN": "false",
}

pytest_plugins = ["tests.support.services", "tests.support.buckets"]


@pytest.fixture(scope="session")
def plane():
    groups = [f"psmdb-reconciler:{name}" for name in (*FUNCTION_NAMES, "sweep")]
    with control_plane_with_groups(UPSTREAM, groups) as started:
        started.install_gate(Gate())
        yield started


@pytest.fixture(scope="session")
def operator(plane):
    return StandInOfAnyVersion(plane)


@pytest.fixture
def new_world(plane, operator):
    worlds = []

    def make(*gated):
        world = World(plane, f"t{uuid.uuid4().hex[:8]}", {label_for(part): "true" for part in gated})
        worlds.append(world)
        if "users" in gated:
            operator.await_gate(world.name)
        return world

    yield make
    # Whatever looks at all namespaces would otherwise go through the clusters of every earlier test.
    for world in worlds:
        plane.kube.request("DELETE", plane.kube.path(CLUSTER, world.name))


@pytest.fixture
def world(new_world):
    return new_world()


@pytest.fixture
def gated(new_world):
    return new_world("users", "tls", "keys")


@pytest.fixture
def proxy(plane):
    with ApiProxy(plane) as started:
        yield started


@pytest.fixture
def upstream():
    if UPSTREAM is None:
        pytest.skip("PSMDB_RECONCILER_UPSTREAM does not name the upstream CRDs and manifests")
    return UPSTREAM
