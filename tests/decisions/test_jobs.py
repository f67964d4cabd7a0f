"""Backups and restores that fail, hang or never happen: the objects, and the findings that they get.

A row gives each finding as its severity, its code and the name of its object.
"""

import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.backups.sharing import other_writers
from psmdb_reconciler.catalog import load_functions
from psmdb_reconciler.engine.decide import decide
from psmdb_reconciler.model.buckets import Inventory, ListBackups, ReadHosts
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.buckets import Bucket
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE
from psmdb_reconciler.psmdb.objects import timestamp
from tests.support.memory import assert_names, cluster, internal, other, report_of, secret, snapshot_of, written
from tests.support.samples import KEY, KEY_SECRET, S3, S3_KEYS, TO_S3, users

# Schedules depend on the time of day, so the time is fixed: a Wednesday.
NOON = datetime(2026, 11, 25, 12, tzinfo=UTC)
HOUR, DAY = 60, 24 * 60
LEASE = "psmdb-mdb-backup-lock"


def before_noon(minutes):
    return timestamp(NOON - timedelta(minutes=minutes))


def on_s3(**settings):
    return {"type": "s3", "s3": S3 | settings}


def mdb(version="1.22.0", spec=None, state="ready", age=60 * DAY, name="mdb", status=None, metadata=None, **backup):
    spec = {"crVersion": version, "backup": TO_S3["backup"] | backup, **(spec or {})}
    kind, obj = cluster(spec, state=state, name=name, creationTimestamp=before_noon(age), **(metadata or {}))
    return kind, obj | {"status": obj["status"] | (status or {})}


def backup(state, minutes, name="b", storage="main", of="mdb", error="", took=0, **metadata):
    """It was made that many minutes ago and, unless it waits, started at once."""
    made = before_noon(minutes)
    status = {"state": state, "type": "logical", "error": error, "lastTransition": before_noon(minutes - took)}
    if state not in ("", "waiting"):
        status |= {"start": made, "pbmName": made}
    if state == "ready":
        status["completed"] = before_noon(minutes - took)
    spec = {"clusterName": of, "storageName": storage}
    return other(BACKUP, spec, status, name, uid=f"uid-{name}", creationTimestamp=made, **metadata)


def restore(state, minutes, name="r", begun=False, error="", took=0, **spec):
    """`minutes` of None stands for a manifest that is yet to be applied."""
    spec = {"clusterName": "mdb", "backupName": "b"} | spec
    if minutes is None:
        return other(RESTORE, spec, name=name)
    status = {"state": state, "error": error, "lastTransition": before_noon(minutes - took)}
    status |= {"pbmName": before_noon(minutes)} if begun else {}
    return other(RESTORE, spec, status, name, creationTimestamp=before_noon(minutes))


def written_on(data, days):
    """The metadata of a Secret whose keys were written that many days before."""
    (entry,) = written(data, 0)["managedFields"]
    return {"managedFields": [entry | {"time": before_noon(days * DAY)}]}


SECRETS = [secret("users", users(), **written_on(users(), 60)), internal(users(), **written_on(users(), 60))]
SECRETS += [secret("s3", S3_KEYS, **written_on(S3_KEYS, 60)), secret(KEY_SECRET, KEY, **written_on(KEY, 60))]
PAUSED = mdb(spec={"pause": True})


def at_noon(*objects, caller=Caller.DOCTOR, now=NOON, live=True, **options):
    snapshot = snapshot_of(mdb(), *SECRETS, *objects, now=now, caller=caller, **options)
    snapshot.source.live = live
    return snapshot


def decision(check, *objects, **options):
    """restore-guard's, with this check alone."""
    (function,) = load_functions("restore-guard")
    (chosen,) = (one for one in function.checks if one.id == check)
    return decide(function._replace(checks=(chosen,)), at_noon(*objects, **options))


def summary(findings):
    return sorted(f"{one.severity} {one.code.name} {one.object.partition('/')[2]}" for one in findings)


def found(check, *objects, **options):
    return summary(decision(check, *objects, **options).findings)


def only_finding(check, *objects, **options):
    (finding,) = decision(check, *objects, **options).findings
    return finding


