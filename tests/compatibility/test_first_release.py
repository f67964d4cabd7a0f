"""What the first release stored is carried on, and what it offered is still there."""

import json
import re
from datetime import timedelta

import pytest
import yaml

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.psmdb.kinds import SECRET
from tests.support import chart
from tests.support.failures import see_all_three_cured
from tests.support.mongodb import all_work, attach, replica_set_spec
from tests.support.paths import ROOT
from tests.support.replica_set import LocalReplicaSet
from tests.support.samples import INTERNAL, OWN_USERS, PMM2, helm_users, leaf_of, tls_data, users
from tests.support.services import metric
from tests.support.waiting import eventually

ONE_PASS = """
import sys
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.entrypoints.catalog import load_functions
from psmdb_reconciler.runtime.reconciler import Reconciler
from psmdb_reconciler.runtime.settings import Settings
settings = Settings(probes=tuple(sys.argv[3:]))
Reconciler(Kube.from_kubeconfig(sys.argv[1]), settings, load_functions()).reconcile(sys.argv[2], "mdb")
"""
FLAGS = """
import json
from psmdb_reconciler.cli.main import main
commands = {name: main.get_command(None, name) for name in main.list_commands(None)}
print(json.dumps([[name, opt, p.envvar] for name, c in commands.items() for p in c.params for opt in p.opts]))
"""
CA = "mdb-reconciler-ca"


@pytest.fixture
def old_pass(old_python):
    return lambda world, *probes: old_python("-c", ONE_PASS, world.plane.kubeconfig, world.name, *probes)


def standing(world):
    states = (world.state(function) for function in ("secret-wait", "internal-sync", "pmm-enable", "tls"))
    return [(state["status"], state["since"], sorted(f["code"] for f in state["findings"])) for state in states]


@pytest.mark.parametrize("case", ["healthy", "waiting", "blocked"])
def test_a_state_keeps_its_status_and_its_time(world, operator, old_pass, proxy, case):
    if case == "waiting":
        world.create_cluster(OWN_USERS)
    else:
        world.put_secret("mdb-secrets", helm_users())
        operator.reconcile(world.create_cluster(PMM2 if case == "blocked" else None))
    old_pass(world)
    before, secrets = standing(world), world.secrets()
    world.reconcile(later=timedelta(hours=1), kubeconfig=proxy.kubeconfig)
    assert standing(world) == before
    assert world.secrets() == secrets
    # One write adds restore-guard's state, and gives a Waiting state the time until which it holds.
    assert len(proxy.writes) == 1


@pytest.mark.parametrize("stages_done", range(4))
def test_a_ca_and_its_rotation_are_carried_on_from_any_stage(world, operator, old_pass, stages_done):
    world.create_cluster(asks={"tls-issuer": "builtin"})
    old_pass(world)
    operator.reconcile(world.cluster())
    old_pass(world)
    (first,) = pki.load_certificates(world.data(CA)["ca.crt"])
    world.annotate({"rotate-ca": "once"} if stages_done else {})
    for _ in range(stages_done):
        world.roll()
        old_pass(world)
    secrets_before = {name: world.secret(name).raw for name in (CA, "mdb-ssl")}
    standing_before = standing(world)
    world.reconcile()
    assert {name: world.secret(name).raw for name in (CA, "mdb-ssl")} == secrets_before
    assert standing(world) == standing_before

    world.annotate({"rotate-ca": "once"})
    seen = []
    for _ in range(4 - stages_done):
        world.roll()
        world.reconcile()
        ssl = world.secret("mdb-ssl")
        seen.append((len(pki.load_certificates(ssl.data["ca.crt"])), pki.signed_by(leaf_of(ssl), first)))
    assert seen == [(2, True), (2, False), (1, False), (1, False)][stages_done:]
    assert world.state("tls")["findings"] == []
    world.delete(SECRET, CA)
    world.reconcile()
    assert world.secret(CA) is None


def test_a_recorded_lock_out_and_a_recovery_secret_are_understood(world, old_pass, old_python, proxy, tmp_path):
    with LocalReplicaSet(tmp_path, "rs0", 1, ssl := tls_data()) as rs0:
        rs0.set_users(users("restored"))
        attach(world, {"replsets": [replica_set_spec(rs0)]}, ssl, users(), users())
        old_pass(world, "login")
        before = standing(world)[1]
        assert "Recorded by internal-sync" in world.doctor()["LoginRejected"]["message"]
        proxy.forbid("/secrets")
        world.reconcile(probes=("login",), kubeconfig=proxy.kubeconfig)
        assert standing(world)[1][:2] == before[:2]
        world.reconcile(probes=("login",))
        assert standing(world)[1] == before

        where = ("-n", world.name, "--kubeconfig", world.plane.kubeconfig)
        old_python("-m", "psmdb_reconciler", "recover", "mdb", "--with-member-certificate", "--yes", *where)
        # Now only the recovery Secret holds a login that works.
        for name in ("users", INTERNAL):
            world.put_secret(name, users("later"))
        assert "Secret mdb-recovery-" in world.cli("recover", "mdb", "--yes").output
        assert all_work(rs0, users("later"))


def test_the_three_failures_are_cured_under_its_roles(new_world, operator, release, start, monkeypatch):
    world = new_world("users")
    monkeypatch.setattr(chart, "CHART", release / "infra" / "chart")
    chart.start_pod(start, world, chart.install_roles(world, probes=[]), "Deployment", "psmdb-reconciler")
    see_all_three_cured(world, operator, lacks_rights=["restore-guard"])


def test_while_both_releases_run_the_writes_stop(world, operator, release, proxy, start):
    world.create_cluster(OWN_USERS)
    where = ("--kubeconfig", proxy.kubeconfig, "-n", world.name, "--sweep-seconds=0.2")
    start("run", *where, env={"PYTHONPATH": str(release / "functions")})
    new = start("run", *where)
    eventually(lambda: metric(new, "finding", code="WriteNotConverging"))
    reads = len(proxy.requests)
    eventually(lambda: len(proxy.requests) > reads + 300)
    assert len(proxy.writes) < 30


def test_every_command_flag_variable_code_and_value_is_still_there(release, old_python, capsys):
    exec(FLAGS, {})
    flags = json.loads(capsys.readouterr().out)
    assert [flag for flag in json.loads(old_python("-c", FLAGS)) if flag not in flags] == []
    codes = re.findall(r"^\| `(\w+)` \|", (release / "docs" / "findings.md").read_text(), re.MULTILINE)
    assert set(codes) <= Code.__members__.keys()
    old, new = (yaml.safe_load((root / "infra" / "chart" / "values.yaml").read_text()) for root in (release, ROOT))
    # At each minute the functions never scaled to zero.
    old["knative"]["sweepSchedule"] = ""
    old["probes"].append("bucket")
    for name, value in old.items():
        assert value.items() <= new[name].items() if isinstance(value, dict) else value == new[name]
