"""What the report's timeline and audit table make of a cluster's objects."""

from datetime import timedelta

import pytest

from psmdb_reconciler.applications.ca_change import CLIENTS_TRUST, ClientsTrust
from psmdb_reconciler.kept.generations import Generations, Part
from psmdb_reconciler.model.checks import Decision
from psmdb_reconciler.model.findings import Code, blocked, warning
from psmdb_reconciler.passwords.entries import BACKUP_OF
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE, SECRET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, PREFIX, RECONCILER
from psmdb_reconciler.report import audit_passwords
from psmdb_reconciler.report.audit import audit_of
from psmdb_reconciler.report.drawing import drawing_of
from psmdb_reconciler.report.timeline import timeline_of
from psmdb_reconciler.rotation.record import Rotation, Rotations
from psmdb_reconciler.rotation.values import RotationValues
from tests.support.memory import NOW, ago, cluster, other, pods, secret, snapshot_of, with_state, written
from tests.support.pairs import BLUE, GREEN, binding, declaring, passwords, revision
from tests.support.samples import INTERNAL, S3_KEYS, TO_S3, tls_data, users

FIRST, SECOND, THIRD = users("first"), users("second"), users("third")
MONITOR = "MONGODB_CLUSTER_MONITOR_PASSWORD"
SSL = tls_data(age=timedelta(days=65))


def at(minutes):
    return NOW - timedelta(minutes=minutes)


def in_use(data, minutes):
    return secret(INTERNAL, data, **written(data, minutes))


def kept(*periods):
    """Each is the values, and how many minutes ago they came, were last seen, and were found replaced."""
    generations = Generations()
    for values, since, through, until in periods:
        times = {"since": at(since), "through": at(through), "until": until and at(until)}
        generations = generations.adding(Part.PASSWORDS, values, **times)
    return secret("mdb-reconciler-generations", generations.data)


def backup(minutes, name="nightly", state="ready", lasted=1, **status):
    times = {"start": ago(minutes + lasted), "completed": ago(minutes)}
    return other(BACKUP, {"clusterName": "mdb"}, {"state": state, **times, **status}, name)


def restore(minutes, state="ready", **spec):
    spec = {"clusterName": "mdb", "backupName": "nightly", **spec}
    return other(RESTORE, spec, {"state": state, "completed": ago(minutes)})


def timeline(*objects, findings=(), **options):
    return timeline_of(snapshot_of(cluster(TO_S3), *objects, **options), findings)


def events(kind, *objects, **options):
    return [event for event in timeline(*objects, **options).events if event.kind == kind]


TWO = kept((FIRST, 900, 500, 290), (SECOND, 300, 100, None))
PASSWORDS_OF_A_BACKUP = {
    "an earlier generation": ([TWO, in_use(SECOND, 300), backup(600)], ["1"]),
    "the present generation": ([TWO, in_use(SECOND, 300), backup(200)], ["2"]),
    "newer than the functions' last look": ([TWO, in_use(SECOND, 300), backup(50)], ["2"]),
    "between two looks, when others may have come and gone": ([TWO, in_use(SECOND, 300), backup(400)], []),
    "older than all that is kept": ([TWO, in_use(SECOND, 300), backup(1000)], []),
    "a change while it ran": ([TWO, in_use(SECOND, 300), backup(250, lasted=300)], ["1", "2"]),
    "after a change that no function has seen": ([TWO, in_use(THIRD, 60), backup(30)], ["present"]),
    "before a change that no function has seen": ([TWO, in_use(THIRD, 60), backup(80)], []),
    "nothing kept, and newer than the passwords": ([in_use(FIRST, 300), backup(200)], ["present"]),
    "nothing kept, and older than the passwords": ([in_use(FIRST, 300), backup(400)], []),
    "nothing kept, and begun before the passwords": ([in_use(FIRST, 300), backup(250, lasted=100)], []),
    "an internal Secret with no times": ([secret(INTERNAL, FIRST), backup(200)], []),
    "a backup that failed": ([TWO, in_use(SECOND, 300), backup(200, state="error")], []),
}


