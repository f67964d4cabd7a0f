"""What may be kept, pruned and sealed. Each row has the code that refuses the write (None: allowed).

Any strings after the code are names that the message must carry.
"""

from dataclasses import replace
from datetime import timedelta

import pytest

from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.kept.generations import Generations, Part
from psmdb_reconciler.kept.keeping import WriteGenerations, place_of, with_present_values
from psmdb_reconciler.kits import renewal
from psmdb_reconciler.kits.renewal import SealKit
from psmdb_reconciler.model.buckets import Inventory, ListBackups, ListKits
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.probes import TryLogin, Unanswered
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.passwords.entries import BACKUP_OF
from psmdb_reconciler.passwords.soundness import unsound_until, why_no_login
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.storage import Storage
from psmdb_reconciler.recovery.pruning import DeleteRecoverySecrets, PruneGenerations, may_prune, prune
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import (
    NOW,
    ago,
    assert_refused,
    cluster,
    decision_of,
    internal,
    other,
    secret,
    snapshot_of,
    written,
)
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, S3, S3_KEYS, TO_S3, external_secret, users

DAY = 24 * 60
GENERATIONS, RECOVERY = "mdb-reconciler-generations", "mdb-recovery-0123456789"
PLACE = "s3://127.0.0.1:1/backups/"
OURS = {MANAGED_BY: RECONCILER}
PROBES = {"probes": ("login", "bucket")}
EMPTY_BUCKET = Inventory((), ())
RESTORING = other(RESTORE, {"clusterName": "mdb"}, {"state": "running"})
KEEPS_NOTHING = cluster(TO_S3, {"keep-credentials": "false"}, "ready")


def days_ago(days):
    return NOW - timedelta(days=days)


def backup(days, state="ready", name="b", ended=None, **metadata):
    began = ago(days * DAY)
    status = {"state": state, "start": began, "lastWriteAt": ago((ended or days) * DAY), "pbmName": began, "s3": S3}
    return other(BACKUP, {"clusterName": "mdb", "storageName": "main"}, status, name, **metadata)


def history(part=Part.PASSWORDS, replaced=20, places=(PLACE,)):
    """Generation 1 was in use from 30 days ago until it was replaced. Generation 2 still is."""
    earlier, present = (users("earlier"), users()) if part is Part.PASSWORDS else (OTHER_KEY, KEY)
    start, change = days_ago(30), days_ago(replaced)
    first = Generations().adding(part, earlier, after=start, since=start, through=start, until=change, places=places)
    return first.adding(part, present, after=start, since=change, through=change, places=places)


def kept(generations):
    return secret(GENERATIONS, generations.data, labels=OURS)


RUNNING = [cluster(TO_S3, state="ready"), secret("users", users()), internal(users(), **written(users(), 20 * DAY))]
RUNNING += [secret("s3", S3_KEYS), secret(KEY_SECRET, KEY, **written(KEY, 20 * DAY)), kept(history())]


def answered(ask, snapshot, bucket=EMPTY_BUCKET, login=True):
    """What `ask` returns once each listing and each login has been given these answers."""
    answers = {ListBackups: bucket, TryLogin: login}
    while True:
        try:
            return ask(snapshot)
        except Unanswered as missing:
            for request in missing.requests:
                snapshot.answers.put(request, answers[type(request)])


def refusal_of(action, snapshot, **answers):
    return answered(lambda it: refusal(it, action), snapshot, **answers)


EARLIER, PRESENT = history().all
KEEPING = {
    "one more generation": (history().adding(Part.KEY, KEY, since=NOW, through=NOW), [], None),
    "a longer period": (history().with_changed(PRESENT.but(through=NOW)), [], None),
    "a supplier targets the Secret": (
        history(),
        [other(EXTERNAL_SECRET, external_secret(GENERATIONS))],
        Code.SecretOwnedElsewhere,
        "ExternalSecret/it",
    ),
    "it is a neighbour's users Secret": (
        history(),
        [cluster({"secrets": {"users": GENERATIONS}}, name="peer")],
        Code.SecretOwnedElsewhere,
        "peer",
    ),
    "without the earlier generation": (history().without([EARLIER]), [], Code.WriteDeferred),
    "without the present one": (history().without([PRESENT]), [], Code.WriteDeferred),
    "with other values under an earlier number": (
        history().with_changed(replace(EARLIER, values=users("other"))),
        [],
        Code.WriteDeferred,
    ),
    "without the present one, where none is to be kept": (history().without([PRESENT]), [KEEPS_NOTHING], None),
    "without the earlier one, which is the last copy": (
        history().without([EARLIER]),
        [KEEPS_NOTHING],
        Code.WriteDeferred,
    ),
    "without the present one, once a rotation has made it the last copy": (
        history().without([PRESENT]),
        [KEEPS_NOTHING, internal(users("next"), **written(users(), 5))],
        Code.WriteDeferred,
    ),
}


