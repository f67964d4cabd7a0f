"""The bucket probe and doctor --backup, on SeaweedFS and Azurite."""

import base64
import json
import random
from datetime import datetime, timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER, SECRET
from psmdb_reconciler.psmdb.objects import timestamp
from psmdb_reconciler.psmdb.storage import RESYNCING
from tests.buckets.conftest import SHOP
from tests.support import archives
from tests.support.archives import cut, delete, flip, minutes_ago
from tests.support.buckets import s3_place
from tests.support.samples import KEY_SECRET, OTHER_KEY, users

OBJECTS = (".pbm.json", "/rs0/metadata.json", "/rs0/meta.pbm", "/rs0/shop.orders.gz", "/rs0/admin.pbmRUsers.gz")


def proof(site):
    return next(proof for proof in site.world.state("restore-guard")["proofs"] if proof["link"] == "bucket")


@pytest.mark.parametrize("server", ["s3", "azure"])
def test_a_whole_backup_is_a_link_with_an_age_and_a_lost_object_blocks(site_on, request, server):
    site = site_on(request.getfixturevalue(server))
    name = site.back_up("nightly")
    site.reconcile()
    assert proof(site)["verdict"] == "passed"
    assert "proven" in site.world.cli("doctor", "mdb").output.partition("ok      bucket")[2]
    assert site.ask("nightly", "--read-all").code == 0
    delete(site.place, f"{name}/rs0/shop.orders.gz")
    site.reconcile(later=timedelta(minutes=16))
    assert f"{name}/rs0/shop.orders.gz is missing" in site.world.found()["BackupDamaged"]
    assert site.world.report().status == "Blocked"
    site.back_up("newer", 30)
    site.reconcile()
    assert "BackupDamaged" not in site.world.found()


def test_minio_is_reached_by_a_bare_host(site_on, s3):
    s3.provider, s3.settings["endpointUrl"] = "minio", s3.settings["endpointUrl"].removeprefix("http://")
    (site := site_on(s3)).back_up("nightly")
    assert site.ask("nightly").code == 0


def test_each_object_is_named_when_it_is_deleted_or_cut_and_with_read_all_when_it_is_changed(site):
    name = site.back_up("nightly")
    for path in (*(name + suffix for suffix in OBJECTS), *site.place.paths(f"{name}/rs0/oplog")):
        whole = site.place.read(path)
        for harm in (delete, cut, flip) if path.endswith(".gz") else (delete, cut):
            harm(site.place, path)
            quick, thorough = site.ask("nightly"), site.ask("nightly", "--read-all")
            named = path.partition("oplog/")[0] if harm is delete else path
            assert (thorough.code, named in thorough.found["BackupDamaged"]["message"]) == (1, True), (path, harm)
            assert quick.code == int(not (harm is flip and "orders" in path)), (path, harm)
            site.place.store.put(path, whole)
    assert site.ask("nightly", "--read-all").code == 0


def test_a_collection_that_was_taken_out_of_the_list_is_noticed(site):
    path = f"{site.back_up('nightly')}/rs0/metadata.json"
    listed = [entry for entry in json.loads(site.place.read(path))["namespaces"] if entry["collection"] != "orders"]
    site.place.store.put(path, json.dumps({"namespaces": listed}).encode())
    assert "does not agree with meta.pbm" in site.ask("nightly").found["BackupDamaged"]["message"]


@pytest.mark.parametrize("compression", ["lz4", "zstd", "s2", "none"])
def test_each_compression_is_verified(site, compression):
    name = site.back_up("nightly", compression=compression)
    assert site.ask("nightly").code == 0
    assert site.ask("nightly", "--read-all").code == (2 if compression == "none" else 0)
    flip(site.place, f"{name}/rs0/shop.orders{archives.PACKERS[compression][0]}")
    assert site.ask("nightly", "--read-all").code == 1


