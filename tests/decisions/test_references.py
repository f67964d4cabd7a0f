"""Each row names a Secret somewhere in the CR, and lists the keys that the operator or a pod needs in it."""

import pytest

from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import assert_names, cluster, decision_of, other, pods, secret, snapshot_of
from tests.support.samples import INTERNAL, external_secret, replica_set, sharding, users

NEW, IT = {"crVersion": "1.24.0"}, {"name": "it"}
FROM, KEY = {"envFrom": [{"secretRef": IT}]}, {"env": [{"valueFrom": {"secretKeyRef": IT | {"key": "k"}}}]}
OCI = ["OCI_TENANCY", "OCI_USER", "OCI_FINGERPRINT", "OCI_PRIVATE_KEY"]
ENCRYPTED = {"secretName": "it", "encryptionAlgorithm": "AES256"}
AZURE = ["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"]


def storage(provider, kind=None, **fields):
    place = {"bucket": "dumps", "container": "dumps", "endpointUrl": "http://127.0.0.1:1"}
    main = {"type": kind or provider, provider: place | fields, "filesystem": {"path": "/dumps"}}
    return NEW | {"backup": {"enabled": True, "storages": {"main": main}}}


def rs0(**more):
    return NEW | {"replsets": [replica_set(**more)]}


def sharded(part, **more):
    return NEW | {"sharding": sharding(**{part: more})}


def reading(name):
    return rs0(sidecarVolumes=[{"secret": {"secretName": name}}])


def found(spec, *objects, logins=None):
    snapshot = snapshot_of(cluster(spec), secret("users", logins or users()), *objects)
    return decision_of("secret-wait", snapshot).findings


NEEDED = {
    "OCI": (storage("oci", credentials={"type": "userPrincipal", "secretName": "it"}), OCI),
    "OCI's encryption": (storage("oci", serverSideEncryption={"secretName": "it"}), ["OCI_SSE_CUSTOMER_KEY"]),
    "OSS": (storage("oss", credentialsSecret="it"), ["ALIBABA_ACCESS_KEY_ID", "ALIBABA_ACCESS_KEY_SECRET"]),
    "OSS's encryption": (storage("oss", serverSideEncryption=ENCRYPTED), ["SSE_CUSTOMER_KEY"]),
    "Azure's key": (storage("azure", credentialsSecret="it"), AZURE),
    "Azure's connection string": (storage("azure", credentialsSecret="it"), ["AZURE_STORAGE_CONNECTION_STRING"]),
    "envFrom of a replica set": (rs0(**FROM), []),
    "env of a replica set": (rs0(**KEY), ["k"]),
    "env of the config servers": (sharded("configsvrReplSet", **KEY), ["k"]),
    "envFrom of mongos": (sharded("mongos", **FROM), []),
    "env of the log collector": (NEW | {"logcollector": {"enabled": True, "image": "collector", **KEY}}, ["k"]),
    "a sidecar of mongos": (sharded("mongos", sidecars=[KEY]), ["k"]),
    "a sidecar of the arbiter": (rs0(size=4, arbiter={"enabled": True, "sidecars": [FROM]}), []),
    "a sidecar of hidden members": (rs0(hidden={"enabled": True, "sidecars": [KEY]}), ["k"]),
    "a volume of non-voting members": (
        rs0(nonvoting={"enabled": True, "sidecarVolumes": [{"secret": {"secretName": "it", "items": [{"key": "k"}]}}]}),
        ["k"],
    ),
    "a projected volume": (rs0(sidecarVolumes=[{"projected": {"sources": [{"secret": IT}]}}]), []),
}


@pytest.mark.parametrize("case", NEEDED)
def test_it_is_awaited_watched_and_needs_each_key(case):
    spec, keys = NEEDED[case]
    (absent,) = found(spec)
    assert absent.code == Code.SecretMissing
    assert absent.object == "Secret/it"
    assert "it" in watched_secrets(snapshot_of(cluster(spec)).cluster)
    assert found(spec, secret("it", dict.fromkeys(keys, b"value"))) == []
    for key in keys:
        (lacking,) = found(spec, secret("it", dict.fromkeys(set(keys) - {key}, b"value")))
        assert lacking.code == Code.SecretKeyMissing


