"""The routes of a recovery, custom users, and after-restore, on a real replica set."""

from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.model.migrations import KEPT_FOR
from psmdb_reconciler.psmdb.kinds import RESTORE
from psmdb_reconciler.psmdb.objects import timestamp
from psmdb_reconciler.psmdb.users import BACKUP, DATABASE_ADMIN
from tests.support.mongodb import AWKWARD, all_work, awkward_users, working

OLD, NEW = awkward_users("old"), awkward_users("new")
LOGICAL = OLD | {key: NEW[key] for key in BACKUP.keys}
ROLES = [{"name": "readWrite", "db": "shop"}]


def custom(name, database="shop", roles=ROLES):
    return {"name": name, "db": database, "passwordSecretRef": {"name": "app"}, "roles": roles}


@pytest.fixture
def restored(database, rs0):
    """Makes a cluster just after a restore, with a custom user that was reverted and one that the backup lacked."""

    def make(in_mongodb=LOGICAL, **status):
        world = database(in_mongodb, NEW, NEW)
        with rs0.as_member() as client:
            client.shop.command("dropAllUsersFromDatabase")
            client.shop.command("createUser", "app", pwd="old", roles=[])
        world.put_secret("app", {"password": f"new{AWKWARD}".encode()})
        world.patch_spec({"users": [custom("app"), custom("later")]})
        world.create(RESTORE, "restore", {"clusterName": "mdb", "backupName": "nightly"}, {"state": "ready"} | status)
        return world

    return make


def recovered(rs0):
    with rs0.client(0, username="app", password=f"new{AWKWARD}", authSource="shop") as client:
        return all_work(rs0, NEW) and client.admin.command("ping")["ok"] == 1


def function(world, **options):
    world.reconciler("restore-guard", probes=("login",), **options).reconcile(world.name, "mdb")


@pytest.mark.parametrize(
    ("in_mongodb", "route"),
    [
        (LOGICAL, "the backup login of Secret internal-mdb-users"),
        (OLD | {key: NEW[key] for key in DATABASE_ADMIN.keys}, "the databaseAdmin login of Secret internal-mdb-users"),
        (OLD, "the userAdmin login of Secret carried"),
    ],
)
def test_plain_recover_finds_a_route_and_names_it(restored, rs0, in_mongodb, route):
    world = restored(in_mongodb)
    if in_mongodb is OLD:
        world.put_secret("carried", OLD, labels={KEPT_FOR: "elsewhere"})
    result = world.cli("recover", "mdb", "--yes")
    said = " ".join(result.output.split())
    assert result.exit_code == 0
    assert route in said
    assert "custom user app" in said
    assert "later" not in said
    assert recovered(rs0)


def test_a_custom_user_alone_is_recovered_and_no_secret_is_made(restored, rs0):
    world = restored(NEW)
    before = world.secrets()
    assert world.cli("recover", "mdb", "--yes").exit_code == 0
    assert recovered(rs0) is True
    assert world.secrets() == before


def test_a_custom_user_with_a_system_users_name_is_left_alone(restored, rs0):
    world = restored(NEW)
    world.patch_spec({"users": [custom("clusterAdmin", "admin")]})
    assert "agree" in world.cli("recover", "mdb", "--yes").output
    assert all_work(rs0, NEW)


def test_it_acts_once_for_each_restore_and_leaves_events(restored, rs0):
    world = restored()
    world.annotate({"after-restore": "recover"})
    function(world)
    assert recovered(rs0) is True
    assert world.status("restore-guard") == "Ready"
    assert [event["reason"] for event in world.events()].count("LoginReset") == 5
    assert "RecoveredAfterRestore" in str(world.events())
    assert AWKWARD not in str(world.events()) + str(world.cluster().obj)
    rs0.set_users(LOGICAL)
    function(world)
    assert working(rs0, NEW) == [BACKUP]


