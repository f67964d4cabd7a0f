"""Tables for the rotation of an application's two users. It goes from BLUE to GREEN.

A guard's row says how it differs from the first of its table, and has the code that refuses it (None: allowed).
Any strings after the code are names that the message must carry. A rule's row has those names alone, or None.
"""

from datetime import timedelta

import pytest

from psmdb_reconciler.applications.binding import Transport
from psmdb_reconciler.applications.pairs import login_with, pair_named
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.connections import TryOnEachServer
from psmdb_reconciler.model.errors import Forbidden, Unreachable
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.settings import setting_name
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.kinds import BACKUP, POD
from psmdb_reconciler.psmdb.objects import timestamp
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.users import Login
from psmdb_reconciler.rotation import pair_rules, rules
from psmdb_reconciler.rotation.pair_guards import SwitchBinding
from psmdb_reconciler.rotation.pair_values import PairValues
from psmdb_reconciler.rotation.record import RECORD_KEY, Rotation, Rotations
from psmdb_reconciler.rotation.turns import ReadTurns, Turns
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.decisions.test_rotation import turn
from tests.decisions.test_rotation_rules import HELM, assert_reason
from tests.support.applications import BINDING, ROLES, mounted, pair_of, variable
from tests.support.memory import NOW, assert_refused, other, secret, snapshot_of
from tests.support.pairs import (
    BLUE,
    ELSEWHERE,
    GREEN,
    PASSWORDS,
    POD_ADDRESS,
    SYSTEM_SECRETS,
    WITH_LOGINS,
    binding,
    client,
    declaring,
    login_by,
    minutes_ago,
    passwords,
    revision,
    servers_answer,
    servers_show,
    shop,
)
from tests.support.samples import INTERNAL, TO_S3, external_secret, users

KEPT = PairValues(idle=b"green-before", new=b"green-after", old=b"blue-before", final=b"blue-after")
DEFERRED = Code.WriteDeferred

REQUESTED = Rotation(id="ours", by="command", requested_at=minutes_ago(40), application="orders")
BEGUN = REQUESTED.but(begun_at=minutes_ago(35), from_user=BLUE, to_user=GREEN)
WRITTEN = BEGUN.but(written_at=minutes_ago(34))
SWITCHED = WRITTEN.but(switched_at=minutes_ago(30), quiet_since=minutes_ago(20))
RETIRING = SWITCHED.but(retiring_at=minutes_ago(5), unpublished_since=minutes_ago(5))
RETURNING = RETIRING.but(undone_at=NOW, failed_at=NOW, returning=True)

# The last rotation left GREEN for BLUE 300 minutes ago, and this one switches back 30 minutes ago.
REVISIONS = revision(1, 600, GREEN), revision(2, 300, BLUE), revision(3, 30, GREEN)
HAS_BLUE, HAS_GREEN = binding(*REVISIONS[:2], password=KEPT.old), binding(*REVISIONS, password=KEPT.new)
BEFORE_THE_WRITE = [passwords(KEPT.old, KEPT.idle), HAS_BLUE]
BEFORE_THE_SWITCH = [passwords(KEPT.old, KEPT.new), HAS_BLUE]
AFTER_THE_SWITCH = [passwords(KEPT.old, KEPT.new), HAS_GREEN]
AFTER_THE_END = [passwords(KEPT.final, KEPT.new), HAS_GREEN]

URI, FILES = variable(BINDING, "uri"), mounted(BINDING)
BACKUP_RUNS = other(BACKUP, {"clusterName": "mdb"}, {"state": "running"})
CLOSED_WINDOW = declaring(asks={"rotation-window": "0 0 29 2 * for 1m"})
VOUCHED_FOR = declaring(asks={"ignore": "ConsumerStale/shop=it reads the file for each connection"})
MISTYPED = declaring(asks={"applications": f"orders={BLUE}+{GREEN}, billing=x"})
RESTRICTED = {"roles": [{"role": ROLES[0]["name"], "authenticationRestrictions": [{"clientSource": [ELSEWHERE]}]}]}


def renamed(published, name):
    kind, obj = published
    return kind, obj | {"metadata": obj["metadata"] | {"name": name}}


