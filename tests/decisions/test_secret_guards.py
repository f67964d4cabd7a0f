"""Each row is a write, the objects around it, and the code with which a guard refuses it (None: allowed).

Any strings after the code are names that the message must carry.
"""

from dataclasses import replace

import pytest

from psmdb_reconciler.arrival.generate import RandomKey, RandomUsers
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.probes import TryLogin
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.pmm.mint import MintPmmToken
from psmdb_reconciler.psmdb.custom_users import CustomUser
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import INSTANCE, MANAGED_BY, OPERATOR
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.users import BACKUP as BACKUP_USER
from psmdb_reconciler.psmdb.users import CORE_KEYS, USER_ADMIN, Login, internal_data
from psmdb_reconciler.psmdb.versions import Versions
from psmdb_reconciler.recovery.actions import SetCustomPassword, SetLogin, SetLogins
from psmdb_reconciler.sandbox.tenant import VOLUME
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import VOLUME_LEFT, assert_refused, cluster, internal, other, secret, snapshot_of
from tests.support.samples import INTERNAL, KEY_SECRET, external_secret, users

OLD, NEW = users("old"), users("new")
PMM_KEY = {"PMM_SERVER_API_KEY": b"key"}
HEALTHY = [cluster(state="ready"), secret("users", OLD), internal(OLD)]
RESTORING = other(RESTORE, {"clusterName": "mdb"}, {"state": "running"})
BACKING_UP = other(BACKUP, {"clusterName": "mdb"}, {"state": "running"})
MARKED = {"reconcile.external-secrets.io/managed": "true"}
VAULT = {"vault": {"endpointURL": "https://vault.example.test"}}


def named(users_secret, **options):
    return cluster({"secrets": {"users": users_secret}}, **options)


def peer(spec=None, **options):
    return cluster(spec, name="peer", **{"state": "ready", **options})


