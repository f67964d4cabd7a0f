"""What a real `run` or `forward` exports while the operator, or its own rights, fail."""

import pytest

from psmdb_reconciler.model.hints import WATCHED_KINDS
from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.sandbox.control_plane import control_plane
from psmdb_reconciler.sandbox.operator import OperatorStandIn
from tests.support.http import serving
from tests.support.paths import UPSTREAM
from tests.support.samples import OWN_USERS, users
from tests.support.services import metric
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def plane():
    """Its own, since a sweep of all namespaces would first meet every cluster that other tests left behind."""
    with control_plane(UPSTREAM) as started:
        yield started


@pytest.fixture(scope="module")
def operator(plane):
    return OperatorStandIn(plane)


@pytest.fixture
def healthy(world, operator):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.set_state("ready")
    return world


def swept_at(service):
    return metric(service, "last_sweep_timestamp_seconds")[0]


def after_more_sweeps(proxy, scope="-n"):
    """Counts the listings that begin them, whether or not those are let through."""
    # One sweep of all namespaces lists each of them too, so only its first listing counts.
    listing = f"{'/v1/' if scope == '-A' else ''}{CLUSTER.plural}?limit"
    seen, answer = [], proxy.intercept
    proxy.intercept = lambda method, path: seen.append(path) or answer(method, path)
    eventually(lambda: sum(listing in path for path in seen) >= 3)


def test_the_operators_state_counts_for_the_cluster_and_for_no_function(healthy, start):
    run = start("run", "--kubeconfig", healthy.plane.kubeconfig, "-n", healthy.name)
    for state, status in (("ready", "Unverified"), ("initializing", "Waiting"), ("error", "Blocked")):
        healthy.set_state(state)
        eventually(lambda state=state: metric(run, "operator_state", state=state), patience=20)
        assert metric(run, "cluster_status") == metric(run, "cluster_status", status=status) == [1]
    assert metric(run, "finding", function="operator", code="OperatorError") == [1]
    assert len(metric(run, "status_since_timestamp_seconds", status="Ready")) == 5


@pytest.mark.parametrize("scope", ["-n", "-A"])
def test_with_a_403_on_everything_no_sweep_counts_and_no_cluster_is_ready(healthy, proxy, start, scope):
    where = ["-n", healthy.name] if scope == "-n" else ["-A", "--read-only"]
    run = start("run", "--kubeconfig", proxy.kubeconfig, *where, "--sweep-seconds=0.2")
    eventually(lambda: swept_at(run) and metric(run, "status_since_timestamp_seconds", cr_namespace=healthy.name))
    proxy.forbid()
    after_more_sweeps(proxy, scope)
    stopped_at = swept_at(run)
    after_more_sweeps(proxy, scope)
    assert swept_at(run) == stopped_at
    assert metric(run, "cluster_status", cr_namespace=healthy.name, status="Unknown") == [1]
    assert metric(run, "namespace_unreadable", cr_namespace=healthy.name) == [1]
    proxy.heal()
    eventually(lambda: metric(run, "cluster_status", cr_namespace=healthy.name, status="Unverified"))
    eventually(lambda: metric(run, "namespace_unreadable", cr_namespace=healthy.name) == [0])


def test_one_forbidden_namespace_is_named_while_the_sweep_goes_on(healthy, new_world, proxy, start):
    lost = new_world()
    run = start("run", "--kubeconfig", proxy.kubeconfig, "-n", healthy.name, "-n", lost.name, "--sweep-seconds=0.2")
    proxy.forbid(lost.name)
    eventually(lambda: metric(run, "namespace_unreadable", cr_namespace=lost.name) == [1], patience=20)
    before = swept_at(run)
    eventually(lambda: swept_at(run) > before)


def test_a_fault_shows_though_the_state_cannot_be_written(healthy, proxy, start):
    run = start("run", "--kubeconfig", proxy.kubeconfig, "-n", healthy.name)
    eventually(lambda: healthy.status("secret-wait") == "Ready")
    proxy.forbid(CLUSTER.plural, "PATCH")
    healthy.put_secret("users", {"MONGODB_BACKUP_PASSWORD": b""})
    eventually(lambda: metric(run, "finding", code="SecretValueInvalid"), patience=20)
    assert metric(run, "cluster_status", status="Blocked") == [1]


def test_a_forwarder_that_may_not_watch_reports_no_sweep(healthy, proxy, start):
    events = []
    with serving(lambda handler, body: events.append(body) or handler.reply(204)) as port:
        flags = [f"--sink=http://127.0.0.1:{port}", "-n", healthy.name, "--sweep-seconds=0.1"]
        forward = start("forward", "--kubeconfig", proxy.kubeconfig, *flags)
        eventually(lambda: swept_at(forward))
        proxy.await_watches(len(WATCHED_KINDS))
        proxy.forbid()
        proxy.cut_watches()
        after_more_sweeps(proxy)
        stopped_at, sent = swept_at(forward), len(events)
        eventually(lambda: len(events) > sent + 3)
        assert swept_at(forward) == stopped_at
