"""A real `run` or `forward`, with things going wrong around it."""

import json
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.model.errors import Failure, Forbidden
from psmdb_reconciler.model.hints import WATCHED_KINDS
from psmdb_reconciler.model.settings import FUNCTION_NAMES, Settings
from psmdb_reconciler.psmdb.kinds import SECRET, VOLUME_CLAIM
from psmdb_reconciler.sandbox.control_plane import control_plane
from psmdb_reconciler.sandbox.processes import free_port
from psmdb_reconciler.watch import forwarder
from tests.support.chart import install_roles
from tests.support.http import serving
from tests.support.programs import shut_down
from tests.support.samples import OWN_USERS, users
from tests.support.services import call
from tests.support.waiting import eventually
from tests.support.world import World


def swept(service):
    return b"\npsmdb_reconciler_last_sweep_timestamp_seconds 0.0" not in call(service, "GET", "/metrics").data


@pytest.fixture
def run(world, proxy, start):
    """With no timer, so that only events and gaps can move it."""
    service = start("run", "--kubeconfig", proxy.kubeconfig, "-n", world.name, "--sweep-seconds=0")
    eventually(lambda: swept(service))
    return service


def waiting_cluster(world, name="mdb"):
    world.create_cluster({"secrets": {"users": f"{name}-users"}}, name=name)
    eventually(lambda: world.status("secret-wait", name) == "Waiting")


def supply(world, name="mdb"):
    world.put_secret(f"{name}-users", users())
    return eventually(lambda: world.status("secret-wait", name) == "Ready")


def test_sigterm_ends_it_cleanly_and_every_log_line_is_json(world, run):
    waiting_cluster(world)
    shut_down(run)
    messages = [json.loads(line)["message"] for line in run.log.read_text().splitlines()]
    assert run.child.returncode == 0
    assert messages[-1] == "stopped"


@pytest.mark.parametrize("gone", [False, True])
def test_a_change_during_a_disconnect_is_not_lost(world, proxy, run, gone):
    waiting_cluster(world)
    proxy.await_watches(len((*WATCHED_KINDS, VOLUME_CLAIM)))
    proxy.intercept = lambda method, path: (410, {}) if gone and "watch=1" in path else None
    proxy.cut_watches()
    assert supply(world)


def test_a_refusal_right_after_a_disconnect_is_not_taken_for_a_right_to_list_alone(world, proxy):
    """A watch with only that right pauses for a minute, and sees no change meanwhile."""
    kube = Kube.from_kubeconfig(str(proxy.kubeconfig))
    watching = forwarder.Forwarder(kube, Settings(namespaces=(world.name,)), 0, print, print)
    first_watch = forwarder._Watch(SECRET, world.name, version="1", began_afresh=True)
    proxy.forbid()
    with pytest.raises(Forbidden) as refusal:
        watching._watch(first_watch)
    first_watch.failed(refusal.value, time.monotonic())
    assert first_watch.delay <= forwarder._LONGEST_RETRY_SECONDS


def test_the_api_server_may_restart_in_mid_watch(start):
    with control_plane() as plane:
        world = World(plane, "db")
        service = start("run", "--kubeconfig", plane.kubeconfig, "--sweep-seconds=0")
        waiting_cluster(world)
        plane.server.stop()
        eventually(lambda: call(service, "GET", "/readyz").status == 503)
        plane.server.start()
        plane.server.wait_until(plane.answers)
        assert supply(world)


@contextmanager
def stopped(plane):
    plane.server.stop()
    shut_down(plane.etcd)
    yield plane.directory / "etcd"
    plane.etcd.start()
    plane.server.start()
    plane.server.wait_until(plane.answers)


def test_etcd_may_be_restored_to_an_older_revision_while_we_see_only_a_cut_connection(start, tmp_path):
    with control_plane() as plane:
        world = World(plane, "db")
        world.create_cluster({"secrets": {"users": "mdb-users"}})
        with stopped(plane) as data:
            shutil.copytree(data, tmp_path / "snapshot")
        for number in range(300):
            world.put_secret("busy", {"count": b"%d" % number})
        service = start("run", "--kubeconfig", plane.kubeconfig, "--sweep-seconds=0")
        eventually(lambda: world.status("secret-wait") == "Waiting")

        service.child.send_signal(signal.SIGSTOP)
        with stopped(plane) as data:
            shutil.rmtree(data)
            shutil.copytree(tmp_path / "snapshot", data)
        assert world.status("secret-wait") is None
        service.child.send_signal(signal.SIGCONT)

        eventually(lambda: world.status("secret-wait") == "Waiting")
        assert supply(world)


def test_a_429_is_obeyed(world, proxy, run):
    waiting_cluster(world)
    refused = []

    def throttle(method, path):
        if method == "PATCH" and len(refused) < 5:
            refused.append(path)
            return 429, {"Retry-After": "1"}
        return None

    proxy.intercept = throttle
    assert supply(world)
    assert len(refused) == 5


