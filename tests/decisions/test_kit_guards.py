"""What seal and unseal refuse, and what they keep out of the manifests. tests/buckets has them on real servers."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pyrage
import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.clients import age
from psmdb_reconciler.kits.contents import kit_of
from psmdb_reconciler.kits.format import KIND, MOST_BYTES, kit_in
from psmdb_reconciler.model.buckets import Accounts, Contents, Inventory, ListBackups, ListKits, ReadBackup, Replay
from psmdb_reconciler.model.errors import GiveUp, Unreachable
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.operations import unseal as unsealing
from psmdb_reconciler.operations import unseal_access
from psmdb_reconciler.psmdb.buckets import Bucket, NoAccess
from psmdb_reconciler.psmdb.objects import PREFIX
from psmdb_reconciler.psmdb.secret import Secret, encode
from psmdb_reconciler.psmdb.storage import RESYNCING
from psmdb_reconciler.psmdb.users import BACKUP, DATABASE_ADMIN, SYSTEM_USERS, USER_ADMIN
from tests.support.memory import NOW, ago, cluster, secret, snapshot_of
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, S3, S3_KEYS, TO_S3, users

IDENTITY = pyrage.x25519.Identity.generate()
OLDEST, OLDER, NEWEST = ago(180), ago(120), ago(60)
GIVEN_KEYS = {"AWS_ACCESS_KEY_ID": b"given-id", "AWS_SECRET_ACCESS_KEY": b"given-secret"}
RS0 = {"name": "rs0", "size": 3}
MAIN = {"type": "s3", "s3": S3}


def fields(spec=None, *secrets, asks=None):
    """Those of a decrypted kit."""
    objects = (secret("users", users()), secret("s3", S3_KEYS), *secrets)
    return {
        "kind": KIND,
        "v": 1,
        "sealedAt": ago(0),
        "cluster": cluster(TO_S3 | (spec or {}), asks)[1],
        "secrets": [obj for _, obj in objects],
        "generations": [],
        "otherLogins": [],
    }


def kit(*arguments, **options):
    return kit_in(json.dumps(fields(*arguments, **options)).encode())


def encrypted(kit_fields):
    return age.encrypt(json.dumps(kit_fields).encode(), [str(IDENTITY.to_public())])


def sealed(*arguments):
    return encrypted(fields(*arguments))


def stored(**storages):
    return {"backup": TO_S3["backup"] | {"storages": storages}}


def accounts(data):
    """The users of a replica set that has these logins."""
    logins = [user.login(data) for user in SYSTEM_USERS]
    return Accounts({(login.database, login.username): SimpleNamespace(accepts=login.__eq__) for login in logins})


class BucketInMemory:
    def __init__(self):
        self.backups = dict.fromkeys((OLDEST, OLDER, NEWEST), Contents())
        self.kits, self.refused_keys, self.requests = {}, [], []
        self.customer_key = ""

    def answer(self, request, *_):
        self.requests.append(request)
        if {name: value.encode() for name, value in request.bucket.keys} in self.refused_keys:
            raise Unreachable("it refused the key")
        if isinstance(request, ListBackups):
            return Inventory(tuple(self.backups), ())
        if isinstance(request, ListKits):
            return tuple(path for path in self.kits if path.startswith(request.name))
        if request.bucket.customer_key != self.customer_key:
            raise Unreachable("it refused the customer key")
        return self.backups[request.name]

    @property
    def key_ids_seen(self):
        return {request.bucket.key("AWS_ACCESS_KEY_ID") for request in self.requests}


@pytest.fixture(autouse=True)
def bucket(monkeypatch):
    bucket = BucketInMemory()
    monkeypatch.setattr(unseal_access, "answer", bucket.answer)
    monkeypatch.setattr(unseal_access, "read_object", lambda _, path, most: bucket.kits[path])
    return bucket


def wish(keys=None, endpoint="", **options):
    return unseal_access.Wish([IDENTITY], keys or {}, Settings(bucket_endpoint=endpoint), **options)


def unseal(kit, **options):
    return unsealing.from_file(kit, wish(**options)).comeback


def unseal_bucket():
    return unsealing.from_bucket(Bucket("s3", "backups", endpoint=S3["endpointUrl"]), wish(GIVEN_KEYS)).comeback


def rehearse(kit, name="try"):
    return unseal(kit, keys=GIVEN_KEYS, rehearsal_name=name)


def data_of(comeback):
    return {name: dict(Secret.from_api(obj).data) for name, obj in comeback.secrets.items()}


def backup_of(comeback):
    return comeback.restore["spec"]["backupSource"]["destination"].rpartition("/")[2]


def test_no_kit_is_sealed_that_would_be_too_large_to_open():
    snapshot = snapshot_of(cluster(TO_S3), secret("s3", {"padding": bytes(MOST_BYTES // 2)}))
    with pytest.raises(GiveUp, match="more than the 4 MiB"):
        kit_of(snapshot)


def with_metadata(**changes):
    obj = cluster(TO_S3)[1]
    return {"cluster": obj | {"metadata": obj["metadata"] | changes}}


PERIOD = {"number": 1, "part": "passwords", "since": ago(9), "through": ago(9)}
MALFORMED = {
    "a version that is no number": {"v": "2"},
    "a cluster's name that reads as a flag": with_metadata(name="--all"),
    "a namespace that reads as a flag": with_metadata(namespace="--all"),
    "annotations that are no mapping": with_metadata(annotations="text"),
    "no replica set": {"cluster": cluster({"replsets": []})[1]},
    "a Secret with no valid name": {"secrets": [secret("Not a name", {})[1]]},
    "a generation that is not base64": {"generations": [PERIOD | {"values": {"key": "?"}}]},
    "other logins that are not base64": {"otherLogins": [{"key": "?"}]},
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_kit_is_refused_as_it_is_opened(case):
    with pytest.raises(GiveUp, match="not those of format 1"):
        kit_in(json.dumps(fields() | MALFORMED[case]).encode())


TWO_STORAGES = stored(main=MAIN | {"main": True}, second=MAIN)
ON_DISK = stored(main={"type": "filesystem", "filesystem": {"path": "/backups"}})
KEYLESS = stored(main={"type": "s3", "s3": {"bucket": "backups", "endpointUrl": S3["endpointUrl"]}})
TEMPORARY_KEYS = GIVEN_KEYS | {"AWS_SESSION_TOKEN": b"for-an-hour"}
WISHES = {
    "has no backup storage other": ({}, {"storage": "other"}),
    "has no backup storage, so there is nothing to restore": (stored(), {}),
    "storage main cannot be checked": (ON_DISK, {}),
    "Or give its key in the environment. With a kit in a file, add --bucket-endpoint": (KEYLESS, {}),
    "has no backup absent": ({}, {"backup": "absent"}),
    "has no backup from before": ({}, {"until": NOW - timedelta(days=1)}),
    "mdb is unmanaged": ({"unmanaged": True}, {}),
    "only from the main storage": (TWO_STORAGES, {"storage": "second", "until": "latest"}),
    "that is not temporary": ({}, {"rehearsal_name": "try", "keys": TEMPORARY_KEYS}),
}


@pytest.mark.parametrize("cause", WISHES)
def test_what_the_kit_cannot_give_is_refused_with_its_cause(cause):
    spec, options = WISHES[cause]
    with pytest.raises(GiveUp, match=cause):
        unseal(kit(spec), **options)


def test_a_storage_that_is_not_the_main_one_is_read_without_the_oplog(bucket):
    unseal(kit(TWO_STORAGES), storage="second")
    assert bucket.requests[-1].until is None


def test_a_rehearsal_does_not_follow_the_oplog(bucket):
    rehearse(kit())
    assert bucket.requests[-1].until is None


def test_a_backup_in_volume_snapshots_is_refused(bucket):
    bucket.backups[NEWEST] = Contents(kind="external")
    with pytest.raises(GiveUp, match="volume snapshots"):
        unseal(kit())


def test_a_backup_is_taken_by_its_name_even_if_that_tells_no_time(bucket):
    bucket.backups = {"by-hand": Contents()}
    assert backup_of(unseal(kit(), backup="by-hand")) == "by-hand"


def test_a_time_takes_the_last_backup_that_had_ended_by_then(bucket):
    time = NOW - timedelta(minutes=90)
    assert backup_of(unseal(kit(), until=time)) == OLDER
    bucket.backups[OLDER] = Contents(last_write=time)
    assert backup_of(unseal(kit(), until=time)) == OLDEST


def test_with_no_oplog_after_the_backup_only_a_time_is_refused(bucket):
    bucket.backups[NEWEST] = Contents(replay_fault="no chunk follows it")
    assert backup_of(unseal(kit())) == NEWEST
    with pytest.raises(GiveUp, match="no chunk follows it"):
        unseal(kit(), until=NOW)


def test_a_bucket_with_no_kit_is_refused():
    with pytest.raises(GiveUp, match="has no kit beside its backups"):
        unseal_bucket()


@pytest.mark.parametrize(
    "kits", [[b""], [sealed(), *[b""] * 5]], ids=["the only kit", "the five newest, after which none is tried"]
)
def test_kits_that_do_not_open_are_refused_for_that(bucket, kits):
    bucket.kits = {f"{NEWEST}/{number}.age": content for number, content in enumerate(kits)}
    with pytest.raises(GiveUp, match="cannot be opened"):
        unseal_bucket()


def test_a_kit_in_another_type_of_storage_than_its_own_is_refused(bucket):
    bucket.kits[f"{NEWEST}/1.age"] = sealed(ON_DISK)
    with pytest.raises(GiveUp, match="no storage of the same type"):
        unseal_bucket()


def test_a_later_kit_does_not_vouch_for_the_one_that_describes_the_cluster(bucket):
    bucket.backups = {OLDER: Contents(accounts={"rs0": accounts(users())}), "later": Contents()}
    bucket.kits = {f"{OLDER}/1.age": sealed({}, secret("users", users("theirs"))), "later/1.age": sealed()}
    with pytest.raises(GiveUp, match="not genuine"):
        unseal_bucket()


def generation(part, values, since, number=1):
    return {"number": number, "part": part, "since": ago(since), "through": ago(0), "values": encode(values)}


MADE_AGAIN = fields({}, secret("users", users("again")))
LATER_KITS = {
    "no password in the kit fits": MADE_AGAIN,
    "has replica set rs0": fields({"replsets": [{"name": "renamed", "size": 3}]}),
}


@pytest.mark.parametrize("cause", LATER_KITS)
def test_the_first_kit_serves_where_the_newest_does_not_suit_the_backup(bucket, cause):
    bucket.backups[NEWEST] = Contents(replica_sets=("rs0",), accounts={"rs0": accounts(users())})
    bucket.kits = {f"{NEWEST}/1.age": sealed(), f"{NEWEST}/2.age": encrypted(LATER_KITS[cause])}
    unsealed = unsealing.from_bucket(Bucket("s3", "backups", endpoint=S3["endpointUrl"]), wish(GIVEN_KEYS))
    assert (data_of(unsealed.comeback)["users"], cause in unsealed.notes[0]) == (users(), True)
    assert unsealed.comeback.cluster["spec"]["replsets"][0]["name"] == "rs0"


def test_the_newest_kit_describes_a_cluster_that_can_still_take_the_backup(bucket):
    bucket.kits = {f"{NEWEST}/1.age": sealed(), f"{NEWEST}/2.age": sealed({"image": "newer"})}
    assert unseal_bucket().cluster["spec"]["image"] == "newer"


def test_a_physical_backup_gets_no_key_of_a_cluster_that_was_made_again(bucket):
    bucket.backups[NEWEST] = Contents(kind="physical")
    first = fields({}, secret(KEY_SECRET, KEY)) | {"generations": [generation("passwords", users(), 90)]}
    again = fields({}, secret(KEY_SECRET, OTHER_KEY)) | {"generations": [generation("passwords", users("again"), 5)]}
    bucket.kits = {f"{NEWEST}/1.age": encrypted(first), f"{NEWEST}/2.age": encrypted(again)}
    assert data_of(unseal_bucket())[KEY_SECRET] == KEY


def test_a_damaged_backup_is_not_read_again_for_another_kit(bucket):
    bucket.backups[NEWEST] = Contents(damage=("an object is missing",))
    bucket.kits = {f"{NEWEST}/1.age": sealed(), f"{NEWEST}/2.age": sealed()}
    with pytest.raises(GiveUp, match="an object is missing"):
        unseal_bucket()
    assert sum(isinstance(request, ReadBackup) for request in bucket.requests) == 1


def test_a_rehearsal_takes_no_name_that_a_later_kit_shows_the_source_to_use(bucket):
    bucket.backups["later"] = Contents()
    bucket.kits = {f"{NEWEST}/1.age": sealed(), "later/1.age": sealed({}, secret("try-users", {}))}
    with pytest.raises(GiveUp, match="Secret try-users"):
        unsealing.from_bucket(Bucket("s3", "backups"), wish(GIVEN_KEYS, rehearsal_name="try"))


@pytest.mark.parametrize("right", [b"by-date", b"present", b"much-earlier"])
def test_the_storage_tells_which_of_the_kits_customer_keys_is_the_backups(bucket, right):
    settings = S3 | {"serverSideEncryption": {"sseCustomerAlgorithm": "AES256"}}
    spec = stored(main={"type": "s3", "s3": settings}) | {"secrets": {"users": "users", "sse": "sse"}}
    kept = [
        generation("SSE_CUSTOMER_KEY", {"SSE_CUSTOMER_KEY": value}, since, number)
        for number, (value, since) in enumerate(((b"much-earlier", 900), (b"by-date", 90)))
    ]
    held = fields(spec, secret("sse", {"SSE_CUSTOMER_KEY": b"present"})) | {"generations": kept}
    bucket.customer_key = right.decode()
    assert data_of(unseal(kit_in(json.dumps(held).encode())))["sse"] == {"SSE_CUSTOMER_KEY": right}


def test_a_backup_that_changed_the_backup_users_password_as_it_ran_needs_a_way_in(bucket):
    held = users("next") | USER_ADMIN.entries(USER_ADMIN.login(users()))
    changed = frozenset({("admin", b"backup")})
    bucket.backups[NEWEST] = Contents(accounts={"rs0": accounts(held)}, changed_meanwhile=changed)
    with pytest.raises(GiveUp, match="changed while the backup ran"):
        unseal(kit())


ON_GOOGLE = stored(main={"type": "gcs", "gcs": {"bucket": "backups", "credentialsSecret": "s3"}})
ACCOUNT = {"GCS_CLIENT_EMAIL": b"agent@example.com", "GCS_PRIVATE_KEY": b"its-key"}


def test_a_google_account_is_preferred_to_amazons_variables_and_replaces_a_revoked_hmac_key(bucket):
    bucket.refused_keys = [S3_KEYS]
    assert data_of(unseal(kit(ON_GOOGLE), keys=GIVEN_KEYS | ACCOUNT))["s3"] == ACCOUNT


def test_a_google_account_is_not_put_where_the_operator_reads_only_an_hmac_key(bucket):
    bucket.refused_keys, bucket.kits = [S3_KEYS], {f"{NEWEST}/1.age": sealed()}
    with pytest.raises(GiveUp, match="the new cluster needs a key"):
        unsealing.from_bucket(Bucket("gs", "backups"), wish(ACCOUNT))


@pytest.mark.parametrize("token", [b"with\na line", b"with\x7f", b"with\xff"])
def test_a_session_token_that_no_header_can_carry_is_refused(token):
    with pytest.raises(NoAccess, match="AWS_SESSION_TOKEN is not a valid value"):
        unseal_access.keys_in_environment("s3", GIVEN_KEYS | {"AWS_SESSION_TOKEN": token})


def test_a_rehearsal_keeps_the_password_in_a_secret_that_is_called_source():
    spec = {"users": [{"name": "shop", "roles": [{"name": "read"}], "passwordSecretRef": {"name": "source"}}]}
    back = rehearse(kit(spec, secret("source", {"password": b"shop"})))
    assert data_of(back)["try-source"] == GIVEN_KEYS | {"password": b"shop"}


def test_a_password_must_fit_on_every_replica_set(bucket):
    bucket.backups[NEWEST] = Contents(accounts={"rs0": accounts(users()), "rs1": accounts(users("other"))})
    with pytest.raises(GiveUp, match="no password in the kit fits"):
        unseal(kit())


def rotated(before, after, changes=(NOW,)):
    """A backup, and an oplog that changes the backup user's password at these times."""
    replay = Replay(NOW, {"rs0": accounts(after)}, {("admin", b"backup"): changes})
    return Contents(accounts={"rs0": accounts(before)}, replay=replay)


