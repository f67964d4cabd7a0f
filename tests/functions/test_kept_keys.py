"""The copy of the encryption key, what puts it back, and what waits for it, on the real API server."""

from datetime import timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER, NAMESPACE, SECRET, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import PREFIX
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, OWN_USERS, users
from tests.support.waiting import eventually, next_second

KEPT = "mdb-reconciler-key"
RAW_KEY = {"encryption-key": b"abcdefghijklmnopqrstuvwxyz012345"}
RENEWAL_IS_DUE = timedelta(days=300)


def start(world, operator, asks=None, key=KEY, state="ready"):
    world.put_secret("users", users())
    world.put_secret(KEY_SECRET, key)
    world.create_cluster(OWN_USERS, asks)
    world.reconcile()
    operator.reconcile(world.cluster())
    world.add_volume_claim()
    world.set_state(state)
    world.reconcile()
    # The API server's times are whole seconds, and what follows must be later than the volume.
    next_second()


def key_faults(world):
    world.reconcile()
    return {code for code in world.found() if code.startswith("EncryptionKey")} - {"EncryptionKeyUnprotected"}


def replace_cluster(world):
    """As kubectl replace does, which erases our annotations."""
    obj = world.cluster().obj
    obj["metadata"]["annotations"] = {}
    world.kube.request("PUT", world.kube.path(CLUSTER, world.name, "mdb"), obj)


def recreate_cluster(world):
    world.delete(CLUSTER, "mdb")
    world.create_cluster(OWN_USERS)


def forget(world):
    assert world.cli("forget", "mdb").exit_code == 0


@pytest.mark.parametrize("asks", [{}, {"keep-credentials": "false"}], ids=["kept", "not kept"])
@pytest.mark.parametrize("erase", [replace_cluster, recreate_cluster, forget])
def test_erasing_the_states_turns_no_wrong_key_right_and_no_right_key_wrong(world, operator, erase, asks):
    start(world, operator, asks)
    world.put_secret(KEY_SECRET, OTHER_KEY)
    assert key_faults(world) == {"EncryptionKeyReplaced"}
    erase(world)
    assert key_faults(world) == {"EncryptionKeyReplaced"}
    world.put_secret(KEY_SECRET, KEY)
    assert key_faults(world) == set()


@pytest.mark.parametrize("key", [KEY, RAW_KEY], ids=["base64", "raw"])
@pytest.mark.parametrize("regenerated", [False, True], ids=["lost", "replaced"])
def test_fix_puts_the_key_back_and_keeps_the_one_that_it_replaces(world, operator, key, regenerated):
    start(world, operator, key=key)
    world.delete(SECRET, KEY_SECRET)
    if regenerated:
        operator.reconcile(world.cluster())
    wrong = world.data(KEY_SECRET) or {}
    assert key_faults(world)
    assert (world.data(KEY_SECRET) or {}) == wrong

    result = world.cli("fix", "mdb", "--yes")
    assert result.exit_code == 0
    assert key["encryption-key"].decode() not in result.output
    assert world.data(KEY_SECRET) == key
    assert set(world.data(KEPT).values()) == {*key.values(), *wrong.values()}
    assert key_faults(world) == set()


def test_mode_auto_puts_it_back_and_stops_where_something_keeps_undoing_that(world, operator):
    start(world, operator, {"mode": "auto"})
    for _ in range(3):
        world.put_secret(KEY_SECRET, OTHER_KEY)
        assert key_faults(world) == set()
        assert world.data(KEY_SECRET) == KEY
    world.put_secret(KEY_SECRET, OTHER_KEY)
    assert key_faults(world) == {"EncryptionKeyReplaced"}
    assert "WriteNotConverging" in world.found()


def test_a_key_that_no_mongod_has_started_with_never_overwrites_the_original(world, operator):
    """A new claim may be bound to a disk with older data, whose key a person then brings."""
    start(world, operator, {"mode": "auto"}, key=OTHER_KEY, state="initializing")
    world.put_secret(KEY_SECRET, KEY)
    assert key_faults(world) == {"EncryptionKeyUnproven"}
    assert world.data(KEY_SECRET) == KEY


