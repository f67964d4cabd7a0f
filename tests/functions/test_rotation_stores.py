"""Rotations whose source is a store: a real Vault, and moto in place of Secrets Manager."""

import json
from datetime import timedelta

import pytest

from psmdb_reconciler.clients import stores
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.users import SYSTEM_USERS
from psmdb_reconciler.rotation.values import PASSWORD_KEYS
from tests.support.rotation import Fleet, InAws, InVault, passwords
from tests.support.services import call

ASK = {"rotate-passwords": "first"}
BY_HAND = {PASSWORD_KEYS[0]: "by hand"}


@pytest.fixture
def fleet(world, operator):
    return Fleet(world, operator)


@pytest.fixture
def in_vault(fleet, vault):
    return InVault(fleet, vault)


@pytest.fixture
def in_aws(fleet, aws):
    return InAws(fleet, aws)


@pytest.fixture(params=["in_vault", "in_aws"])
def store(request):
    return request.getfixturevalue(request.param)


def test_the_store_gets_the_new_passwords_and_keeps_its_other_keys(fleet, store):
    old = store.add(asks=ASK)
    store.edit({"note": {"nested": [1, "ä"]}})
    fleet.start()
    assert len(passwords(fleet.users()) - passwords(old)) == 5
    assert store.get() == {key: value.decode() for key, value in fleet.users().items()} | {"note": {"nested": [1, "ä"]}}
    fleet.finish()
    assert "StoreWritten" in fleet.events()


def test_an_edit_between_the_read_and_the_write_is_not_lost(fleet, store, monkeypatch):
    old = store.add(asks=ASK)
    store.edit_before_writes(monkeypatch, BY_HAND | {"note": "mine"})
    fleet.start()
    assert (BY_HAND | {"note": "mine"}).items() <= store.get().items()
    assert {key: value.decode() for key, value in fleet.users().items()}.items() <= store.get().items()
    assert passwords(fleet.users()).isdisjoint(passwords(old))
    assert "WriteFailed" not in fleet.world.found()
    fleet.finish()


def test_a_kill_after_each_write_puts_one_new_version_in_the_store(fleet, store, proxy):
    old, versions = store.add(asks=ASK), set()
    for _ in range(30):
        proxy.fail_after_writes(1)
        try:
            fleet.reconcile(kubeconfig=proxy.kubeconfig)
            fleet.ahead += timedelta(seconds=16)
        except Failure:
            fleet.operator_rotates()
        versions.add(store.get()[PASSWORD_KEYS[0]].encode())
        if fleet.phase() == "unverified":
            break
    assert fleet.phase() == "unverified"
    assert versions == {old[PASSWORD_KEYS[0]], fleet.users()[PASSWORD_KEYS[0]]}


def test_a_store_is_written_only_where_the_installation_allows_it(fleet, store):
    old, before = store.add(asks=ASK), store.get()
    fleet.settings["allowed_store_writes"] = ()
    fleet.start()
    assert fleet.users() == old
    assert store.get() == before
    assert "--allow-store-write" in fleet.world.found()["RotationRefused"]
    store.edit(BY_HAND)
    fleet.start()
    fleet.finish()


def test_a_write_that_vault_refuses_fails_the_rotation_and_changes_nothing(fleet, in_vault, vault, monkeypatch):
    old, root = in_vault.add(asks=ASK), {"X-Vault-Token": "root"}
    call(
        vault,
        "PUT",
        "/v1/sys/policy/reader",
        json={"policy": 'path "secret/*" {capabilities = ["read"]}'},
        headers=root,
    )
    token = call(vault, "POST", "/v1/auth/token/create", json={"policies": ["reader"]}, headers=root).json()
    monkeypatch.setenv("VAULT_TOKEN", token["auth"]["client_token"])
    fleet.start()
    assert "access is denied" in fleet.world.found()["WriteFailed"]
    fleet.later(minutes=11)
    assert fleet.users() == old
    assert fleet.phase() == "failed"