WAYS_IN = {
    "the kit has only the passwords from after the backup": rotated(users("earlier"), users()),
    "the oplog leaves the backup user alone": rotated(users(), users("next"), changes=()),
    **{
        f"the kit has the password of {user.default_name}": rotated(
            users(), users("next") | user.entries(user.login(users()))
        )
        for user in (BACKUP, DATABASE_ADMIN)
    },
}


@pytest.mark.parametrize("case", WAYS_IN)
def test_a_rotation_in_the_oplog_is_not_refused_while_there_is_a_way_in(bucket, case):
    bucket.backups[NEWEST] = WAYS_IN[case]
    assert backup_of(unseal(kit())) == NEWEST


def test_a_persons_key_is_not_sent_to_a_server_that_only_the_kit_names(bucket):
    bucket.refused_keys = [S3_KEYS]
    with pytest.raises(GiveUp, match="refused the key"):
        unseal(kit(), keys=GIVEN_KEYS)
    assert bucket.key_ids_seen == {"first-id"}


ON_AWS = stored(main={"type": "s3", "s3": {"bucket": "backups", "credentialsSecret": "s3"}})


@pytest.mark.parametrize(
    ("spec", "endpoint"), [({}, S3["endpointUrl"]), (ON_AWS, "")], ids=["a server that they name", "the cloud's own"]
)
def test_a_persons_key_is_used_only_where_the_kits_is_refused(bucket, spec, endpoint):
    assert data_of(unseal(kit(spec), keys=GIVEN_KEYS, endpoint=endpoint))["s3"] == S3_KEYS
    assert bucket.key_ids_seen == {"first-id"}
    bucket.refused_keys = [S3_KEYS]
    assert data_of(unseal(kit(spec), keys=GIVEN_KEYS, endpoint=endpoint))["s3"] == GIVEN_KEYS


