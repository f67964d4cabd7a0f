"""Tables for a rotation's annotations, its guards, and the sidecars' part of its proof."""

from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.annotations import parse_window
from psmdb_reconciler.model.backup_agents import ReadAgents
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.probes import ReadVariables, StoredValue, TryLogin
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.passwords.sidecars import RestartSidecars
from psmdb_reconciler.psmdb.kinds import POD
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.users import SYSTEM_USERS
from psmdb_reconciler.rotation import phases
from psmdb_reconciler.rotation.actions import KeepRotations, keep, write_store
from psmdb_reconciler.rotation.guards import is_undo
from psmdb_reconciler.rotation.record import RECORD_KEY, Rotations
from psmdb_reconciler.rotation.turns import Holder, ReadTurns, Seen, Turns
from psmdb_reconciler.rotation.values import RotationValues
from tests.support.memory import (
    NOW,
    VOLUME_LEFT,
    assert_refused,
    cluster,
    decision_of,
    internal,
    pod,
    secret,
    snapshot_of,
    written,
)
from tests.support.samples import BACKUPS, INTERNAL, PMM2, users

OLD, NEW = users("old"), users("new")
URL = "vault://secret/db/mdb"


@pytest.mark.parametrize(
    ("window", "now", "opens"),
    [
        ("0 2 * * 6 for 3h", "2027-01-02T01:59", "2027-01-02T02:00"),
        ("0 2 * * 6 for 3h", "2027-01-02T02:00", None),
        ("0 2 * * 6 for 3h", "2027-01-02T04:59", None),
        ("0 2 * * 6 for 3h", "2027-01-02T05:00", "2027-01-09T02:00"),
        (" 0  23 * * FRI\tfor 1h30m ", "2027-01-02T00:20", None),
        ("0 2 * * * for 1h Europe/Berlin", "2027-01-02T02:00", "2027-01-03T01:00"),
        ("0 2 * * * for 1h Europe/Berlin", "2027-07-02T02:00", "2027-07-03T00:00"),
        ("0 0 29 2 * for 1d", "2027-01-02T02:00", "2028-02-29T00:00"),
    ],
)
def test_when_a_window_opens(window, now, opens):
    now, opens = (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in (now, opens or now))
    assert parse_window(window).opens_at(now) == opens


INVALID = {
    "rotation-window": [
        "0 2 * * 6", "@daily for 1h", "0 2 * * 6 for 3", "0 2 * * 6 for 0m", "0 2 * * 6 for 40d", "0 25 * * 6 for 1h",
        "0 0 30 2 * for 1h", "R 2 * * 6 for 1h", "0 2 * * 6 for 1h Mars/Base", "0 2 * * 6 for 1h Europe",
        "0 2 * * 6 for 1h /etc/passwd", "*/0 2 * * 6 for 1h", "0 2 * * 6 for 999999w999999w",
    ],
    "rotate-every": ["90", "90d!", "-1d", "5m", "3mo", "1y", "99999d"],
    "rotation-priority": ["high", "1.5", "٣"],
    "rotate-passwords": ["two words"],
    "rotate-ca-hold": ["drop"],
}  # fmt: skip


@pytest.mark.parametrize(("key", "value"), [(key, value) for key, values in INVALID.items() for value in values])
def test_an_invalid_annotation_is_named(key, value):
    (fault,) = snapshot_of(cluster(asks={key: value})).asked.faults
    assert fault == key


def record(**times):
    return Rotations(uid="uid-mdb").after(phases.REQUEST, NOW, by="command").with_current(**times)


BEGUN = record(begun_at=NOW)


def rotating(rotations=BEGUN, kept=None, now=(OLD, OLD), asks=None, spec=None, state="ready", more=(), **options):
    text, stamp = rotations.to_text(), written(now[1], 5)
    return snapshot_of(
        cluster(spec, {"rotation": text} | (asks or {}), state),
        secret("users", now[0]),
        internal(now[1], **stamp),
        secret("mdb-reconciler-rotation", (kept or RotationValues(OLD, NEW)).data, annotations={RECORD_KEY: text}),
        VOLUME_LEFT,
        *more,
        **options,
    )


