"""seal, --seal-to and unseal, with the real age, on SeaweedFS and Azurite. tests/pods restores what they print."""

import errno
import json
import os
import pty
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import yaml

from psmdb_reconciler.operations.live import Target
from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER, SECRET
from psmdb_reconciler.psmdb.objects import timestamp
from psmdb_reconciler.psmdb.secret import Secret
from tests.support import archives
from tests.support.buckets import KEYS, READ_ONLY_KEYS, s3_place
from tests.support.chart import CHART, helm
from tests.support.programs import program
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, OWN_USERS, PMM2, S3_KEYS, TO_S3, users
from tests.support.waiting import next_second
from tests.support.world import TRYING_LOGINS, cli

ON_DISK = {"backup": TO_S3["backup"] | {"storages": {"main": {"type": "filesystem", "filesystem": {"path": "/b"}}}}}


def new_identity(path):
    subprocess.run([program("age-keygen"), "-o", path], check=True, capture_output=True)
    recipient = subprocess.check_output([program("age-keygen"), "-y", path], text=True).strip()
    return SimpleNamespace(path=path, recipient=recipient)


@pytest.fixture
def identity(tmp_path):
    return new_identity(tmp_path / "key.txt")


def sealed(site, identity, exit_code=0):
    path = identity.path.with_name("mdb.age")
    result = site.world.cli("seal", "mdb", "--to", identity.recipient, "--output-file", path)
    assert result.exit_code == exit_code, result.output
    return path


def age(identity, *arguments, stdin):
    flags = arguments or ("-d", "-i", identity.path)
    return subprocess.run([program("age"), *flags], input=stdin, capture_output=True, check=True).stdout


def unseal(source, identity, *arguments, place=None, keys=None):
    env = dict.fromkeys((*KEYS, "AWS_ENDPOINT_URL"))
    if place:
        env |= keys or {name: value.decode() for name, value in place.secret_data.items()}
        arguments += ("--bucket-endpoint", place.settings["endpointUrl"])
    result = cli("unseal", source, "--identity", identity.path, *arguments, env=env)
    objects = {(obj["kind"], obj["metadata"]["name"]): obj for obj in yaml.safe_load_all(result.stdout)}
    secrets = {name: dict(Secret.from_api(obj).data) for (kind, name), obj in objects.items() if kind == "Secret"}
    others = [obj for (kind, _), obj in objects.items() if kind != "Secret"] or [None, None]
    said = " ".join(result.stderr.split())
    return SimpleNamespace(
        code=result.exit_code, said=said, text=result.stdout, secrets=secrets, cluster=others[0], restore=others[1]
    )


def kits(site, name):
    return site.place.paths(f"{name}/recovery-kits")


def test_the_real_age_opens_a_kit_that_has_the_documented_fields(site, identity):
    path = sealed(site, identity)
    kit = json.loads(age(identity, stdin=path.read_bytes()))
    assert list(kit) == ["kind", "v", "sealedAt", "cluster", "secrets", "generations", "otherLogins"]
    assert {obj["metadata"]["name"] for obj in kit["secrets"]} >= {"users", "shop", "s3", "mdb-ssl", KEY_SECRET}
    assert [generation["part"] for generation in kit["generations"]] == ["passwords", "custom-users"]
    assert "percona.com/mdb-shop-hash" not in json.dumps(kit)
    assert path.stat().st_mode & 0o777 == 0o600
    assert not any(name.endswith("generations") for name in site.world.secrets())


@pytest.mark.parametrize("server", ["s3", "azure"])
def test_each_backup_comes_back_from_the_bucket_with_its_own_passwords(site_on, request, server, identity):
    site = site_on(place := request.getfixturevalue(server))
    settings = {"seal_to": (identity.recipient,)}
    older = site.back_up("older", 60)
    site.reconcile(**settings)
    site.rotate("second")
    site.reconcile(**settings)
    newer = site.back_up("newer", 30)
    site.reconcile(**settings)
    assert (len(kits(site, older)), len(kits(site, newer))) == (2, 1)
    assert site.world.report().marks["recovery kit"] == "ok"
    for arguments, name, tag in (((), newer, "second"), (("--backup", older), older, "first")):
        back = unseal(place.url, identity, *arguments, place=place)
        assert (back.secrets["users"], back.secrets["shop"]) == (users(tag), {"password": f"{tag}-shop".encode()})
        assert back.restore["spec"]["backupSource"]["destination"] == f"{place.url}/{name}"
        assert (back.secrets["s3"], back.secrets[KEY_SECRET]) == (place.secret_data, KEY)


