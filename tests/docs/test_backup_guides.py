"""Runs the guides to keys, backups, restores and kits on a real API server and a real bucket.

The operator is a stand-in and there is no backup agent, so no data is restored here. tests/pods does that.
"""

from pathlib import Path

import pytest

from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE, SECRET, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import INSTANCE, name_of
from tests.buckets.conftest import Site
from tests.buckets.test_kits import new_identity
from tests.functions.test_kept_keys import start
from tests.functions.test_keys import running
from tests.support.buckets import KEYS, READ_ONLY_KEYS
from tests.support.guide_sections import follow, sections_of
from tests.support.programs import program
from tests.support.samples import KEY, KEY_SECRET
from tests.support.waiting import eventually, next_second

KEY_GUIDE, BACKUP_GUIDE = sections_of("keys.md"), sections_of("backups.md")
RESTORE_GUIDE, KIT_GUIDE = sections_of("restore.md"), sections_of("lost-cluster.md")


@pytest.fixture
def site(world, operator, s3):
    site = Site(world, operator, s3)
    site.back_up("nightly")
    return site


def test_a_kept_key_is_put_back(world, operator, tmp_path):
    start(world, operator)
    world.delete(SECRET, KEY_SECRET)
    operator.reconcile(world.cluster())
    section = KEY_GUIDE["Put the key back"]
    assert section.lines_missing_from(follow(world, section.commands, tmp_path)) == []
    assert world.data(KEY_SECRET) == KEY
    assert world.report().marks["encryption key"] == "ok"


@pytest.mark.parametrize("regenerated", [False, True], ids=["lost", "replaced"])
def test_a_key_that_was_not_kept_is_put_back_by_hand_and_accepted(world, operator, tmp_path, regenerated):
    running(world, operator)
    next_second()
    world.delete(SECRET, KEY_SECRET)
    if regenerated:
        operator.reconcile(world.cluster())
    (tmp_path / "original.key").write_bytes(KEY["encryption-key"])
    follow(world, KEY_GUIDE["If no copy was kept"].commands, tmp_path)
    assert world.data(KEY_SECRET) == KEY
    (saved,) = tmp_path.glob("replaced-key-*.yaml")
    assert ("encryption-key:" in saved.read_text()) == regenerated
    assert "EncryptionKeyUnproven" in world.doctor()
    follow(world, KEY_GUIDE["If the key is unproven"].commands, tmp_path)
    assert world.report().code == 0


def test_a_protected_key_is_deleted_only_once_that_is_allowed(world, tmp_path):
    world.put_secret(KEY_SECRET, KEY)
    protect, allow = KEY_GUIDE["Protect the key"].blocks("sh")
    follow(world, protect, tmp_path)
    eventually(lambda: world.shell(f"kubectl delete secret {KEY_SECRET} -n {world.name} --dry-run=server").returncode)
    with pytest.raises(Forbidden):
        world.delete(SECRET, KEY_SECRET)
    follow(world, allow, tmp_path)
    world.delete(SECRET, KEY_SECRET)


@pytest.mark.parametrize(
    "section", [BACKUP_GUIDE["Check a backup"], RESTORE_GUIDE["1. Check the backup"]], ids=["backups", "restore"]
)
def test_the_check_of_a_backup_prints_what_the_guide_shows(site, tmp_path, section):
    assert section.lines_missing_from(follow(site.world, section.commands, tmp_path)) == []


def test_the_backups_manifest_is_accepted(world, tmp_path):
    follow(world, BACKUP_GUIDE["Take a backup"].commands, tmp_path)
    (backup,) = world.kube.each(BACKUP, world.name)
    assert backup["spec"]["clusterName"] == "mdb"


def test_the_restores_manifest_is_accepted_with_its_point_in_time(world, tmp_path):
    (tmp_path / "restore.yaml").write_text("".join(RESTORE_GUIDE["2. Describe the restore"].blocks("yaml")))
    create, _recover = RESTORE_GUIDE["3. Restore, and set the passwords again"].commands.splitlines()
    follow(world, create, tmp_path)
    (restore,) = world.kube.each(RESTORE, world.name)
    assert restore["spec"]["pitr"]["type"] == "date"


def unsealing(site, command, keys):
    """The guide's command, for this test's bucket."""
    variables = keys | {"AWS_ENDPOINT_URL": site.place.settings["endpointUrl"]}
    assignments = " ".join(f"{name}={value}" for name, value in variables.items())
    return f"{assignments} {command.replace('s3://backups/mdb', site.place.url)}"


@pytest.fixture
def sealed(site, tmp_path):
    site.reconcile(seal_to=(new_identity(tmp_path / "key.txt").recipient,))
    return site


def test_a_kit_shows_in_doctor_and_can_be_written_by_hand(sealed, tmp_path):
    section = KIT_GUIDE["Keep a kit"]
    assert section.lines_missing_from(follow(sealed.world, "psmdb-reconciler doctor mdb -n db", tmp_path)) == []
    _install, seal = section.blocks("sh")
    follow(sealed.world, f"PATH={Path(program('age-keygen')).parent}:$PATH\n{seal}", tmp_path)
    assert len(list(tmp_path.glob("mdb-*.age"))) == 1


def test_unseal_prints_what_the_guide_shows(sealed, tmp_path):
    section = KIT_GUIDE["Bring the cluster back"]
    printed = follow(sealed.world, unsealing(sealed, section.blocks("sh")[0], KEYS), tmp_path)
    assert section.lines_missing_from(printed) == []


def test_removing_a_rehearsal_leaves_the_source_alone(sealed, tmp_path):
    world = sealed.world
    secrets_before = world.secrets()
    unseal, create_cluster, *_waits, create_restore, _recover = KIT_GUIDE["Rehearse"].commands.splitlines()
    follow(world, "\n".join((unsealing(sealed, unseal, READ_ONLY_KEYS), create_cluster, create_restore)), tmp_path)
    # Stands in for the StatefulSet controller, and for the one that releases a claim which no pod uses.
    claim = "mongod-data-rehearsal-rs0-0"
    world.add_volume_claim(claim)
    world.kube.patch(
        VOLUME_CLAIM, world.name, claim, {"metadata": {"labels": {INSTANCE: "rehearsal"}, "finalizers": []}}
    )
    follow(world, KIT_GUIDE["Remove the rehearsal"].commands, tmp_path)
    assert list(map(name_of, world.kube.each(VOLUME_CLAIM, world.name))) == ["mongod-data-mdb-rs0-0"]
    assert world.secrets() == secrets_before
