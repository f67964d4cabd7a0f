"""Storage keys and sidecars: what the agents hold, and what is then said and done."""

from datetime import timedelta

import pytest

from psmdb_reconciler.backups.storage import ReloadStorage, ResyncBackups, awaits_the_agents
from psmdb_reconciler.engine.brake import Brake
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.backup_agents import Agent, AgentRecords, ReadAgents
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.passwords.sidecars import RestartSidecars
from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER, POD, RESTORE
from psmdb_reconciler.psmdb.pods import running
from psmdb_reconciler.psmdb.storage import RESYNCING
from tests.support.memory import (
    NOW,
    ago,
    assert_refused,
    cluster,
    guard_decision,
    internal,
    other,
    pod,
    secret,
    snapshot_of,
    with_state,
    written,
)
from tests.support.samples import PMM2, S3_KEYS, TO_S3, users

AUTO, GRANTED = {"mode": "auto"}, {"probes": ("login",), "refresh_storage_credentials": True, "restart_sidecars": True}
SECRETS = [
    secret("users", users()),
    internal(users(), **written(users(), 60)),
    secret("s3", S3_KEYS, **written(S3_KEYS, 9)),
]
BACKING_UP = other(BACKUP, {"clusterName": "mdb"}, {"state": "running"})
RESTORING = other(RESTORE, {"clusterName": "mdb", "backupSource": {"type": "logical"}}, {"state": "running"})
WORKING = [Agent("mdb-rs0-0.mdb-rs0:27017", "", NOW)]


def backed_up(asks=AUTO, state="ready", spec=TO_S3, config_hash="hash", annotations=None):
    kind, obj = cluster(spec, asks, state)
    obj["metadata"]["annotations"] |= annotations or {}
    obj["status"] |= {"backupConfigHash": config_hash, "backupVersion": "2.12.0"}
    return kind, obj


def store(key="first-secret", **more):
    credentials = {"access-key-id": "first-id", "secret-access-key": key}
    return {"type": "s3", "s3": {"bucket": "backups", "credentials": credentials, **more}}


def records(held=None, backups=(), agents=WORKING, seconds=600):
    return AgentRecords(NOW, NOW - timedelta(seconds=seconds), {"": held or store()}, list(backups), agents)


def graded(finding):
    return f"{finding.severity} {finding.code.name}"


def said(decision, *prefixes):
    return [graded(finding) for finding in decision.findings if finding.code.name.startswith(prefixes)]


OLD, STALE = store("old"), ["error StorageCredentialStale"]
OLD_SSE = {"serverSideEncryption": {"sseCustomerKey": "the last copy"}}
STORAGE = {
    "all is current": (records(backups=[store()]), [], [], []),
    "the agents' key is old": (records(OLD), [], STALE, [ReloadStorage]),
    "in manual mode": (records(OLD), [backed_up({})], STALE, []),
    "the Secret is seconds old": (
        records(OLD),
        [secret("s3", S3_KEYS, **written(S3_KEYS, 0))],
        ["info StorageCredentialStale"],
        [],
    ),
    "the hash is already cleared": (records(OLD), [backed_up(config_hash="")], STALE, []),
    "the new key is malformed": (records(OLD), [secret("s3", S3_KEYS | {"AWS_ACCESS_KEY_ID": b"id\n"})], STALE, []),
    "it would overwrite an SSE key": (records(store("old", **OLD_SSE)), [], STALE, []),
    "the SSE key alone is old": (records(store(**OLD_SSE)), [], STALE, []),
    "a backup runs": (records(OLD), [BACKING_UP], STALE, []),
    "1.19 writes it for each backup": (records(OLD), [backed_up(spec=TO_S3 | {"crVersion": "1.19.1"})], [], []),
    "older backups' key is old": (records(backups=[OLD]), [], STALE, [ResyncBackups]),
    "and their SSE key": (records(backups=[store("old", **OLD_SSE)]), [], STALE, []),
    "they lie in another bucket": (records(backups=[store("old", bucket="former")]), [], [], []),
    "or on another server": (records(backups=[store("old", endpointUrl="https://former")]), [], [], []),
    "the agents have yet to try the key": (records(backups=[OLD], seconds=30), [], STALE, []),
    "no agent reports": (records(backups=[OLD], agents=[]), [], STALE, []),
    "a resync is under way": (records(backups=[OLD]), [backed_up(annotations={RESYNCING: "true"})], STALE, []),
    "the key does not work": (
        records(backups=[OLD], agents=[Agent("a", "403", NOW)]),
        [],
        ["error StorageUnusable"],
        [],
    ),
    "MongoDB does not answer": (Unreachable("no member answered"), [], [], []),
}