FAILED_RESTORES = {
    "it succeeded": ([restore("ready", 10, begun=True)], []),
    "it failed before the agents began": ([restore("error", 10)], ["warning RestoreFailed r"]),
    "it failed after": ([restore("error", 10, begun=True)], ["error RestoreFailed r"]),
    "it was rejected": ([restore("rejected", 10)], ["warning RestoreFailed r"]),
    "it failed a month ago": ([restore("error", 30 * DAY)], ["warning RestoreFailed r"]),
    "a later one succeeded": ([restore("error", 10), restore("ready", 5, "a")], []),
    "a later one runs": ([restore("error", 10), restore("running", 5, "a")], []),
    "another is yet to be applied": ([restore("error", 10), restore("", None, "a")], []),
    "an earlier one succeeded": ([restore("error", 10), restore("ready", 20, "z")], ["warning RestoreFailed r"]),
    "two failed": ([restore("error", 10), restore("error", 20, "z")], ["warning RestoreFailed r"]),
    "it is another cluster's": ([restore("error", 10, clusterName="peer")], []),
    "it came an hour before its cluster": ([mdb(age=10), restore("error", 70)], ["warning RestoreFailed r"]),
    "it is of an earlier cluster of that name": ([mdb(age=10), restore("error", 71)], []),
    "backups are off": ([mdb(enabled=False), restore("error", 10)], ["warning RestoreFailed r"]),
}


@pytest.mark.parametrize("case", FAILED_RESTORES)
def test_a_failed_restore(case):
    objects, expected = FAILED_RESTORES[case]
    assert found("restore_failed", *objects) == expected


def test_a_failed_restore_quotes_no_unknown_word():
    finding = only_finding("restore_failed", restore("error", 10, error="access denied for key wJalrXUtnFEMI"))
    assert "access denied" in finding.message
    assert "wJalr" not in finding.message
    assert finding.command == "kubectl describe psmdb-restore r -n db"


def resyncing(status):
    kind, obj = mdb(status=status)
    obj["metadata"]["annotations"]["percona.com/resync-in-progress"] = "true"
    return kind, obj


def test_a_restore_behind_a_resync_that_never_ends_is_let_go_on():
    configured = resyncing({"backupConfigHash": "abc"})
    assert found("restore_stuck", configured, restore("", 4)) == []
    finding = only_finding("restore_stuck", configured, restore("", 5))
    assert finding.command == "kubectl annotate psmdb mdb percona.com/resync-in-progress- -n db"


def test_not_while_the_agents_have_no_storage_and_would_take_the_source_for_theirs():
    assert only_finding("restore_stuck", resyncing({}), restore("", HOUR)).command.startswith("kubectl delete")


def test_a_restore_whose_backup_the_agents_had_not_listed_is_to_be_made_again():
    error = "failed to validate backup: validate backup in metadata: get backup meta: not found"
    finding = only_finding("restore_failed", restore("error", 10, error=error))
    assert "The agents had not listed its backup" in finding.advice
    assert finding.command == "kubectl delete psmdb-restore r -n db"
    assert (
        "data may be missing" in only_finding("restore_failed", restore("error", 10, error=error, begun=True)).message
    )


def not_checked(check, *objects):
    proofs = decision(check, backup("ready", 10), *objects).proofs
    return [proof.detail for proof in proofs if proof.verdict == "untried"]


def test_restores_past_the_limit_are_not_called_fit():
    restores = [restore("", 1, f"r{number}") for number in range(6)]
    assert not_checked("restore_will_not_fit", *restores[:5]) == []
    assert not_checked("restore_will_not_fit", *restores) == ["only 5 of 6 Restores were judged"]


def test_tasks_past_the_limit_are_not_called_punctual():
    tasks = [task("@daily", name=f"t{number}") for number in range(21)]
    assert not_checked("backup_overdue", mdb(tasks=tasks[:20])) == []
    assert not_checked("backup_overdue", mdb(tasks=tasks)) == ["only 20 of 21 tasks were judged"]