def test_a_persons_key_stays_out_of_a_cluster_whose_own_key_works(bucket):
    bucket.kits[f"{NEWEST}/1.age"] = sealed()
    assert data_of(unseal_bucket())["s3"] == S3_KEYS


def test_a_persons_key_stays_out_of_a_cluster_that_has_a_cloud_identity(bucket):
    bucket.refused_keys = [{}]
    assert data_of(unseal(kit(ON_AWS, secret("s3", {"note": b"no key"})), keys=GIVEN_KEYS))["s3"] == {"note": b"no key"}


def test_a_rehearsal_reads_with_the_key_that_it_will_have(bucket):
    rehearse(kit())
    assert bucket.key_ids_seen == {"given-id"}


OTHER_SITE = {"externalNodes": [{"host": "other-site"}]}
HELD_BACK = {
    "/spec/vault": kit({"vault": {"endpointURL": "https://vault"}}),
    "/spec/replsets/1/externalNodes": kit({"replsets": [RS0, {"name": "rs1", **OTHER_SITE}]}),
    "/spec/sharding/configsvrReplSet/externalNodes": kit(
        {"sharding": {"enabled": True, "configsvrReplSet": OTHER_SITE}}
    ),
    f"/metadata/annotations/{PREFIX.replace('/', '~1')}users-source": kit(asks={"users-source": "vault://db/users"}),
}