def test_an_object_in_parts_and_one_with_an_awkward_name_are_whole(site):
    name = site.back_up("nightly", collections={"shop.a/b c%41#é?": archives.ORDERS, "shop.big": archives.ORDERS})
    whole = site.place.read(path := f"{name}/rs0/shop.big.gz")
    for suffix, part in (("", whole[:900]), (".pbmpart.1", whole[900:2000]), (".pbmpart.2", whole[2000:])):
        site.place.store.put(path + suffix, part)
    assert site.ask("nightly", "--read-all").code == 0
    delete(site.place, f"{path}.pbmpart.1")
    assert site.ask("nightly").code == 1


def test_a_probe_tells_a_cut_object_without_reading_a_long_oplog(site):
    noise = [{"o": random.Random(number).randbytes(100_000)} for number in range(15)]
    name = site.back_up("nightly", oplog=noise)
    site.reconcile()
    assert proof(site)["verdict"] == "passed"
    cut(site.place, f"{name}/rs0/shop.orders.gz")
    site.reconcile(later=timedelta(minutes=16))
    assert "bytes of what the agent wrote" in site.world.found()["BackupDamaged"]


def test_the_backups_own_users_overrule_the_times_of_the_secrets(site):
    site.back_up("nightly")
    assert "BackupPredatesPasswords" in site.world.report().found
    site.reconcile()
    assert "BackupPredatesPasswords" not in site.world.found()
    assert "BackupPredatesPasswords" not in site.world.report().found
    site.back_up("with-other-passwords", -1, tag="other")
    site.reconcile()
    message = site.world.found()["BackupPredatesPasswords"]
    assert "MONGODB_USER_ADMIN, custom user shop" in message
    assert "MONGODB_BACKUP" not in message
    assert site.ask("with-other-passwords").code == 1


def test_a_changed_custom_password_is_no_fit(site):
    site.back_up("nightly")
    site.world.put_secret("shop", {"password": b"changed"})
    asked = site.ask("nightly")
    assert asked.code == 1
    assert asked.found["BackupPredatesPasswords"]["message"].endswith("cluster's: custom user shop.")


def test_a_person_has_every_custom_user_tested_and_a_probe_says_that_it_has_not(site):
    others = [SHOP | {"name": f"other-{number}"} for number in range(50)]
    site.world.patch_spec({"users": [*others, SHOP]})
    site.back_up("nightly")
    site.world.put_secret("shop", {"password": b"changed"})
    site.reconcile()
    proofs = {proof["check"]: proof for proof in site.world.state("restore-guard")["proofs"]}
    assert proofs["backups_predate_passwords"]["verdict"] == "untried"
    assert site.ask("nightly").found["BackupPredatesPasswords"]["message"].endswith("cluster's: custom user shop.")


def test_a_fourth_storage_is_not_called_whole_and_its_known_damage_stays(site):
    delete(site.place, f"{site.back_up('oldest')}/rs0/shop.orders.gz")
    site.reconcile()
    for number in range(3):
        place, name = s3_place(site.place.settings["endpointUrl"]), f"other-{number}"
        site.world.patch_spec({"backup": {"storages": {name: {"type": "s3", "s3": place.settings}}}})
        stored = archives.write_logical(place, minutes_ago(30 - number), archives.user_documents(site.passwords()))
        archives.add_backup(site.world, place, name, stored)
        site.world.kube.patch(BACKUP, site.world.name, name, {"spec": {"storageName": name}})
    site.reconcile()
    assert "Backup oldest is damaged" in site.world.found()["BackupDamaged"]
    site.world.kube.patch(BACKUP, site.world.name, "oldest", {"status": {"state": "error"}}, "status")
    site.back_up("whole", 50)
    site.reconcile()
    assert proof(site)["verdict"] == "untried"


def test_a_password_that_changed_while_the_backup_ran_is_the_backups(site):
    began = minutes_ago(60)
    change = archives.password_changes(began + timedelta(seconds=1), site.passwords())
    name = archives.write_logical(site.place, began, archives.user_documents(site.passwords("before")), oplog=change)
    archives.add_backup(site.world, site.place, "nightly", name)
    assert site.ask("nightly").code == 0