@pytest.mark.parametrize("case", KEEPING)
def test_keeping_loses_no_last_copy(case):
    after, objects, *expected = KEEPING[case]
    snapshot = snapshot_of(*RUNNING, *objects, settings=PROBES)
    assert_refused(refusal_of(WriteGenerations(GENERATIONS, snapshot.secret(GENERATIONS), after), snapshot), *expected)


def pruning(snapshot, number=1):
    base = snapshot.secret(GENERATIONS)
    before = Generations.in_data(base.data)
    return PruneGenerations(GENERATIONS, base, before.without([before.all[number - 1]]))


def listing(backups=(), oplog=()):
    """Each is a number of days ago."""
    return Inventory(tuple(ago(days * DAY) for days in backups), tuple(f"{days_ago(days):%Y%m%d}" for days in oplog))


def volume(days):
    return other(VOLUME_CLAIM, {}, name="mongod-data-mdb-rs0-0", uid="claim", creationTimestamp=ago(days * DAY))


COME_UNSEEN = kept(history().with_changed(EARLIER.but(since=days_ago(28), through=days_ago(28))))
PRUNING = {
    "nothing needs it": ([], {}, None),
    "it was replaced seven days ago": ([kept(history(replaced=7))], {}, None),
    "six days ago": ([kept(history(replaced=6))], {}, Code.WriteDeferred),
    "a Backup of its time": ([backup(25)], {}, Code.WriteDeferred),
    "a Backup of its time that has not ended": ([backup(25, "running")], {}, Code.WriteDeferred),
    "a failed Backup of its time": ([backup(25, "error")], {}, None),
    "a later Backup": ([backup(10)], {}, None),
    "a Backup that began in its time": ([backup(21, ended=19)], {}, Code.WriteDeferred),
    "a Backup that ended in its time": ([backup(40, name="a"), backup(31, ended=29)], {}, Code.WriteDeferred),
    "data of its time, with no Backup": ([], {"bucket": listing([25])}, Code.WriteDeferred),
    "data of its time, after much earlier data": ([], {"bucket": listing([50, 40, 25])}, Code.WriteDeferred),
    "data of its time, after data from just before it": ([], {"bucket": listing([30, 25])}, Code.WriteDeferred),
    "data that may have ended in its time": ([], {"bucket": listing([36])}, Code.WriteDeferred),
    "data whose Backup says that it did not": ([backup(36)], {"bucket": listing([36])}, None),
    "a Backup that ended when it may have come": ([COME_UNSEEN, backup(31, ended=29)], {}, Code.WriteDeferred),
    "data of its time in a storage that came later": (
        [kept(history(places=()))],
        {"bucket": listing([25])},
        Code.WriteDeferred,
    ),
    "a storage that came later cannot be listed": (
        [kept(history(places=()))],
        {"bucket": Unreachable("timed out")},
        Code.WriteDeferred,
    ),
    "data of the calendar's last day": ([], {"bucket": Inventory(("9999-12-31T00:00:00Z",), ())}, Code.WriteDeferred),
    "earlier and later data": ([], {"bucket": listing([40, 10])}, None),
    "data whose name tells no time": ([], {"bucket": Inventory(("by-hand",), ())}, Code.WriteDeferred),
    "an oplog that spans its time": ([], {"bucket": listing(oplog=[40, 10])}, Code.WriteDeferred),
    "an oplog whose last chunk may end in its time": ([], {"bucket": listing(oplog=[31])}, Code.WriteDeferred),
    "an oplog whose name tells no day": ([], {"bucket": Inventory((), ("by-hand",))}, Code.WriteDeferred),
    "an oplog of the calendar's last day": ([], {"bucket": Inventory((), ("99991231",))}, Code.WriteDeferred),
    "an earlier oplog": ([], {"bucket": listing(oplog=[40, 32])}, None),
    "a later oplog": ([], {"bucket": listing(oplog=[10, 9])}, None),
    "the bucket does not answer": ([], {"bucket": Unreachable("timed out")}, Code.WriteDeferred),
    "the bucket has no key": ([secret("s3", {})], {}, Code.WriteDeferred),
    "a storage of its time has left the spec": (
        [kept(history(places=(PLACE, "s3:///former/")))],
        {},
        Code.WriteDeferred,
    ),
    "a restore runs": ([RESTORING], {}, Code.WriteDeferred),
    "MongoDB refuses the present passwords": ([], {"login": False}, Code.WriteDeferred),
    "a key, where the volume is newer than its successor": ([kept(history(Part.KEY)), volume(10)], {}, None),
    "a key that the volume may still need": ([kept(history(Part.KEY)), volume(25)], {}, Code.WriteDeferred),
}