@pytest.mark.parametrize("path", HELD_BACK)
def test_what_reaches_outside_the_empty_cluster_waits_for_the_patch(path):
    comeback = unseal(HELD_BACK[path])
    (patch,) = comeback.resumption
    assert patch["path"] == path
    assert json.dumps(patch["value"]) not in json.dumps(comeback.cluster)


def test_the_cluster_comes_back_running_and_asks_for_a_recovery():
    back = unseal(kit({"pause": True})).cluster
    assert "pause" not in back["spec"]
    assert back["metadata"]["annotations"] == {PREFIX + "after-restore": "recover"}


def test_a_master_key_in_vault_is_pointed_out():
    (note,) = unseal(kit({"secrets": {"users": "users", "vault": "vault"}})).notes
    assert "Vault must still have it" in note


@pytest.mark.parametrize(("issuer", "stays"), [("mdb-psmdb-issuer", False), ("company", False), ("another", True)])
def test_a_certificate_that_the_operator_had_issued_is_left_out(issuer, stays):
    certificate = secret("mdb-ssl", {}, annotations={"cert-manager.io/issuer-name": issuer})
    comeback = unseal(kit({"tls": {"issuerConf": {"name": "company"}}}, certificate))
    assert ("mdb-ssl" in comeback.secrets) is stays