def test_no_verifier_and_no_key_shows_anywhere(site, caplog):
    site.back_up("nightly", tag="other")
    site.reconcile()
    said = site.world.cli("doctor", "mdb", "--backup", "nightly", "--read-all")
    shown = f"{said.output} {site.world.cluster().obj} {site.world.events()} {caplog.text}"
    fields = [user["credentials"]["SCRAM-SHA-256"] for user in archives.user_documents(site.passwords("other"))]
    values = [*(field[key] for field in fields for key in ("salt", "storedKey")), "the-writers-secret"]
    assert "BackupPredatesPasswords" in said.output
    assert [value for value in values if value in shown or base64.b64encode(value.encode()).decode() in shown] == []


UNSHOWN = {
    "a wrong key": (lambda site: site.world.put_secret("s3", {"AWS_SECRET_ACCESS_KEY": b"x"}), "refused the key (403)"),
    "no key": (
        lambda site: site.world.kube.patch(SECRET, site.world.name, "s3", {"data": None}),
        "sent to no endpoint",
    ),
    "no server": (lambda site: move(site, endpointUrl="http://127.0.0.1:1"), "no usable answer"),
    "a cloud identity": (lambda site: move(site, endpointUrl=None, credentialsSecret=None), "--allow-cloud-identity"),
}


def move(site, **settings):
    site.world.patch_spec({"backup": {"storages": {"main": {"s3": settings}}}})


@pytest.mark.parametrize("case", UNSHOWN)
def test_a_bucket_that_was_not_read_shows_no_fit_and_erases_no_fault(site, case):
    obstruct, reason = UNSHOWN[case]
    delete(site.place, f"{site.back_up('damaged', 30)}.pbm.json")
    site.back_up("nightly", tag="first")
    site.reconcile()
    obstruct(site)
    asked = site.ask("nightly")
    assert asked.code != 0
    assert reason in asked.found["BackupUnverified"]["message"]
    site.reconcile()
    assert proof(site)["verdict"] != "passed"
    assert "BackupDamaged" in site.world.found()


def test_a_person_reaches_the_storage_by_another_address(site):
    assert "needs a CLUSTER" in site.world.cli("doctor", "--bucket-endpoint", "http://127.0.0.1:1").output
    site.back_up("nightly")
    move(site, endpointUrl="http://127.0.0.1:1")
    assert site.ask("nightly", "--bucket-endpoint", site.place.settings["endpointUrl"]).code == 0


def test_ignoring_the_doubt_does_not_make_it_a_fit(site):
    site.back_up("nightly", -1)
    move(site, endpointUrl="http://127.0.0.1:1")
    site.world.annotate({"ignore": "BackupUnverified=no way there"})
    assert site.world.report("--backup", "nightly").code == 2


def test_a_running_backup_and_an_unsuited_agent_are_no_fit(site):
    site.back_up("nightly")
    site.world.create(BACKUP, "running", {"clusterName": "mdb", "storageName": "main"}, {"state": "running"})
    assert "Backup/running is running" in site.ask("nightly").found["BackupNotRestorable"]["message"]
    site.world.delete(BACKUP, "running")
    site.world.patch_spec({"backup": {"image": "percona/percona-backup-mongodb:2.8.0"}})
    assert "The backup agent is 2.8" in site.ask("nightly").found["BackupNotRestorable"]["message"]


def test_a_physical_backup_is_judged_by_its_files_and_by_the_key_that_was_kept(site):
    name = site.back_up_physically("files")
    site.reconcile()
    assert site.ask("files", "--read-all").code == 0
    site.world.put_secret(KEY_SECRET, OTHER_KEY)
    assert "reconciler-generations" in site.ask("files").found["BackupNeedsAnotherKey"]["message"]
    for harm in (flip, cut, delete):
        harm(site.place, path := f"{name}/rs0/index-1.wt.gz.4096-8192")
        assert path in site.ask("files", "--read-all").found["BackupDamaged"]["message"]