def test_a_path_that_another_cluster_reads_is_not_written(fleet, in_vault):
    old = in_vault.add(asks=ASK)
    fleet.add("twin", {"users-source": in_vault.url("mdb")})
    fleet.start()
    assert fleet.users() == old
    assert "twin also reads" in fleet.world.found()["RotationRefused"]


def test_with_no_setting_deliveries_take_turns(fleet, in_vault):
    for name in ("mdb", "other"):
        in_vault.add(name)
        in_vault.edit(BY_HAND, name)
    fleet.reconcile("mdb", "other")
    assert [b"by hand" in fleet.users(name).values() for name in ("mdb", "other")] == [True, False]
    fleet.finish()
    fleet.reconcile("other")
    assert b"by hand" in fleet.users("other").values()


def test_a_delivery_that_is_taken_back_is_repeated_but_not_without_end(fleet, world, in_vault):
    old = in_vault.add()
    in_vault.edit(BY_HAND)
    fleet.reconcile()
    for _ in range(5):
        fleet.operator_rotates()
        fleet.later()
        world.put_secret("mdb-users", old)
        fleet.operator_rotates()
        fleet.later()
    assert fleet.events().count("RotationWritten") == 3
    assert "RotationReverted" in world.found()
    world.cli("rotate", "mdb", "--resume")
    fleet.later()
    assert b"by hand" in fleet.users().values()


def test_a_schedule_on_a_shared_path_is_refused_before_it_is_due(fleet, world, in_vault):
    in_vault.add(asks={"rotate-every": "90d"})
    fleet.add("twin", {"users-source": in_vault.url("mdb")})
    fleet.reconcile()
    assert "RotationRefused" in world.found()
    assert "RotationRefused" in world.doctor()


def test_deliveries_take_turns_behind_a_canary_whose_change_shows_late(fleet, in_vault):
    names = ("a", "b", "canary")
    for name in names:
        in_vault.add(name, {"rotation-priority": "1"} if name == "canary" else {})
    for name in "ab":
        in_vault.edit(BY_HAND, name)
    fleet.start(*names)
    assert fleet.phases() == ["requested", "requested", None]
    in_vault.edit(BY_HAND, "canary")
    fleet.start(*names)
    assert fleet.phases() == ["requested", "requested", "written"]
    fleet.finish("canary")
    fleet.reconcile(*names)
    assert fleet.phases() == ["written", "requested", "unverified"]
    assert len(passwords(fleet.users("a")) - passwords(fleet.users("canary"))) == 4


def test_an_unmanaged_site_follows_its_store_with_no_turn(fleet, world, in_vault):
    fleet.settings["max_rotations"] = 1
    in_vault.add()
    world.patch_spec({"unmanaged": True})
    in_vault.edit(BY_HAND)
    fleet.reconcile()
    assert b"by hand" in fleet.users().values()
    assert fleet.phase() is None


def test_a_delivery_keeps_to_the_window_and_is_dropped_if_the_store_goes_back(fleet, world, in_vault):
    old = in_vault.add(asks={"rotation-window": "0 0 29 2 * for 1m"})
    before = in_vault.get()
    in_vault.edit(BY_HAND)
    fleet.start()
    assert fleet.users() == old
    assert fleet.phase() == "requested"
    assert world.report().marks["supplier"] != "ok"
    in_vault.edit(before)
    fleet.reconcile()
    assert fleet.phase() == "dropped"


def test_an_undo_puts_the_old_passwords_back_in_the_store_first(fleet, world, store):
    old, before = store.add(asks=ASK), store.get()
    fleet.start()
    fleet.finish()
    refused = world.cli("recover", "mdb", "--undo-rotation", "--yes")
    assert refused.exit_code == 2
    assert "--allow-store-path" in refused.output
    assert fleet.phase() == "unverified"
    result = world.cli("recover", "mdb", "--undo-rotation", "--yes", *store.flags)
    assert result.exit_code == 0, result.output
    fleet.operator_rotates()
    fleet.start()
    assert fleet.users() == old
    assert json.dumps(store.get()) == json.dumps(before)
    assert fleet.phase() == "undone"