@pytest.mark.parametrize(("hours", "stays"), [(23, False), (30, True)])
def test_the_members_certificates_are_left_out_together_once_one_is_about_to_end(hours, stays):
    now = datetime.now(UTC)
    leaf = pki.new_leaf(pki.new_authority("mdb", now), "mdb", ["mdb"], now, timedelta(hours=hours))
    back = unseal(
        kit({}, secret("mdb-ssl", {"tls.crt": pki.to_pem([leaf.certificate])}), secret("mdb-ssl-internal", {}))
    )
    assert [name in back.secrets for name in ("mdb-ssl", "mdb-ssl-internal")] == [stays, stays]
    assert bool(back.notes) is not stays


def test_no_certificate_moves_to_another_namespace():
    source = kit().source
    certificates = [secret(name, {}) for name in (*source.tls_secrets, source.pbm_secret)]
    assert unseal(kit({}, *certificates), namespace="elsewhere").secrets.keys() == {"users", "s3"}


IN_VAULT = {"replsets": [RS0 | {"configuration": "security: {vault: {serverName: vault}}"}]}
REHEARSALS = {
    "needs another name than mdb": ({}, "mdb"),
    "Secret internal-mdb-users": ({}, "internal"),
    "Secret mdb-reconciler-generations": ({}, "mdb-reconciler"),
    "Secret internal-try-users": ({}, "try", secret("internal-try-users", {})),
    "before crVersion 1.20": ({"crVersion": "1.19.1"}, "try"),
    "master key in Vault": (IN_VAULT, "try"),
}