def test_a_kit_is_renewed_only_by_a_change_and_a_stale_one_is_a_finding(site, identity, tmp_path):
    settings, name = {"seal_to": (identity.recipient,)}, site.back_up("nightly")
    site.reconcile(**settings)
    site.reconcile(**settings, later=timedelta(minutes=20), poll=True)
    assert len(kits(site, name)) == 1
    site.world.put_secret("s3", {key: value.encode() for key, value in READ_ONLY_KEYS.items()})
    site.reconcile(**settings)
    assert {"KitStale", "WriteFailed"} <= site.world.found().keys()
    assert site.world.report().marks["recovery kit"] != "ok"
    site.world.put_secret("s3", site.place.secret_data)
    site.reconcile(**settings)
    assert (len(kits(site, name)), site.world.status("restore-guard")) == (2, "Ready")
    other = new_identity(tmp_path / "other.txt")
    site.reconcile(seal_to=(other.recipient,), later=timedelta(minutes=20))
    assert unseal(site.place.url, other, place=site.place).code == 0
    assert "Another kit was used" in unseal(site.place.url, identity, place=site.place).said


@pytest.mark.parametrize(("asks", "settings"), [({"keep-credentials": "false"}, {}), ({}, {"read_only": True})])
def test_no_kit_is_written_where_that_is_not_wanted(site, identity, asks, settings):
    name = site.back_up("nightly")
    site.world.annotate(asks)
    site.reconcile(seal_to=(identity.recipient,), **settings)
    assert kits(site, name) == []


def test_no_annotation_names_a_recipient(site, identity):
    name = site.back_up("nightly")
    site.world.annotate({"seal-to": identity.recipient})
    site.reconcile()
    assert (kits(site, name), "AnnotationInvalid" in site.world.found()) == ([], True)


def with_rotation_in_oplog(site):
    """Returns the times before and after it."""
    name = site.back_up("nightly")
    start = datetime.fromisoformat(name) + timedelta(seconds=2)
    before, after = start + timedelta(minutes=10), start + timedelta(minutes=20)
    archives.write_chunk(site.place, start, before)
    archives.write_chunk(
        site.place, before, after, archives.password_changes(after - timedelta(minutes=5), site.passwords("second"))
    )
    return before, after


def test_a_time_gets_the_passwords_that_the_oplog_shows(site, identity):
    before, after = with_rotation_in_oplog(site)
    site.reconcile()
    site.rotate("second")
    path = sealed(site, identity)
    for arguments, time, tag in (((), after, "second"), (("--time", timestamp(before)), before, "first")):
        back = unseal(path, identity, *arguments)
        assert back.secrets["users"] == users(tag)
        assert back.restore["spec"]["pitr"] == {"type": "date", "date": f"{time:%F %T}"}


def test_a_kit_from_before_a_rotation_is_refused_for_a_time_after_it(site, identity):
    before, _ = with_rotation_in_oplog(site)
    path = sealed(site, identity)
    back = unseal(path, identity)
    assert (back.code, back.text, "no kit has the new ones" in back.said) == (2, "", True)
    assert unseal(path, identity, "--time", timestamp(before)).code == 0


def test_a_gap_in_the_oplog_is_not_passed_over(site, identity):
    _, after = with_rotation_in_oplog(site)
    archives.write_chunk(site.place, after + timedelta(minutes=5), after + timedelta(minutes=9))
    back = unseal(sealed(site, identity), identity)
    assert (back.code, f"--time {timestamp(after)}" in back.said) == (2, True)


def test_a_damaged_backup_and_another_clusters_are_refused(site, identity):
    path, name = sealed(site, identity), site.back_up("nightly")
    archives.flip(site.place, f"{name}/rs0/shop.orders.gz")
    assert "shop.orders.gz is cut or changed" in unseal(path, identity, "--read-all").said
    site.back_up("theirs", 10, tag="theirs")
    back = unseal(path, identity)
    assert (back.code, back.text, "another cluster's, or not genuine" in back.said) == (2, "", True)