def test_a_physical_backup_from_before_the_key_was_written_shows_no_fit(site):
    archives.add_backup(
        site.world, site.place, "files", archives.write_physical(site.place, minutes_ago(60)), "physical"
    )
    asked = site.ask("files")
    assert (asked.code != 0, "BackupNeedsAnotherKey" in asked.found) == (True, True)


def test_an_increment_needs_its_base_and_a_snapshot_is_not_checked(site):
    base = archives.write_physical(site.place, minutes_ago(90), type="incremental")
    name = archives.write_physical(site.place, minutes_ago(-1), type="incremental", src_backup=base)
    archives.add_backup(site.world, site.place, "increment", name, "incremental")
    assert site.ask("increment").code == 0
    delete(site.place, f"{base}/rs0/collection-0.wt.gz")
    assert base in site.ask("increment").found["BackupDamaged"]["message"]
    archives.describe(site.place, name, minutes_ago(-1), 0, type="external")
    asked = site.ask("increment")
    assert (asked.code, "not in the bucket" in asked.found["BackupUnverified"]["message"]) == (2, True)


def test_what_the_agents_would_refuse_is_no_fit(site):
    stored = archives.write_physical(site.place, minutes_ago(-1), mongodb_version="7.0.24-13")
    archives.add_backup(site.world, site.place, "files", stored, "physical")
    for version, code in (("7.0.28-15", 0), ("8.0.12-4", 1)):
        site.world.kube.patch(CLUSTER, site.world.name, "mdb", {"status": {"mongoVersion": version}}, "status")
        assert site.ask("files").code == code
    site.back_up("nightly")
    assert site.ask("nightly").code == 0
    site.world.patch_spec({"sharding": {"enabled": True, "configsvrReplSet": {"size": 3}, "mongos": {"size": 3}}})
    assert "has no config servers" in site.ask("nightly").found["BackupNotRestorable"]["message"]


def test_a_physical_backup_is_no_shown_fit_while_the_clusters_release_is_unknown(site):
    stored = archives.write_physical(site.place, minutes_ago(-1), mongodb_version="7.0.24-13")
    archives.add_backup(site.world, site.place, "files", stored, "physical")
    site.world.kube.patch(CLUSTER, site.world.name, "mdb", {"status": {"mongoVersion": None}}, "status")
    asked = site.ask("files")
    assert (asked.code, "status names no release" in asked.found["BackupUnverified"]["message"]) == (2, True)


def test_a_resync_that_holds_every_restore_leaves_the_fit_unshown_until_its_command_is_run(site):
    site.back_up("nightly")
    world = site.world
    world.kube.patch(CLUSTER, world.name, "mdb", {"metadata": {"annotations": {RESYNCING: "true"}}})
    world.kube.patch(CLUSTER, world.name, "mdb", {"status": {"backupConfigHash": "abc"}}, "status")
    asked = site.ask("nightly")
    assert asked.code == 2
    assert world.shell(asked.found["BackupUnverified"]["fix"].splitlines()[-1]).returncode == 0
    assert site.ask("nightly").code == 0


def test_the_backup_user_is_not_spared_where_the_backups_own_oplog_changes_it(site):
    name = users()["MONGODB_BACKUP_USER"].decode()
    change = archives.password_changes(minutes_ago(60) + timedelta(seconds=1), {name: b"another"})
    site.back_up("nightly", oplog=change)
    assert "MONGODB_BACKUP" in site.ask("nightly").found["BackupPredatesPasswords"]["message"]


def test_the_oplog_is_that_of_the_main_storage_whichever_holds_the_backup(site):
    began, main = datetime.fromisoformat(site.back_up("nightly")), s3_place(site.place.settings["endpointUrl"])
    site.world.patch_spec({"backup": {"storages": {"other": {"type": "s3", "main": True, "s3": main.settings}}}})
    for place, code in ((site.place, 1), (main, 0)):
        archives.write_chunk(place, began + timedelta(seconds=2), minutes_ago(30))
        assert site.ask("nightly", "--time", timestamp(minutes_ago(40))).code == code


