"""status and wait, on the real API server."""

import json
from threading import Timer

import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.psmdb.objects import PREFIX
from tests.support.samples import OWN_USERS, users
from tests.support.world import cli


@pytest.fixture
def fleet(pmm_failure, operator):
    """mdb is Blocked, sound has no fault, and no function has seen new."""
    world = pmm_failure
    for name in ("sound", "new"):
        world.put_secret(f"{name}-users", users())
        operator.reconcile(world.create_cluster({"secrets": {"users": f"{name}-users"}}, name=name))
        patch = {"metadata": {"labels": {"tier": name}}}
        world.kube.patch(CLUSTER, world.name, name, patch)
        world.kube.patch(CLUSTER, world.name, name, {"status": {"state": "ready"}}, "status")
    for name in ("mdb", "sound"):
        world.reconciler().reconcile(world.name, name)
    return world


def rows(world, *flags, **options):
    result = world.cli("status", "-o", "json", *flags, **options)
    assert result.exit_code == 0, result.output
    return {row["name"]: row for row in json.loads(result.stdout)["clusters"] if row["namespace"] == world.name}


def summary(row):
    return row["operatorState"], row["status"], row.get("cause", {}).get("code")


def only_clusters(proxy):
    proxy.intercept = lambda method, path: None if CLUSTER.plural in path else (403, {})
    return proxy.kubeconfig


def test_a_row_for_each_cluster_from_one_listing(fleet, proxy):
    found = rows(fleet, kubeconfig=only_clusters(proxy))
    assert {name: summary(row) for name, row in found.items()} == {
        "mdb": ("initializing", "Blocked", "PmmCredentialInOtherSecret"),
        "new": ("ready", "Unknown", "NotReported"),
        "sound": ("ready", "Unverified", None),
    }
    assert "certificateExpiresAt" in found["sound"]
    assert len(proxy.requests) == 1
    head, blocked, *_ = (" ".join(line.split()) for line in fleet.cli("status").stdout.splitlines())
    assert head == "NAMESPACE NAME OPERATOR STATUS TLS EXPIRES PROVEN CAUSE"
    assert blocked.endswith("- PmmCredentialInOtherSecret Secret/mdb-secrets")


def test_names_labels_and_every_namespace(fleet):
    assert list(rows(fleet, "-A", "-l", "tier in (sound)")) == ["sound"]
    assert list(rows(fleet, "new")) == ["new"]
    assert fleet.cli("status", "absent").exit_code == fleet.cli("status", "-l", "a in (").exit_code == 2


def test_a_namespace_or_context_that_cannot_be_read_is_named_beside_the_others(fleet, proxy):
    proxy.forbid("/closed/")
    result = fleet.cli("status", "-n", "closed", kubeconfig=proxy.kubeconfig)
    assert result.exit_code == 2
    assert "sound" in result.stdout
    assert "closed" in result.stderr
    current = fleet.shell("kubectl config current-context").stdout.strip()
    result = fleet.cli("status", "--context", "absent", "--context", current)
    assert result.exit_code == 2
    assert result.stdout.startswith("CONTEXT")
    assert "context absent" in result.stderr


def test_the_operators_error_is_never_ready_and_is_not_quoted_without_the_secrets(fleet):
    patch = {"status": {"state": "error", "message": "login with first-backup failed"}}
    fleet.kube.patch(CLUSTER, fleet.name, "sound", patch, "status")
    row = rows(fleet)["sound"]
    assert summary(row) == ("error", "Blocked", "OperatorError")
    assert "first-backup" not in str(row)


def test_in_a_state_with_no_expiry_a_proof_counts_until_it_is_overdue(fleet):
    key = f"{PREFIX}state.internal-sync"
    for year, expected in (("2999", ("Ready", None)), ("2020", ("Unknown", "ProofExpired"))):
        times = {"at": "2020-01-01T00:00:00Z", "expires": f"{year}-01-01T00:15:00Z"}
        proof = {"check": "login_rejected", "link": "MongoDB", "verdict": "passed", **times}
        state = fleet.state("internal-sync", "sound") | {"proofs": [proof], "validUntil": None}
        fleet.kube.patch(CLUSTER, fleet.name, "sound", {"metadata": {"annotations": {key: json.dumps(state)}}})
        row = rows(fleet)["sound"]
        assert summary(row)[1:] == expected
        assert row["provenAt"] == times["at"]