def test_a_physical_backup_gets_the_key_of_its_time(site, identity):
    name = site.back_up_physically("files")
    site.reconcile()
    site.world.put_secret(KEY_SECRET, OTHER_KEY)
    path = sealed(site, identity, exit_code=1)
    back = unseal(path, identity, "--backup", name)
    assert (back.secrets[KEY_SECRET], "were not tested" in back.said) == (KEY, True)
    assert "only a logical backup" in unseal(path, identity, "--as", "again", place=site.place).said


RISKY = {
    "tasks": [{"name": "daily", "enabled": True, "schedule": "0 1 * * *", "storageName": "main"}],
    "pitr": {"enabled": True},
}


def test_what_could_harm_the_bucket_comes_back_only_by_the_printed_patch(site, identity, new_world, tmp_path):
    site.back_up("nightly")
    site.world.patch_spec({"backup": RISKY})
    site.world.annotate({"rotate-every": "90d", "rotate-passwords": "done-long-ago"})
    finalizers = {"metadata": {"finalizers": ["percona.com/delete-pitr-chunks"]}}
    site.world.kube.patch(CLUSTER, site.world.name, "mdb", finalizers)
    path, there = sealed(site, identity), new_world()
    site.world.kube.patch(CLUSTER, site.world.name, "mdb", {"metadata": {"finalizers": None}})
    back = unseal(path, identity, "-n", there.name)
    (tmp_path / "FILE").write_text(back.text)
    create, _, restore, _, patch = (line[2:] for line in back.text.splitlines()[1:6])
    assert there.shell(f"{create}\n{restore}", cwd=tmp_path).returncode == 0
    cluster = there.cluster()
    assert "finalizers" not in cluster.obj["metadata"]
    assert (cluster.spec["backup"]["pitr"]["enabled"], cluster.spec["backup"]["tasks"][0]["enabled"]) == (False, False)
    assert not any("rotate" in key for key in cluster.annotations)
    assert there.secret("mdb-ssl") is None
    assert there.shell(patch).returncode == 0
    cluster = there.cluster()
    there.kube.patch(CLUSTER, there.name, "mdb", {"metadata": {"finalizers": None}})
    assert (cluster.spec, cluster.annotation("rotate-every")) == (site.world.cluster().spec, "90d")
    assert cluster.obj["metadata"]["finalizers"] == finalizers["metadata"]["finalizers"]


def test_a_rehearsal_shares_nothing_with_the_cluster_and_has_only_the_given_key(site, identity, tmp_path):
    site.back_up("nightly")
    reaching_out = {"expose": {"enabled": True}, "externalNodes": [{"host": "other-site", "priority": 1, "votes": 1}]}
    replica_set = {"name": "rs0", "size": 3, "volumeSpec": {"hostPath": {"path": "/data/mdb"}}, **reaching_out}
    site.world.patch_spec({"backup": RISKY, "replsets": [replica_set]})
    path, before = sealed(site, identity), site.world.secrets()
    assert "needs a read-only key" in unseal(path, identity, "--as", "again").said
    back = unseal(path, identity, "--as", "again", place=site.place, keys=READ_ONLY_KEYS)
    assert back.secrets["again-source"] == {name: value.encode() for name, value in READ_ONLY_KEYS.items()}
    assert site.place.secret_data["AWS_SECRET_ACCESS_KEY"] not in [
        v for data in back.secrets.values() for v in data.values()
    ]
    spec = json.dumps(back.cluster["spec"])
    assert [word for word in ("hostPath", "other-site", "expose", "pitr", "tasks", "bucket") if word in spec] == []
    (tmp_path / "try.yaml").write_text(back.text)
    assert site.world.shell("kubectl apply -f try.yaml && kubectl delete -f try.yaml", cwd=tmp_path).returncode == 0
    assert site.world.secrets() == before
    for arguments in (("--as", "mdb"), ("--as", "again", "--time", "latest")):
        assert unseal(path, identity, *arguments, place=site.place).code == 2