STUCK = ["warning BackupStuck b"]
STUCK_BACKUPS = {
    "requested for 29 minutes": ([backup("requested", 29)], []),
    "requested for 30": ([backup("requested", 30)], STUCK),
    "waiting for 29 minutes": ([backup("waiting", 29)], []),
    "waiting for 30": ([backup("waiting", 30)], STUCK),
    "with no state for 30": ([backup("", 30)], STUCK),
    "running for almost a day": ([backup("running", DAY - 1)], []),
    "running for a day": ([backup("running", DAY)], STUCK),
    "canceling for almost a day": ([backup("canceling", DAY - 1)], []),
    "canceling for a day": ([backup("canceling", DAY)], STUCK),
    "it has ended": ([backup(state, 9 * DAY, state) for state in ("ready", "error", "rejected", "canceled")], []),
    "waiting behind one that runs": ([backup("waiting", 90), backup("running", 80, "c")], []),
    "waiting behind one that is canceling": ([backup("waiting", 90), backup("canceling", 80, "c")], []),
    "behind one that ended 29 minutes ago": ([backup("waiting", 90), backup("ready", 99, "c", took=70)], []),
    "behind one that ended 30 minutes ago": ([backup("waiting", 90), backup("ready", 99, "c", took=69)], STUCK),
    "behind a restore": ([backup("waiting", 90), restore("running", 99)], []),
    "behind a restore that has just ended": ([backup("waiting", 90), restore("ready", 99, took=70)], []),
    "waiting for a paused cluster": ([PAUSED, backup("waiting", 90)], []),
    "the head of a queue": ([backup("waiting", 80, "a"), backup("waiting", 90)], STUCK),
    "another cluster's": ([backup("requested", 90, of="peer")], []),
}


@pytest.mark.parametrize("case", STUCK_BACKUPS)
def test_a_stuck_backup(case):
    objects, expected = STUCK_BACKUPS[case]
    assert found("backup_stuck", *objects) == expected


STEPS = {
    "it occupies the agents": ([backup("requested", 90)], "kubectl delete psmdb-backup b -n db"),
    "its deletion hangs": (
        [backup("requested", 90, deletionTimestamp=before_noon(60))],
        """kubectl patch psmdb-backup b --type=merge -p '{"metadata":{"finalizers":null}}' -n db""",
    ),
    "nothing is ahead of it": ([backup("waiting", 90)], f"kubectl delete lease {LEASE} --ignore-not-found -n db"),
    "the cluster is not ready": ([mdb(state="initializing"), backup("waiting", 90)], ""),
}


@pytest.mark.parametrize("case", STEPS)
def test_the_step_for_a_stuck_backup(case):
    objects, command = STEPS[case]
    assert only_finding("backup_stuck", *objects).command == command


STUCK_RESTORES = {
    "requested for 59 minutes": (restore("requested", 59), []),
    "requested for an hour": (restore("requested", HOUR), ["error RestoreStuck r"]),
    "waiting for 59 minutes": (restore("waiting", 59), []),
    "waiting for an hour": (restore("waiting", HOUR), ["error RestoreStuck r"]),
    "with no state for an hour": (restore("", HOUR), ["error RestoreStuck r"]),
    "running for almost a day": (restore("running", DAY - 1, begun=True), []),
    "running for a day": (restore("running", DAY, begun=True), ["error RestoreStuck r"]),
    "it has succeeded": (restore("ready", 9 * DAY), []),
    "it has failed": (restore("error", 9 * DAY), []),
    "it is yet to be applied": (restore("", None), []),
}


@pytest.mark.parametrize("case", STUCK_RESTORES)
def test_a_stuck_restore(case):
    job, expected = STUCK_RESTORES[case]
    assert found("restore_stuck", job) == expected


@pytest.mark.parametrize("minutes", [1, 9 * DAY])
def test_a_restore_that_went_back_to_waiting_is_named_at_once_and_only_once(minutes):
    stranded = restore("waiting", minutes, begun=True)
    finding = only_finding("restore_stranded", stranded)
    assert summary([finding]) == ["error RestoreStuck r"]
    assert finding.command.startswith("psmdb-reconciler recover mdb")
    assert found("restore_stuck", stranded) == []


@pytest.mark.parametrize(("check", "job"), [("backup_stuck", backup), ("restore_stuck", restore)])
def test_a_functions_finding_stays_the_same_as_time_passes(check, job):
    now, later = (
        only_finding(check, job("requested", 90), caller=Caller.FUNCTION, now=NOON + timedelta(days=days))
        for days in (0, 3)
    )
    assert now == later


@pytest.mark.parametrize(("check", "job"), [("backup_stuck", backup), ("restore_stuck", restore)])
def test_an_unknown_state_is_not_quoted(check, job):
    assert "hunter2" not in only_finding(check, job("hunter2", 90)).message