USERS_WRITES = {
    "a key that starts no rotation": (PMM_KEY, [], None),
    "new passwords for a ready cluster": (NEW, [], None),
    "a supplier targets it": (
        PMM_KEY,
        [other(EXTERNAL_SECRET, external_secret())],
        Code.SecretOwnedElsewhere,
        "ExternalSecret/it",
    ),
    "a controller marked it": (
        PMM_KEY,
        [secret("users", OLD, labels=MARKED)],
        Code.SecretOwnedElsewhere,
        "External Secrets",
    ),
    "spec.vault fills it": (PMM_KEY, [cluster(VAULT)], Code.SecretOwnedElsewhere, "spec.vault"),
    "another cluster's spec.vault fills it": (PMM_KEY, [peer(VAULT)], Code.SecretOwnedElsewhere, "spec.vault"),
    "it is another cluster's internal Secret": (
        NEW,
        [named("internal-peer-users"), peer({"secrets": {}}), secret("internal-peer-users", OLD)],
        Code.SecretOwnedElsewhere,
    ),
    "it would be another cluster's internal Secret, once made": (
        NEW,
        [named("internal-peer-users"), peer()],
        Code.SecretOwnedElsewhere,
    ),
    "it was a deleted cluster's internal Secret": (
        NEW,
        [named("internal-x-users"), secret("internal-x-users", OLD, labels={MANAGED_BY: OPERATOR, INSTANCE: "x"})],
        Code.SecretOwnedElsewhere,
    ),
    "it is this cluster's internal Secret": (NEW, [named(INTERNAL, state="ready")], Code.SecretOwnedElsewhere),
    "it is another cluster's certificate": (NEW, [named("peer-ssl"), peer()], Code.SecretOwnedElsewhere),
    "it is another cluster's CA": (NEW, [named("peer-reconciler-ca"), peer()], Code.SecretOwnedElsewhere),
    "it also holds the encryption key": (
        PMM_KEY,
        [cluster({"secrets": {"users": "users", "encryptionKey": "users"}})],
        None,
    ),
    "its name is no name": (NEW, [named("--all")], Code.NameInvalid),
    "it is immutable": (PMM_KEY, [secret("users", OLD, immutable=True)], Code.ImmutableUsersSecret),
    "it would be a placeholder": (PMM_KEY, [named("absent")], Code.WriteDeferred),
    "a sharer names another source": (
        PMM_KEY,
        [cluster(asks={"pmm-secret": "a"}), peer(asks={"pmm-secret": "b"})],
        Code.SharedUsersSecret,
    ),
    "a rotation is under way": (PMM_KEY, [secret("users", NEW)], Code.WriteDeferred, "internal-mdb-users"),
    "a sharer's rotation is under way": (
        PMM_KEY,
        [peer(), internal(NEW, "internal-peer-users")],
        Code.WriteDeferred,
        "internal-peer-users",
    ),
    "the cluster is not ready": (NEW, [cluster(state="error"), VOLUME_LEFT], Code.WriteDeferred),
    "no database exists yet": (NEW, [cluster(state="error")], None),
    "a sharer is not ready": (NEW, [peer({"unmanaged": True}, state="error")], Code.WriteDeferred, "peer"),
    "a restore runs": (NEW, [RESTORING], Code.WriteDeferred, "Restore/it"),
    "a backup runs": (NEW, [BACKING_UP], Code.WriteDeferred, "Backup/it"),
    "a restore runs, and no internal Secret records the old logins": (
        NEW,
        [RESTORING, internal({})],
        Code.WriteDeferred,
        "Restore/it",
    ),
    "a backup runs, and the backup user's password stays": (
        {"MONGODB_USER_ADMIN_PASSWORD": b"new"},
        [BACKING_UP],
        Code.WriteDeferred,
        "Backup/it",
    ),
    "it was deleted, and returns as it was": (OLD, [named("absent", state="error"), VOLUME_LEFT, BACKING_UP], None),
    "it was deleted, and returns changed": (NEW, [named("absent", state="error"), VOLUME_LEFT], None),
    "it was deleted, and returns changed during a backup": (
        NEW,
        [named("absent", state="error"), VOLUME_LEFT, BACKING_UP],
        Code.WriteDeferred,
        "Backup/it",
    ),
    "a backup runs, and no password changes": (PMM_KEY, [BACKING_UP], None),
    "another cluster's backup runs": (NEW, [other(BACKUP, {"clusterName": "peer"}, {"state": "running"})], None),
}


@pytest.mark.parametrize("case", USERS_WRITES)
def test_a_write_to_the_users_secret(case):
    data, objects, *expected = USERS_WRITES[case]
    snapshot = snapshot_of(*HEALTHY, *objects)
    write = WriteSecret(
        Use.USERS, snapshot.cluster.users_secret, snapshot.users, data, reason="from a test", asked=True
    )
    assert_refused(refusal(snapshot, write), *expected)


def test_a_shared_users_secret_is_written_only_when_asked():
    snapshot = snapshot_of(*HEALTHY, peer())
    write = WriteSecret(Use.USERS, "users", snapshot.users, PMM_KEY)
    assert_refused(refusal(snapshot, write), Code.SharedUsersSecret)
    assert refusal(snapshot, replace(write, asked=True)) is None


OTHER_USES = {
    "a Secret that is not the users Secret": (Use.USERS, "elsewhere", Code.SecretOwnedElsewhere),
    "another cluster's internal Secret": (Use.INTERNAL, "internal-peer-users", Code.SecretOwnedElsewhere),
    "the users Secret, as an unclaimed one": (Use.UNCLAIMED, "users", Code.SecretOwnedElsewhere),
    "an unclaimed Secret": (Use.UNCLAIMED, "pmm", None),
}


@pytest.mark.parametrize("case", OTHER_USES)
def test_a_write_cannot_escape_its_guards_under_another_use(case):
    use, name, code = OTHER_USES[case]
    snapshot = snapshot_of(*HEALTHY)
    assert_refused(refusal(snapshot, WriteSecret(use, name, snapshot.secret(name), PMM_KEY)), code)