def test_a_copy_of_the_bucket_and_a_new_key_take_the_place_of_the_kits(site, identity):
    site.world.put_secret("s3", {"AWS_SECRET_ACCESS_KEY": b"revoked"})
    path, name = sealed(site, identity), site.back_up("nightly")
    assert "refused the key" in unseal(path, identity).said
    copy = s3_place(site.place.settings["endpointUrl"])
    for stored in site.place.paths():
        copy.store.put(stored, site.place.read(stored))
    copy.store.put(f"{name}/recovery-kits/by-hand.age", path.read_bytes())
    back = unseal(copy.url, identity, place=copy)
    assert (back.secrets["s3"], "has the one that you gave" in back.said) == (copy.secret_data, True)
    assert back.cluster["spec"]["backup"]["storages"]["main"]["s3"]["prefix"] == copy.settings["prefix"]
    assert back.restore["spec"]["backupSource"]["destination"] == f"{copy.url}/{name}"


def test_no_kit_and_no_identity_is_overwritten(site, identity, tmp_path):
    site.back_up("nightly")
    files = {path: path.read_bytes() for path in (sealed(site, identity), identity.path)}
    kit, output = next(iter(files)), tmp_path / "back.yaml"
    for path in files:
        assert site.world.cli("seal", "mdb", "--to", identity.recipient, "--output-file", path).exit_code == 2
        assert "not a file that unseal wrote" in unseal(kit, identity, "--output-file", path).said
    assert {path: path.read_bytes() for path in files} == files
    assert [unseal(kit, identity, "--output-file", output).code for _ in range(2)] == [0, 0]


def test_no_identity_is_overwritten_by_way_of_a_directory_that_does_not_exist(site, identity, tmp_path):
    site.back_up("nightly")
    kit, before, output = sealed(site, identity), identity.path.read_bytes(), tmp_path / "absent/../key.txt"
    assert site.world.cli("seal", "mdb", "--to", identity.recipient, "--output-file", output).exit_code == 2
    assert unseal(kit, identity, "--output-file", output).code == 2
    assert identity.path.read_bytes() == before


def test_an_identity_in_the_wrong_place_is_not_printed(identity):
    key = identity.path.read_text().split()[-1]
    for arguments in ((key, "-i", identity.path), ("mdb.age", "-i", "#", "created:", key)):
        result = cli("unseal", *arguments)
        assert (result.exit_code, key in result.output) == (2, False)
    result = helm("template", CHART, values={"sealTo": [key]})
    assert ("takes age public keys" in result.stderr, key in result.stderr) == (True, False)


def test_doctor_says_why_the_functions_write_no_kit_though_it_reaches_the_bucket_itself(site, identity):
    site.back_up("nightly")
    site.reconcile(seal_to=(identity.recipient,), bucket_endpoint="http://127.0.0.1:1")
    said = " ".join(site.world.cli("doctor", "mdb", "--host=rs0=127.0.0.1:1", env=TRYING_LOGINS).stdout.split())
    assert "is missing" in said
    assert "can be neither seen nor renewed" in said


def test_no_kit_is_written_to_a_new_server_that_lacks_the_backup(site, identity):
    name, settings = site.back_up("nightly"), {"seal_to": (identity.recipient,)}
    elsewhere = {"status": {"s3": {"endpointUrl": "http://127.0.0.1:1"}}}
    site.world.kube.patch(BACKUP, site.world.name, "nightly", elsewhere, "status")
    site.reconcile(**settings)
    assert len(kits(site, name)) == 1
    site.place.store.delete(site.place.paths())
    site.reconcile(**settings, later=timedelta(minutes=16))
    assert site.place.paths() == []
    assert all("endpointUrl" in site.world.found()[code] for code in ("KitStale", "BackupDamaged"))


def test_a_rehearsal_takes_no_name_of_the_sources_and_says_whose_key_it_has(site, identity):
    site.world.put_secret("staging-users", users())
    site.world.patch_spec({"secrets": {"users": "staging-users"}})
    site.back_up("nightly")
    path = sealed(site, identity)
    for name in ("staging", "internal-mdb"):
        assert f"Secret {name}-users" in unseal(path, identity, "--as", name, place=site.place).said
    assert "is the cluster's own" in unseal(path, identity, "--as", "try", place=site.place).said
    assert (
        "is the cluster's own" not in unseal(path, identity, "--as", "try", place=site.place, keys=READ_ONLY_KEYS).said
    )