def verdicts(user, password, answer):
    answer = answer if isinstance(answer, Unreachable) else frozenset(answer)
    return {TryOnEachServer(Login(user.encode(), password, "admin")): answer}


def rotating(stage, rotation, more=(), answers=None, system=None, settings=WITH_LOGINS, kept=KEPT, **options):
    """It is the cluster's turn, no client is connected, and every server accepts the passwords that are published."""
    record = Rotations(uid="uid-mdb", current=system, applications=(rotation,) if rotation else ())
    values = secret("mdb-reconciler-rotation", kept.entries("orders"), annotations={RECORD_KEY: record.to_text()})
    accepted = verdicts(BLUE, KEPT.old, [True]) | verdicts(GREEN, KEPT.new, [True])
    answers = turn(REQUESTED.id) | servers_show() | accepted | (answers or {})
    return snapshot_of(
        declaring(), *SYSTEM_SECRETS, values, *stage, *more, answers=answers, settings=settings, **options
    )


def refusal_to_replace(stage, rotation, data, **options):
    snapshot = rotating(stage, rotation, **options)
    return refusal(snapshot, WriteSecret(Use.UNCLAIMED, PASSWORDS, snapshot.secret(PASSWORDS), data, asked=True))


NO_TURN = {ReadTurns(): Turns(None, ())}
AFTER_A_ROTATION = {
    "rotation": BEGUN.but(unpublished_since=minutes_ago(280)),
    "more": [passwords(KEPT.old, KEPT.final)],
    "kept": KEPT._replace(idle=KEPT.final),
}
IDLE_USER = {
    "in its turn": ({}, None),
    "the application has no Secret": ({"stage": BEFORE_THE_WRITE[:1]}, DEFERRED, GREEN, "orders"),
    "its Secret has that very user": ({"more": [binding(*REVISIONS, password=KEPT.idle)]}, DEFERRED, GREEN),
    "its Secret is another cluster's": ({"more": [binding(*REVISIONS[:2], of_cluster="peer")]}, DEFERRED, GREEN),
    "there is no rotation": ({"rotation": None}, DEFERRED, GREEN),
    "only another application rotates": ({"rotation": BEGUN.but(application="billing")}, DEFERRED, GREEN),
    "the rotation has stepped back": ({"rotation": BEGUN.but(begun_at=None)}, DEFERRED, GREEN),
    "the rotation has failed": ({"rotation": BEGUN.but(failed_at=NOW)}, DEFERRED, GREEN),
    "a value that is not kept": ({"data": {GREEN: b"another"}}, DEFERRED, GREEN),
    "the published user's password with it": ({"data": {GREEN: KEPT.new, BLUE: KEPT.final}}, DEFERRED, BLUE),
    "the published user's password as it is": ({"data": {GREEN: KEPT.new, BLUE: KEPT.old}}, None),
    "the cluster is not ready": ({"more": [declaring(state="error")]}, DEFERRED, "mdb"),
    "a backup runs": ({"more": [BACKUP_RUNS]}, DEFERRED, "Backup/it"),
    "the window is closed": ({"more": [CLOSED_WINDOW]}, DEFERRED, "-02-29T00:00"),
    "the operator is changing the system users": ({"more": [secret("users", users("new"))]}, DEFERRED, INTERNAL),
    "it holds no turn": ({"answers": NO_TURN}, DEFERRED, GREEN),
    "its turn was an earlier rotation's": ({"answers": turn("earlier")}, DEFERRED, GREEN),
    "the turns cannot be read": ({"answers": {ReadTurns(): Unreachable("no Lease")}}, DEFERRED, GREEN),
    "the command needs no turn": ({"answers": NO_TURN, "caller": Caller.ROTATE}, None),
    "backups may hold the password": ({"more": [declaring(TO_S3)]}, DEFERRED, "mdb-reconciler-"),
    "a pod has the published user": ({"more": [shop(URI, started=100)]}, None),
    "a pod still has the idle user": ({"more": [shop(URI, started=400)]}, DEFERRED, "Deployment/shop"),
    "a client is connected as the idle user": ({"answers": servers_show(client(GREEN))}, DEFERRED, ELSEWHERE),
    "a client is connected as the published user": ({"answers": servers_show(client(BLUE))}, None),
    # The last rotation gave the idle user a password that it published nowhere.
    "a pod has a password that is already gone": (
        AFTER_A_ROTATION | {"more": [*AFTER_A_ROTATION["more"], shop(URI, started=400)]},
        None,
    ),
    "a connection is older than the idle password": (AFTER_A_ROTATION | {"answers": servers_show(client(GREEN))}, None),
    "somebody has found the idle password": (
        AFTER_A_ROTATION | {"answers": servers_show(logins=[login_by(client(GREEN), seconds=10)])},
        DEFERRED,
        ELSEWHERE,
    ),
}


