"""What doctor says of manifests fits the operator's version and what else is in the input."""

import json

import pytest

from psmdb_reconciler.psmdb.users import CLUSTER_MONITOR
from tests.support.manifests import as_yaml, cluster_manifest, doctor_on, secret_manifest
from tests.support.repository import Scan, manifest, write
from tests.support.samples import OWN_USERS, users

SOUND = secret_manifest("users", users())
WAVE = "argocd.argoproj.io/sync-wave"


def findings(*documents, flags=()):
    reports = json.loads(doctor_on(as_yaml(*documents), *flags).stdout)["clusters"]
    return [finding for report in reports for finding in report["findings"]]


def with_code(code, found):
    return [finding for finding in found if finding["code"] == code]


def sealed(name, keys, namespace=None, **metadata):
    spec = {"encryptedData": dict.fromkeys(keys, "AgA=")}
    supplier = manifest("bitnami.com/v1alpha1", "SealedSecret", name, namespace, spec=spec)
    return supplier | {"metadata": supplier["metadata"] | metadata}


def operator(version):
    container = {"name": "operator", "image": f"percona/percona-server-mongodb-operator:{version}"}
    spec = {"template": {"spec": {"containers": [container]}}}
    return manifest("apps/v1", "Deployment", "percona-server-mongodb-operator", spec=spec)


@pytest.mark.parametrize(("version", "warnings"), [("1.22.0", 1), ("1.23.0", 0)])
def test_an_issuer_of_ones_own_is_overwritten_only_before_1_23(version, warnings):
    issuer = manifest("cert-manager.io/v1", "Issuer", "ours", spec={"ca": {"secretName": "our-ca"}})
    cluster = cluster_manifest(OWN_USERS | {"crVersion": version, "tls": {"issuerConf": {"name": "ours"}}})
    assert len(with_code("SettingIgnored", findings(cluster, issuer, SOUND))) == warnings


def test_a_supplier_in_a_named_namespace_is_pointed_to_and_then_judged():
    lacking = sealed("users", set(users()) - {CLUSTER_MONITOR.password_key}, "shop")
    (absent,) = with_code("SecretMissing", findings(cluster_manifest(OWN_USERS), lacking))
    assert "-n shop" in json.dumps(absent)
    (fault,) = with_code("SecretKeyMissing", findings(cluster_manifest(OWN_USERS), lacking, flags=("-n", "shop")))
    assert fault["severity"] == "error"


@pytest.mark.parametrize(("wave", "is_advised"), [("-1", False), ("0", True)])
def test_no_sync_wave_is_advised_where_one_is_there(wave, is_advised):
    cluster = cluster_manifest({"secrets": {"users": "users", "keyFile": "members"}})
    keyfile = sealed("members", ["mongodb-key"], annotations={WAVE: wave})
    assert ("sync wave" in json.dumps(findings(cluster, SOUND, keyfile))) == is_advised


def test_the_advice_to_label_a_namespace_says_that_the_gate_must_be_installed():
    (race,) = with_code("NamespaceNotGated", findings(cluster_manifest(OWN_USERS), sealed("users", users())))
    assert "does nothing without the gate" in json.dumps(race)


@pytest.mark.parametrize(("is_unmanaged", "count"), [(True, 0), (False, 2)])
def test_only_the_sites_of_one_replica_set_may_share_their_users(is_unmanaged, count):
    second = cluster_manifest(OWN_USERS | {"unmanaged": is_unmanaged, "updateStrategy": "OnDelete"}, "west")
    assert len(with_code("SharedUsersSecret", findings(cluster_manifest(OWN_USERS), second, SOUND))) == count


def test_a_first_start_that_is_stuck_leads_to_recover():
    status = {"state": "error", "message": "(Unauthorized) Command createUser requires authentication"}
    dump = cluster_manifest(OWN_USERS, uid="a", resourceVersion="1") | {"status": status}
    (error,) = with_code("OperatorError", findings(dump, SOUND))
    assert "recover" in json.dumps(error)
    assert "--login" in error["fix"]


NEW = {"crVersion": "1.22.0", "users": [{"name": "app", "roles": [{"name": "read", "db": "shop"}]}]}


def test_an_old_operator_beside_another_cluster_is_not_this_ones(repository):
    old = [cluster_manifest(OWN_USERS | {"crVersion": "1.16.0"}, "old", namespace="a"), operator("1.16.0")]
    write(repository, {"then/all.yaml": old, "now/db.yaml": cluster_manifest(OWN_USERS | NEW, namespace="b")})
    assert sorted(Scan().verdicts) == [("a/old",), ("b/mdb",)]


def test_a_version_that_comes_from_a_deployment_names_its_file(repository):
    write(repository, {"operator.yaml": operator("1.16.0"), "db.yaml": cluster_manifest(OWN_USERS | NEW)})
    (ignored,) = with_code("SettingIgnored", Scan().findings)
    assert "going by operator.yaml:1, which is older than crVersion 1.22" in ignored["message"]
