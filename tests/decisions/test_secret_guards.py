"""Each row is a write, the objects around it, and the words with which a guard refuses it (None: allowed)."""

from dataclasses import replace

import pytest

from psmdb_reconciler.arrival.generate import RandomKey, RandomUsers
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.probes import TryLogin
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.custom_users import CustomUser
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import INSTANCE, MANAGED_BY, OPERATOR
from psmdb_reconciler.psmdb.users import BACKUP as BACKUP_USER
from psmdb_reconciler.psmdb.users import CORE_KEYS, USER_ADMIN, Login, internal_data
from psmdb_reconciler.psmdb.versions import Versions
from psmdb_reconciler.recovery.actions import SetCustomPassword, SetLogin, SetLogins
from psmdb_reconciler.sandbox.tenant import VOLUME
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import VOLUME_LEFT, assert_refused, cluster, internal, other, secret, snapshot_of
from tests.support.samples import INTERNAL, external_secret, users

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
    "a supplier targets it": (PMM_KEY, [other(EXTERNAL_SECRET, external_secret())], "written by ExternalSecret/it"),
    "a controller marked it": (PMM_KEY, [secret("users", OLD, labels=MARKED)], "written by External Secrets"),
    "spec.vault fills it": (PMM_KEY, [cluster(VAULT)], "spec.vault"),
    "another cluster's spec.vault fills it": (PMM_KEY, [peer(VAULT)], "spec.vault"),
    "it is another cluster's internal Secret": (
        NEW,
        [named("internal-peer-users"), peer({"secrets": {}}), secret("internal-peer-users", OLD)],
        "the internal Secret of peer",
    ),
    "it would be that, once made": (NEW, [named("internal-peer-users"), peer()], "the internal Secret of peer"),
    "it was a deleted cluster's internal Secret": (
        NEW,
        [named("internal-x-users"), secret("internal-x-users", OLD, labels={MANAGED_BY: OPERATOR, INSTANCE: "x"})],
        "the internal Secret of x",
    ),
    "it is this cluster's internal Secret": (NEW, [named(INTERNAL, state="ready")], "the internal Secret of mdb"),
    "it is another cluster's certificate": (NEW, [named("peer-ssl"), peer()], "the TLS Secret of peer"),
    "it is another cluster's CA": (NEW, [named("peer-reconciler-ca"), peer()], "the CA Secret of peer"),
    "it also holds the encryption key": (
        PMM_KEY,
        [cluster({"secrets": {"users": "users", "encryptionKey": "users"}})],
        None,
    ),
    "its name is no name": (NEW, [named("--all")], "NameInvalid"),
    "it is immutable": (PMM_KEY, [secret("users", OLD, immutable=True)], "ImmutableUsersSecret"),
    "it would be a placeholder": (PMM_KEY, [named("absent")], "not written until it exists"),
    "a sharer names another source": (
        PMM_KEY,
        [cluster(asks={"pmm-secret": "a"}), peer(asks={"pmm-secret": "b"})],
        "name another source",
    ),
    "a rotation is under way": (PMM_KEY, [secret("users", NEW)], "differ from internal-mdb-users"),
    "a sharer's rotation is under way": (
        PMM_KEY,
        [peer(), internal(NEW, "internal-peer-users")],
        "differ from internal-peer-users",
    ),
    "the cluster is not ready": (NEW, [cluster(state="error"), VOLUME_LEFT], "until mdb is ready"),
    "no database exists yet": (NEW, [cluster(state="error")], None),
    "a sharer is not ready": (NEW, [peer({"unmanaged": True}, state="error")], "until peer is ready"),
    "a restore runs": (NEW, [RESTORING], "Restore/it has finished"),
    "a backup runs": (NEW, [BACKING_UP], "Backup/it has finished"),
    "it was deleted, and returns as it was": (OLD, [named("absent", state="error"), VOLUME_LEFT, BACKING_UP], None),
    "it was deleted, and returns changed": (NEW, [named("absent", state="error"), VOLUME_LEFT], None),
    "and does so during a backup": (NEW, [named("absent", state="error"), VOLUME_LEFT, BACKING_UP], "has finished"),
    "a backup runs, and no password changes": (PMM_KEY, [BACKING_UP], None),
    "another cluster's backup runs": (NEW, [other(BACKUP, {"clusterName": "peer"}, {"state": "running"})], None),
}


@pytest.mark.parametrize("case", USERS_WRITES)
def test_a_write_to_the_users_secret(case):
    data, objects, words = USERS_WRITES[case]
    snapshot = snapshot_of(*HEALTHY, *objects)
    write = WriteSecret(
        Use.USERS, snapshot.cluster.users_secret, snapshot.users, data, reason="from a test", asked=True
    )
    assert_refused(refusal(snapshot, write), words)