class TestAPointInTime:
    @pytest.fixture
    def times(self, site):
        """A backup with the first passwords, and rotations 40 and 20 minutes ago."""
        last_write = minutes_ago(60) + timedelta(seconds=2)
        name = archives.write_logical(
            site.place, last_write - timedelta(seconds=2), archives.user_documents(site.passwords())
        )
        archives.add_backup(site.world, site.place, "nightly", name)
        times = [last_write + timedelta(minutes=minutes) for minutes in (0, 15, 30, 45)]
        changes = [
            [],
            *(
                archives.password_changes(times[0] + timedelta(minutes=at), site.passwords(tag))
                for at, tag in ((20, "second"), (40, "third"))
            ),
        ]
        self.chunks = [archives.write_chunk(site.place, *span) for span in zip(times, times[1:], changes, strict=False)]
        return times

    def test_it_is_judged_by_the_passwords_of_that_time(self, site, times):
        assert site.ask("nightly", "--time", timestamp(times[1])).code == 0
        asked = site.ask("nightly", "--time", timestamp(times[2]))
        assert asked.code == 1
        assert "MONGODB_BACKUP" in asked.found["BackupPredatesPasswords"]["message"]
        assert "--with-member-certificate" in asked.found["BackupPredatesPasswords"]["fix"]
        site.world.put_secret("users", users("second"))
        assert (
            "--with-member"
            not in site.ask("nightly", "--time", timestamp(times[2])).found["BackupPredatesPasswords"]["fix"]
        )

    def test_passwords_that_end_as_the_clusters_still_pass_through_others(self, site, times):
        site.rotate("third")
        said = site.world.cli("doctor", "mdb", "--backup", "nightly", "--time", "latest")
        assert said.exit_code == 1
        assert "the operator may begin again" in " ".join(said.output.split())

    @pytest.mark.parametrize(
        ("harm", "code"), [(delete, "BackupNotRestorable"), (cut, "BackupDamaged"), (flip, "BackupDamaged")]
    )
    def test_a_harmed_chunk_matters_only_after_its_time(self, site, times, harm, code):
        harm(site.place, self.chunks[1])
        assert site.ask("nightly", "--time", timestamp(times[1] - timedelta(minutes=1))).code == 0
        for time in ("latest", timestamp(times[2])):
            assert site.ask("nightly", "--time", time).found[code]["severity"] == "error"

    def test_a_time_outside_the_oplog_is_refused(self, site, times):
        for time, reason in ((times[0], "is not before that time"), (minutes_ago(1), f"ends at {timestamp(times[3])}")):
            assert reason in site.ask("nightly", "--time", timestamp(time)).found["BackupNotRestorable"]["message"]


def test_another_clusters_backup_under_the_same_prefix_is_named(site):
    site.back_up("nightly")
    ours = f"mdb-rs0-1.mdb-rs0.{site.world.name}.svc.cluster.local:27017"
    archives.describe(site.place, timestamp(minutes_ago(-2)), minutes_ago(-2), 0, node=ours)
    archives.describe(site.place, timestamp(minutes_ago(9)), minutes_ago(9), 0, node="old-rs0-0.old-rs0.past.svc:27017")
    site.reconcile()
    assert "SharedBackupPath" not in site.world.found()
    archives.describe(
        site.place, timestamp(minutes_ago(-3)), minutes_ago(-3), 0, node="mdb-rs0-0.mdb-rs0.staging.svc:27017"
    )
    site.reconcile(later=timedelta(minutes=16))
    assert "staging/mdb-rs0-0" in site.world.found()["SharedBackupPath"]


def test_doctor_names_two_namespaces_that_share_a_prefix(site_on, s3):
    first, second = site_on(s3), site_on(s3)
    assert "SharedBackupPath" not in first.world.doctor()
    message = first.world.doctor("-n", second.world.name)["SharedBackupPath"]["message"]
    assert first.world.name in message or second.world.name in message