@pytest.mark.parametrize("case", IDLE_USER)
def test_giving_the_idle_user_its_new_password(case):
    differences, *expected = IDLE_USER[case]
    baseline = {"stage": BEFORE_THE_WRITE, "rotation": BEGUN, "data": {GREEN: KEPT.new}}
    assert_refused(refusal_to_replace(**baseline | differences), *expected)


OLD_USER = {
    "after the grace period": ({}, None),
    "the application's Secret has it again": ({"more": [HAS_BLUE]}, DEFERRED, BLUE),
    "the switch is not recorded": ({"rotation": SWITCHED.but(switched_at=None)}, DEFERRED, BLUE),
    "a value that is not kept": ({"data": {BLUE: b"another"}}, DEFERRED, BLUE),
    "the other user's value": ({"data": {BLUE: KEPT.new}}, DEFERRED, BLUE),
    "a backup runs": ({"more": [BACKUP_RUNS]}, DEFERRED, "Backup/it"),
    "the window is closed": ({"more": [CLOSED_WINDOW]}, DEFERRED, "-02-29T00:00"),
    "the annotation has a slip": ({"more": [MISTYPED]}, DEFERRED, "applications"),
    "the cluster has come to span sites": ({"more": [declaring({"unmanaged": True})]}, DEFERRED, "sites"),
    "a server rejects the published login": ({"answers": verdicts(GREEN, KEPT.new, [True, False])}, DEFERRED, GREEN),
    "its password is not the one that is kept": ({"more": [passwords(b"by hand", KEPT.new)]}, DEFERRED, BLUE),
    "it needs no turn by now": ({"answers": NO_TURN}, None),
    "backups may hold the password": ({"more": [declaring(TO_S3)]}, DEFERRED, "mdb-reconciler-"),
    "the grace period has not begun": ({"rotation": SWITCHED.but(quiet_since=None)}, DEFERRED, BLUE),
    "the grace period ends just now": ({"more": [declaring(asks={"application-grace": "20m"})]}, None),
    "the grace period has a minute left": (
        {"more": [declaring(asks={"application-grace": "21m"})]},
        DEFERRED,
        timestamp(NOW + timedelta(minutes=1)),
    ),
    "the grace period is mistyped": ({"more": [declaring(asks={"application-grace": "2 weeks"})]}, DEFERRED, BLUE),
    "a pod started after the switch": ({"more": [shop(URI, started=25)]}, None),
    "a pod started before the switch": ({"more": [shop(URI, started=100)]}, DEFERRED, "Deployment/shop"),
    "a pod started in the second of the switch": ({"more": [shop(URI, started=30)]}, DEFERRED, "Deployment/shop"),
    "a pod reads the Secret that the application had under an earlier name": (
        {"more": [renamed(HAS_BLUE, "mdb-app-earlier"), shop(variable("mdb-app-earlier", "uri"), started=25)]},
        DEFERRED,
        "Deployment/shop",
    ),
    "a pod reads only the host": ({"more": [shop(variable(BINDING, "host"), started=100)]}, None),
    "a pod reads the user's own Secret": (
        {"more": [shop(variable(PASSWORDS, BLUE), started=25)]},
        DEFERRED,
        "Deployment/shop",
    ),
    "a silent pod may not have read its files again": (
        {"more": [shop(FILES, started=100)]},
        DEFERRED,
        "Deployment/shop",
    ),
    "a pod shows that it has read its files again": (
        {"more": [shop(FILES, started=100)], "answers": servers_show(client(GREEN, POD_ADDRESS, has_revision=3))},
        None,
    ),
    "a person vouches for a silent pod": ({"more": [shop(FILES, started=100), VOUCHED_FOR]}, None),
    "a person vouches for a variable, which cannot have changed": (
        {"more": [shop(URI, started=100), VOUCHED_FOR]},
        DEFERRED,
        "Deployment/shop",
    ),
    "a client is connected as the new user": ({"answers": servers_show(client(GREEN, has_revision=3))}, None),
    "a client is connected as the old user": ({"answers": servers_show(client(BLUE))}, DEFERRED, ELSEWHERE),
    "a driver with the old URI only watches the servers": (
        {"answers": servers_show(client(BLUE, has_revision=2)._replace(account=None))},
        DEFERRED,
        ELSEWHERE,
    ),
    "a client has just logged in and left": (
        {"answers": servers_show(logins=[login_by(client(BLUE), seconds=30)])},
        DEFERRED,
        ELSEWHERE,
    ),
    "a client logged in during the grace period, when nobody looked": (
        {"answers": servers_show(logins=[login_by(client(BLUE), seconds=300)])},
        DEFERRED,
        ELSEWHERE,
    ),
    "a client left long ago": ({"answers": servers_show(logins=[login_by(client(BLUE), seconds=1500)])}, None),
    "one server was not asked": ({"answers": servers_show(unseen=["mdb-rs0-2"])}, DEFERRED, "mdb-rs0-2"),
    "no server was asked": ({"answers": servers_answer(Unreachable("timed out"))}, DEFERRED, "timed out"),
    "the login probe is off": ({"settings": {}}, DEFERRED, BLUE),
}