@pytest.mark.parametrize("case", PRUNING)
def test_a_generation_is_pruned_only_once_nothing_needs_it(case):
    objects, answers, code = PRUNING[case]
    snapshot = snapshot_of(*RUNNING, *objects, settings=PROBES)
    assert_refused(refusal_of(pruning(snapshot), snapshot, **answers), code)


def custom_history():
    """The password was changed 20 and 15 days ago."""
    generations = Generations()
    for since, until in ((30, days_ago(20)), (20, days_ago(15)), (15, None)):
        start, values = days_ago(since), {"shop": f"of day {since}".encode()}
        generations = generations.adding(
            Part.CUSTOM_USERS, values, after=start, since=start, through=start, until=until
        )
    return generations


def restored(days):
    """From a backup that is gone, and so of any time."""
    return other(
        RESTORE, {"clusterName": "mdb", "backupName": "gone"}, {"state": "ready", "completed": ago(days * DAY)}
    )


SHOP = {"name": "shop", "passwordSecretRef": {"name": "shop"}, "roles": [{"name": "read", "db": "shop"}]}
WITH_CUSTOM_USER = [cluster(TO_S3 | {"users": [SHOP]}, state="ready"), secret("shop", {"password": b"of day 15"})]
CUSTOM_PASSWORDS = {
    "nothing needs it": ([], None),
    "the present one cannot be tried": ([secret("shop", {})], Code.WriteDeferred),
    "a backup followed a restore": ([restored(10), backup(5)], Code.WriteDeferred),
    "a backup ended after a restore": ([restored(10), backup(11, ended=9)], Code.WriteDeferred),
    "a backup came before a restore": ([restored(10), backup(12)], None),
    "the password was set anew between the two": ([restored(18), backup(12)], None),
    "it was set anew only while the backup ran": ([restored(18), backup(16, ended=14)], Code.WriteDeferred),
}


@pytest.mark.parametrize("case", CUSTOM_PASSWORDS)
def test_a_custom_password_stays_while_a_restore_may_have_brought_it_back(case):
    objects, code = CUSTOM_PASSWORDS[case]
    snapshot = snapshot_of(*RUNNING, *WITH_CUSTOM_USER, kept(custom_history()), *objects, settings=PROBES)
    assert_refused(refusal_of(pruning(snapshot), snapshot), code)


def test_nothing_is_pruned_while_backups_are_switched_off():
    def prunes(enabled):
        spec = TO_S3 | {"backup": TO_S3["backup"] | {"enabled": enabled}}
        snapshot = snapshot_of(*RUNNING, cluster(spec, state="ready"), settings=PROBES)
        return isinstance(answered(lambda it: next(iter(prune(it))), snapshot), PruneGenerations)

    assert (prunes(enabled=True), prunes(enabled=False)) == (True, False)


def test_only_a_function_that_may_write_and_tries_logins_prunes():
    assert may_prune(snapshot_of(*RUNNING, settings=PROBES))
    assert not may_prune(snapshot_of(*RUNNING, settings=PROBES, caller=Caller.DOCTOR))
    assert not may_prune(snapshot_of(*RUNNING, settings=PROBES | {"read_only": True}))
    assert not may_prune(snapshot_of(*RUNNING, settings={"probes": ("bucket",)}))


@pytest.mark.parametrize("only", ["login", "bucket"])
def test_pruning_needs_both_probes(only):
    snapshot = snapshot_of(*RUNNING, settings={"probes": (only,)})
    assert_refused(refusal_of(pruning(snapshot), snapshot), Code.WriteDeferred)