def test_a_backup_of_chosen_collections_or_of_another_shape_is_not_taken_silently(site, identity):
    name = archives.write_logical(site.place, archives.minutes_ago(5), [], nss=["shop.orders"])
    path = sealed(site, identity)
    assert "only chosen collections; name it" in unseal(path, identity).said
    site.back_up("nightly", 2)
    assert unseal(path, identity).code == 0
    resealed_with = json.loads(age(identity, stdin=path.read_bytes()))
    resealed_with["cluster"]["spec"]["replsets"][0]["name"] = "other"
    path.write_bytes(
        b"\xef\xbb\xbf\n" + age(identity, "-a", "-r", identity.recipient, stdin=json.dumps(resealed_with).encode())
    )
    assert f"backup {name} has replica set rs0, which mdb lacks" in unseal(path, identity, "--backup", name).said


def test_another_server_than_the_kits_is_pointed_out(site, identity):
    site.back_up("nightly")
    assert "was checked at" not in unseal(sealed(site, identity), identity, place=site.place).said
    identity.path.with_name("mdb.age").unlink()
    site.world.patch_spec({"backup": {"storages": {"main": {"s3": {"endpointUrl": "http://127.0.0.1:1"}}}}})
    assert "was checked at" in unseal(sealed(site, identity), identity, place=site.place).said


def test_a_terminal_gets_no_value(site, identity):
    site.back_up("nightly")
    command = [sys.executable, "-m", "psmdb_reconciler", "unseal", sealed(site, identity), "-i", identity.path]
    ours, theirs = pty.openpty()
    code = subprocess.run(command, stdout=theirs, stderr=theirs).returncode
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    assert (code, "--output-file" in shown, "kind: Secret" in shown) == (2, True, False)


def resealed(identity, path, change):
    kit = json.loads(age(identity, stdin=path.read_bytes()))
    return age(identity, "-r", identity.recipient, stdin=json.dumps(change(kit)).encode())


BAD_KITS = {
    "cut or changed": lambda identity, path: path.read_bytes()[:-9],
    "is cut or changed": lambda identity, path: path.read_bytes()[:60],
    "not a file that age encrypted": lambda identity, path: b"",
    "is no recovery kit": lambda identity, path: resealed(identity, path, lambda kit: [kit]),
    "has format 2": lambda identity, path: resealed(identity, path, lambda kit: kit | {"v": 2, "secrets": 0}),
    "not those of format 1": lambda identity, path: resealed(identity, path, lambda kit: kit | {"cluster": {}}),
}


def test_a_bad_kit_or_identity_gets_its_cause(site, identity, tmp_path):
    site.back_up("nightly")
    path, bad = sealed(site, identity), tmp_path / "bad"
    for cause, spoil in BAD_KITS.items():
        bad.write_bytes(spoil(identity, path))
        back = unseal(bad, identity)
        assert (back.code, back.text, cause in back.said) == (2, "", True), back.said
    assert "not sealed to this identity" in unseal(path, new_identity(tmp_path / "other.txt")).said
    key = identity.path.read_text()
    contents = {
        "holds a recipient": identity.recipient.encode(),
        "not UTF-8": key.encode("utf-16"),
        "whole keys": key[:-9].encode(),
    }
    for cause, content in contents.items():
        bad.write_bytes(content)
        said = unseal(path, SimpleNamespace(path=bad)).said
        assert (cause in said, key.split()[-1][16:40] in said) == (True, False)
    bad.write_bytes(key.replace("\n", "\r\n").encode("utf-8-sig"))
    assert unseal(path, SimpleNamespace(path=bad)).code == 0
    said = site.world.cli("seal", "mdb", "--to", key.split()[-1], "--output-file", path).output
    assert ("a recipient is the public key" in said, "AGE-SECRET" in said) == (True, False)


BAD_ARGUMENTS = {
    "absent.age cannot be read": ("absent.age",),
    "larger than 16 MiB": ("large",),
    "a URL begins with s3://": ("ftp://backups",),
    "not a plain name": ("s3://backups/../other",),
    "not the key itself": ("mdb.age", "-i", "AGE-SECRET-KEY-1GIVEN"),
    "--as takes no --time": ("mdb.age", "--as", "try", "--time", "latest"),
}