def task(schedule, **fields):
    return {"name": "daily", "enabled": True, "schedule": schedule, "storageName": "main"} | fields


def scheduled(schedule, **options):
    return mdb(tasks=[task(schedule)], **options)


def tasks_written(minutes):
    fields = {"f:spec": {"f:backup": {"f:tasks": {}}}}
    return {"managedFields": [{"manager": "kubectl", "time": before_noon(minutes), "fieldsV1": fields}]}


OVERDUE = ["warning BackupOverdue mdb"]
AT_ELEVEN = scheduled("0 11 * * *")
TWO_STORAGES = {"main": on_s3(), "second": on_s3(prefix="second")}
BY_THE_TASK = {"labels": {"percona.com/backup-ancestor": "daily"}}
SCHEDULES = {
    "a run was missed 59 minutes ago": ([scheduled("1 11 * * *"), backup("ready", DAY + 59)], []),
    "an hour ago": ([AT_ELEVEN, backup("ready", DAY + HOUR)], OVERDUE),
    "a run was missed, but no whole interval has passed": ([scheduled("0 1 * * *"), backup("ready", 20 * HOUR)], []),
    "an interval, 59 minutes late": ([scheduled("@every 6h"), backup("ready", 7 * HOUR - 1)], []),
    "an interval, an hour late": ([scheduled("@every 6h"), backup("ready", 7 * HOUR)], OVERDUE),
    "weekly, after six days": ([scheduled("@weekly"), backup("ready", 6 * DAY)], []),
    "weekly, after eight": ([scheduled("@weekly"), backup("ready", 8 * DAY)], OVERDUE),
    "the morning's runs were missed": ([scheduled("0 9,10 * * *"), backup("ready", 20 * HOUR)], OVERDUE),
    "they have yet to come in its time zone": (
        [scheduled("CRON_TZ=America/New_York 0 9,10 * * *"), backup("ready", 20 * HOUR)],
        [],
    ),
    "a time zone, and days late": ([scheduled("CRON_TZ=Asia/Tokyo 0 11 * * *"), backup("ready", 3 * DAY)], OVERDUE),
    "only failures since": ([AT_ELEVEN, backup("ready", 3 * DAY), backup("error", HOUR, "c")], OVERDUE),
    "one is running": ([AT_ELEVEN, backup("ready", 3 * DAY), backup("running", 5, "c")], []),
    "one is queued": ([AT_ELEVEN, backup("ready", 3 * DAY), backup("waiting", 5, "c")], []),
    "one was taken by hand": ([AT_ELEVEN, backup("ready", 3 * DAY, **BY_THE_TASK), backup("ready", 5, "c")], []),
    "but to another storage": (
        [scheduled("0 11 * * *", storages=TWO_STORAGES), backup("ready", 5, storage="second")],
        OVERDUE,
    ),
    "it has never run": ([AT_ELEVEN], OVERDUE),
    "the cluster is new": ([scheduled("0 11 * * *", age=3 * HOUR)], []),
    "the task is new": ([scheduled("0 11 * * *", metadata=tasks_written(3 * HOUR))], []),
    "the task was only edited": (
        [scheduled("0 11 * * *", metadata=tasks_written(3 * HOUR)), backup("ready", 3 * DAY, **BY_THE_TASK)],
        OVERDUE,
    ),
    "two tasks for one storage": ([mdb(tasks=[task("@daily"), task("@hourly", name="hourly")])], OVERDUE),
    "the task is off": ([mdb(tasks=[task("@daily", enabled=False)])], []),
    "backups are off": ([scheduled("@daily", enabled=False)], []),
    "the cluster is paused": ([scheduled("@daily", spec={"pause": True})], []),
    "or unmanaged": ([scheduled("@daily", spec={"unmanaged": True})], []),
    "no schedule that can be read": ([scheduled("each night")], []),
    "a day that never comes": ([scheduled("0 0 31 2 *")], []),
    "an unknown time zone": ([scheduled("TZ=No/Where 0 11 * * *")], []),
}


@pytest.mark.parametrize("case", SCHEDULES)
def test_an_overdue_schedule(case):
    objects, expected = SCHEDULES[case]
    assert found("backup_overdue", *objects) == expected