@pytest.mark.parametrize(("objects", "expected"), PASSWORDS_OF_A_BACKUP.values(), ids=PASSWORDS_OF_A_BACKUP)
def test_a_backup_has_a_generation_only_where_that_is_known(objects, expected):
    (event,) = events("backup", *objects)
    assert list(event.generations) == expected


def recovered(minutes):
    marks = {"labels": {MANAGED_BY: RECONCILER}, "annotations": {BACKUP_OF: "mdb"}}
    return secret("mdb-recovery-0123456789", {}, creationTimestamp=ago(minutes), **marks)


def changing_to(values):
    return [kept((FIRST, 900, 500, 290), (SECOND, 300, 200, 100), (values, 100, 50, None)), in_use(values, 100)]


AFTER_A_RESTORE = {
    "of other passwords": ([restore(150)], []),
    "of the passwords in use": ([restore(150, backupName="recent")], ["2"]),
    "of a backup that is not known": ([restore(150, backupName="gone")], []),
    "that never began": ([restore(150, "rejected")], ["2"]),
    "that came after the backup": ([restore(20)], ["2"]),
    "and a recovery": ([restore(150), recovered(149)], ["2"]),
    "and a recovery that came too late": ([restore(150), recovered(20)], []),
    "and the recovery of an earlier one": ([restore(150), recovered(180)], []),
    "and a change of all passwords": ([restore(150), *changing_to(THIRD)], ["3"]),
    "and a change of one password": ([restore(150), *changing_to(SECOND | {MONITOR: b"another"})], []),
}


@pytest.mark.parametrize(("objects", "expected"), AFTER_A_RESTORE.values(), ids=AFTER_A_RESTORE)
def test_after_a_restore_mongodb_may_have_other_passwords_than_the_record(objects, expected):
    backups = backup(600), backup(200, "recent"), backup(50, "last")
    assert list(events("backup", TWO, in_use(SECOND, 300), *backups, *objects)[-1].generations) == expected


def test_a_backup_has_no_generation_where_a_restore_may_be_hidden():
    (event,) = events("backup", TWO, in_use(SECOND, 300), backup(200), forbidden=[RESTORE])
    assert list(event.generations) == []


def test_in_a_lock_out_a_backup_from_after_the_last_login_has_no_generation():
    snapshot = snapshot_of(cluster(TO_S3), TWO, in_use(SECOND, 300), backup(200), backup(50, "last"))
    backups = [event for event in timeline_of(snapshot, (), at(100)).events if event.kind == "backup"]
    assert [list(event.generations) for event in backups] == [["2"], []]


def test_without_the_internal_secret_no_generation_is_known_to_differ():
    assert [era.in_use for era in timeline(TWO).generations] == [None, None]


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        (SECOND, [("1", False, at(300)), ("2", True, None)]),
        (THIRD, [("1", False, at(300)), ("2", False, at(60)), ("present", True, None)]),
        (FIRST, [("1", True, at(300)), ("2", False, at(60)), ("present", True, None)]),
    ],
)
def test_a_generation_is_in_use_by_its_values_and_ends_when_the_next_begins(present, expected):
    eras = timeline(TWO, in_use(present, 60)).generations
    assert [(era.id, era.in_use, era.until) for era in eras] == expected


def test_what_the_bucket_shows_overrules_the_operators_word_and_the_times():
    objects = TWO, in_use(SECOND, 300), backup(200, latestRestorableTime=ago(10))
    ref = "PerconaServerMongoDBBackup/nightly"
    (damaged,) = events("backup", *objects, findings=[blocked(Code.BackupDamaged, ref, "")])
    (with_others,) = events("backup", *objects, findings=[warning(Code.BackupPredatesPasswords, ref, "")])
    assert damaged.outcome == "failed"
    assert list(timeline(*objects, findings=[blocked(Code.BackupDamaged, ref, "")]).point_in_time) == []
    assert list(with_others.generations) == []