def test_the_present_generation_is_never_pruned():
    snapshot = snapshot_of(*RUNNING, settings=PROBES)
    assert_refused(refusal_of(pruning(snapshot, 2), snapshot), Code.WriteDeferred)


def recovery(days=8, of="mdb", labels=OURS, **options):
    marks = {"labels": labels, "annotations": {BACKUP_OF: of}, "creationTimestamp": ago(days * DAY)}
    return secret(RECOVERY, users("earlier"), **marks, **options)


RECOVERIES = {
    "it has served": ([recovery()], True, None),
    "it is six days old": ([recovery(6)], True, Code.WriteDeferred),
    "it has changed since it was read": ([recovery(version="2")], True, Code.WriteDeferred),
    "it is another cluster's": ([recovery(of="peer")], True, Code.WriteDeferred),
    "it lacks our label": ([recovery(labels={})], True, Code.WriteDeferred),
    "an older backup's passwords are not kept": ([recovery(), backup(40)], True, Code.WriteDeferred),
    "nor are a newer one's": ([recovery(), backup(40), backup(5, name="c")], True, Code.WriteDeferred),
    "an older backup's passwords are kept": ([recovery(), backup(30)], True, None),
    "a newer backup's passwords are not kept": ([recovery(), backup(5)], True, None),
    "a restore runs": ([recovery(), RESTORING], True, Code.WriteDeferred),
    "MongoDB refuses the present passwords": ([recovery()], False, Code.WriteDeferred),
}


@pytest.mark.parametrize("case", RECOVERIES)
def test_a_recovery_secret_is_deleted_only_once_it_has_served(case):
    objects, login, code = RECOVERIES[case]
    snapshot = snapshot_of(*RUNNING, *objects, settings=PROBES)
    assert_refused(refusal_of(DeleteRecoverySecrets(((RECOVERY, "1"),)), snapshot, login=login), code)


LISTINGS = {
    "older data whose passwords are not kept": (listing([40]), Code.WriteDeferred),
    "older data whose passwords are": (listing([30]), None),
    "newer data": (listing([5]), None),
    "data whose name tells no time": (Inventory(("by-hand",), ()), Code.WriteDeferred),
    "no answer": (Unreachable("timed out"), Code.WriteDeferred),
}


@pytest.mark.parametrize("case", LISTINGS)
def test_a_recovery_secret_stays_for_data_that_has_lost_its_backup_object(case):
    bucket, code = LISTINGS[case]
    snapshot = snapshot_of(*RUNNING, recovery(), settings=PROBES)
    assert_refused(refusal_of(DeleteRecoverySecrets(((RECOVERY, "1"),)), snapshot, bucket=bucket), code)


def test_the_generation_that_ends_notes_a_storage_that_came_since_the_last_look():
    rotated = snapshot_of(*RUNNING, internal(users("next"), **written(users(), 5)))
    after = with_present_values(rotated, history(places=()))
    assert [generation.period.places for generation in after.all] == [(), (PLACE,), (PLACE,)]


def test_a_place_holds_no_password_of_an_endpoint():
    storage = Storage("main", "", "s3", S3 | {"endpointUrl": "http://id:password@127.0.0.1:1"})
    assert place_of(snapshot_of(*RUNNING), storage) == PLACE


def test_no_other_secret_is_deleted_with_one_that_has_served():
    snapshot = snapshot_of(*RUNNING, recovery(), settings=PROBES)
    deletion = DeleteRecoverySecrets(((RECOVERY, "1"), (GENERATIONS, "1")))
    assert_refused(refusal_of(deletion, snapshot), Code.WriteDeferred)


UNSOUND = {
    "the cluster is not ready": ([cluster(TO_S3, state="initializing")], True, "mdb"),
    "the two Secrets differ": ([secret("users", users("next"))], True, "internal-mdb-users"),
    "MongoDB does not answer": ([], Unreachable("timed out"), "timed out"),
    "MongoDB refuses a login": ([], False, "MONGODB_"),
}


@pytest.mark.parametrize("case", UNSOUND)
def test_what_pruning_waits_for(case):
    objects, login, name = UNSOUND[case]
    assert answered(unsound_until, snapshot_of(*RUNNING, settings=PROBES)) == ""
    assert name in answered(unsound_until, snapshot_of(*RUNNING, *objects, settings=PROBES), login=login)