def test_no_backup_is_suggested_to_a_storage_that_the_spec_lacks():
    assert only_finding("backup_overdue", mdb(tasks=[task("@daily", storageName="typo")])).command == ""


@pytest.mark.parametrize("check", ["backup_overdue", "never_backed_up"])
def test_no_backup_is_advised_beside_a_restore(check):
    restoring = other(RESTORE, {"clusterName": "mdb"}, {"state": "running"})
    finding = only_finding(check, mdb(tasks=[task("@daily")]), restoring)
    assert (finding.command, "Restore/it" in finding.advice) == ("", True)


NEVER = ["warning NeverBackedUp mdb"]
FIRST_BACKUPS = {
    "the cluster is almost a day old": ([mdb(age=DAY - 1)], []),
    "a day old": ([mdb(age=DAY)], NEVER),
    "one has succeeded": ([backup("ready", 50 * DAY)], []),
    "one is running": ([backup("running", 5)], []),
    "one is queued": ([backup("waiting", 5)], []),
    "one has failed": ([backup("error", 5)], NEVER),
    "only a neighbour has one": ([backup("ready", 5, of="peer")], NEVER),
    "there is no storage": ([mdb(storages={})], []),
    "backups are off": ([mdb(enabled=False)], []),
    "the cluster is paused": ([PAUSED], []),
}


@pytest.mark.parametrize("case", FIRST_BACKUPS)
def test_a_cluster_that_was_never_backed_up(case):
    objects, expected = FIRST_BACKUPS[case]
    assert found("never_backed_up", *objects) == expected


@pytest.mark.parametrize(("check", "expected"), [("never_backed_up", NEVER), ("backup_overdue", OVERDUE)])
def test_a_dump_is_judged_only_where_it_has_backups(check, expected):
    assert found(check, AT_ELEVEN, live=False) == []
    assert found(check, AT_ELEVEN, backup("error", 5), live=False) == expected


def test_the_first_backup_is_suggested_to_the_main_storage():
    storages = {"first": on_s3(), "second": on_s3(prefix="second") | {"main": True}}
    _, manifest, *rest = shlex.split(only_finding("never_backed_up", mdb(storages=storages)).command)
    assert json.loads(manifest)["spec"] == {"clusterName": "mdb", "storageName": "second"}
    assert rest == ["|", "kubectl", "create", "-f", "-", "-n", "db"]


@pytest.mark.parametrize(
    ("check", "objects", "minutes"),
    [
        ("backup_stuck", [backup("requested", 10)], 20),
        ("restore_stuck", [restore("requested", 10)], 50),
        ("backup_overdue", [AT_ELEVEN, backup("ready", HOUR)], DAY),
        ("never_backed_up", [mdb(age=HOUR)], 23 * HOUR),
    ],
)
def test_a_function_looks_again_when_its_patience_ends(check, objects, minutes):
    assert decision(check, *objects, caller=Caller.FUNCTION).call_at == [NOON + timedelta(minutes=minutes)]


def with_agent(version, tag, reported=None, **options):
    image = f"percona/percona-backup-mongodb:{tag}"
    status = {"backupImage": image, "backupVersion": reported} if reported else {}
    return mdb(version, image=image, status=status, **options)


MISMATCH = ["warning BackupAgentMismatch mdb"]
AGENTS = {
    "the release's own": (with_agent("1.20.1", "2.9.1"), None, []),
    "another patch of it": (with_agent("1.20.1", "2.9.0"), None, []),
    "an older one": (with_agent("1.20.1", "2.8.0"), None, MISMATCH),
    "a newer one": (with_agent("1.20.1", "2.10.0"), None, MISMATCH),
    "the crVersion's, under a newer operator": (with_agent("1.20.1", "2.9.1"), (1, 22), []),
    "that operator's": (with_agent("1.20.1", "2.12.0"), (1, 22), []),
    "newer than that operator's": (with_agent("1.20.1", "2.13.0"), (1, 22), MISMATCH),
    "an operator that is not known": (with_agent("1.99.0", "2.40.0"), None, []),
    "no version is known": (with_agent("", "2.5.0"), None, []),
    "a tag that is no version": (with_agent("1.20.1", "latest"), None, []),
    "a mirror's own numbers": (with_agent("1.20.1", "7.1.0"), None, []),
    "which the operator has read": (with_agent("1.20.1", "7.1.0", "2.5.0"), None, MISMATCH),
    "a tag that the operator contradicts": (with_agent("1.20.1", "2.5.0", "2.9.1"), None, []),
    "the operator has read only the former image": (
        mdb("1.20.1", image="agent:2.9.1", status={"backupImage": "agent:2.5.0", "backupVersion": "2.5.0"}),
        None,
        [],
    ),
    "backups are off": (with_agent("1.20.1", "2.5.0", enabled=False), None, []),
}