def turn(rotation=BEGUN.current.id, since=NOW):
    holder = Holder(namespace="db", name="mdb", uid="uid-mdb", rotation=rotation, since=since)
    return {ReadTurns(): Turns({}, (Seen(holder),))}


def logins(answer):
    return {
        "settings": {"probes": ("login",)},
        "answers": turn() | {TryLogin("rs0", user.login(OLD)): answer for user in SYSTEM_USERS},
    }


WRITES = {
    "in its turn": ({}, None),
    "the current logins work": (logins(True), None),
    "a current login is rejected": (logins(False), Code.WriteDeferred, "rs0"),
    "the logins cannot be tried": (logins(Unreachable("no member answered")), Code.WriteDeferred, "no member answered"),
    "the rotation has not begun": ({"rotations": record()}, Code.WriteDeferred),
    "the rotation has failed": ({"rotations": record(begun_at=NOW, failed_at=NOW)}, Code.WriteDeferred),
    "other new values are kept": ({"kept": RotationValues(OLD, users("other"))}, Code.WriteDeferred),
    "other old values are kept": ({"kept": RotationValues(users("other"), NEW)}, Code.WriteDeferred),
    "it holds no turn": ({"answers": {ReadTurns(): Turns(None, ())}}, Code.WriteDeferred),
    "its turn was an earlier rotation's": ({"answers": turn("earlier")}, Code.WriteDeferred),
    "the cluster is not ready": ({"state": "error"}, Code.WriteDeferred),
    "the window is closed": ({"asks": {"rotation-window": "0 0 29 2 * for 1m"}}, Code.WriteDeferred),
}


@pytest.mark.parametrize("to", ["the Secret", "the store"])
@pytest.mark.parametrize("case", WRITES)
def test_new_passwords_are_written_only_in_their_turn(to, case):
    given, *expected = WRITES[case]
    asks = {"users-source": URL} | given.get("asks", {})
    settings = {"allowed_store_writes": (URL,)} | given.get("settings", {})
    snapshot = rotating(**{"answers": turn()} | given | {"asks": asks, "settings": settings})
    if to == "the store":
        action = write_store(URL, StoredValue({}, "1"), NEW, "")
    else:
        action = WriteSecret(Use.USERS, "users", snapshot.users, NEW)
    assert_refused(refusal(snapshot, action), *expected)


@pytest.mark.parametrize(("seconds", "held"), [(50, True), (70, False)])
def test_a_turn_must_be_begun_well_before_others_take_it_for_unused(seconds, held):
    turns = turn(since=NOW - timedelta(seconds=seconds))[ReadTurns()]
    assert turns.is_held(rotating(), record().current) == held


def test_a_store_is_written_only_within_the_allowance():
    snapshot = rotating(asks={"users-source": URL}, answers=turn())
    assert_refused(refusal(snapshot, write_store(URL, StoredValue({}, "1"), NEW, "")), Code.StoreNotAllowed)


FAILED = record(begun_at=NOW, written_at=NOW, failed_at=NOW, resumed_at=NOW)
REPLACEMENTS = {
    "the last rotation has settled": ({"rotations": FAILED, "now": (NEW, NEW)}, BEGUN, RotationValues(NEW, OLD), None),
    "only the record changes": ({"rotations": FAILED, "now": (NEW, OLD)}, record(), None, None),
    "the two Secrets differ": (
        {"rotations": FAILED, "now": (users("third"), OLD)},
        BEGUN,
        RotationValues(OLD, OLD),
        Code.WriteDeferred,
    ),
    "a current login is rejected": (
        {"rotations": FAILED} | logins(False),
        BEGUN,
        RotationValues(OLD, OLD),
        Code.WriteDeferred,
    ),
    "a step back after a write that is not on record": ({"now": (NEW, NEW)}, record(), None, Code.WriteDeferred),
    "new values after a write that is not on record": (
        {"now": (NEW, NEW)},
        BEGUN,
        RotationValues(NEW, OLD),
        Code.WriteDeferred,
    ),
}