def test_the_point_in_time_window_has_the_gaps_that_the_backups_show():
    reaches = {"a": (900, 700), "b": (750, 600), "c": (500, 510), "d": (300, 10)}
    backups = [backup(taken, name, latestRestorableTime=ago(end)) for name, (taken, end) in reaches.items()]
    failed = backup(400, "e", "error", latestRestorableTime=ago(200))
    windows = timeline(*backups, failed).point_in_time
    assert [(window.since, window.until) for window in windows] == [(at(900), at(600)), (at(300), at(10))]


@pytest.mark.parametrize(
    ("job", "outcome", "expected"),
    [
        (restore(100), "succeeded", ["1"]),
        (restore(100, pitr={"type": "latest"}), "succeeded", []),
        (restore(100, selective={"namespaces": ["shop.orders"]}), "succeeded", []),
        (restore(700), "succeeded", []),
        (restore(100, "rejected"), "failed", []),
        (restore(100, "running"), "under way", []),
    ],
)
def test_a_restore_has_the_passwords_that_it_brought_back(job, outcome, expected):
    (event,) = events("restore", TWO, in_use(SECOND, 300), backup(600), job)
    assert event.outcome == outcome
    assert list(event.generations) == expected


def test_a_restore_does_not_take_the_passwords_of_a_later_backup_with_the_same_name():
    found = timeline(TWO, in_use(SECOND, 300), restore(700), recovered(690), backup(600)).events
    generations = {event.kind: list(event.generations) for event in found}
    assert (generations["backup"], generations["restore"]) == (["1"], [])


def test_only_a_ready_backup_that_stays_has_succeeded():
    kind, leaving = backup(40, "leaving")
    leaving["metadata"]["deletionTimestamp"] = ago(1)
    backups = backup(70, "a", "error"), backup(60, "b", "running"), backup(50, "c"), (kind, leaving)
    assert [event.outcome for event in events("backup", *backups)] == ["failed", "under way", "succeeded", "unproven"]


def test_a_ca_that_was_swapped_in_one_step_is_a_failure_and_without_tls_there_is_no_ca():
    note = CLIENTS_TRUST.set_to(ClientsTrust(authorities=("a",), swapped_at=at(30)))
    ssl = secret("mdb-ssl", SSL)
    swapped = with_state("tls", snapshot_of(cluster(), ssl), Decision(notes=[note]))
    assert [event.outcome for event in events("ca", ssl, swapped)] == ["unproven", "failed"]
    assert events("ca", ssl, cluster({"tls": {"mode": "disabled"}})) == []


def rotation_secret(old, new, record=None, **times):
    """`times` are those of the last rotation, in minutes ago."""
    current = Rotation(id="r", by="command", requested_at=at(400), **{name: at(value) for name, value in times.items()})
    stored = Rotations(uid="uid-mdb", current=current, **record or {})
    annotations = {PREFIX + "rotation": stored.to_text()}
    return secret("mdb-reconciler-rotation", RotationValues(old, new).data, annotations=annotations)


WRITTEN = {"kept_at": 302, "written_at": 301}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (WRITTEN | {"proven_at": 295}, ["succeeded"]),
        (WRITTEN | {"unverified_at": 295}, ["unproven"]),
        (WRITTEN | {"proven_at": 280, "failed_at": 290}, ["failed"]),
        (WRITTEN, ["under way"]),
        ({"kept_at": 391, "written_at": 390, "proven_at": 385}, ["succeeded", "unproven"]),
    ],
)
def test_only_a_proven_rotation_has_succeeded_and_each_change_is_one_event(times, expected):
    found = events("rotation", TWO, in_use(SECOND, 300), rotation_secret(FIRST, SECOND, **times))
    assert [event.outcome for event in found] == expected