@pytest.mark.parametrize("case", AGENTS)
def test_the_agents_version(case):
    obj, operator, expected = AGENTS[case]
    assert found("agent_unsuited", obj, settings={"operator_version": operator}) == expected


def peer(storage, spec=None, **options):
    return mdb(name="peer", spec={"secrets": {"users": "b"}} | (spec or {}), storages={"theirs": storage}, **options)


SHARED = ["warning SharedBackupPath mdb"]
PREFIXED = mdb(storages={"main": on_s3(prefix="shop")})
PATHS = {
    "one bucket, and no prefix": ([peer(on_s3())], SHARED),
    "one prefix": ([PREFIXED, peer(on_s3(prefix="shop"))], SHARED),
    "with slashes around it": ([PREFIXED, peer(on_s3(prefix="/shop/"))], SHARED),
    "or in the bucket's name": ([PREFIXED, peer(on_s3(bucket="backups/shop"))], SHARED),
    "under another type of storage": ([peer({"type": "minio", "minio": S3})], SHARED),
    "another prefix": ([PREFIXED, peer(on_s3(prefix="shop-2"))], []),
    "another bucket": ([peer(on_s3(bucket="others"))], []),
    "another server": ([peer(on_s3(endpointUrl="http://127.0.0.1:2"))], []),
    "the neighbour takes no backups": ([peer(on_s3(), enabled=False)], []),
    "the neighbour is an unmanaged site": ([peer(on_s3(), {"unmanaged": True})], []),
    "two storages of one cluster": ([mdb(storages={"main": on_s3(), "second": on_s3()})], []),
}


@pytest.mark.parametrize("case", PATHS)
def test_a_bucket_and_prefix_that_a_neighbour_names_too(case):
    objects, expected = PATHS[case]
    findings = decision("backup_path_shared", *objects).findings
    assert summary(findings) == expected
    assert all("db/peer" in finding.message for finding in findings)


WRITERS = {
    "another cluster's pod": (10, ("peer-rs0-0.peer-rs0.db.svc.cluster.local:27017",), SHARED),
    "a namesake's, in another namespace": (10, ("mdb-rs0-0.mdb-rs0.staging.svc.cluster.local:27017",), SHARED),
    "our own pod": (10, ("mdb-rs0-0.mdb-rs0.db.svc.cluster.local:27017",), []),
    "a host that is no Service's": (10, ("mongo.example.com:27017",), []),
    "before this cluster was made": (61 * DAY, ("peer-rs0-0.peer-rs0.db.svc.cluster.local:27017",), []),
    "its description cannot be read": (10, Unreachable("timed out"), []),
}


@pytest.mark.parametrize("case", WRITERS)
def test_who_took_a_backup_that_has_no_object_here(case):
    minutes, hosts, expected = WRITERS[case]
    bucket, stranger = Bucket("s3", "backups"), before_noon(minutes)
    answers = {ListBackups(bucket): Inventory((stranger, before_noon(5)), ()), ReadHosts(bucket, stranger): hosts}
    snapshot = at_noon(backup("ready", 5), answers=answers)
    assert summary(other_writers(snapshot, snapshot.backups[0], bucket)) == expected


PREDATES = ["error BackupPredatesPasswords r"]
RENAMING = {"namespaces": ["shop.orders"], "nsFrom": "shop.orders", "nsTo": "shop.copy"}
SELECTIONS = {
    "everything": (None, PREDATES),
    "some collections": ({"namespaces": ["shop.*"]}, []),
    "with their users": ({"namespaces": ["shop.*"], "withUsersAndRoles": True}, PREDATES),
    "under another name": ({"nsFrom": "shop.orders", "nsTo": "shop.copy"}, []),
    "under another name, with users asked for": (RENAMING | {"withUsersAndRoles": True}, []),
}


