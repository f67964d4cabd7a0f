"""One sandbox for each operator version. It needs the binaries of docs/contributing/development.md."""

import os
import uuid
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from psmdb_reconciler.gate.policy import Gate, label_for
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.sandbox.control_plane import CRD, control_plane
from tests.support.cert_manager import real_cert_manager
from tests.support.paths import UPSTREAM
from tests.support.real_operator import controller_manager, operator_binaries, real_operator, version_of
from tests.support.world import World

CERT_MANAGER = os.environ.get("PSMDB_RECONCILER_CERT_MANAGER")
VERSIONS = list(operator_binaries()) or ["none"]


class RealWorld(World):
    def create_cluster(self, spec=None, *arguments, **options):
        return super().create_cluster({"crVersion": self.version, **(spec or {})}, *arguments, **options)

    def remove_clusters(self):
        for obj in self.kube.each(CLUSTER, self.name):
            self.kube.patch(CLUSTER, self.name, name_of(obj), {"metadata": {"finalizers": None}})
            with suppress(Failure):
                self.delete(CLUSTER, name_of(obj))


def _rig(version, cert_manager_flags):
    with_cert_manager = cert_manager_flags is not None
    if version == "none" or UPSTREAM is None or (with_cert_manager and not CERT_MANAGER):
        pytest.skip("needs PSMDB_RECONCILER_OPERATORS, PSMDB_RECONCILER_CERT_MANAGER and PSMDB_RECONCILER_UPSTREAM")
    with ExitStack() as stack:
        plane = stack.enter_context(control_plane(UPSTREAM))
        plane.install_gate(Gate())
        if with_cert_manager:
            stack.enter_context(real_cert_manager(plane, CERT_MANAGER, cert_manager_flags))
        else:
            for crd in plane.kube.each(CRD, None, metadata_only=True):
                if name_of(crd).endswith(".cert-manager.io"):
                    plane.kube.delete(CRD, None, name_of(crd))
        stack.enter_context(controller_manager(plane))
        operator = stack.enter_context(real_operator(plane, version, operator_binaries()[version], UPSTREAM))
        yield SimpleNamespace(plane=plane, operator=operator, version=version_of(version))


@pytest.fixture(scope="module", params=VERSIONS)
def rig(request):
    yield from _rig(request.param, getattr(request.module, "CERT_MANAGER_FLAGS", None))


@pytest.fixture
def new_world(rig):
    worlds = []

    def make(*gated):
        world = RealWorld(rig.plane, f"c{uuid.uuid4().hex[:8]}", {label_for(part): "true" for part in gated})
        world.version = rig.version
        if "users" in gated:
            rig.operator.account.await_gate(world.name)
        worlds.append(world)
        return world

    yield make
    # The operator has one worker, which a cluster left behind would keep busy.
    for world in worlds:
        world.remove_clusters()


@pytest.fixture
def install(rig, start):
    """Runs the product beside the operator."""
    return lambda world, *flags: start("run", "--kubeconfig", rig.plane.kubeconfig, "-n", world.name, *flags)