NOT_NEEDED = {
    "OCI by workload identity": storage("oci", credentials={"type": "okeWorkloadIdentity", "secretName": "it"}),
    "an inline OSS key": storage("oss", serverSideEncryption=ENCRYPTED | {"encryptionKeyId": "id"}),
    "OSS with no algorithm": storage("oss", serverSideEncryption={"secretName": "it"}),
    "a block of another type": storage("s3", "filesystem", credentialsSecret="it"),
    "envFrom before 1.22": rs0(**FROM) | {"crVersion": "1.21.2"},
    "a connection string": reading("mdb-databaseadmin-conn-str"),
    "an optional one": rs0(envFrom=[{"secretRef": IT | {"optional": True}}]),
    "a kind of member that is off": rs0(hidden={"enabled": False, "sidecars": [FROM]}),
    "a log collector that is off": NEW | {"logcollector": FROM},
    "the internal Secret, before it is made": rs0(sidecars=[{"envFrom": [{"secretRef": {"name": INTERNAL}}]}]),
    "a certificate that the operator will make": reading("mdb-ssl"),
}


@pytest.mark.parametrize("case", NOT_NEEDED)
def test_what_nothing_waits_for_is_no_finding(case):
    assert found(NOT_NEEDED[case]) == []


@pytest.mark.parametrize(
    ("spec", "objects"),
    [
        (reading("mdb-mongodb-keyfile"), []),
        (reading("mdb-databaseadmin-conn-str") | {"crVersion": "1.22.0"}, []),
        (reading("mdb-ssl-internal"), [pods({})]),
    ],
)
def test_a_sidecar_waits_for_what_the_operator_does_not_make_after_all(spec, objects):
    (absent,) = found(spec, *objects)
    assert absent.code == Code.SecretMissing
    assert "rs0" in absent.message


def test_before_1_24_a_connection_string_will_not_do():
    spec = storage("azure", credentialsSecret="it") | {"crVersion": "1.23.1"}
    (lacking,) = found(spec, secret("it", {"AZURE_STORAGE_CONNECTION_STRING": b"value"}))
    assert lacking.code == Code.SecretKeyMissing
    assert_names(lacking.message, AZURE)


SEARCH = NEW | {"search": {"enabled": True}}
SEARCHER = {"MONGODB_SEARCH_USER": b"searcher", "MONGODB_SEARCH_PASSWORD": b"secret"}


@pytest.mark.parametrize(
    ("values", "code", "keys"),
    [
        ({"MONGODB_SEARCH_PASSWORD": b"secret\n"}, Code.SecretValueInvalid, ["MONGODB_SEARCH_PASSWORD"]),
        ({"MONGODB_SEARCH_USER": b"backup"}, Code.DuplicateUsername, ["MONGODB_BACKUP_USER", "MONGODB_SEARCH_USER"]),
    ],
    ids=["a password that ends in a newline", "another user's name"],
)
def test_the_search_users_values_are_judged_only_where_search_runs(values, code, keys):
    logins = users(**SEARCHER | values)
    (fault,) = found(SEARCH, logins=logins)
    assert fault.code == code
    assert_names(fault.message, keys)
    assert found(NEW, logins=logins) == []
    assert found(SEARCH | {"crVersion": "1.22.0"}, logins=logins) == []


@pytest.mark.parametrize("declared", [True, False])
def test_a_supplier_that_leaves_out_the_search_user_is_named(declared):
    def supplier(keys):
        return other(EXTERNAL_SECRET, external_secret(keys=keys if declared else ()))

    (warned,) = found(SEARCH, supplier(users()))
    assert warned.code == Code.SecretKeyMissing
    assert_names(warned.message, ["ExternalSecret/it", *SEARCHER])
    assert found(SEARCH, supplier(users(**SEARCHER)), logins=users(**SEARCHER)) == []
