from itertools import count

import click
import pytest

from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.users import SYSTEM_USERS
from tests.support.failures import killed_after
from tests.support.mongodb import AWKWARD, all_work, awkward_users, working
from tests.support.samples import INTERNAL

RESTORED, SUPPLIED, LATER = map(awkward_users, ("restored", "supplied", "later"))


def agree(world, rs0, goal):
    return all_work(rs0, goal) and world.data("users") == goal and goal.items() <= world.data(INTERNAL).items()


def backups(world):
    return [data for name, data in world.secrets().items() if name.startswith("mdb-recovery-")]


@pytest.mark.parametrize("way", [["--from-secret", "source"], ["--with-member-certificate"]])
def test_a_restore_with_other_passwords_is_recovered_with_the_data_intact(database, rs0, way):
    world = database(RESTORED, SUPPLIED, SUPPLIED)
    world.patch_spec({"backup": {"enabled": True, "image": "backup"}})
    if "source" in way:
        world.put_secret("source", RESTORED)
    orders = [{"_id": number} for number in range(100)]
    with rs0.as_member() as client:
        client[world.name].orders.insert_many(orders)
    assert "LoginRejected" in world.doctor("--login")

    result = world.cli("recover", "mdb", *way, "--yes")
    assert result.exit_code == 0
    assert agree(world, rs0, SUPPLIED)
    assert "LoginRejected" not in world.doctor("--login")
    assert [line for line in result.output.splitlines() if "set the login" in line][-1].count("USER_ADMIN")
    assert "exec mdb-rs0-0 -c backup-agent" in result.output
    assert AWKWARD not in result.output
    with rs0.client(
        0, username="databaseAdmin", password=SUPPLIED["MONGODB_DATABASE_ADMIN_PASSWORD"].decode()
    ) as client:
        assert list(client[world.name].orders.find().sort("_id")) == orders


def test_users_that_the_backup_lacked_are_created(database, rs0):
    renamed = {key: b"old-" + value for key, value in RESTORED.items()}
    world = database(renamed, SUPPLIED, SUPPLIED)
    world.put_secret("source", renamed)
    assert world.cli("recover", "mdb", "--from-secret", "source", "--yes").exit_code == 0
    assert agree(world, rs0, SUPPLIED)


def test_replaced_values_are_kept_and_a_second_run_writes_nothing(database, rs0, proxy):
    world = database(RESTORED, SUPPLIED, RESTORED)
    assert world.cli("recover", "mdb", "--yes").exit_code == 0
    (backup,) = backups(world)
    assert RESTORED.items() <= backup.items()
    world.set_state("ready")
    assert "agree" in world.cli("recover", "mdb", "--yes", kubeconfig=proxy.kubeconfig).output
    assert proxy.writes == []


def test_passwords_that_were_pasted_into_the_internal_secret_lose_nobody_the_way_in(database, rs0):
    world = database(RESTORED, SUPPLIED, RESTORED)
    world.put_secret(INTERNAL, SUPPLIED)
    pasted = world.data(INTERNAL)
    for flags in ((), ("--login",)):
        world.cli("fix", "mdb", "--yes", *flags)
        assert world.data(INTERNAL) == pasted
    assert world.cli("recover", "mdb", "--yes").exit_code == 0
    assert agree(world, rs0, SUPPLIED)
    assert "InternalSecretDrift" not in world.doctor("--login")


def test_an_escaped_copy_of_an_earlier_password_is_mended_once_the_later_one_is_seen_to_work(database):
    world = database(SUPPLIED, SUPPLIED, RESTORED)
    world.put_secret(INTERNAL, SUPPLIED)
    assert "InternalSecretDrift" in world.doctor("--no-login")
    world.cli("fix", "mdb", "--yes", "--login")
    assert "InternalSecretDrift" not in world.doctor("--no-login")


def test_a_deleted_internal_secret_is_written_again(database, rs0):
    world = database(SUPPLIED, SUPPLIED, SUPPLIED)
    world.delete(SECRET, INTERNAL)
    assert world.cli("recover", "mdb", "--yes").exit_code == 0
    assert agree(world, rs0, SUPPLIED)


@pytest.mark.parametrize(
    ("prepare", "flags", "words"),
    [
        (lambda world: None, ["--dry-run", "--with-member-certificate"], "Dry run"),
        (lambda world: None, [], "accepts no userAdmin login"),
        (lambda world: None, ["--from-secret", "typo"], "Secret typo is absent"),
        (lambda world: world.set_state("ready"), ["--with-member-certificate"], "may be rotating"),
        (lambda world: world.put_secret("users", {"MONGODB_BACKUP_PASSWORD": b""}), [], "MONGODB_BACKUP_PASSWORD"),
    ],
)
def test_it_stops_before_any_change(database, rs0, proxy, prepare, flags, words):
    world = database(RESTORED, SUPPLIED, LATER)
    prepare(world)
    assert words in world.cli("recover", "mdb", "--yes", *flags, kubeconfig=proxy.kubeconfig).output
    assert proxy.writes == []
    assert all_work(rs0, RESTORED)