@pytest.mark.parametrize("case", STORAGE)
def test_a_storage_key(case):
    answer, objects, findings, actions = STORAGE[case]
    snapshot = snapshot_of(backed_up(), *SECRETS, *objects, settings=GRANTED)
    decision = guard_decision(snapshot, lambda _: answer)
    assert said(decision, "Storage") == findings
    assert [type(action) for action in decision.actions] == actions


def test_fix_waits_only_where_time_brings_the_cure():
    def waits(answer, objects, *_):
        snapshot = snapshot_of(backed_up(), *SECRETS, *objects, settings=GRANTED)
        return any(map(awaits_the_agents, guard_decision(snapshot, lambda _: answer).findings))

    assert [case for case, given in STORAGE.items() if waits(*given)] == [
        "the agents have yet to try the key",
        "no agent reports",
        "a resync is under way",
    ]


def test_an_unreachable_database_does_not_end_the_finding():
    snapshot = snapshot_of(backed_up({}), *SECRETS, settings=GRANTED)
    recorded = with_state("restore-guard", snapshot, guard_decision(snapshot, lambda _: records(OLD)))
    later = snapshot_of(recorded, *SECRETS, settings=GRANTED)
    assert guard_decision(later, lambda _: Unreachable("no member answered")).status == "Blocked"


TAKEN = other(BACKUP, {"clusterName": "mdb", "storageName": "main"}, {"state": "ready", "completed": ago(30)})


def said_of(kind, decision):
    return [graded(finding) for finding in decision.findings if finding.object == f"{kind.name}/it"]


@pytest.mark.parametrize(("held", "expected"), [(store(), []), (OLD, STALE)])
def test_a_backup_is_judged_by_its_own_copy_of_the_storage_key(held, expected):
    snapshot = snapshot_of(backed_up({}), *SECRETS, TAKEN, settings=GRANTED, backup_in_question="it")
    said = said_of(BACKUP, guard_decision(snapshot, lambda _: records(backups=[held])))
    assert said == [*expected, "warning BackupUnverified"]


@pytest.mark.parametrize(("held", "expected"), [(store(), []), (OLD, ["warning StorageCredentialStale"])])
def test_a_restore_is_judged_by_what_was_seen_before_it(held, expected):
    obj, restore = backed_up({}), other(RESTORE, {"clusterName": "mdb", "backupName": "it"})
    for more in ([], [restore], [restore]):
        snapshot = snapshot_of(obj, *SECRETS, TAKEN, *more, settings=GRANTED)
        decision = guard_decision(snapshot, lambda _: records(backups=[held]))
        obj = with_state("restore-guard", snapshot, decision)
    assert said_of(RESTORE, decision) == expected


PODS = [
    pod("mdb-rs0-0", {"backup-agent": 4, "pmm-client": 50}),
    pod("mdb-rs0-hidden-0", {"backup-agent": 50, "pmm-client": 50}),
]


def after_a_change(key, witnessed=True, pods=PODS, **options):
    """A password changed five minutes ago."""
    new = users(**{key: b"new"})
    obj = backed_up(spec=TO_S3 | PMM2)
    if witnessed:
        before = snapshot_of(obj, *SECRETS, secret("users", new))
        obj = with_state("restore-guard", before, guard_decision(before))
    changed = internal(new, version="2", **written(new, 5))
    return snapshot_of(obj, *SECRETS, secret("users", new), changed, *pods, **options)


def restarted(decision):
    return sorted(container.ref for action in decision.actions for container in action.containers)


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("MONGODB_BACKUP_PASSWORD", ["mdb-rs0-hidden-0/backup-agent"]),
        ("MONGODB_CLUSTER_MONITOR_PASSWORD", ["mdb-rs0-0/pmm-client", "mdb-rs0-hidden-0/pmm-client"]),
        ("MONGODB_USER_ADMIN_PASSWORD", []),
    ],
)
def test_a_change_that_was_seen_names_exactly_the_older_containers(key, expected):
    assert restarted(guard_decision(after_a_change(key, settings={"restart_sidecars": True}))) == expected
    ungranted = guard_decision(after_a_change(key))
    assert said(ungranted, "Sidecar", "Write") == (["error SidecarCredentialStale"] if expected else [])
    assert ungranted.actions == []


def test_a_change_that_was_missed_is_only_a_warning_and_restarts_nothing():
    snapshot = after_a_change("MONGODB_BACKUP_PASSWORD", witnessed=False)
    decision = guard_decision(snapshot)
    assert said(decision, "Sidecar") == ["warning SidecarCredentialStale"]
    assert decision.actions == []


