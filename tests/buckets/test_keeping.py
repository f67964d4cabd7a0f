"""Generations are kept and pruned, on the real API server, SeaweedFS and mongod. The operator is a stand-in."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.kept.generations import Generations, Part
from psmdb_reconciler.passwords.entries import BACKUP_OF
from psmdb_reconciler.psmdb.kinds import BACKUP, SECRET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from tests.support import archives
from tests.support.replica_set import LocalReplicaSet
from tests.support.rotation import SSL, Fleet, passwords
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, users
from tests.support.waiting import next_second

KEPT = "mdb-reconciler-generations"
RECOVERY = "mdb-recovery-0123456789"


def kept(world, part=Part.PASSWORDS):
    data = world.data(KEPT)
    return [generation.values for generation in Generations.in_data(data).of_part(part)] if data else []


def test_each_generation_is_kept_once_with_nothing_asked_for(site):
    for tag in ("second", "third"):
        for number in range(2):
            site.back_up(f"before-{tag}-{number}", 60 - number)
        site.reconcile()
        site.rotate(tag)
    site.reconcile()
    assert kept(site.world) == [users("first"), users("second"), users("third")]
    assert kept(site.world, Part.CUSTOM_USERS) == [
        {"shop": f"{tag}-shop".encode()} for tag in ("first", "second", "third")
    ]
    assert kept(site.world, Part.KEY) == []
    assert "ownerReferences" not in site.world.secret(KEPT).raw["metadata"]
    assert "earlier generations" in site.world.report().found["CredentialsKept"]["message"]


def test_a_custom_password_is_kept_though_its_secret_has_no_managed_fields(site):
    site.world.kube.patch(SECRET, site.world.name, "shop", {"metadata": {"managedFields": [{}]}})
    site.reconcile()
    assert kept(site.world, Part.CUSTOM_USERS) == [{"shop": b"first-shop"}]


def test_a_replaced_key_is_not_kept_as_the_backups(site):
    site.reconcile()
    site.world.put_secret(KEY_SECRET, OTHER_KEY)
    site.back_up_physically("physical")
    site.reconcile()
    assert kept(site.world, Part.KEY) == [KEY]


def test_false_erases_the_copy_of_present_values_and_leaves_earlier_ones(site):
    site.reconcile()
    site.rotate("second")
    site.reconcile()
    site.world.annotate({"keep-credentials": "false"})
    site.reconcile()
    site.rotate("third")
    site.reconcile()
    assert kept(site.world) == [users("first")]


def test_a_record_of_a_later_format_is_left_alone(site):
    later = {"record": b'{"v":2}', "1.something": b"of value"}
    site.world.put_secret(KEPT, later)
    site.reconcile()
    assert site.world.data(KEPT) == later
    assert "no record that this release can read" in site.world.found()["CredentialsNotKept"]


def test_a_secret_of_format_1_opens():
    day = "2026-03-0{}T00:00:00Z".format
    periods = [
        {"number": 1, "part": "passwords", "since": day(1), "through": day(2), "until": day(3), "places": ["s3 a/b"]},
        {"number": 4, "part": "custom-users", "after": day(1), "since": day(2), "through": day(2), "users": ["a b"]},
    ]
    record = json.dumps({"v": 1, "next": 5, "generations": periods}).encode()
    generations = Generations.in_data({"record": record, "1.MONGODB_BACKUP_PASSWORD": b"old", "4.user-0": b"theirs"})
    assert generations.at(Part.PASSWORDS, datetime.fromisoformat(day(2))).values == {"MONGODB_BACKUP_PASSWORD": b"old"}
    assert generations.latest(Part.CUSTOM_USERS).values == {"a b": b"theirs"}
    assert generations.next_number == 5


@pytest.fixture(scope="module")
def rs0(tmp_path_factory):
    with LocalReplicaSet(tmp_path_factory.mktemp("mongodb"), "rs0", 1, SSL) as started:
        started.set_users(users())
        yield started


class Rotated:
    """A cluster that had one backup taken, and has had its passwords rotated twice since."""

    def __init__(self, fleet, place):
        self.fleet, self.world, self.place = fleet, fleet.world, place
        self.world.put_secret("s3", place.secret_data)
        self.first = fleet.add(spec={"crVersion": "1.22.0", "backup": place.backup_spec})
        fleet.reconcile()
        next_second()
        documents = archives.user_documents(archives.passwords_of(self.first))
        stored = archives.write_logical(place, datetime.now(UTC).replace(microsecond=0), documents)
        archives.add_backup(self.world, place, "nightly", stored)
        for request in ("second", "third"):
            self.world.annotate({"rotate-passwords": request})
            fleet.start()
            assert fleet.operator_rotates() is True
            fleet.reconcile()
            fleet.later()

    def keeps_the_first_after(self, days, **settings):
        self.fleet.ahead += timedelta(days=days)
        self.fleet.reconcile(**settings)
        return self.first in kept(self.world)

    def delete_backup(self):
        self.world.delete(BACKUP, "nightly")
        self.place.store.delete(self.place.paths())


@pytest.fixture
def rotated(world, operator, rs0, s3):
    return Rotated(Fleet(world, operator, rs0, probes=("login", "bucket")), s3)


def test_a_generation_stays_while_the_bucket_has_its_backup_and_goes_with_it(rotated):
    assert rotated.keeps_the_first_after(8) is True
    rotated.world.delete(BACKUP, "nightly")
    assert rotated.keeps_the_first_after(2) is True
    rotated.place.store.delete(rotated.place.paths())
    assert rotated.keeps_the_first_after(2) is False
    assert kept(rotated.world) == [rotated.fleet.users()]
    events = str(rotated.world.events())
    assert "CredentialsPruned" in events
    assert not any(password.decode() in events for password in passwords(rotated.first))


def test_a_generation_stays_for_a_week_and_while_the_oplog_reaches_back_to_it(rotated):
    rotated.delete_backup()
    assert rotated.keeps_the_first_after(6) is True
    chunk = archives.write_chunk(rotated.place, archives.minutes_ago(10), archives.minutes_ago(0))
    assert rotated.keeps_the_first_after(2) is True
    rotated.place.store.delete(chunk)
    assert rotated.keeps_the_first_after(2) is False


def test_nothing_goes_unless_the_bucket_and_the_database_both_show_that_it_may(rotated):
    rotated.delete_backup()
    assert rotated.keeps_the_first_after(8, probes=("login",)) is True
    assert rotated.keeps_the_first_after(2, probes=("bucket",)) is True
    rotated.world.put_secret("s3", {"AWS_SECRET_ACCESS_KEY": b"revoked"})
    assert rotated.keeps_the_first_after(2) is True
    rotated.world.put_secret("s3", rotated.place.secret_data)
    monitor = next(user for user in archives.SYSTEM_USERS if user.prefix == "MONGODB_CLUSTER_MONITOR")
    rotated.fleet.set_in_mongodb("mdb", monitor, rotated.first[monitor.password_key])
    assert rotated.keeps_the_first_after(2) is True
    rotated.fleet.set_in_mongodb("mdb", monitor, rotated.fleet.users()[monitor.password_key])
    assert rotated.keeps_the_first_after(2) is False


def test_a_recovery_secret_is_listed_and_goes_after_a_week_if_the_installer_says_so(rotated):
    world = rotated.world
    for name in (RECOVERY, "mdb-recovery-by-a-person"):
        world.put_secret(name, users("old"))
        marks = {"labels": {MANAGED_BY: RECONCILER}, "annotations": {BACKUP_OF: "mdb"}}
        world.kube.patch(SECRET, world.name, name, {"metadata": marks})
    assert RECOVERY in world.report().found["CredentialsKept"]["message"]
    rotated.keeps_the_first_after(6, delete_recovery_secrets=True)
    rotated.keeps_the_first_after(2)
    assert world.secret(RECOVERY) is not None
    rotated.keeps_the_first_after(2, delete_recovery_secrets=True)
    assert [name for name in world.secrets() if "-recovery-" in name] == ["mdb-recovery-by-a-person"]
