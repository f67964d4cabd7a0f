"""One node for each module and release. Skipped unless `make test-pods` runs it; see docs/contributing/real-pods.md."""

import uuid

import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.node import enclosure, settings
from tests.support.node.node import Timing
from tests.support.node.rig import rig_of
from tests.support.node.s3 import S3Server
from tests.support.node.user import UserNamespace
from tests.support.paths import UPSTREAM


@pytest.fixture(scope="module", params=list(settings.releases()) or ["none"])
def release(request):
    if reason := enclosure.why_not():
        pytest.skip(reason)
    return settings.releases()[request.param]


@pytest.fixture(scope="module")
def rig(request, release, tmp_path_factory):
    flags = getattr(request.module, "CERT_MANAGER_FLAGS", None)
    if flags is not None and not (settings.CERT_MANAGER and UPSTREAM):
        pytest.skip("needs PSMDB_RECONCILER_CERT_MANAGER, and its CRDs in PSMDB_RECONCILER_UPSTREAM")
    directory = tmp_path_factory.mktemp(f"{request.path.stem}-{release.version}-")
    with rig_of(release, directory, Timing(), flags) as started:
        yield started


@pytest.fixture(scope="module")
def storage(rig):
    if not rig.release.backup_agent:
        pytest.skip("needs this release in PSMDB_RECONCILER_BACKUP_AGENTS")
    with S3Server(rig.directory) as server:
        yield server


@pytest.fixture
def new_namespace(rig):
    made = []

    def make(*gated):
        made.append(UserNamespace(rig, f"p{uuid.uuid4().hex[:8]}", gated))
        return made[-1]

    yield make
    # The operator has one worker, which a cluster left behind would keep busy.
    for namespace in made:
        if namespace.cluster().obj:
            namespace.kube.delete(CLUSTER, namespace.name, "mdb")