@pytest.mark.parametrize("asks", [{"mode": "auto"}, {"mode": "auto", "keep-credentials": "false"}], ids=str)
def test_a_key_that_was_accepted_by_mistake_never_displaces_the_original(world, operator, asks):
    start(world, operator)
    world.put_secret(KEY_SECRET, OTHER_KEY)
    assert world.cli("fix", "mdb", "--accept-key", "--yes").exit_code == 0
    world.annotate(asks)
    world.reconcile()
    assert KEY["encryption-key"] in world.data(KEPT).values()
    world.put_secret(KEY_SECRET, KEY)
    assert key_faults(world) == set()
    assert world.data(KEY_SECRET) == KEY


def test_an_accepted_key_is_the_right_one_and_the_former_stays_kept(world, operator):
    start(world, operator)
    world.put_secret(KEY_SECRET, OTHER_KEY)
    assert world.cli("fix", "mdb", "--accept-key", "--yes").exit_code == 0
    world.annotate({"mode": "auto"})
    assert key_faults(world) == set()
    assert world.data(KEY_SECRET) == OTHER_KEY
    assert set(world.data(KEPT).values()) == {*KEY.values(), *OTHER_KEY.values()}


def test_every_volume_owns_the_copy_and_protect_keys_lets_it_go(world, operator):
    start(world, operator)
    for number in range(1, 6):
        world.add_volume_claim(f"mongod-data-mdb-rs0-{number}")
        world.reconcile()
    assert world.status("restore-guard") == "Ready"
    claims = {claim["metadata"]["uid"] for claim in world.kube.each(VOLUME_CLAIM, world.name)}
    assert {owner["uid"] for owner in world.secret(KEPT).raw["metadata"]["ownerReferences"]} == claims

    world.kube.patch(NAMESPACE, None, world.name, {"metadata": {"labels": {PREFIX + "protect-keys": "true"}}})
    eventually(lambda: world.shell(f"kubectl delete secret {KEY_SECRET} -n {world.name} --dry-run=server").returncode)
    world.delete(SECRET, KEPT)
    assert world.secret(KEPT) is None


def test_keep_credentials_false_erases_the_copy_once_it_is_not_the_last(world, operator):
    start(world, operator)
    world.put_secret(KEY_SECRET, OTHER_KEY)
    world.annotate({"keep-credentials": "false"})
    world.reconcile()
    assert list(world.data(KEPT).values()) == list(KEY.values())
    world.put_secret(KEY_SECRET, KEY)
    assert key_faults(world) == set()
    assert not any(world.data(KEPT).values())


def test_a_read_only_installation_keeps_nothing(world, operator):
    world.put_secret(KEY_SECRET, KEY)
    operator.reconcile(world.create_cluster())
    world.add_volume_claim()
    world.set_state("ready")
    world.reconcile(read_only=True)
    assert world.secret(KEPT) is None


@pytest.mark.parametrize("danger", ["a replaced key", "a restore"])
def test_a_renewal_waits_while_it_would_harm_the_members(world, operator, danger):
    start(world, operator, {"tls-issuer": "builtin"})
    world.roll()
    certificate = world.data("mdb-ssl")
    if danger == "a restore":
        world.add_restore("running")
    else:
        world.put_secret(KEY_SECRET, OTHER_KEY)
    world.reconcile(later=RENEWAL_IS_DUE)
    assert world.data("mdb-ssl") == certificate
    assert "WriteDeferred" in world.found()

    world.put_secret(KEY_SECRET, KEY)
    world.shell(f"kubectl delete perconaservermongodbrestores --all -n {world.name}", check=True)
    world.reconcile(later=RENEWAL_IS_DUE)
    assert world.data("mdb-ssl") != certificate


def test_fix_restarts_no_member_beside_a_key_that_it_cannot_put_back(world, operator):
    start(world, operator, {"tls-issuer": "builtin", "keep-credentials": "false"})
    world.roll()
    certificate = world.data("mdb-ssl")
    world.put_secret(KEY_SECRET, OTHER_KEY)
    world.annotate({"tls-extra-names": "db.example.test"})
    assert world.cli("fix", "mdb", "--yes").exit_code == 1
    assert world.data("mdb-ssl") == certificate
