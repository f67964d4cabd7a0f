"""What a person reads in a terminal: the chain's marks, a next step for each finding, lengths of time, and --help."""

import json
import re

import pytest

from psmdb_reconciler.cli.pull_request import print_github, print_sarif
from psmdb_reconciler.cli.render import print_json, print_text
from psmdb_reconciler.model.findings import Code, blocked
from psmdb_reconciler.model.state import RecordedFinding, read_state, state_key
from psmdb_reconciler.operations.diagnose import Report
from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER
from tests.support.manifests import as_yaml, cluster_manifest, doctor_on, secret_manifest
from tests.support.samples import OWN_USERS, S3_KEYS, TO_S3, users
from tests.support.world import cli


def row_of(link, printed):
    return re.search(rf"^  (\S+) +{link}  ", printed, re.MULTILINE)[1]


def users_secret_and_cluster(**secret_fields):
    return as_yaml(cluster_manifest(OWN_USERS), secret_manifest("users", users()) | secret_fields)


@pytest.mark.parametrize(("immutable", "label"), [(False, "ok"), (True, "warning")])
def test_a_link_with_a_warning_is_no_plain_pass(immutable, label):
    printed = cli("doctor", "-f", "-", stdin=users_secret_and_cluster(immutable=immutable)).stdout
    assert row_of("users Secret", printed) == label


def test_json_keeps_the_mark_and_adds_the_warning():
    (cluster,) = json.loads(doctor_on(users_secret_and_cluster(immutable=True)).stdout)["clusters"]
    links = {link["name"]: link for link in cluster["chain"]}
    assert links["users Secret"]["mark"] == "ok"
    assert links["users Secret"]["hasWarning"] is True
    assert "hasWarning" not in links["TLS"]


def test_a_failed_backup_is_no_plain_pass(world, operator):
    world.put_secret("s3", S3_KEYS)
    operator.reconcile(world.create_cluster(TO_S3))
    world.create(BACKUP, "nightly", {"clusterName": "mdb", "storageName": "main"}, {"state": "error", "error": "full"})
    printed = world.cli("doctor").stdout
    assert "BackupFailed" in printed
    assert row_of("backups", printed) == "BROKEN"


PRINTERS = {
    "text": print_text,
    "json": lambda reports: print_json(reports, None, logins_tried=False),
    "sarif": print_sarif,
    "github": print_github,
}


@pytest.mark.parametrize("output", PRINTERS)
@pytest.mark.parametrize(("advice", "explains"), [("", True), ("Do this.", False)])
def test_a_finding_with_no_advice_leads_to_explain(capsys, output, advice, explains):
    finding = blocked(Code.KeyfileLost, "Secret/keyfile", "It is gone.", advice)
    PRINTERS[output]([Report(None, "db", "mdb", [("restore-guard", finding)])])
    assert ("psmdb-reconciler explain KeyfileLost" in capsys.readouterr().out) == explains


def test_a_finding_from_a_functions_state_leads_to_explain(world, operator):
    operator.reconcile(world.create_cluster())
    world.reconcile()
    state = read_state(world.cluster("mdb"), "tls")
    failure = RecordedFinding.of(blocked(Code.WriteFailed, "Secret/mdb-ssl", "Could not write."))
    stored = state.model_copy(update={"status": failure.status, "findings": (failure,)}).to_text()
    world.kube.patch(CLUSTER, world.name, "mdb", {"metadata": {"annotations": {state_key("tls"): stored}}})
    passed_on = world.doctor()["WriteFailed"]
    assert "recordedAt" in passed_on
    assert passed_on["fix"].endswith("\npsmdb-reconciler explain WriteFailed")


def test_status_says_never_of_a_certificate_that_ends_in_9999(world, operator):
    operator.reconcile(world.create_cluster())
    world.reconcile()
    state = world.state("tls") | {"expires": "9999-12-31T23:59:59Z"}
    world.kube.patch(CLUSTER, world.name, "mdb", {"metadata": {"annotations": {state_key("tls"): json.dumps(state)}}})
    heads, row = world.cli("status").stdout.splitlines()
    assert row[heads.index("TLS EXPIRES") :].startswith("never  ")


def test_the_list_of_commands_cuts_no_sentence_off():
    summaries = re.split(r"\n  \w+  +", cli("--help").stdout.partition("Commands:")[2])[1:]
    assert len(summaries) > 10
    assert [summary for summary in summaries if not re.search(r"[^.]\.\s*$", summary)] == []