@pytest.mark.parametrize("case", REPLACEMENTS)
def test_kept_values_are_replaced_only_when_none_can_be_needed(case):
    given, after, values, code = REPLACEMENTS[case]
    snapshot = rotating(**given)
    assert_refused(refusal(snapshot, keep(snapshot, after, "", values)), code)


def undoing(**given):
    return rotating(FAILED, **{"now": (NEW, OLD), "state": "error", "caller": Caller.UNDO_ROTATION} | given)


@pytest.mark.parametrize(
    ("state", "code"),
    [("error", None), ("ready", Code.WriteDeferred)],
    ids=["the cluster is not ready", "the operator may be rotating"],
)
def test_an_undo_waits_only_for_the_operator(state, code):
    snapshot = undoing(state=state)
    assert is_undo(snapshot, OLD)
    assert_refused(refusal(snapshot, WriteSecret(Use.USERS, "users", snapshot.users, OLD)), code)


NO_UNDO = {
    "another command writes the old values": ({"caller": Caller.REPAIR}, OLD),
    "it writes values that were never kept": ({}, users("third")),
    "it replaces values that were never kept": ({"now": (users("third"), OLD)}, OLD),
}


@pytest.mark.parametrize("case", NO_UNDO)
def test_an_undo_replaces_only_values_that_stay_kept(case):
    given, data = NO_UNDO[case]
    snapshot = undoing(**given)
    assert not is_undo(snapshot, data)
    write = WriteSecret(Use.USERS, "users", snapshot.users, data)
    assert_refused(refusal(snapshot, write), Code.WriteDeferred, INTERNAL)


# How many minutes ago pmm-client started, and what it holds. Then the outcome, and what a wait must name.
PROOFS = {
    "it started after the write": (4, None, {}, "proven"),
    "it is older, and cannot be asked": (60, None, {}, "waits", "mdb-rs0-0/pmm-client"),
    "it holds the old password": (60, OLD, {"restart_sidecars": True}, "restart"),
    "it is older, but holds the new password": (60, NEW, {"restart_sidecars": True}, "proven"),
    "pods may not be listed": (4, None, {"forbidden": [POD]}, "waits", "403"),
    "no probe is on": (60, None, {"probes": ()}, "unverified"),
    "another change left it behind": (
        60,
        None,
        {"kept": RotationValues(NEW | {"MONGODB_BACKUP_PASSWORD": b"old"}, NEW)},
        "unverified",
    ),
}


def outcome_of(decision):
    if any(isinstance(action, RestartSidecars) for action in decision.actions):
        return "restart"
    return next((action.record.phase for action in decision.actions if isinstance(action, KeepRotations)), "waits")


@pytest.mark.parametrize("case", PROOFS)
def test_a_rotation_is_proven_only_once_the_sidecars_hold_the_new_values(case):
    started, holds, given, outcome, *names = PROOFS[case]

    def answer(request):
        if isinstance(request, ReadVariables):
            return [holds["MONGODB_CLUSTER_MONITOR_PASSWORD"]]
        return Unreachable() if isinstance(request, ReadAgents) else request.login.password in NEW.values()

    settings, since = {"probes": ("login",)} | given, NOW - timedelta(minutes=6)
    snapshot = rotating(
        record(begun_at=since, written_at=since),
        settings.pop("kept", None),
        now=(NEW, NEW),
        spec=BACKUPS | PMM2,
        more=[pod("mdb-rs0-0", {"backup-agent": 4, "pmm-client": started})],
        forbidden=settings.pop("forbidden", ()),
        settings=settings,
    )
    decision = decision_of("restore-guard", snapshot, answer)
    assert outcome_of(decision) == outcome
    recorded = [action.record.phase for action in decision.actions if isinstance(action, KeepRotations)]
    assert ("proven" in recorded) == (outcome == "proven")
    if outcome == "waits":
        (wait,) = (finding for finding in decision.findings if finding.check == "rotation_unproven")
        assert_refused(wait, Code.RotationInProgress, *names)