@pytest.mark.parametrize(
    ("objects", "code"),
    [([], None), ([secret("users", OLD, labels=MARKED)], Code.SecretOwnedElsewhere)],
    ids=["ours to write", "a controller marked it"],
)
def test_a_pmm_token_is_minted_only_where_it_could_be_stored(objects, code):
    snapshot = snapshot_of(*HEALTHY, *objects)
    write = WriteSecret(Use.USERS, "users", snapshot.users, {"PMM_SERVER_TOKEN": b"to-be-minted"}, asked=True)
    assert_refused(refusal(snapshot, MintPmmToken(write, "pmm.example.test", "admin", "password")), code)


HOST_PATH = {"replsets": [{"name": "rs0", "volumeSpec": {"hostPath": {"path": "/data"}}}]}
SHARED_KEY = {"secrets": {"users": "peer-users", "encryptionKey": KEY_SECRET}}
GENERATED = {
    "users for a new cluster": (Use.USERS, [], None),
    "a key for a new cluster": (Use.KEY, [], None),
    "users beside a volume": (Use.USERS, [VOLUME_LEFT], Code.GenerationRefused, "mongod-data-mdb-rs0-0"),
    "a key beside a volume": (Use.KEY, [VOLUME_LEFT], Code.GenerationRefused, "mongod-data-mdb-rs0-0"),
    "a key beside a StatefulSet": (
        Use.KEY,
        [other(STATEFUL_SET, {}, name="mdb-rs0")],
        Code.GenerationRefused,
        "mdb-rs0",
    ),
    "a key beside a host path": (Use.KEY, [cluster(HOST_PATH)], Code.GenerationRefused, "hostPath"),
    "a key in a Secret that a supplier targets": (
        Use.KEY,
        [other(EXTERNAL_SECRET, external_secret(KEY_SECRET))],
        Code.SecretOwnedElsewhere,
        "ExternalSecret/it",
    ),
    "users that another cluster's data needs": (Use.USERS, [peer()], Code.GenerationRefused),
    "a key that another cluster's data needs": (Use.KEY, [peer(SHARED_KEY)], Code.GenerationRefused),
    "users that a sharer takes from a store": (
        Use.USERS,
        [peer(asks={"users-source": "vault://a/b"}, state="")],
        Code.GenerationRefused,
        "peer",
    ),
    "a key in a Secret that is awaited as a users Secret": (
        Use.KEY,
        [peer({"secrets": {"users": KEY_SECRET}}, state="")],
        Code.GenerationRefused,
        "peer",
    ),
}


@pytest.mark.parametrize("case", GENERATED)
def test_random_values(case):
    use, objects, *expected = GENERATED[case]
    name, recipe = ("users", RandomUsers(CORE_KEYS)) if use == Use.USERS else (KEY_SECRET, RandomKey())
    write = WriteSecret(use, name, None, {}, recipe=recipe, asked=True)
    assert_refused(refusal(snapshot_of(cluster(), *objects), write), *expected)


@pytest.mark.parametrize(
    ("objects", "code"), [([], None), ([VOLUME_LEFT], Code.GenerationRefused)], ids=["a new cluster", "beside a volume"]
)
@pytest.mark.parametrize(
    ("use", "name"),
    [(Use.INTERNAL, INTERNAL), (Use.KEPT_KEYS, "mdb-reconciler-key"), (Use.UNCLAIMED, "unclaimed")],
    ids=["the internal Secret", "our copies of the keys", "an unclaimed Secret"],
)
def test_random_values_meet_that_guard_under_any_use(use, name, objects, code):
    write = WriteSecret(use, name, None, {}, recipe=RandomKey())
    assert_refused(refusal(snapshot_of(cluster(), *objects), write), code)


SHARDED = {"replsets": [{"name": name, "size": 3, "volumeSpec": VOLUME} for name in ("rs0", "rs1")]}
LOCKED_OUT = [cluster(SHARDED, state="error"), VOLUME_LEFT, secret("users", NEW), internal(OLD)]
OLD_LOGIN, NEW_LOGIN = BACKUP_USER.login(OLD), BACKUP_USER.login(NEW)
NEW_BACKUP_LOGIN = internal_data(BACKUP_USER.entries(NEW_LOGIN), Versions((1, 19)))
KEPT = secret("kept", OLD | {f"TARGET_{key}": value for key, value in NEW.items()})
SILENT = Unreachable("no member answered")


