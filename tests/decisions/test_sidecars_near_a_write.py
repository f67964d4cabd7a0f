"""Sidecars that start within seconds of a write of the internal Secret, where their age settles nothing."""

import re
from datetime import timedelta

import pytest

from psmdb_reconciler.model.backup_agents import Agent, AgentRecords
from psmdb_reconciler.passwords.sidecars import RestartSidecars
from psmdb_reconciler.psmdb.objects import OPERATOR
from psmdb_reconciler.psmdb.secret import encode
from tests.decisions.test_sidecars import SECRETS, backed_up, records, said
from tests.support.memory import NOW, ago, guard_decision, internal, pod, secret, snapshot_of, with_state, written
from tests.support.samples import TO_S3, users

CHANGED = users(MONGODB_BACKUP_PASSWORD=b"new")
CHANGED_AT = NOW - timedelta(minutes=5)
NAME, PASSWORD, ESCAPED = "MONGODB_BACKUP_USER", "MONGODB_BACKUP_PASSWORD", "MONGODB_BACKUP_PASSWORD_ESCAPED"
HELD = list(internal(CHANGED)[1]["data"])
BY_OPERATOR, BY_ANOTHER = written(HELD, 5, OPERATOR), written(HELD, 5)
REPLICA_SET = {"name": "rs0", "size": 3, "hidden": {"enabled": True, "size": 1}}
TWO_SITES = REPLICA_SET | {"externalNodes": [{"host": "mdb-rs0-0.elsewhere"}]}
SOUND, IN_DOUBT, SILENT = [], ["warning SidecarCredentialStale"], ["error SidecarCredentialStale"]


def by_operator_but(key, minutes):
    by_operator = written([other for other in HELD if other != key], 5, OPERATOR)
    return {"managedFields": by_operator["managedFields"] + written([key], minutes)["managedFields"]}


def reporting(host="mdb-rs0-0.mdb-rs0:27017", at=NOW):
    return records(agents=[Agent(host, "", at)])


def decided(after=0, name="mdb-rs0-0", created=600, writes=BY_OPERATOR, answer=None, members=REPLICA_SET, logins=True):
    """The agent started `after` seconds after the write."""
    objects = [
        backed_up(spec=TO_S3 | {"replsets": [members]}),
        *SECRETS,
        secret("users", CHANGED),
        internal(CHANGED, **writes),
        pod(name, {"backup-agent": 5 - after / 60}, created),
    ]
    snapshot = snapshot_of(*objects, settings={"probes": ("login",) if logins else ()})
    return guard_decision(snapshot, lambda _: answer or reporting(f"{name}.mdb-rs0:27017"))


AGENTS = {
    "it reports": (SOUND, {}),
    "it is silent": (SILENT, {"answer": records(agents=[])}),
    "none has a storage to report on": (IN_DOUBT, {"answer": AgentRecords(NOW, None, {}, [], [])}),
    "it is known by address": (IN_DOUBT, {"answer": reporting("192.0.2.1:27017")}),
    "the report may be the last run's": (IN_DOUBT, {"answer": reporting(at=CHANGED_AT)}),
    "the report may be another site's": (IN_DOUBT, {"members": TWO_SITES}),
    "another wrote its name long before": (SOUND, {"writes": by_operator_but(NAME, 60)}),
    "another wrote its name then": (IN_DOUBT, {"writes": by_operator_but(NAME, 5)}),
    "another wrote the password": (IN_DOUBT, {"writes": by_operator_but(PASSWORD, 5)}),
    "another wrote the escaped copy": (IN_DOUBT, {"writes": by_operator_but(ESCAPED, 5)}),
    "the operator made the Secret anew": (IN_DOUBT, {"writes": BY_OPERATOR | {"creationTimestamp": ago(5)}}),
    "the operator skips its pod": (IN_DOUBT, {"name": "mdb-rs0-hidden-0"}),
    "no login may be tried": (IN_DOUBT, {"logins": False}),
    "a second earlier, it may have old connections": (IN_DOUBT, {"after": -1}),
    "a second later, it reports": (SOUND, {"after": 1}),
    "a second after a person's write, MongoDB may change later": (IN_DOUBT, {"after": 1, "writes": BY_ANOTHER}),
    "the operator only mended the escaped copy": (IN_DOUBT, {"writes": by_operator_but(PASSWORD, 6)}),
    "four seconds later, it is silent": (SILENT, {"after": 4, "answer": records(agents=[])}),
    "five seconds later, it has read the write": (SOUND, {"after": 5, "logins": False}),
    "it is older than its pod says": (IN_DOUBT, {"after": -1, "created": 1}),
    "its pod is as new as the write": (SOUND, {"after": 1, "created": 5, "logins": False}),
}