@pytest.mark.parametrize("cause", BAD_ARGUMENTS)
def test_a_bad_argument_gets_its_cause(identity, tmp_path, monkeypatch, cause):
    monkeypatch.chdir(tmp_path)
    with open("large", "wb") as file:
        file.truncate((16 << 20) + 1)
    source, *arguments = BAD_ARGUMENTS[cause]
    back = unseal(source, identity, *arguments)
    assert (back.code, cause in back.said, "AGE-SECRET" in back.said) == (2, True, False), back.said


@pytest.mark.parametrize("name", ["Upper", "with.dot", "x" * 23])
def test_a_rehearsal_needs_a_name_that_the_operator_can_use(identity, tmp_path, name):
    assert "expected a cluster's name" in unseal(tmp_path / "mdb.age", identity, "--as", name).said


def test_manifests_replace_only_a_file_that_is_seen_to_hold_manifests(site, identity, tmp_path, monkeypatch):
    site.back_up("nightly")
    kit, pipe = sealed(site, identity), tmp_path / "pipe"
    os.mkfifo(pipe)
    assert "is not a regular file" in unseal(kit, identity, "--output-file", pipe).said
    assert pipe.is_fifo()
    monkeypatch.setattr(Path, "open", Mock(side_effect=OSError(errno.EIO, "Input/output error")))
    assert "not a file that unseal wrote" in unseal(kit, identity, "--output-file", kit).said


def seal(world, path, recipient):
    result = world.cli("seal", "mdb", "--to", recipient, "--output-file", path)
    return result.exit_code, " ".join(result.output.split())


def test_seal_writes_no_kit_without_a_recipient_or_passwords(world, identity, tmp_path):
    world.create_cluster()
    for cause, recipient in {"--to needs a recipient": "", "has no passwords to seal": identity.recipient}.items():
        code, said = seal(world, tmp_path / "mdb.age", recipient)
        assert (code, cause in said, (tmp_path / "mdb.age").exists()) == (2, True, False), said


@pytest.mark.parametrize("only", ["users", "internal-mdb-users"])
def test_one_secret_of_passwords_is_enough_to_seal_and_an_absent_one_fails_the_command(world, identity, tmp_path, only):
    world.create_cluster(OWN_USERS | TO_S3)
    world.put_secret(only, users())
    code, said = seal(world, tmp_path / "mdb.age", identity.recipient)
    assert (code, "The kit lacks Secret s3" in said, (tmp_path / "mdb.age").exists()) == (1, True, True), said


def test_seal_names_an_absent_users_secret(world, identity, tmp_path):
    world.create_cluster(OWN_USERS)
    world.put_secret("internal-mdb-users", users())
    code, said = seal(world, tmp_path / "mdb.age", identity.recipient)
    assert (code, "The kit lacks Secret users," in said) == (1, True), said


@pytest.mark.parametrize("harm", ["lost", "replaced", "unseen"])
def test_seal_does_not_vouch_for_a_key_that_may_not_be_the_volumes(world, operator, proxy, identity, tmp_path, harm):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.add_volume_claim()
    world.set_state("ready")
    world.reconcile()
    assert seal(world, tmp_path / "sound.age", identity.recipient)[0] == 0
    if harm == "lost":
        world.delete(SECRET, KEY_SECRET)
    elif harm == "replaced":
        world.put_secret(KEY_SECRET, OTHER_KEY)
    else:
        proxy.forbid("persistentvolumeclaims")
    flags = ("--to", identity.recipient, "--output-file", tmp_path / "mdb.age")
    result = world.cli("seal", "mdb", *flags, kubeconfig=proxy.kubeconfig)
    expected = "It was not checked that" if harm == "unseen" else "does not hold the key of the cluster's volumes"
    assert (result.exit_code, expected in " ".join(result.output.split())) == (1, True), result.output


def test_seal_does_not_vouch_for_a_key_that_is_newer_than_the_volumes_until_it_is_accepted(world, identity, tmp_path):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS)
    world.add_volume_claim()
    next_second()
    world.put_secret(KEY_SECRET, OTHER_KEY)
    code, said = seal(world, tmp_path / "doubted.age", identity.recipient)
    assert (code, "is not known to open the cluster's volumes" in said) == (1, True), said

    world.cli("fix", "mdb", "--accept-key", "--yes")
    code, said = seal(world, tmp_path / "accepted.age", identity.recipient)
    assert code == 0, said