def answers(old=(False, False), new=(True, True)):
    pairs = ((OLD_LOGIN, old), (NEW_LOGIN, new))
    return {TryLogin(f"rs{n}", login): answer for login, by_set in pairs for n, answer in enumerate(by_set)}


def beside_a_failing_user(*, opened):
    """`opened` is whether the backup user's old password is that user's."""
    failing = USER_ADMIN.login(OLD)
    crossed = Login(failing.username, OLD_LOGIN.password)
    pairs = ((failing, False), (crossed, opened))
    return answers() | {TryLogin(name, login): answer for login, answer in pairs for name in ("rs0", "rs1")}


NEW_COPY = {key: NEW_BACKUP_LOGIN[key] for key in BACKUP_USER.escaped_keys}
PASTED = secret(INTERNAL, internal_data(OLD, Versions((1, 19))) | BACKUP_USER.entries(NEW_LOGIN))
INTERNAL_WRITES = {
    "proven everywhere": (NEW_BACKUP_LOGIN, [], answers(), None),
    "never tried": (NEW_BACKUP_LOGIN, [], {}, Code.WriteDeferred),
    "only the old login was tried": (NEW_BACKUP_LOGIN, [], answers(new=()), Code.WriteDeferred),
    "rejected on one": (NEW_BACKUP_LOGIN, [], answers(new=(True, False)), Code.WriteDeferred),
    "one is silent": (NEW_BACKUP_LOGIN, [], answers(new=(True, SILENT)), Code.WriteDeferred),
    "the old login works on one": (NEW_BACKUP_LOGIN, [], answers(old=(False, True)), Code.WriteDeferred),
    "the old login may work on one": (NEW_BACKUP_LOGIN, [], answers(old=(False, SILENT)), Code.WriteDeferred),
    "the old login works, and is kept": (NEW_BACKUP_LOGIN, [KEPT], answers(old=(True, True)), None),
    "what is kept is another login": (
        NEW_BACKUP_LOGIN,
        [secret("kept", NEW)],
        answers(old=(True, True)),
        Code.WriteDeferred,
    ),
    "another user fails too": (NEW_BACKUP_LOGIN, [], beside_a_failing_user(opened=False), None),
    "the old password opens that user": (NEW_BACKUP_LOGIN, [], beside_a_failing_user(opened=True), Code.WriteDeferred),
    "the cluster is ready": (NEW_BACKUP_LOGIN, [cluster(SHARDED, state="ready")], answers(), Code.WriteDeferred),
    "a restore runs": (NEW_BACKUP_LOGIN, [RESTORING], answers(), Code.WriteDeferred),
    "a supplier writes it": (
        NEW_BACKUP_LOGIN,
        [internal(OLD, labels=MARKED)],
        answers(),
        Code.SecretOwnedElsewhere,
        "External Secrets",
    ),
    "another cluster names it": (NEW_BACKUP_LOGIN, [peer({"secrets": {"users": INTERNAL}})], answers(), None),
    "a login that cannot be tried": ({"MONGODB_SEARCH_PASSWORD": b"x"}, [], answers(), Code.WriteDeferred),
    "a wrong escaped copy": ({"MONGODB_BACKUP_PASSWORD_ESCAPED": b"x"}, [], {}, Code.WriteDeferred),
    "over an escaped copy of an earlier password": (NEW_COPY, [PASTED], {}, Code.WriteDeferred),
    "where MongoDB rejects the later one": (NEW_COPY, [PASTED], answers(new=(True, False)), Code.WriteDeferred),
    "where MongoDB accepts the later one": (NEW_COPY, [PASTED], answers(), None),
    "a PMM key while not ready": (PMM_KEY, [], {}, None),
    "a PMM key while ready": (PMM_KEY, HEALTHY, {}, Code.WriteDeferred),
    "an escaped copy while ready": ({"MONGODB_BACKUP_USER_ESCAPED": b"backup"}, HEALTHY, {}, None),
    "an escaped copy during a rotation": (
        {"MONGODB_BACKUP_USER_ESCAPED": b"backup"},
        [*HEALTHY, secret("users", NEW)],
        {},
        Code.WriteDeferred,
    ),
}