def test_a_plan_gone_stale_is_refused(database, rs0, monkeypatch):
    world = database(RESTORED, SUPPLIED, RESTORED)
    monkeypatch.setattr(click, "confirm", lambda *_, **__: world.put_secret("users", LATER))
    assert "changed after the plan" in world.cli("recover", "mdb").stderr
    assert all_work(rs0, RESTORED)


def test_mongodb_is_not_touched_unless_the_backup_is_stored(database, rs0, proxy):
    world = database(RESTORED, SUPPLIED, RESTORED)
    proxy.intercept = lambda method, path: (403, {}) if method == "POST" else None
    assert "create Secret/mdb-recovery-" in world.cli("recover", "mdb", "--yes", kubeconfig=proxy.kubeconfig).stderr
    assert all_work(rs0, RESTORED)


def stored_logins_that_work(world, rs0):
    held = list(world.secrets().values())
    held += [{k.removeprefix("TARGET_"): v for k, v in data.items() if "TARGET_" in k} for data in backups(world)]
    return {user for data in held for user in working(rs0, data)}


def test_killed_after_any_step_no_password_is_lost_and_a_second_run_finishes(database, rs0):
    for survived in count(1):
        # The internal Secret holds the only copy of the live passwords.
        world = database(RESTORED, SUPPLIED, RESTORED)
        with killed_after(survived):
            if world.cli("recover", "mdb", "--yes").exit_code == 0:
                break
        # The worst moment for a secret manager to deliver yet other values.
        world.put_secret("users", LATER)
        assert stored_logins_that_work(world, rs0) == set(SYSTEM_USERS)
        assert world.cli("recover", "mdb", "--yes").exit_code == 0
        assert agree(world, rs0, LATER)
    assert survived == 8


@pytest.mark.parametrize(
    ("way", "method"),
    [
        (["--from-secret", "source"], "the userAdmin login of Secret source"),
        (["--with-member-certificate"], "by certificate"),
    ],
)
def test_events_say_which_users_were_reset_and_how(database, way, method):
    reset = ["MONGODB_BACKUP", "MONGODB_DATABASE_ADMIN", "MONGODB_USER_ADMIN"]
    changed = {f"{user}_PASSWORD": RESTORED[f"{user}_PASSWORD"] for user in reset}
    world = database(SUPPLIED | changed, SUPPLIED, SUPPLIED)
    if "source" in way:
        world.put_secret("source", RESTORED)
    assert world.cli("recover", "mdb", *way, "--yes").exit_code == 0
    resets = sorted(event["message"] for event in world.events() if event["reason"] == "LoginReset")
    assert [message.split()[6] for message in resets] == [f"{user}," for user in reset]
    assert all(method in message for message in resets)
    assert AWKWARD not in str(world.events())


@pytest.mark.parametrize("recorded", [SUPPLIED, RESTORED], ids=["the Secrets agree", "they differ"])
def test_a_password_that_was_set_but_does_not_log_in_is_not_reported_as_recovered(database, rs0, recorded):
    world = database(RESTORED, SUPPLIED, recorded)
    with rs0.as_member() as client:
        client.admin.command("updateUser", "backup", authenticationRestrictions=[{"clientSource": ["192.0.2.1"]}])
    result = world.cli("recover", "mdb", "--with-member-certificate", "--yes")
    assert result.exit_code == 2
    assert "still rejected" in result.stderr
    assert "MONGODB_BACKUP" in result.stderr
    assert recorded.items() <= world.data(INTERNAL).items()


def test_a_restore_that_begins_meanwhile_stops_it(database, rs0, proxy):
    world = database(RESTORED, SUPPLIED, RESTORED)

    def begin_restore(method, path):
        if method == "POST":
            proxy.heal()
            world.add_restore("running")

    proxy.intercept = begin_restore
    assert "has not finished" in world.cli("recover", "mdb", "--yes", kubeconfig=proxy.kubeconfig).stderr
    assert all_work(rs0, RESTORED)


def test_an_internal_secret_that_a_supplier_would_revert_stops_it_before_any_change(database, rs0):
    world = database(RESTORED, SUPPLIED, RESTORED)
    world.put_secret(INTERNAL, {}, labels={"reconcile.external-secrets.io/managed": "true"})
    assert "nothing was changed" in world.cli("recover", "mdb", "--yes").stderr
    assert all_work(rs0, RESTORED)