def test_passwords_that_a_rollback_of_the_store_brings_back_are_no_younger(fleet, in_vault):
    old = in_vault.add(asks={"rotate-every": "90d"})
    fleet.reconcile()
    first_written = fleet.record().changed_at
    fleet.ahead = timedelta(days=80)
    fleet.world.annotate(ASK)
    fleet.start()
    fleet.finish()
    in_vault.edit({key: value.decode() for key, value in old.items()})
    fleet.start()
    fleet.finish()
    assert fleet.users() == old
    assert fleet.record().changed_at == first_written


def overwritten(world, index=0):
    kept, prefix = world.data("mdb-reconciler-rotation"), f"OVERWRITTEN_{index:03}_"
    return {key.removeprefix(prefix): value for key, value in kept.items() if key.startswith(prefix)}


def test_with_no_login_tried_a_rollback_of_the_store_does_not_answer_a_request_for_new_passwords(fleet, world, store):
    first = store.add(asks=ASK)
    second = store.roll_back_beside_a_request(first)
    fleet.start()
    assert passwords(fleet.users()).isdisjoint(passwords(first) | passwords(second))
    assert store.get() == {key: value.decode() for key, value in fleet.users().items()}
    assert overwritten(world) == first
    fleet.finish()
    fleet.later()
    assert "RotationReverted" not in world.found()


def test_an_overwritten_password_stays_kept_when_its_rotation_begins_again(fleet, world, in_vault, monkeypatch):
    first, write = in_vault.add(asks=ASK), stores.write
    in_vault.roll_back_beside_a_request(first)

    def before_a_backup(*arguments):
        write(*arguments)
        fleet.start_backup()

    monkeypatch.setattr(stores, "write", before_a_backup)
    fleet.start()
    fleet.later(minutes=3)
    assert fleet.phase() == "requested"
    fleet.end_backup()
    fleet.later(minutes=15)
    assert fleet.phase() == "written"
    assert overwritten(world) == first
    assert overwritten(world, 1) == {}


def test_a_used_password_that_comes_after_the_beginning_is_kept_too(fleet, world, in_vault, monkeypatch):
    first = in_vault.add(asks=ASK)
    one, other = SYSTEM_USERS[:2]
    in_vault.roll_back_beside_a_request({one.password_key: first[one.password_key]})
    in_vault.edit_before_writes(monkeypatch, {other.password_key: first[other.password_key].decode()})
    fleet.start()
    assert passwords(fleet.users()).isdisjoint(passwords(first))
    assert overwritten(world) == {key: first[key] for key in one.keys}
    assert overwritten(world, 1) == {key: first[key] for key in (*one.keys, *other.keys)}


def test_later_rollbacks_and_rotations_leave_an_overwritten_password_kept(fleet, world, in_vault):
    first = in_vault.add(asks=ASK)
    second = in_vault.roll_back_beside_a_request(first)
    in_vault.roll_back_beside_a_request(second)
    fleet.start()
    assert fleet.phase() == "written"
    assert overwritten(world) == first
    assert overwritten(world, 1) == second


def test_the_same_overwritten_passwords_are_kept_once(fleet, world, in_vault):
    first = in_vault.add(asks=ASK)
    in_vault.roll_back_beside_a_request(first)
    in_vault.roll_back_beside_a_request(first)
    fleet.start()
    assert fleet.phase() == "written"
    assert overwritten(world, 1) == {}


def test_removing_one_set_of_overwritten_passwords_loses_no_other(fleet, world, in_vault):
    first = in_vault.add(asks=ASK)
    second = in_vault.roll_back_beside_a_request(first)
    in_vault.roll_back_beside_a_request(second)
    fleet.start()
    removal = {"data": {f"OVERWRITTEN_000_{key}": None for key in first}}
    world.kube.patch(SECRET, world.name, "mdb-reconciler-rotation", removal)
    fleet.finish()
    fleet.later()
    fleet.request_again()
    fleet.start()
    assert overwritten(world) == second