def test_seal_does_not_vouch_for_passwords_that_the_operator_cannot_log_in_with(world, identity, tmp_path):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS)
    world.set_state("error", message="Error: dial: (AuthenticationFailed) Authentication failed.")
    code, said = seal(world, tmp_path / "mdb.age", identity.recipient)
    assert (code, "MongoDB rejects a system user's login" in said) == (1, True), said


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("users", users() | {"MONGODB_CLUSTER_ADMIN_PASSWORD": b""}, "SecretValueInvalid"),
        ("users", users() | {"MONGODB_BACKUP_USER": users()["MONGODB_CLUSTER_ADMIN_USER"]}, "DuplicateUsername"),
        ("s3", S3_KEYS | {"AWS_SECRET_ACCESS_KEY": b"with-a-newline\n"}, "SecretValueInvalid"),
    ],
    ids=["empty password", "one name for two users", "storage key with a newline"],
)
def test_seal_does_not_vouch_for_a_secret_that_doctor_finds_faulty(world, identity, tmp_path, name, data, code):
    world.put_secret("users", users())
    world.put_secret("s3", S3_KEYS)
    world.create_cluster(OWN_USERS | TO_S3)
    assert seal(world, tmp_path / "sound.age", identity.recipient)[0] == 0
    world.delete(SECRET, name)
    world.put_secret(name, data)
    exit_code, said = seal(world, tmp_path / "mdb.age", identity.recipient)
    assert (exit_code, f"{code} on Secret/{name}" in said) == (1, True), said


def test_seal_does_not_fail_over_a_missing_pmm_credential(world, identity, tmp_path):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS | PMM2)
    assert world.doctor()["PmmCredentialMissing"]["severity"] == "error"
    code, said = seal(world, tmp_path / "mdb.age", identity.recipient)
    assert code == 0, said


@pytest.mark.parametrize("spec", [{}, ON_DISK], ids=["no storage", "filesystem"])
def test_seal_and_unseal_both_say_that_a_cluster_has_no_bucket_to_restore_from(world, identity, tmp_path, spec):
    world.create_cluster(OWN_USERS | spec)
    world.put_secret("users", users())
    _, said = seal(world, tmp_path / "mdb.age", identity.recipient)
    assert "unseal will have nothing to restore" in said
    back = unseal(tmp_path / "mdb.age", identity)
    assert (back.code, "#opening-a-kit-by-hand" in back.said) == (2, True), back.said


def test_an_empty_bucket_is_blamed_on_the_url_only_where_one_was_given(site, identity):
    from_file = unseal(sealed(site, identity), identity).said
    assert "has no backup to restore" in from_file
    assert "URL" not in from_file
    assert "the URL must end in the storage's prefix" in unseal(site.place.url, identity, place=site.place).said


def test_seal_says_that_a_cluster_has_just_been_deleted(world, identity, tmp_path, monkeypatch):
    monkeypatch.setattr("psmdb_reconciler.cli.kits.cluster_named", lambda *_: Target(world.name, "mdb"))
    code, said = seal(world, tmp_path / "mdb.age", identity.recipient)
    assert (code, "mdb is gone" in said) == (2, True), said


def test_a_full_disk_is_reported_and_leaves_no_part_of_a_file(site, identity, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    code, said = seal(site.world, tmp_path / "mdb.age", identity.recipient)
    assert (code, "was not written: No space left" in said, list(tmp_path.iterdir())) == (2, True, [identity.path])


def test_a_kit_of_format_1_opens(s3, tmp_path, identity):
    """The file is as the first release of that format wrote it, and never changes."""
    kit = Path(__file__).with_name("kit-format-1.json").read_text()
    kit = kit.replace("ENDPOINT", s3.settings["endpointUrl"]).replace("PREFIX", s3.settings["prefix"])
    (tmp_path / "kit").write_bytes(age(identity, "-r", identity.recipient, stdin=kit.encode()))
    passwords = archives.passwords_of(users(), shop=b"first-shop")
    archives.write_logical(s3, archives.minutes_ago(9), archives.user_documents(passwords))
    back = unseal(tmp_path / "kit", identity)
    assert (back.secrets["users"], back.secrets["shop"]) == (users(), {"password": b"first-shop"})