def test_an_expired_token_is_replaced_from_the_kubeconfig(world, plane):
    def fresh_account():
        kubeconfig = plane.account_kubeconfig(world.name, "psmdb-reconciler")
        return json.loads(kubeconfig.read_text())["users"][0]["user"]["token"]

    install_roles(world)
    good = fresh_account()
    reconciler = world.reconciler(kubeconfig=plane.write_kubeconfig(world.name, good[:-8] + "expired0"))
    world.create_cluster()
    with pytest.raises(Failure, match="401"):
        reconciler.reconcile(world.name, "mdb")
    plane.write_kubeconfig(world.name, good)
    reconciler.reconcile(world.name, "mdb")
    assert world.status("tls") == "Ready"


def test_a_cluster_that_hangs_or_fails_holds_up_no_other(world, proxy, run):
    release, failures = threading.Event(), []

    def obstruct(method, path):
        if path.endswith("/hangs-users"):
            release.wait(60)
        return (failures.append(path) or 500, {}) if path.endswith("/fails-users") and not release.is_set() else None

    proxy.intercept = obstruct
    for name in ("hangs", "fails"):
        world.create_cluster({"secrets": {"users": f"{name}-users"}}, name=name)
    eventually(lambda: len(failures) > 2)
    waiting_cluster(world)
    assert supply(world)
    assert world.status("tls", "hangs") is None
    release.set()
    eventually(lambda: world.status("tls", "hangs") and world.status("tls", "fails"))


def test_an_unrelated_secret_causes_no_api_call(world, proxy, start):
    events = []
    with serving(lambda handler, body: events.append(json.loads(body)) or handler.reply(204)) as port:
        world.create_cluster(OWN_USERS)
        start("forward", f"--sink=http://127.0.0.1:{port}", "--kubeconfig", proxy.kubeconfig, "-n", world.name)
        proxy.await_watches(len(WATCHED_KINDS))
        eventually(lambda: events)
        proxy.requests.clear()
        for name in ("unrelated", "users"):
            world.put_secret(name, users())
        eventually(lambda: any(event.get("name") == "users" for event in events))
    assert proxy.requests == []
    assert not any(event.get("name") == "unrelated" for event in events)


def test_a_sink_that_is_down_gets_its_events_later_and_holds_up_no_other(world, start):
    where, port = ("--kubeconfig", world.plane.kubeconfig, "-n", world.name), free_port()
    up = start("serve", "tls", *where)
    start("forward", f"--sink=http://127.0.0.1:{port}", f"--sink={up.url}", *where, "--sweep-seconds=0")
    world.create_cluster(OWN_USERS)
    eventually(lambda: world.status("tls"))
    assert world.status("secret-wait") is None
    start("serve", "secret-wait", *where, port=port)
    eventually(lambda: world.status("secret-wait"))


def test_two_processes_at_once_agree_and_fall_silent(world, proxy, start):
    for _ in range(2):
        start("run", "--kubeconfig", proxy.kubeconfig, "-n", world.name, "--sweep-seconds=0.2")
    names = [f"c{index}" for index in range(4)]
    for name in names:
        world.create_cluster(
            {"secrets": {"users": f"{name}-users"}}, {"generate": "users", "tls-issuer": "builtin"}, name
        )
    eventually(lambda: all(world.status(function, name) == "Ready" for name in names for function in FUNCTION_NAMES))

    def silent():
        proxy.requests.clear()
        eventually(lambda: sum("/secrets?" in path for _, path in proxy.requests) >= 6)
        return not proxy.writes

    eventually(silent)
    assert all(
        not {"CertificateInvalid", "CertificateNotIssued", "CaRotationInProgress"} & world.found(name).keys()
        for name in names
    )


def test_a_hand_edited_state_is_put_right(world, run):
    waiting_cluster(world)
    world.annotate({"state.secret-wait": json.dumps(world.state("secret-wait") | {"status": "Ready"})})
    eventually(lambda: world.status("secret-wait") == "Waiting")


def test_a_burst_of_5000_events_is_merged_in_bounded_memory(world, start):
    service = start("run", "--kubeconfig", world.plane.kubeconfig, "-n", world.name, "--sweep-seconds=0")
    world.put_secret("mdb-users", {})
    waiting_cluster(world)
    process = psutil.Process(service.child.pid)
    memory, threads = process.memory_info().rss, process.num_threads()

    def touch(index):
        world.kube.patch(SECRET, world.name, "mdb-users", {"metadata": {"labels": {"n": str(index)}}})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(touch, range(5000)))
    assert supply(world)
    assert process.memory_info().rss - memory < 20 << 20
    eventually(lambda: process.num_threads() <= threads + 1)
    assert len(world.events()) <= 2
