"""The ignore annotation, in the states, the metrics and the commands."""

import json

import pytest

from psmdb_reconciler.entrypoints.metrics import render
from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.judging import USERS, assert_judged, cr
from tests.support.manifests import as_yaml, secret_manifest
from tests.support.samples import users
from tests.support.world import cli

CODE = "PmmCredentialInOtherSecret"
EMPTY_PASSWORD = secret_manifest("users", users() | {"MONGODB_BACKUP_PASSWORD": b""})


@pytest.fixture
def ignoring(pmm_failure):
    pmm_failure.set_state("ready")
    pmm_failure.reconcile()
    assert pmm_failure.status("pmm-enable") == "Blocked"
    pmm_failure.annotate({"ignore": f"{CODE}=PMM moves in March, with the rest"})
    return pmm_failure


def test_an_ignored_finding_stays_visible_and_counts_for_nothing(ignoring):
    reconciler = ignoring.reconciler()
    reconciler.reconcile(ignoring.name, "mdb")
    (stored,) = ignoring.state("pmm-enable")["findings"]
    assert ignoring.status("pmm-enable") == "Ready"
    assert stored["severity"] == "info"
    assert stored["code"] == CODE
    assert stored["ignored"] == {"severity": "error", "status": "Blocked"}
    assert f"pmm-enable is Ready, with {CODE} ignored" in str(ignoring.events())

    lines = render(reconciler.results).decode().splitlines()
    assert [line.partition("{")[0] for line in lines if CODE in line] == ["psmdb_reconciler_finding_ignored"]
    assert any("_cluster_status{" in line and 'status="Unverified"' in line for line in lines)

    report = ignoring.report()
    assert report.code == 0
    assert report.status == "Unverified"
    assert report.marks["PMM"] == "?"
    assert report.found[CODE]["ignored"] == "PMM moves in March, with the rest"
    assert f"ignored {CODE}" in ignoring.cli("doctor").stdout
    ignoring.annotate({"ignore": f"UnusedUsersSecret=kept,{CODE}=later"})
    assert ignoring.cli("status").stdout.endswith(f"{CODE} (ignored), UnusedUsersSecret (ignored)\n")


def test_it_counts_again_as_soon_as_the_annotation_goes(ignoring):
    ignoring.reconcile()
    ignoring.annotate({"ignore": ""})
    (row,) = json.loads(ignoring.cli("status", "-o", "json").stdout)["clusters"]
    assert row["status"] == "Blocked"
    assert row["cause"]["code"] == CODE
    ignoring.reconcile()
    assert ignoring.status("pmm-enable") == "Blocked"


def test_it_changes_no_write(ignoring):
    assert ignoring.cli("fix", "mdb", "--yes").exit_code == 0
    assert "PMM_SERVER_API_KEY" in ignoring.data(ignoring.cluster().users_secret)


def test_an_ignored_cause_does_not_hide_the_operators_error(world):
    world.create_cluster({"secrets": {"users": "users"}})
    world.put_secret("users", users() | {"MONGODB_BACKUP_PASSWORD": b""})
    world.set_state("error")
    status = {"state": "error", "message": 'secret "users" has an empty value'}
    world.kube.patch(CLUSTER, world.name, "mdb", {"status": status}, "status")
    assert "OperatorError" not in world.report().found
    world.annotate({"ignore": "SecretValueInvalid=known"})
    report = world.report()
    assert report.status == "Blocked"
    assert "OperatorError" in report.found


@pytest.mark.parametrize(
    "value",
    [
        "SecretValueInvalid=no backups",
        "LeftoverCa=a, b=c, SecretValueInvalid = no backups,",
        "LeftoverCa=kept; SecretValueInvalid/users=no backups",
        "LeftoverCa=kept\nSecretValueInvalid=no backups\n",
    ],
)
def test_ways_to_write_it(value):
    assert_judged([cr(asks={"ignore": value}), EMPTY_PASSWORD], ["info SecretValueInvalid: no backups"])


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("SecretValueInvalid", "CODE=reason"),
        ("SecretValueInvalid=", "CODE=reason"),
        ("SecretValueInvalid=known,NoSuchCode=why", "CODE=reason"),
        ("SecretValueInvalid=known,OperatorError=noisy", "OperatorError, which cannot be ignored"),
        ("SecretValueInvalid=known,ReadFailed=no rights", "ReadFailed, which cannot be ignored"),
    ],
)
def test_an_invalid_annotation_ignores_nothing(value, words):
    expected = ["error SecretValueInvalid", f"error AnnotationInvalid: {words}"]
    assert_judged([cr(asks={"ignore": value}), EMPTY_PASSWORD], expected)


def test_a_name_limits_it_to_that_object():
    assert_judged([cr(asks={"ignore": "SecretValueInvalid/s3=known"}), EMPTY_PASSWORD], ["error SecretValueInvalid"])


def test_a_code_that_is_not_found_changes_nothing():
    assert_judged([cr(asks={"ignore": "LeftoverCa=kept"}), USERS], [])


def test_a_pull_request_shows_the_reason_and_passes():
    given = as_yaml(cr(asks={"ignore": "SecretValueInvalid=no backups"}), EMPTY_PASSWORD)
    sarif, github = (cli("doctor", "-f", "-", "-o", output, stdin=given) for output in ("sarif", "github"))
    (result,) = json.loads(sarif.stdout)["runs"][0]["results"]
    assert sarif.exit_code == 0
    assert result["suppressions"] == [{"kind": "inSource", "justification": "no backups"}]
    assert github.stdout.startswith("::notice")
    assert "Ignored: no backups" in github.stdout