def test_no_login_is_tried_where_there_is_no_replica_set():
    assert why_no_login(snapshot_of(*RUNNING)) == ""
    assert "no replica set" in why_no_login(snapshot_of(cluster({"replsets": []})))


SEALING = {"seal_to": ("age1first",)}
KITS = {
    "nothing has changed": ([], SEALING, None),
    "a password has": ([secret("users", users("next"), version="2")], SEALING, Code.WriteDeferred),
    "the spec has": ([cluster(TO_S3, state="ready", generation=2)], SEALING, Code.WriteDeferred),
    "the recipients have": ([], {"seal_to": ("age1second",)}, Code.WriteDeferred),
    "there is no recipient": ([], {}, Code.WriteDeferred),
    "the backup is being deleted": ([backup(1, deletionTimestamp=ago(0))], SEALING, Code.WriteDeferred),
}


@pytest.fixture(scope="module")
def sealing():
    """As decided for a backup that has no kit."""
    snapshot = snapshot_of(*RUNNING, backup(1), settings=SEALING)

    def answer(request):
        return () if isinstance(request, ListKits) else Unreachable("not asked here")

    (action,) = (it for it in decision_of("restore-guard", snapshot, answer).actions if isinstance(it, SealKit))
    return action


@pytest.mark.parametrize("case", KITS)
def test_a_kit_is_sealed_only_as_it_was_decided(sealing, case):
    objects, settings, code = KITS[case]
    assert_refused(refusal(snapshot_of(*RUNNING, backup(1), *objects, settings=settings), sealing), code)


@pytest.mark.parametrize(("count", "verdict"), [(3, "passed"), (4, "untried")])
def test_kits_are_not_called_current_while_a_storage_is_left_out(count, verdict):
    names = [f"storage-{number}" for number in range(count)]
    declared = dict.fromkeys(names, TO_S3["backup"]["storages"]["main"])
    backups = [backup(number + 1, name=name) for number, name in enumerate(names)]
    for name, (_, obj) in zip(names, backups, strict=True):
        obj["spec"]["storageName"] = name
    spec = TO_S3 | {"backup": TO_S3["backup"] | {"storages": declared}}
    snapshot = snapshot_of(*RUNNING, cluster(spec, state="ready"), *backups, settings=SEALING)

    def answer(request):
        return (renewal._tag(snapshot),) if isinstance(request, ListKits) else Unreachable("not asked here")

    proofs = decision_of("restore-guard", snapshot, answer).proofs
    assert [proof.verdict for proof in proofs if proof.check == renewal.CHECK_ID] == [verdict]


@pytest.mark.parametrize(
    ("listing", "words"), [(EMPTY_BUCKET, "was not found"), (Unreachable("no answer"), "neither seen nor renewed")]
)
def test_a_backup_is_called_absent_from_a_new_server_only_if_that_was_listed(listing, words):
    kind, elsewhere = backup(1)
    elsewhere["status"]["s3"] = S3 | {"endpointUrl": "http://127.0.0.2:1"}
    snapshot = snapshot_of(*RUNNING, (kind, elsewhere), settings=SEALING)

    def answer(request):
        return {ListKits: (), ListBackups: listing}.get(type(request), Unreachable("not asked here"))

    decision = decision_of("restore-guard", snapshot, answer)
    (stale,) = (finding for finding in decision.findings if finding.code == Code.KitStale)
    assert words in stale.message
    assert not any(isinstance(action, SealKit) for action in decision.actions)


def test_no_kit_is_sealed_beside_a_backup_that_is_gone(sealing):
    assert_refused(refusal(snapshot_of(*RUNNING, settings=SEALING), sealing), Code.WriteDeferred, "Backup/b")


@pytest.mark.parametrize(
    ("objects", "settings"), [([], {}), ([KEEPS_NOTHING], SEALING)], ids=["no recipient", "nothing is to be kept"]
)
def test_a_kit_that_nobody_asked_for_is_refused_for_that_alone(sealing, objects, settings):
    # An empty tag is no current kit's, so the second refusal is the same with and without the first.
    unasked = snapshot_of(*RUNNING, backup(1), *objects, settings=settings)
    asked = snapshot_of(*RUNNING, backup(1), settings=SEALING)
    stale = replace(sealing, tag="")
    assert [finding.code for finding in stale.refusals(asked)] == [Code.WriteDeferred]
    assert [finding.code for finding in stale.refusals(unasked)] == [Code.WriteDeferred] * 2