@pytest.mark.parametrize("case", OLD_USER)
def test_replacing_the_old_users_password(case):
    differences, *expected = OLD_USER[case]
    baseline = {"stage": AFTER_THE_SWITCH, "rotation": SWITCHED, "data": {BLUE: KEPT.final}}
    assert_refused(refusal_to_replace(**baseline | differences), *expected)


def test_a_missing_right_is_not_taken_for_no_pods():
    with pytest.raises(Forbidden):
        refusal_to_replace(AFTER_THE_SWITCH, SWITCHED, {BLUE: KEPT.final}, forbidden=[POD])


UNDOS = {
    "a person undid the rotation": ({}, None),
    "nobody undid it": ({"rotation": RETIRING}, DEFERRED, BLUE),
    "a value that is not kept": ({"data": {BLUE: b"another"}}, DEFERRED, BLUE),
    "the new user's earlier password with it": ({"data": {BLUE: KEPT.old, GREEN: KEPT.idle}}, DEFERRED, GREEN),
    "a backup runs": ({"more": [BACKUP_RUNS]}, DEFERRED, "Backup/it"),
    # An undo is for an emergency, and whoever was left behind is the reason for it.
    "the window is closed": ({"more": [CLOSED_WINDOW]}, None),
    "a pod still has the old password": ({"more": [shop(URI, started=100)]}, None),
}


@pytest.mark.parametrize("case", UNDOS)
def test_putting_the_old_users_password_back(case):
    differences, *expected = UNDOS[case]
    baseline = {"stage": AFTER_THE_END, "rotation": RETURNING, "data": {BLUE: KEPT.old}}
    assert_refused(refusal_to_replace(**baseline | differences), *expected)


WITH_REPORTS = declaring({"users": [*pair_of(BLUE, GREEN)["users"], {"name": "reports", "roles": ROLES}]})


def test_a_user_of_no_application_is_not_held_by_sharing_the_pairs_secret():
    assert refusal_to_replace(BEFORE_THE_WRITE, None, {"reports": b"another"}, more=[WITH_REPORTS]) is None


def test_no_custom_user_is_rotated_in_place_while_the_annotation_has_a_slip():
    wanted = Rotation(id="", by="command", requested_at=NOW, custom_users=(BLUE,))
    assert_reason(rules.why_never(rotating([*BEFORE_THE_WRITE, MISTYPED], None), wanted), ["applications"])


def refusal_to_switch(stage, rotation, user, password, **options):
    snapshot = rotating(stage, rotation, **options)
    pair = pair_named(snapshot, "orders")
    login, base = login_with(pair.user(user), password), snapshot.secret(BINDING)
    write = SwitchBinding(name=BINDING, base=base, pair=pair, login=login, transport=Transport(), password_since=NOW)
    return refusal(snapshot, write)