def test_the_states_of_a_disabled_cluster_count_for_nothing(fleet):
    fleet.annotate({"mode": "disabled"}, "sound")
    assert summary(rows(fleet)["sound"]) == ("ready", "Unknown", "NotReported")


def test_a_cluster_that_is_being_deleted_is_not_ready(fleet):
    fleet.kube.patch(CLUSTER, fleet.name, "sound", {"metadata": {"finalizers": ["percona.com/delete-psmdb-pvc"]}})
    fleet.delete(CLUSTER, "sound")
    assert summary(rows(fleet)["sound"]) == ("ready", "Waiting", "OperatorNotReady")
    assert "is being deleted" in fleet.doctor("sound")["OperatorNotReady"]["message"]


def test_doctor_gives_a_healthy_cluster_one_line_in_a_fleet(fleet):
    brief, full = (fleet.cli("doctor", "-A", *flags).stdout for flags in ((), ("-v",)))
    assert [table.count(f"{fleet.name}/{name} ") for table in (brief, full) for name in ("sound", "mdb")] == [
        1,
        2,
        2,
        2,
    ]


@pytest.mark.parametrize("rights", ["all", "only clusters"])
def test_wait_ends_when_ready_or_early_with_the_reason(fleet, proxy, rights):
    where = {"kubeconfig": only_clusters(proxy)} if rights != "all" else {}
    ready = fleet.cli("wait", "sound", **where)
    assert ready.exit_code == 0
    assert ("by the functions' states" in ready.stdout) == (rights != "all")
    blocked = fleet.cli("wait", "mdb", "--grace", "0", **where)
    assert blocked.exit_code == 1
    assert "PmmCredentialInOtherSecret" in blocked.stdout
    assert fleet.cli("wait", "new", "--timeout", "0s", **where).exit_code == int(rights != "all")


def test_wait_does_not_trust_a_state_that_is_older_than_a_change(fleet):
    fleet.put_secret("sound-users", {"MONGODB_BACKUP_PASSWORD": b""})
    assert rows(fleet)["sound"]["status"] == "Unverified"
    assert fleet.cli("wait", "sound", "--grace=0").exit_code == 1


def test_wait_outlasts_a_cluster_that_is_yet_to_come(world, operator):
    def arrive():
        world.put_secret("users", users())
        operator.reconcile(world.create_cluster(OWN_USERS))
        world.set_state("ready")

    Timer(0.5, arrive).start()
    result = world.cli("wait", "mdb", "--timeout=1m")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-1] == f"{world.name}/mdb is Unverified"


def test_wait_gives_the_operator_time_to_replace_an_error_whose_cause_is_gone(world, operator):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.set_state("error", "mdb", 'Error: reconcile users secret: create Users secret: secrets "users" is forbidden')
    patient = world.cli("wait", "mdb", "--timeout=6s")
    assert (patient.exit_code, patient.stderr.strip()) == (1, "The time is up.")
    assert "mdb is Blocked: OperatorError" in patient.stdout
    told_not_to_be = world.cli("wait", "mdb", "--timeout=1m", "--grace=0")
    assert (told_not_to_be.exit_code, told_not_to_be.stderr.strip()) == (1, "It needs a person.")


def test_wait_ends_early_at_any_other_fault_by_default(fleet):
    result = fleet.cli("wait", "mdb", "--timeout=1m")
    assert (result.exit_code, result.stderr.strip()) == (1, "It needs a person.")


def test_wait_that_may_not_look_or_is_given_no_duration(world, proxy):
    proxy.forbid()
    assert world.cli("wait", "mdb", kubeconfig=proxy.kubeconfig).exit_code == 2
    assert "expected a duration" in cli("wait", "mdb", "--timeout", "soon").stderr