def test_an_earlier_restore_is_not_acted_on_once_the_last_is_deleted(restored, rs0):
    world = restored()
    # A restore that ended before the cluster was created would be ignored for that reason alone.
    world.kube.patch(RESTORE, world.name, "restore", {"status": {"completed": timestamp(datetime.now(UTC))}}, "status")
    later = {"state": "ready", "completed": timestamp(datetime.now(UTC) + timedelta(seconds=5))}
    world.create(RESTORE, "last", {"clusterName": "mdb", "backupName": "nightly"}, later)
    annotated()(world)
    function(world)
    world.delete(RESTORE, "last")
    rs0.set_users(LOGICAL)
    function(world)
    assert working(rs0, NEW) == [BACKUP]


def test_a_failed_restore_is_watched_while_the_agents_may_go_on(restored, rs0):
    annotated()(world := restored(NEW, state="error", pbmName="begun"))
    function(world)
    rs0.set_users(LOGICAL)
    function(world)
    assert recovered(rs0)
    function(world, later=timedelta(minutes=61))
    rs0.set_users(LOGICAL)
    function(world, later=timedelta(minutes=62))
    assert working(rs0, NEW) == [BACKUP]


def test_doctor_relies_on_it_once_the_functions_have_seen_the_annotation(database):
    (world := database(NEW, NEW, NEW)).reconcile(probes=("login",))
    world.create(RESTORE, "move", {"clusterName": "mdb", "backupSource": {"destination": "s3://backups/one"}})
    annotated()(world)
    assert world.doctor()["BackupPredatesPasswords"]["severity"] == "warning"
    world.reconcile(probes=("login",))
    assert "after-restore will set" in world.doctor()["BackupPredatesPasswords"]["message"]


def annotated(**asks):
    return lambda world: world.annotate({"after-restore": "recover"} | asks)


def with_restore(patch, subresource=""):
    def prepare(world):
        annotated()(world)
        world.kube.patch(RESTORE, world.name, "restore", patch, subresource)

    return prepare


@pytest.mark.parametrize(
    ("prepare", "options"),
    [
        (lambda world: world.annotate({"mode": "auto"}), {}),
        (annotated(mode="disabled"), {}),
        (annotated(), {"read_only": True}),
        (annotated(), {"later": timedelta(hours=25)}),
        (with_restore({"status": {"state": "running"}}, "status"), {}),
        (with_restore({"status": {"state": "error"}}, "status"), {}),
        (with_restore({"status": {"completed": timestamp(datetime.now(UTC) - timedelta(hours=1))}}, "status"), {}),
        (with_restore({"spec": {"selective": {"namespaces": ["shop.*"]}}}), {}),
    ],
    ids=["unasked", "disabled", "read-only", "long ago", "running", "never began", "an earlier cluster's", "no users"],
)
def test_otherwise_no_password_changes(restored, rs0, prepare, options):
    prepare(world := restored())
    function(world, **options)
    assert working(rs0, NEW) == [BACKUP]


def test_fix_changes_no_password_though_the_cluster_is_annotated(restored, rs0):
    annotated()(world := restored())
    world.cli("fix", "mdb", "--login", "--yes")
    assert working(rs0, NEW) == [BACKUP]


def test_with_no_route_it_says_so_and_never_uses_the_member_certificate(restored, rs0):
    annotated()(world := restored(OLD))
    function(world)
    assert world.status("restore-guard") == "Blocked"
    assert all_work(rs0, OLD) is True
    assert "--with-member-certificate" in world.doctor()["RecoveryFailed"]["message"]


def test_a_kill_after_any_write_heals(restored, rs0, proxy):
    for writes in count(1):
        annotated()(world := restored())
        proxy.fail_after_writes(writes)
        try:
            function(world, kubeconfig=proxy.kubeconfig)
        except Failure:
            function(world)
        else:
            break
        assert recovered(rs0) is True
        assert "uid" in world.state("restore-guard")["recoveredAfter"]
    assert writes > 8
