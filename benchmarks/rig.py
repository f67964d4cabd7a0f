"""A sandbox for one measure, and the rows that a measure reports."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.gate.policy import Gate, label_for
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.model.state import read_state
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.psmdb.tls import operator_names
from psmdb_reconciler.psmdb.versions import Versions
from psmdb_reconciler.sandbox.control_plane import ControlPlane, control_plane
from psmdb_reconciler.sandbox.operator import OperatorStandIn
from psmdb_reconciler.sandbox.processes import Process, free_port, running
from tests.support.mongodb import ANY_SIZE, replica_set_spec
from tests.support.paths import UPSTREAM
from tests.support.replica_set import LocalReplicaSet
from tests.support.samples import tls_data, users
from tests.support.world import World

PRODUCT = ("-m", "psmdb_reconciler")
_PATIENCE_SECONDS = 1800


class Row(NamedTuple):
    measure: str
    result: str
    beside: str = ""
    ratio: str = ""


def compared(measure: str, ours: float, peer: str, theirs: float, unit: str = "ms") -> Row:
    return Row(measure, f"{ours:,.1f} {unit}", f"{peer}: {theirs:,.1f} {unit}", f"{ours / theirs:.2f}")


class Rig:
    def __init__(self, plane: ControlPlane, stack: ExitStack) -> None:
        self.plane, self.stack = plane, stack
        plane.install_gate(Gate())
        self.operator = OperatorStandIn(plane)
        self.authority = pki.new_authority("benchmark", datetime.now(UTC))
        self.ssl = tls_data(authority=self.authority)
        self.mongod = stack.enter_context(LocalReplicaSet(plane.directory / "mongodb", "rs0", 1, self.ssl))
        self.mongod.set_users(users())

    def namespace(self, name: str, clusters: int = 1) -> World:
        """Gated, with ready clusters named mdb, mdb1, mdb2 and so on, and all that the operator makes for them.

        One real mongod is the member of them all, so that every login probe is made, and stays on loopback.
        """
        world = World(self.plane, name, {label_for("users"): "true"})
        for index in range(clusters):
            cluster = f"mdb{index or ''}"
            world.put_secret(f"{cluster}-users", users())
            member = {f"{cluster}-rs0-0": {"host": self.mongod.hosts[0]}}
            spec = ANY_SIZE | {"replsets": [replica_set_spec(self.mongod) | {"replsetOverrides": member}]}
            created = world.create_cluster(spec | {"secrets": {"users": f"{cluster}-users"}}, name=cluster)
            ssl = tls_data(operator_names(created, Versions((1, 19, 1))), authority=self.authority)
            for secret in created.tls_secrets:
                world.put_secret(secret, ssl)
            self.operator.reconcile(created)
            world.set_state("ready", cluster)
        return world

    def await_ready(self, namespace: str | None = None) -> None:
        """Until every cluster's logins are proven, and no function has a doubt."""

        def is_ready(cluster: Cluster) -> bool:
            states = [read_state(cluster, function) for function in FUNCTION_NAMES]
            return all(state and state.status == "Ready" for state in states) and bool(states[1].proofs)

        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not all(map(is_ready, map(Cluster, self.plane.kube.each(CLUSTER, namespace, metadata_only=True)))):
            assert time.monotonic() < deadline, "some clusters did not become Ready"
            time.sleep(2)

    def python(self, *arguments: str, **env: str) -> Process:
        log = self.plane.directory / f"{free_port()}.log"
        environment = os.environ | {"KUBECONFIG": str(self.plane.kubeconfig)} | env
        return self.stack.enter_context(running([sys.executable, *arguments], log, environment))

    def run(self, *flags: str) -> Process:
        """As the chart starts it, with its port. Returns once its first sweep is over."""
        process = self.python(*PRODUCT, "run", f"--port={free_port()}", "--log-level=debug", *flags)
        while not sweeps_done(process):
            assert process.child.poll() is None
            time.sleep(0.1)
        return process


def sweeps_done(process: Process) -> int:
    return process.log.read_bytes().count(b'"routed"')


@contextmanager
def new_rig() -> Iterator[Rig]:
    with control_plane(UPSTREAM) as plane, ExitStack() as stack:
        yield Rig(plane, stack)