@pytest.mark.parametrize("case", SELECTIONS)
def test_only_a_restore_that_replaces_users_needs_the_backups_passwords(case):
    selective, expected = SELECTIONS[case]
    rotated = internal(users(), **written_on(users(), 1))
    objects = [rotated, backup("ready", 2 * DAY), restore("", None, selective=selective)]
    assert found("restore_will_not_fit", *objects) == expected


NOT_NOW = ["error BackupNotRestorable r"]
BESIDE_A_BACKUP = {
    "requested": ([backup("requested", 5, "c")], NOT_NOW),
    "running": ([backup("running", 5, "c")], NOT_NOW),
    "canceling": ([backup("canceling", 5, "c")], NOT_NOW),
    "the one to restore, which is named once": ([backup("running", 5)], NOT_NOW),
    "canceled": ([backup("canceled", 5, "c")], []),
    "waiting": ([backup("waiting", 5, "c")], []),
    "another cluster's": ([backup("running", 5, "c", of="peer")], []),
    "under an operator that waits for it": ([mdb("1.23.0"), backup("running", 5, "c")], []),
    "once the restore has begun": ([backup("running", 5, "c"), restore("running", 9, begun=True)], []),
}


@pytest.mark.parametrize("case", BESIDE_A_BACKUP)
def test_a_restore_beside_a_backup(case):
    objects, expected = BESIDE_A_BACKUP[case]
    assert found("restore_will_not_fit", backup("ready", DAY), restore("", None), *objects) == expected


def faults_in_a_dump(*objects):
    """All that doctor reports, but for what is only information."""
    findings = (finding for _, finding in report_of(at_noon(*objects, live=False)).findings)
    return [finding for finding in findings if finding.severity != "info"]


ON_GCS = {"main": {"type": "gcs", "gcs": {"bucket": "backups", "credentialsSecret": "gcs"}}}
GCS_KEY = secret("gcs", {"GCS_CLIENT_EMAIL": b"agent@example.com", "GCS_PRIVATE_KEY": b"key"})


@pytest.mark.parametrize(
    ("objects", "versions"),
    [
        ([with_agent("1.17.0", "2.6.0")], ("2.6", "2.5")),
        ([with_agent("1.21.0", "2.9.1", storages=ON_GCS), GCS_KEY], ("2.9", "2.11")),
    ],
    ids=["too new", "too old for a GCS storage"],
)
def test_doctor_points_at_the_image_of_an_unsuited_agent(objects, versions):
    (finding,) = faults_in_a_dump(*objects)
    assert summary([finding]) == MISMATCH
    assert finding.fields[0][-2:] == ("backup", "image")
    assert_names(finding.message, versions)


def test_doctor_names_the_backup_that_has_held_up_a_queue_for_weeks():
    queue = [backup("ready", 24 * DAY, "first"), backup("requested", 23 * DAY, "second")]
    queue += [backup("waiting", 22 * DAY, "third"), backup("waiting", 21 * DAY, "fourth")]
    (finding,) = faults_in_a_dump(scheduled("0 1 * * *", version="1.20.1"), *queue)
    assert summary([finding]) == ["warning BackupStuck second"]
    assert "23 days" in finding.message


def test_doctor_quotes_a_failed_restore_beside_a_ready_cluster():
    error = "failed to validate backup: validate backup in metadata: get backup meta: not found"
    (finding,) = faults_in_a_dump(mdb("1.21.1"), backup("ready", 2 * DAY), restore("error", DAY, error=error))
    assert summary([finding]) == ["warning RestoreFailed r"]
    assert error in finding.message


def test_doctor_names_the_lease_that_made_a_backup_fail():
    error = f'acquire backup lock: create lease: leases.coordination.k8s.io "{LEASE}" already exists'
    (finding,) = faults_in_a_dump(backup("ready", 2 * DAY, "a"), backup("error", DAY, error=error))
    assert summary([finding]) == ["warning BackupFailed b"]
    assert LEASE in finding.message
    assert finding.command == f"kubectl delete lease {LEASE} -n db"


def test_doctor_holds_back_a_restore_while_a_backup_runs():
    jobs = [backup("ready", DAY), backup("running", 5, "c"), restore("", None, selective={"namespaces": ["shop.*"]})]
    (finding,) = faults_in_a_dump(*jobs)
    assert summary([finding]) == NOT_NOW
    assert "Backup/c" in finding.message