@pytest.mark.parametrize("cause", REHEARSALS)
def test_a_rehearsal_that_could_harm_the_source_is_refused(cause):
    spec, name, *secrets = REHEARSALS[cause]
    with pytest.raises(GiveUp, match=cause):
        rehearse(kit(spec, *secrets), name)


def claiming(**claim):
    return {"replsets": [RS0 | {"volumeSpec": {"persistentVolumeClaim": {"storageClassName": "fast", **claim}}}]}


OF_THE_SOURCE = {
    **{key: claiming(**{key: "theirs"}) for key in ("volumeName", "selector", "dataSource", "dataSourceRef")},
    "a monitor": {"pmm": {"enabled": True, "serverHost": "theirs"}},
    "a version service": {"upgradeOptions": {"apply": "latest", "versionServiceEndpoint": "theirs"}},
    "an issuer": {"tls": {"issuerConf": {"name": "theirs"}}},
    "a config server": {"sharding": {"enabled": True, "configsvrReplSet": {"externalNodes": [{"host": "theirs"}]}}},
    "a load balancer": {"sharding": {"enabled": True, "mongos": {"expose": {"annotations": {"address": "theirs"}}}}},
}


@pytest.mark.parametrize("case", OF_THE_SOURCE)
def test_a_rehearsal_names_nothing_that_the_source_uses(case):
    assert "theirs" not in json.dumps(rehearse(kit(OF_THE_SOURCE[case])).manifests)