BACK_TO_BLUE = {"stage": AFTER_THE_SWITCH, "user": BLUE, "password": KEPT.old}
SWITCHES = {
    "every server accepts the new login": ({}, None),
    "the Secret is someone else's": ({"more": [secret(BINDING, {})]}, Code.SecretOwnedElsewhere, BINDING),
    "there is no rotation": ({"rotation": None}, DEFERRED, BINDING),
    "the write is not recorded": ({"rotation": BEGUN}, DEFERRED, BINDING),
    "the rotation has failed": ({"rotation": WRITTEN.but(failed_at=NOW)}, DEFERRED, BINDING),
    "the Secret was put back after the switch": ({"rotation": SWITCHED}, None),
    "the password has changed since the decision": ({"more": [passwords(KEPT.old, b"another")]}, DEFERRED, GREEN),
    "the operator has not set it": ({"more": [passwords(KEPT.old, KEPT.new, applied=[BLUE])]}, DEFERRED, GREEN),
    "every server rejects it": ({"answers": verdicts(GREEN, KEPT.new, [False])}, DEFERRED, GREEN),
    "one server lags": ({"answers": verdicts(GREEN, KEPT.new, [True, False])}, DEFERRED, GREEN),
    "no server gave a verdict": ({"answers": verdicts(GREEN, KEPT.new, [])}, DEFERRED, GREEN),
    "it cannot be tried": ({"answers": verdicts(GREEN, KEPT.new, Unreachable("timed out"))}, DEFERRED, "timed out"),
    "it is rejected only from our address": (
        {"more": [declaring(RESTRICTED)], "answers": verdicts(GREEN, KEPT.new, [False])},
        None,
    ),
    "back, in an undo": (BACK_TO_BLUE | {"rotation": RETURNING}, None),
    "back, with no undo": (BACK_TO_BLUE | {"rotation": SWITCHED}, DEFERRED, BLUE),
    "onward, in an undo": ({"rotation": RETURNING}, DEFERRED, GREEN),
}


@pytest.mark.parametrize("case", SWITCHES)
def test_switching_the_applications_secret(case):
    differences, *expected = SWITCHES[case]
    baseline = {"stage": BEFORE_THE_SWITCH, "rotation": WRITTEN, "user": GREEN, "password": KEPT.new}
    assert_refused(refusal_to_switch(**baseline | differences), *expected)


def test_a_login_that_works_is_not_proven_once_its_secret_has_another_password():
    """The operator is about to replace it."""
    snapshot = rotating(BEFORE_THE_WRITE, BEGUN, more=[passwords(b"another", KEPT.idle)])
    blue = pair_named(snapshot, "orders").user(BLUE)
    assert_reason(pair_rules.unproven_until(snapshot, blue, KEPT.old), [PASSWORDS, BLUE])


OLD_LOGINS = {
    "every server rejects it": ([False], None),
    "every server accepts it": ([True], [BLUE]),
    "one server still accepts it": ([True, False], [BLUE]),
    "it cannot be tried": (Unreachable("timed out"), [BLUE, "timed out"]),
}


@pytest.mark.parametrize("case", OLD_LOGINS)
def test_when_the_old_login_is_known_to_be_gone(case):
    answer, names = OLD_LOGINS[case]
    snapshot = rotating(AFTER_THE_END, RETIRING, answers=verdicts(BLUE, KEPT.old, answer))
    assert_reason(pair_rules.accepted_until(snapshot, pair_named(snapshot, "orders").user(BLUE), KEPT.old), names)


def with_green(**fields):
    blue, green = pair_of(BLUE, GREEN)["users"]
    return declaring({"users": [blue, green | fields]})