def test_a_generation_that_repeats_the_one_before_is_no_change():
    again = kept((FIRST, 900, 800, 600), (FIRST, 600, 500, 300), (SECOND, 300, 100, None))
    assert [event.at for event in events("rotation", again, in_use(SECOND, 300))] == [at(300)]


def item(name, *objects, asks=None, spec=None):
    audit = audit_of(snapshot_of(cluster(spec, asks), *objects))
    assert list(audit.not_checked) == []
    return next(item for item in audit.items if item.name == name)


ONLY_MONITOR = FIRST | {MONITOR: b"another"}
PROVEN = WRITTEN | {"proven_at": 295}
EARLIER = {"earlier_completed": True}
PROVEN_CHANGES = {
    "a proven rotation": (SECOND, rotation_secret(FIRST, SECOND, **PROVEN), at(295)),
    "an unverified one": (SECOND, rotation_secret(FIRST, SECOND, {"proven_at": at(900)}, **WRITTEN), None),
    "a change by hand since": (THIRD, rotation_secret(FIRST, SECOND, **PROVEN), None),
    "a delivery of another password": (ONLY_MONITOR, rotation_secret(FIRST, ONLY_MONITOR, **PROVEN), None),
    "a later request": (SECOND, rotation_secret(FIRST, SECOND, EARLIER | {"proven_at": at(295)}), at(295)),
    "a proof from before the value": (SECOND, rotation_secret(FIRST, SECOND, EARLIER | {"proven_at": at(900)}), None),
}


@pytest.mark.parametrize(("present", "record", "expected"), PROVEN_CHANGES.values(), ids=PROVEN_CHANGES)
def test_a_proven_change_is_one_to_the_present_value(present, record, expected):
    assert item("system user userAdmin", in_use(present, 300), record).proven_change_at == expected


@pytest.mark.parametrize(
    ("published", "written_ago", "expected"), [(GREEN, 400, at(295)), (GREEN, 100, None), (BLUE, 400, None)]
)
def test_an_applications_proven_change_is_one_to_its_published_password(published, written_ago, expected):
    proven = Rotation(
        id="r", by="command", requested_at=at(410), proven_at=at(295), application="orders", to_user=GREEN
    )
    record = rotation_secret({}, {}, {"applications": (proven,)})
    both = passwords(b"blue", b"green", **written([BLUE, GREEN], written_ago))
    audit = audit_of(snapshot_of(declaring(), both, binding(revision(1, written_ago, published)), record))
    (row,) = (item for item in audit.items if item.link in ("applications", "custom users"))
    assert row.proven_change_at == expected


def test_a_password_is_as_old_as_the_first_generation_that_has_had_it_ever_since():
    objects = kept((SECOND, 2000, 1000, 900), (FIRST, 900, 500, 300), (ONLY_MONITOR, 300, 100, None))
    assert item("system user userAdmin", objects, in_use(ONLY_MONITOR, 20)).since == at(900)
    assert item("system user clusterMonitor", objects, in_use(ONLY_MONITOR, 20)).since == at(300)


def test_a_password_is_due_only_by_a_schedule_that_covers_it():
    shop = {"users": [{"name": "shop", "passwordSecretRef": {"name": "shop"}, "roles": [{"name": "read", "db": "a"}]}]}
    objects = in_use(FIRST, 300), secret("shop", {"password": b"shop"}, **written(["password"], 600))
    every, covered = {"rotate-every": "2h"}, {"rotate-every": "2h", "rotate-custom-users": "shop"}
    assert item("system user backup", *objects).due_at is None
    assert item("system user backup", *objects, asks=every).due_at == at(180)
    assert item("custom user shop", *objects, asks=every, spec=shop).due_at is None
    assert item("custom user shop", *objects, asks=covered, spec=shop).due_at == at(480)


