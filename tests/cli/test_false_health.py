"""Clusters that look well and are not, on the real API server."""

import json
from datetime import timedelta

import pytest

from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.model.hints import Sweep
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import CLUSTER, DEPLOYMENT
from psmdb_reconciler.psmdb.objects import OPERATOR
from tests.support.samples import OWN_USERS, users
from tests.support.world import TRYING_LOGINS, cli, findings_of

ANNOTATIONS_LIMIT = 256 * 1024
EMPTY_PASSWORD = {"MONGODB_BACKUP_PASSWORD": b""}


@pytest.fixture
def sound(world, operator):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.add_volume_claim()
    world.set_state("ready")
    return world


def row(world):
    (found,) = json.loads(world.cli("status", "-o", "json").stdout)["clusters"]
    return found["status"], found.get("cause", {}).get("code")


def test_a_state_expires_once_the_functions_have_stopped(sound):
    sound.reconcile(recheck_seconds=5, later=timedelta(seconds=-10))
    assert row(sound) == ("Unknown", "ProofExpired")
    since = sound.state("tls")["since"]
    sound.reconcile()
    assert row(sound)[0] == "Unverified"
    assert sound.state("tls")["since"] == since


def test_a_known_fault_outlasts_its_state(sound):
    sound.put_secret("users", EMPTY_PASSWORD)
    sound.reconcile(recheck_seconds=5, later=timedelta(seconds=-10))
    assert row(sound)[0] == "Blocked"


def test_sweeps_renew_the_states_in_time_and_seldom(sound, proxy):
    sound.reconcile()
    for minutes in range(5, 65, 5):
        reconciler = sound.reconciler(later=timedelta(minutes=minutes), kubeconfig=proxy.kubeconfig)
        assert sound.state("tls")["validUntil"] > reconciler.clock().isoformat()
        handle(reconciler, Sweep(sound.name))
    assert len(proxy.writes) <= 6


def test_a_shorter_interval_takes_effect_at_once(sound):
    sound.reconcile(recheck_seconds=86400, later=timedelta(seconds=-20))
    sound.reconcile(recheck_seconds=5, later=timedelta(seconds=-10))
    assert row(sound) == ("Unknown", "ProofExpired")


def test_a_function_that_never_ran_is_missed(sound):
    functions = [name for name in FUNCTION_NAMES if name != "restore-guard"]
    reconciler = sound.reconciler(*functions)
    reconciler.reconcile(sound.name, "mdb")
    assert row(sound) == ("Unknown", "NotReported")
    assert reconciler.results.named(sound.name, "mdb").status == "Unknown"


def test_a_state_says_nothing_of_a_later_spec(sound):
    sound.reconcile()
    sound.patch_spec({"secrets": {"users": "absent"}})
    assert row(sound) == ("Waiting", "NotReported")


def fill_annotations(world, spare):
    used = sum(len(key) + len(value) for key, value in world.cluster().annotations.items())
    filler = "x" * (ANNOTATIONS_LIMIT - used - len("filler") - spare)
    world.kube.patch(CLUSTER, world.name, "mdb", {"metadata": {"annotations": {"filler": filler}}})


@pytest.mark.parametrize("spare", [0, 200])
def test_full_annotations_leave_no_old_ready_standing(sound, spare):
    sound.reconcile()
    arrived = sound.state("secret-wait")["arrived"]
    fill_annotations(sound, spare)
    sound.put_secret("users", EMPTY_PASSWORD)
    sound.reconcile()
    assert row(sound)[0] == "Blocked"
    assert sound.state("secret-wait")["arrived"] == arrived

    version = sound.cluster().obj["metadata"]["resourceVersion"]
    sound.reconcile()
    assert sound.cluster().obj["metadata"]["resourceVersion"] == version

    sound.kube.patch(CLUSTER, sound.name, "mdb", {"metadata": {"annotations": {"filler": None}}})
    sound.reconcile()
    assert "MONGODB_BACKUP_PASSWORD" in sound.found()["SecretValueInvalid"]