def test_a_shared_users_secret_is_written_only_when_asked():
    snapshot = snapshot_of(*HEALTHY, peer())
    write = WriteSecret(Use.USERS, "users", snapshot.users, PMM_KEY)
    assert_refused(refusal(snapshot, write), "only when an annotation asks")
    assert refusal(snapshot, replace(write, asked=True)) is None


@pytest.mark.parametrize(
    ("use", "name", "words"),
    [
        (Use.USERS, "elsewhere", "is not the users Secret of mdb"),
        (Use.INTERNAL, "internal-peer-users", "is not the internal Secret of mdb"),
        (Use.UNCLAIMED, "users", "is the users Secret of mdb"),
        (Use.UNCLAIMED, "pmm", None),
    ],
)
def test_a_write_cannot_escape_its_guards_under_another_use(use, name, words):
    snapshot = snapshot_of(*HEALTHY)
    assert_refused(refusal(snapshot, WriteSecret(use, name, snapshot.secret(name), PMM_KEY)), words)


HOST_PATH = {"replsets": [{"name": "rs0", "volumeSpec": {"hostPath": {"path": "/data"}}}]}
SHARED_KEY = {"secrets": {"users": "peer-users", "encryptionKey": "mdb-mongodb-encryption-key"}}
GENERATED = {
    "users for a new cluster": (Use.USERS, [], None),
    "a key for a new cluster": (Use.KEY, [], None),
    "users beside a volume": (Use.USERS, [VOLUME_LEFT], "mongod-data-mdb-rs0-0"),
    "a key beside a volume": (Use.KEY, [VOLUME_LEFT], "mongod-data-mdb-rs0-0"),
    "a key beside a StatefulSet": (Use.KEY, [other(STATEFUL_SET, {}, name="mdb-rs0")], "StatefulSet mdb-rs0"),
    "a key beside a host path": (Use.KEY, [cluster(HOST_PATH)], "hostPath"),
    "users that another cluster's data needs": (Use.USERS, [peer()], "is ready"),
    "a key that another cluster's data needs": (Use.KEY, [peer(SHARED_KEY)], "is ready"),
    "users that a sharer takes from a store": (
        Use.USERS,
        [peer(asks={"users-source": "vault://a/b"}, state="")],
        "peer fills it from a store",
    ),
    "a key in a Secret that is awaited as a users Secret": (
        Use.KEY,
        [peer({"secrets": {"users": "mdb-mongodb-encryption-key"}}, state="")],
        "also the users Secret of peer",
    ),
}


@pytest.mark.parametrize("case", GENERATED)
def test_random_values(case):
    use, objects, words = GENERATED[case]
    name, recipe = (
        ("users", RandomUsers(CORE_KEYS)) if use == Use.USERS else ("mdb-mongodb-encryption-key", RandomKey())
    )
    write = WriteSecret(use, name, None, {}, recipe=recipe, asked=True)
    assert_refused(refusal(snapshot_of(cluster(), *objects), write), words)


SHARDED = {"replsets": [{"name": name, "size": 3, "volumeSpec": VOLUME} for name in ("rs0", "rs1")]}
LOCKED_OUT = [cluster(SHARDED, state="error"), VOLUME_LEFT, secret("users", NEW), internal(OLD)]
OLD_LOGIN, NEW_LOGIN = BACKUP_USER.login(OLD), BACKUP_USER.login(NEW)
NEW_BACKUP_LOGIN = internal_data(BACKUP_USER.entries(NEW_LOGIN), Versions((1, 19)))
KEPT = secret("kept", OLD | {f"TARGET_{key}": value for key, value in NEW.items()})
SILENT = Unreachable("no member answered")


def answers(old=(False, False), new=(True, True)):
    pairs = ((OLD_LOGIN, old), (NEW_LOGIN, new))
    return {TryLogin(f"rs{n}", login): answer for login, each in pairs for n, answer in enumerate(each)}


def beside_a_failing_user(*, opened):
    """`opened` is whether the backup user's old password is that user's."""
    failing = USER_ADMIN.login(OLD)
    crossed = Login(failing.username, OLD_LOGIN.password)
    pairs = ((failing, False), (crossed, opened))
    return answers() | {TryLogin(name, login): answer for login, answer in pairs for name in ("rs0", "rs1")}