@pytest.mark.parametrize("case", INTERNAL_WRITES)
def test_a_write_to_the_internal_secret(case):
    data, objects, answered, *expected = INTERNAL_WRITES[case]
    snapshot = snapshot_of(*LOCKED_OUT, *objects, answers=answered)
    write = WriteSecret(Use.INTERNAL, INTERNAL, snapshot.internal, data, kept_in="kept")
    assert_refused(refusal(snapshot, write), *expected)


UNPROVEN = {
    "there is no database": ([], "", None),
    "none can be seen": ([STATEFUL_SET], "", Code.WriteDeferred),
    "none can be seen, and the old logins are kept": ([STATEFUL_SET], "kept", Code.WriteDeferred),
}


@pytest.mark.parametrize("case", UNPROVEN)
def test_unproven_passwords_enter_the_internal_secret_only_where_no_database_is_seen_to_exist(case):
    forbidden, kept_in, code = UNPROVEN[case]
    snapshot = snapshot_of(cluster(), secret("users", NEW), internal(OLD), KEPT, forbidden=forbidden)
    write = WriteSecret(Use.INTERNAL, INTERNAL, snapshot.internal, NEW, kept_in=kept_in)
    assert_refused(refusal(snapshot, write), code)


SET_LOGIN = SetLogin("rs0", NEW_LOGIN, None, "a member", user=BACKUP_USER, kept_in="kept")
LOGINS = {
    "the new login is kept": ([KEPT], None),
    "nothing is kept": ([], Code.WriteDeferred),
    "only the old login is kept": ([secret("kept", OLD)], Code.WriteDeferred),
    "a restore runs": ([KEPT, RESTORING], Code.WriteDeferred),
    "the cluster is paused": ([KEPT, cluster({"pause": True})], Code.WriteDeferred),
    "the cluster is unmanaged": ([KEPT, cluster({"unmanaged": True})], Code.WriteDeferred),
    "the operator may be rotating": ([KEPT, cluster(state="ready")], Code.WriteDeferred),
}


@pytest.mark.parametrize("case", LOGINS)
def test_setting_a_password_in_mongodb(case):
    objects, code = LOGINS[case]
    snapshot = snapshot_of(*LOCKED_OUT, *objects, caller=Caller.REPAIR)
    assert_refused(refusal(snapshot, SET_LOGIN), code)
    # The guard of its effect refuses a restore too, and would hide the loss of its own.
    assert_refused(next(iter(SET_LOGIN.refusals(snapshot)), None), code)


@pytest.mark.parametrize(
    ("asks", "code"),
    [({"mode": "auto"}, Code.WriteDeferred), ({"after-restore": "recover"}, None)],
    ids=["mode auto alone", "after-restore"],
)
def test_a_function_sets_a_password_only_by_the_annotation(asks, code):
    batch = SetLogins("Restore/it", (SET_LOGIN,))
    assert_refused(refusal(snapshot_of(*LOCKED_OUT, KEPT, cluster(SHARDED, asks, "error")), batch), code)


CUSTOM_PASSWORDS = {
    "its Secret holds it": (b"planned", [], None),
    "its Secret holds a later one": (b"later", [], Code.WriteDeferred),
    "the cluster is paused": (b"planned", [cluster({"pause": True})], Code.WriteDeferred),
}


@pytest.mark.parametrize("case", CUSTOM_PASSWORDS)
def test_setting_a_custom_password(case):
    held, objects, code = CUSTOM_PASSWORDS[case]
    user = CustomUser("shop", "admin", "shop", "password", False)
    change = SetCustomPassword("rs0", Login(b"shop", b"planned"), None, "a member", user=user)
    snapshot = snapshot_of(*LOCKED_OUT, secret("shop", {"password": held}), *objects, caller=Caller.REPAIR)
    assert_refused(refusal(snapshot, change), code)