@pytest.mark.parametrize(
    ("key", "container", "reported_before", "expected"),
    [
        ("MONGODB_BACKUP_PASSWORD", "backup-agent", False, []),
        ("MONGODB_BACKUP_PASSWORD", "backup-agent", True, ["error SidecarCredentialStale"]),
        ("MONGODB_CLUSTER_ADMIN_PASSWORD", "logrotate", False, ["warning SidecarCredentialStale"]),
    ],
)
def test_a_fresh_write_excuses_only_a_sidecar_that_may_be_restarting(key, container, reported_before, expected):
    pods = [pod("mdb-rs0-0", {container: 50})]
    snapshot = after_a_change(key, pods=pods, settings={"restart_sidecars": True})
    if reported_before:
        obj = with_state("restore-guard", snapshot, guard_decision(snapshot))
    else:
        obj = (CLUSTER, snapshot.cluster.obj)
    new = users(**{key: b"new"})
    just_written = internal(new, version="3", **written(new, 0))
    later = snapshot_of(obj, *SECRETS, secret("users", new), just_written, *pods, settings={"restart_sidecars": True})
    decision = guard_decision(later)
    assert said(decision, "Sidecar") == expected
    assert decision.actions == []


@pytest.mark.parametrize("settings", [GRANTED, {"restart_sidecars": True}], ids=["with logins", "without"])
def test_the_containers_own_values_settle_it(settings):
    def answer(request):
        if isinstance(request, ReadAgents):
            return records()
        return [b"first-backup" if request.container.name == "backup-agent" else b"first-clusterMonitor"]

    snapshot = after_a_change("MONGODB_BACKUP_PASSWORD", witnessed=False, settings=settings)
    assert restarted(guard_decision(snapshot, answer)) == ["mdb-rs0-hidden-0/backup-agent"]


def test_without_the_right_to_list_pods_only_that_link_is_unchecked():
    decision = guard_decision(after_a_change("MONGODB_BACKUP_PASSWORD", forbidden=[POD]))
    assert decision.status == "Ready"
    assert {p.verdict for p in decision.proofs if p.link == "sidecars"} == {"untried"}


S3_SEEN, INTERNAL_SEEN = (("s3", "uid-s3.1"),), (("internal-mdb-users", "uid-inte.1"),)
RELOAD, RESYNC = ReloadStorage(S3_SEEN), ResyncBackups(S3_SEEN)
RESTART = RestartSidecars(INTERNAL_SEEN, containers=(running(PODS[1][1], "backup-agent"),))
GUARDS = {
    "a reload": (RELOAD, [backed_up(state="initializing")], None),
    "a reload in manual mode": (RELOAD, [backed_up({})], Code.WriteDeferred),
    "a reload for a Secret that has changed again": (RELOAD, [secret("s3", S3_KEYS, version="2")], Code.WriteDeferred),
    "a reload during a restore": (RELOAD, [RESTORING], Code.WriteDeferred),
    "a reload while paused": (RELOAD, [backed_up(spec=TO_S3 | {"pause": True})], Code.WriteDeferred),
    "a resync": (RESYNC, [], None),
    "a resync of a cluster that is not ready": (RESYNC, [backed_up(state="initializing")], Code.WriteDeferred),
    "a resync during another": (RESYNC, [backed_up(annotations={RESYNCING: "true"})], Code.WriteDeferred),
    "a restart": (RESTART, [], None),
    "a restart during a backup": (RESTART, [BACKING_UP], Code.WriteDeferred),
    "a restart during a rotation": (RESTART, [secret("users", users("next"))], Code.WriteDeferred),
    "a restart of one that has restarted": (
        RESTART,
        [pod("mdb-rs0-hidden-0", {"backup-agent": 1})],
        Code.WriteDeferred,
    ),
}


@pytest.mark.parametrize("case", GUARDS)
def test_the_guards(case):
    action, objects, *expected = GUARDS[case]
    assert_refused(refusal(snapshot_of(backed_up(), *SECRETS, *PODS, *objects, settings=GRANTED), action), *expected)


@pytest.mark.parametrize("action", [RELOAD, RESYNC, RESTART], ids=["a reload", "a resync", "a restart"])
def test_mode_auto_alone_allows_none_of_them(action):
    assert_refused(refusal(snapshot_of(backed_up(), *SECRETS, *PODS), action), Code.WriteDeferred)


def test_a_reload_is_repeated_with_pauses_and_not_without_end():
    brake, outcomes = Brake(), []
    for seconds in (0, 1, *range(10, 90, 10)):
        snapshot = snapshot_of(backed_up(), now=NOW + timedelta(seconds=seconds))
        if (finding := brake.refusal(snapshot, "restore-guard", RELOAD)) is None:
            brake.count(snapshot, "restore-guard", RELOAD)
        outcomes.append(finding and finding.code.name)
    assert outcomes == [None, "WriteDeferred", *[None] * 7, "WriteNotConverging"]