@pytest.mark.parametrize(("members", "is_proven"), [(pods(SSL), True), (pods(SSL, updatedReplicas=2), False)])
def test_a_certificates_change_is_proven_once_every_member_has_rolled(members, is_proven):
    found = item("members' certificate", secret("mdb-ssl", SSL, **written(SSL, 50)), members)
    assert found.proven_change_at == (found.since if is_proven else None)
    assert (NOW - found.since).days == 65
    assert (found.due_at - NOW).days in (299, 300)


def test_each_password_is_due_by_its_own_age_and_by_the_earliest_sign_of_it():
    def due(*objects):
        return item("system user backup", *objects, asks={"rotate-every": "2h"}).due_at

    noted = rotation_secret(FIRST, {}, {"changed_at": at(900)})
    assert due(in_use(FIRST, 10), noted) == at(780)
    assert due(in_use(SECOND, 10), noted) == at(-110)
    assert due(in_use(FIRST, 10), secret("users", FIRST, **written(FIRST, 500))) == at(380)
    assert due(in_use(FIRST, 10), secret("users", SECOND, **written(SECOND, 500))) == at(-110)


@pytest.mark.parametrize("reference", [{"name": "P@ss-in-a-name"}, {"name": "shop", "key": "P@ss-in-a-key"}])
def test_a_password_in_place_of_its_reference_is_not_shown(reference):
    shop = {"users": [{"name": "shop", "passwordSecretRef": reference, "roles": [{"name": "read", "db": "a"}]}]}
    assert "P@ss" not in audit_of(snapshot_of(cluster(shop), secret("shop", {"password": b"it"}))).model_dump_json()


def test_a_secret_with_a_token_and_a_ca_has_a_row_for_each():
    vault = secret("vault", {"token": b"a-token", "ca.crt": SSL["ca.crt"]})
    audit = audit_of(snapshot_of(cluster({"secrets": {"users": "users", "vault": "vault"}}), vault))
    assert [item.kind for item in audit.items if item.secret == "vault"] == ["key", "certificate"]


def test_an_absent_secret_has_a_row_and_a_storage_has_its_key():
    assert not item("encryption key").present
    assert not item("key of storage main", spec=TO_S3).present
    assert item("key of storage main", secret("s3", S3_KEYS, **written(S3_KEYS, 70)), spec=TO_S3).since == at(70)


@pytest.mark.parametrize(
    ("kind", "parts"),
    [(BACKUP, ["backup"]), (RESTORE, ["restore"]), (SECRET, ["generations", "rotation", "ca"])],
)
def test_a_refused_read_is_a_gap_and_costs_only_its_own_parts(kind, parts):
    found = timeline(TWO, in_use(SECOND, 300), backup(200), restore(100), forbidden=[kind])
    assert [gap.part for gap in found.not_checked] == parts
    assert {event.kind for event in found.events} >= {"backup", "restore"} - set(parts)


def test_a_crash_is_a_gap_that_quotes_nothing(monkeypatch):
    def crash(_snapshot):
        raise ValueError("a-secret-value")

    monkeypatch.setattr(audit_passwords, "of_custom_users", crash)
    audit = audit_of(snapshot_of(cluster(), in_use(FIRST, 300)))
    (gap,) = audit.not_checked
    assert "ValueError" in gap.reason
    assert "a-secret-value" not in gap.reason
    assert audit.items


@pytest.mark.parametrize(
    "time", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "soon", pytest.param(ago(0), id="now")]
)
def test_any_time_that_a_tenant_writes_stays_within_the_drawing(time):
    odd = backup(0, start=time, completed=time, latestRestorableTime=time)
    drawing = drawing_of(timeline(TWO, in_use(SECOND, 300), odd), NOW)
    spans = [*drawing.windows, *(band.span for band in drawing.bands)]
    assert all(0 <= span.x < span.x + span.width <= 100 for span in spans)
    assert [0 <= dot.x <= 100 for dot in drawing.dots if dot.events[0].kind == "backup"] == [True]