def test_a_state_with_no_room_for_an_expiry_is_not_ready_and_forgets_nothing(sound):
    sound.reconcile()
    earlier = {name: sound.state(name) for name in FUNCTION_NAMES}
    for state in earlier.values():
        del state["validUntil"], state["generation"]
    sound.annotate({f"state.{name}": json.dumps(state, separators=(",", ":")) for name, state in earlier.items()})
    fill_annotations(sound, 0)
    sound.reconcile()
    assert row(sound)[0] == "Unknown"
    assert sound.state("restore-guard")["encryptionKey"] == earlier["restore-guard"]["encryptionKey"]


@pytest.fixture
def deploy_operator(sound):
    def deploy(replicas, status):
        container = {"name": OPERATOR, "image": OPERATOR, "env": [{"name": "WATCH_NAMESPACE", "value": sound.name}]}
        template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"a": "b"}}, "template": template}
        sound.create(DEPLOYMENT, OPERATOR, spec, status)

    yield deploy
    sound.delete(DEPLOYMENT, OPERATOR)


@pytest.mark.parametrize(
    ("replicas", "status", "verdict", "mark"),
    [
        (0, None, "Blocked", "BROKEN"),
        (1, {"replicas": 1, "unavailableReplicas": 1}, "Waiting", "BROKEN"),
        (1, {"replicas": 1, "readyReplicas": 1, "availableReplicas": 1}, "Unverified", "ok"),
    ],
)
def test_the_operator_is_ok_only_while_it_runs(sound, deploy_operator, replicas, status, verdict, mark):
    deploy_operator(replicas, status)
    reconciler = sound.reconciler()
    reconciler.reconcile(sound.name, "mdb")
    report = sound.report()
    assert report.marks["operator"] == mark
    assert ("OperatorNotRunning" in report.found) == (mark == "BROKEN")
    assert report.status == verdict
    assert row(sound)[0] == verdict
    assert reconciler.results.named(sound.name, "mdb").status == verdict


def test_the_printed_command_starts_the_operator(sound, deploy_operator):
    deploy_operator(0, None)
    sound.shell(sound.doctor()["OperatorNotRunning"]["fix"].splitlines()[-1], check=True)
    assert "OperatorNotRunning" not in sound.doctor()


def test_an_operator_that_cannot_be_seen_is_not_called_ok(sound, deploy_operator, proxy):
    deploy_operator(0, None)
    proxy.forbid(DEPLOYMENT.plural)
    report = sound.report(kubeconfig=proxy.kubeconfig)
    assert report.marks["operator"] == "?"
    assert report.code == 0


def test_leftovers_are_no_cluster(sound):
    for name in ("mdb-reconciler-key", "mdb-reconciler-rotation"):
        sound.put_secret(name, {"kept": b"value"})
    sound.delete(CLUSTER, "mdb")
    result = sound.cli("doctor", "-o", "json")
    assert result.exit_code == 2
    assert [report["status"] for report in json.loads(result.stdout)["clusters"]] == ["Unknown"]
    assert "mdb-reconciler-key, mdb-reconciler-rotation" in findings_of(result)["LeftoverSecrets"]["message"]


def test_a_report_names_the_current_context(sound):
    assert sound.cli("doctor").stdout.startswith(f"sandbox: {sound.name}/mdb ")
    assert json.loads(sound.cli("doctor", "-o", "json").stdout)["clusters"][0]["context"] == "sandbox"


def test_a_manifest_with_member_groups_is_not_ready():
    replica_sets = [{"name": "rs0", "instances": [{"name": "mongod", "replicas": 3}]}]
    spec = {"crVersion": "1.24.0", "image": "mongod:8.0", "replsets": replica_sets}
    manifest = {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "metadata": {"name": "mdb"}, "spec": spec}
    result = cli("doctor", "-f", "-", "-o", "json", stdin=json.dumps(manifest), env=TRYING_LOGINS)
    assert result.exit_code == 2
    assert "SpecNotUnderstood" in findings_of(result)