REFUSALS = {
    "nothing is in the way": ({}, None),
    "it is not declared": ({"more": [declaring(asks={"applications": f"billing={BLUE}+{GREEN}"})]}, ["orders"]),
    "spec.users lacks one user": ({"more": [declaring(pair_of(BLUE, "reports"))]}, [GREEN]),
    "the users differ in their roles": ({"more": [with_green(roles=[{"name": "read", "db": "shop"}])]}, [BLUE, GREEN]),
    "several sites": ({"more": [declaring({"unmanaged": True})]}, []),
    "one user has no password": ({"more": [passwords(KEPT.old, b"")]}, [GREEN, PASSWORDS]),
    "the passwords are immutable": ({"more": [passwords(KEPT.old, KEPT.idle, immutable=True)]}, [PASSWORDS]),
    "Helm writes the passwords": ({"more": [passwords(KEPT.old, KEPT.idle, annotations=HELM)]}, ["Helm"]),
    "the login probe is off": ({"settings": {}}, [setting_name("--probes")]),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_why_an_applications_rotation_is_refused(case):
    differences, names = REFUSALS[case]
    assert_reason(pair_rules.why_refused(rotating(BEFORE_THE_WRITE, REQUESTED, **differences), "orders"), names)


def test_a_command_does_not_go_by_settings_that_it_cannot_know():
    assert pair_rules.why_never(rotating(BEFORE_THE_WRITE, REQUESTED, settings={}), "orders") == ""


OF_SYSTEM_USERS = Rotation(id="system", by="command", requested_at=NOW)


@pytest.mark.parametrize(("user", "names"), [("reports", None), (BLUE, [BLUE]), (GREEN, [GREEN])])
def test_a_pairs_user_is_not_rotated_in_place(user, names):
    three = secret(PASSWORDS, {BLUE: KEPT.old, GREEN: KEPT.idle, "reports": b"own"})
    snapshot = rotating(BEFORE_THE_WRITE, None, more=[WITH_REPORTS, three])
    assert_reason(rules.why_never(snapshot, OF_SYSTEM_USERS.but(custom_users=(user,))), names)


BEHIND_AN_APPLICATION = {
    "it has no rotation": (None, None),
    "it is only requested": (REQUESTED, None),
    "it has begun": (BEGUN, ["orders"]),
    "it has written": (WRITTEN, ["orders"]),
    # Its laggards may take days, and nothing of the cluster is changing meanwhile.
    "it has switched": (SWITCHED, None),
    "it has failed": (WRITTEN.but(failed_at=NOW), ["orders"]),
    "it was undone": (RETURNING, ["orders"]),
    "it has failed, and a person has resumed it": (WRITTEN.but(failed_at=NOW, resumed_at=NOW), None),
}


@pytest.mark.parametrize("waiting", ["", "billing"], ids=["the system users", "another application"])
@pytest.mark.parametrize("case", BEHIND_AN_APPLICATION)
def test_when_a_clusters_other_rotations_wait_for_an_applications(case, waiting):
    ahead, names = BEHIND_AN_APPLICATION[case]
    snapshot = rotating(BEFORE_THE_WRITE, ahead)
    assert_reason(rules.behind_its_own_until(snapshot, OF_SYSTEM_USERS.but(application=waiting)), names)


SUPPLIED = other(EXTERNAL_SECRET, external_secret())
BEHIND_THE_SYSTEM_USERS = {
    "they have no rotation, and its own does not count": ({}, None),
    "it is only requested": ({"system": OF_SYSTEM_USERS}, None),
    "it has begun": ({"system": OF_SYSTEM_USERS.but(begun_at=NOW)}, []),
    "it waits for a person at their supplier": (
        {"system": OF_SYSTEM_USERS.but(begun_at=NOW), "more": [SUPPLIED]},
        None,
    ),
    "their supplier has written": ({"system": OF_SYSTEM_USERS.but(written_at=NOW), "more": [SUPPLIED]}, []),
    "it has failed": ({"system": OF_SYSTEM_USERS.but(written_at=NOW, failed_at=NOW)}, []),
    "it is proven": ({"system": OF_SYSTEM_USERS.but(written_at=NOW, proven_at=NOW)}, None),
}


@pytest.mark.parametrize("case", BEHIND_THE_SYSTEM_USERS)
def test_when_an_application_waits_for_the_system_users(case):
    differences, names = BEHIND_THE_SYSTEM_USERS[case]
    assert_reason(rules.behind_its_own_until(rotating(BEFORE_THE_WRITE, BEGUN, **differences), BEGUN), names)