@pytest.mark.parametrize("case", AGENTS)
def test_what_is_said_of_the_agent(case):
    findings, given = AGENTS[case]
    decision = decided(**given)
    verdicts = {proof.verdict for proof in decision.proofs if proof.link == "sidecars"}
    assert said(decision, "Sidecar") == findings
    assert (verdicts == {"passed"}) == (findings == SOUND)
    assert decision.actions == []


@pytest.mark.parametrize(
    ("container", "key"), [("backup-agent", ESCAPED), ("logrotate", "MONGODB_CLUSTER_ADMIN_PASSWORD_ESCAPED")]
)
def test_a_mended_escaped_copy_raises_a_doubt_even_beside_a_change_that_was_seen(container, key):
    other = "MONGODB_USER_ADMIN_PASSWORD"
    supplied = CHANGED | {other: b"next"}
    around = [*SECRETS, secret("users", supplied), pod("mdb-rs0-0", {container: 10})]
    kind, spoilt = internal(CHANGED, **written(HELD, 20))
    spoilt["data"] |= encode({key: b"old"})
    earlier = snapshot_of(backed_up(), *around, (kind, spoilt))
    recorded = with_state("restore-guard", earlier, guard_decision(earlier))
    mended = internal(supplied, version="2", **BY_OPERATOR)
    assert said(guard_decision(snapshot_of(recorded, *around, mended)), "Sidecar") == IN_DOUBT


@pytest.mark.parametrize(("variables", "expected"), [(True, SOUND), (False, IN_DOUBT)])
def test_a_function_that_may_exec_needs_no_login_to_end_a_doubt(variables, expected):
    kind, member = pod("mdb-rs0-0", {"backup-agent": 5})
    if not variables:
        member["spec"]["containers"] = []
    objects = [backed_up(), *SECRETS, secret("users", CHANGED), internal(CHANGED, **BY_OPERATOR), (kind, member)]
    snapshot = snapshot_of(*objects, settings={"restart_sidecars": True})
    decision = guard_decision(snapshot, lambda question: [b"new"] * len(question.names))
    assert said(decision, "Sidecar") == expected


@pytest.mark.parametrize(("minutes_ago", "seconds_to_wait"), [(0, 5), (1, -55), (-60, 5)])
def test_our_own_restart_waits_until_its_start_shows_what_it_has_read(minutes_ago, seconds_to_wait):
    snapshot = snapshot_of(backed_up(), internal(CHANGED, **written(HELD, minutes_ago)))
    assert RestartSidecars((), containers=()).not_before(snapshot) == NOW + timedelta(seconds=seconds_to_wait)


def test_sidecars_are_looked_at_again_while_one_is_between_two_runs():
    kind, member = pod("mdb-rs0-0", {"backup-agent": 60})
    member["status"]["containerStatuses"][0]["state"] = {"terminated": {"exitCode": 0}}
    objects = [backed_up(), *SECRETS, secret("users", CHANGED), internal(CHANGED, **written(HELD, 0)), (kind, member)]
    decision = guard_decision(snapshot_of(*objects))
    assert {proof.verdict for proof in decision.proofs if proof.link == "sidecars"} == {"untried"}
    assert NOW + timedelta(seconds=45) in decision.call_at


def containers_named(decision):
    findings = [finding for finding in decision.findings if finding.code.name == "SidecarCredentialStale"]
    return sorted(name for finding in findings for name in re.findall(r"mdb-rs0-0/([a-z-]+)", finding.message))


def test_a_logrotate_that_is_too_old_hides_no_doubt_about_an_agent():
    supplied = CHANGED | {"MONGODB_CLUSTER_ADMIN_PASSWORD": b"next"}
    around = [*SECRETS, secret("users", supplied), pod("mdb-rs0-0", {"logrotate": 60, "backup-agent": 5})]
    earlier = snapshot_of(backed_up(), *around, internal(users(), **written(HELD, 90)))
    recorded = with_state("restore-guard", earlier, guard_decision(earlier))
    rotated = internal(supplied, version="2", **BY_OPERATOR)
    decision = guard_decision(snapshot_of(recorded, *around, rotated))
    assert containers_named(decision) == ["backup-agent", "logrotate"]


def test_a_logrotate_with_other_values_hides_no_doubt_about_an_agent():
    kind, member = pod("mdb-rs0-0", {"logrotate": 5, "backup-agent": 5})
    member["spec"]["containers"] = [member["spec"]["containers"][0] | {"name": "logrotate"}]
    objects = [backed_up(), *SECRETS, secret("users", CHANGED), internal(CHANGED, **BY_OPERATOR), (kind, member)]
    snapshot = snapshot_of(*objects, settings={"restart_sidecars": True})
    decision = guard_decision(snapshot, lambda question: [b"old"])
    assert containers_named(decision) == ["backup-agent", "logrotate"]
