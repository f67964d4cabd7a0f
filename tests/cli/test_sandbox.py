import os
import signal
import subprocess
import sys
import uuid

import psutil
import pytest
import yaml

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.psmdb.kinds import CLUSTER, DEPLOYMENT, POD, SECRET, VOLUME_CLAIM
from psmdb_reconciler.sandbox.control_plane import control_plane
from psmdb_reconciler.sandbox.operator_loop import OperatorLoop
from psmdb_reconciler.sandbox.processes import free_port
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.paths import ROOT, UPSTREAM
from tests.support.samples import INTERNAL, OWN_USERS, users
from tests.support.waiting import eventually, next_second
from tests.support.world import TRYING_LOGINS, World, cli

ONE_MEMBER = {"replsets": [{"name": "rs0", "size": 1, "volumeSpec": VOLUME}], "unsafeFlags": {"replsetSize": True}}
NO_TLS = {"tls": {"mode": "disabled"}}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_it_serves_on_loopback_and_leaves_no_process_behind(tmp_path, ending):
    command = ["env", "--default-signal=HUP", sys.executable, "-m", "psmdb_reconciler", "sandbox"]
    env = os.environ | {"TMPDIR": str(tmp_path), "PSMDB_RECONCILER_UPSTREAM": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as sandbox:
        try:
            kube = Kube.from_kubeconfig(sandbox.stdout.readline().strip().removeprefix("export KUBECONFIG="))
            assert len(list(kube.pages(CLUSTER, "default"))) == 1
            children = psutil.Process(sandbox.pid).children(recursive=True)
            assert {c.laddr.ip for child in children for c in child.net_connections()} == {"127.0.0.1"}
        finally:
            sandbox.send_signal(ending)
    eventually(lambda: all(map(has_ended, children)))
    assert ending == signal.SIGKILL or not list(tmp_path.iterdir())


def test_the_stand_in_names_the_extra_that_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "websockets", None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # The command runs in this process, whose handlers stay.
    result = cli("sandbox", "--stand-in")
    assert result.exit_code == 2
    assert "needs the sandbox extra" in result.output


@pytest.fixture(scope="module")
def own_plane():
    """The loop serves every cluster that it finds, so it cannot share the other tests' API server."""
    with control_plane(UPSTREAM) as started:
        yield started


@pytest.fixture(scope="module")
def loop(own_plane):
    with OperatorLoop(own_plane, print) as started:
        yield started


@pytest.fixture
def tenant(own_plane, loop):
    world = World(own_plane, f"t{uuid.uuid4().hex[:8]}")
    yield world
    for kind in (CLUSTER, DEPLOYMENT):
        world.kube.request("DELETE", world.kube.path(kind, world.name))
    loop.reconcile_all()


@pytest.fixture
def running_cluster(tenant, loop):
    tenant.put_secret("users", users())
    tenant.create_cluster(OWN_USERS | ONE_MEMBER)
    loop.reconcile_all()
    assert tenant.cluster().state == "ready"
    return tenant


def test_the_stand_in_gives_mongod_the_new_names_and_passwords(running_cluster, loop):
    changes = {"MONGODB_BACKUP_USER": b"renamed", "MONGODB_USER_ADMIN_PASSWORD": b"another-password"}
    running_cluster.put_secret("users", changes)
    loop.reconcile_all()
    assert changes.items() <= running_cluster.data(INTERNAL).items()
    assert running_cluster.report(env=TRYING_LOGINS).status == "Ready"


def test_a_cluster_is_not_ready_while_mongod_rejects_the_stand_ins_login(running_cluster, loop):
    for name in ("users", INTERNAL):
        running_cluster.put_secret(name, {"MONGODB_CLUSTER_ADMIN_PASSWORD": b"not-in-mongodb"})
    loop.reconcile_all()
    status = running_cluster.cluster().obj["status"]
    assert status["state"] == "error"
    assert status["message"] == "log in as the cluster's admin: AuthenticationFailed"
    reconciler = running_cluster.reconciler()
    reconciler.reconcile(running_cluster.name, "mdb")
    assert reconciler.results.of(running_cluster.cluster()).lock_out is not None


def test_a_key_that_the_stand_in_generates_beside_data_is_noticed(running_cluster, loop):
    running_cluster.reconcile()
    assert running_cluster.status("restore-guard") == "Ready"
    # A key from the second in which mongod started could be the one that it read.
    next_second()
    running_cluster.delete(SECRET, "mdb-mongodb-encryption-key")
    loop.reconcile_all()
    assert "EncryptionKeyReplaced" in running_cluster.doctor("mdb")


def test_deleting_a_cluster_ends_its_mongod(running_cluster, loop, own_plane):
    (mongod,) = (child for child in psutil.Process().children() if is_mongod_in(child, own_plane.directory))
    running_cluster.delete(CLUSTER, "mdb")
    loop.reconcile_all()
    assert has_ended(mongod)
    assert not list(running_cluster.kube.each(POD, running_cluster.name))
    assert not list(running_cluster.kube.each(VOLUME_CLAIM, running_cluster.name))
    assert not list(own_plane.directory.glob("mongod-*"))


def is_mongod_in(process, directory):
    return not has_ended(process) and any(word.startswith(f"--dbpath={directory}") for word in process.cmdline())


@pytest.mark.parametrize("spec", [NO_TLS, {"sharding": {"enabled": True}}, {"replsets": []}], ids=str)
def test_a_cluster_whose_database_the_sandbox_cannot_run_says_so(tenant, loop, spec):
    tenant.create_cluster(spec)
    loop.reconcile_all()
    status = tenant.cluster().obj["status"]
    assert status["state"] == "initializing"
    assert "only for one replica set with TLS" in status["message"]


@pytest.mark.parametrize(
    ("version", "has_cert_manager", "fails"),
    [("1.21.2", True, True), ("1.22.0", True, False), ("1.21.2", False, False)],
)
def test_the_owner_conflict_takes_cert_managers_flag_and_an_old_operator(
    tenant, loop, version, has_cert_manager, fails
):
    if has_cert_manager:
        deployment = yaml.safe_load((ROOT / "examples" / "tutorial" / "cert-manager.yaml").read_text())
        tenant.create(DEPLOYMENT, "cert-manager", deployment["spec"])
    tenant.create_cluster({"crVersion": version, "replsets": []})
    loop.reconcile_all()
    assert ("already owned" in tenant.cluster().obj["status"]["message"]) == fails


def test_no_port_is_offered_twice_before_a_server_has_bound_it():
    assert len({free_port() for _ in range(1000)}) == 1000


def test_another_process_is_not_offered_a_port_that_no_server_has_bound_yet():
    taken = free_port()
    draw_from_there = f"""
import itertools
from psmdb_reconciler.sandbox import processes
processes._port_indexes = itertools.count(processes._PORTS.index({taken}))
print(processes.free_port())
"""
    assert int(subprocess.check_output([sys.executable, "-c", draw_from_there])) != taken


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "file")}
    command = [sys.executable, "-m", "psmdb_reconciler", "sandbox"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert f"cannot write in {tmp_path}/file/psmdb-reconciler: Not a directory" in result.stderr