def test_a_rehearsal_has_none_of_the_sources_metadata_and_holds_its_restore_back():
    marked = fields() | with_metadata(labels={"owner": "flux"})
    annotations = {RESYNCING: "true", PREFIX + "after-restore": "recover", PREFIX + "keep-credentials": "false"}
    metadata = rehearse(kit_in(json.dumps(marked).encode())).cluster["metadata"]
    assert metadata == {"name": "try", "namespace": "db", "annotations": annotations}


@pytest.mark.parametrize("left_out", [{"arbiter": {"enabled": True}}, OTHER_SITE], ids=["arbiter", "external"])
def test_a_rehearsal_may_start_without_the_members_that_it_leaves_out(left_out):
    assert rehearse(kit({"replsets": [RS0 | left_out]})).cluster["spec"]["unsafeFlags"] == {"replsetSize": True}


def test_a_rehearsal_names_only_copies_and_they_hold_only_what_it_needs():
    settings = S3 | {"caBundle": {"name": "ca"}, "serverSideEncryption": {"sseAlgorithm": "aws:kms"}}
    spec = stored(main={"type": "s3", "s3": settings}) | {
        "secrets": {"users": "users", "ldapSecret": "ldap", "sse": "sse"},
        "imagePullSecrets": [{"name": "registry"}, {"name": "not-in-the-kit"}],
        "users": [{"name": "shop", "roles": [{"name": "read"}], "passwordSecretRef": {"name": "shop"}}],
    }
    whole = {name: {"ca.crt": name.encode()} for name in ("ldap", "registry", "ca")}
    needed = {"users": users(), "shop": {"password": b"shop"}, "sse": {"KMS_KEY_ID": b"id"}}
    held = whole | {name: data | {"PMM_SERVER_TOKEN": b"not needed"} for name, data in needed.items()}
    back = rehearse(kit(spec, *(secret(name, data) for name, data in held.items())))
    assert data_of(back) == {f"try-{name}": data for name, data in (whole | needed | {"source": GIVEN_KEYS}).items()}
    spec, source = back.cluster["spec"], back.restore["spec"]["backupSource"]["s3"]
    assert spec["secrets"] == {"users": "try-users", "ldapSecret": "try-ldap", "sse": "try-sse"}
    assert spec["imagePullSecrets"] == [{"name": "try-registry"}, {"name": "not-in-the-kit"}]
    assert spec["users"][0]["passwordSecretRef"]["name"] == "try-shop"
    assert (source["credentialsSecret"], source["caBundle"]["name"]) == ("try-source", "try-ca")