INTERNAL_WRITES = {
    "proven everywhere": (NEW_BACKUP_LOGIN, [], answers(), None),
    "never tried": (NEW_BACKUP_LOGIN, [], {}, "not proven on every replica set"),
    "rejected on one": (NEW_BACKUP_LOGIN, [], answers(new=(True, False)), "not proven on every replica set"),
    "one is silent": (NEW_BACKUP_LOGIN, [], answers(new=(True, SILENT)), "not proven on every replica set"),
    "the old login works on one": (NEW_BACKUP_LOGIN, [], answers(old=(False, True)), "only copy"),
    "the old login may work on one": (NEW_BACKUP_LOGIN, [], answers(old=(False, SILENT)), "only copy"),
    "the old login works, and is kept": (NEW_BACKUP_LOGIN, [KEPT], answers(old=(True, True)), None),
    "what is kept is another login": (NEW_BACKUP_LOGIN, [secret("kept", NEW)], answers(old=(True, True)), "only copy"),
    "another user fails too": (NEW_BACKUP_LOGIN, [], beside_a_failing_user(opened=False), None),
    "the old password opens that user": (NEW_BACKUP_LOGIN, [], beside_a_failing_user(opened=True), "another user's"),
    "the cluster is ready": (NEW_BACKUP_LOGIN, [cluster(SHARDED, state="ready")], answers(), "the cluster is ready"),
    "a restore runs": (NEW_BACKUP_LOGIN, [RESTORING], answers(), "has not finished"),
    "a supplier writes it": (NEW_BACKUP_LOGIN, [internal(OLD, labels=MARKED)], answers(), "External Secrets"),
    "another cluster names it": (NEW_BACKUP_LOGIN, [peer({"secrets": {"users": INTERNAL}})], answers(), None),
    "a login that cannot be tried": ({"MONGODB_SEARCH_PASSWORD": b"x"}, [], answers(), "cannot be proven"),
    "a wrong escaped copy": ({"MONGODB_BACKUP_PASSWORD_ESCAPED": b"x"}, [], {}, "escaped copy"),
    "a PMM key while not ready": (PMM_KEY, [], {}, None),
    "a PMM key while ready": (PMM_KEY, HEALTHY, {}, "the cluster is ready"),
    "an escaped copy while ready": ({"MONGODB_BACKUP_USER_ESCAPED": b"backup"}, HEALTHY, {}, None),
    "an escaped copy during a rotation": (
        {"MONGODB_BACKUP_USER_ESCAPED": b"backup"},
        [*HEALTHY, secret("users", NEW)],
        {},
        "the cluster is ready",
    ),
}


@pytest.mark.parametrize("case", INTERNAL_WRITES)
def test_a_write_to_the_internal_secret(case):
    data, objects, answered, words = INTERNAL_WRITES[case]
    snapshot = snapshot_of(*LOCKED_OUT, *objects, answers=answered)
    write = WriteSecret(Use.INTERNAL, INTERNAL, snapshot.internal, data, kept_in="kept")
    assert_refused(refusal(snapshot, write), words)


@pytest.mark.parametrize(("forbidden", "words"), [([], None), ([STATEFUL_SET], "not proven")])
def test_unproven_passwords_enter_the_internal_secret_only_where_no_database_is_seen_to_exist(forbidden, words):
    snapshot = snapshot_of(cluster(), secret("users", NEW), internal(OLD), forbidden=forbidden)
    assert_refused(refusal(snapshot, WriteSecret(Use.INTERNAL, INTERNAL, snapshot.internal, NEW)), words)


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([KEPT], None),
        ([], "does not hold the new login"),
        ([secret("kept", OLD)], "does not hold the new login"),
        ([KEPT, RESTORING], "has not finished"),
        ([KEPT, cluster({"pause": True})], "is paused"),
        ([KEPT, cluster({"unmanaged": True})], "unmanaged"),
        ([KEPT, cluster(state="ready")], "may be rotating"),
    ],
)
def test_setting_a_password_in_mongodb(objects, words):
    change = SetLogin("rs0", NEW_LOGIN, None, "a member", user=BACKUP_USER, kept_in="kept")
    assert_refused(refusal(snapshot_of(*LOCKED_OUT, *objects, caller=Caller.REPAIR), change), words)


@pytest.mark.parametrize(("asks", "words"), [({"mode": "auto"}, "nobody asked"), ({"after-restore": "recover"}, None)])
def test_a_function_sets_a_password_only_by_the_annotation(asks, words):
    batch = SetLogins("Restore/it", (SetLogin("rs0", NEW_LOGIN, None, "a member", user=BACKUP_USER, kept_in="kept"),))
    assert_refused(refusal(snapshot_of(*LOCKED_OUT, KEPT, cluster(SHARDED, asks, "error")), batch), words)


@pytest.mark.parametrize(("password", "words"), [(b"planned", None), (b"later", "does not hold the new password")])
def test_a_custom_password_is_set_only_to_its_secrets_value(password, words):
    user = CustomUser("shop", "admin", "shop", "password", False)
    change = SetCustomPassword("rs0", Login(b"shop", b"planned"), None, "a member", user=user)
    assert_refused(
        refusal(snapshot_of(*LOCKED_OUT, secret("shop", {"password": password}), caller=Caller.REPAIR), change), words
    )
