"""A key that is lost or replaced beside its data, on the real API server."""

import base64
import hashlib
import json

import pytest

from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, SECRET, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, OWN_USERS, tls_data, users
from tests.support.waiting import next_second

KEYFILE = "mdb-mongodb-keyfile"


def running(world, operator, spec=None):
    for name, data in (("users", users()), (KEY_SECRET, KEY)):
        world.put_secret(name, data)
    operator.reconcile(world.create_cluster(OWN_USERS | (spec or {})))
    world.add_volume_claim()
    world.set_state("ready")
    return world


def verdict(world):
    world.reconcile()
    errors = [finding["code"] for finding in world.state("restore-guard")["findings"] if finding["severity"] == "error"]
    return world.status("restore-guard"), errors


@pytest.mark.parametrize("gate", [(), ("keys",)], ids=["ungated", "gated"])
def test_a_deleted_key_blocks_until_the_same_is_put_back(new_world, operator, gate):
    world = running(new_world("users", *gate), operator)
    assert verdict(world) == ("Ready", [])
    world.delete(SECRET, KEY_SECRET)
    assert verdict(world) == ("Blocked", ["EncryptionKeyLost"])
    said = " ".join(world.cli("doctor").output.split())
    assert "Restart nothing" in said
    assert "Create Secret" not in said
    assert "generate=keys" not in said
    operator.reconcile(world.cluster())
    assert verdict(world) == ("Blocked", ["EncryptionKeyLost" if gate else "EncryptionKeyReplaced"])
    assert world.report().marks["encryption key"] == "BROKEN"
    next_second()
    world.put_secret(KEY_SECRET, {"encryption-key": KEY["encryption-key"] + b"\n"})
    assert verdict(world) == ("Ready", [])
    assert world.report().marks["encryption key"] == "ok"


@pytest.mark.parametrize("change", ["value", "name", "garbled"])
def test_any_other_key_is_a_replacement(world, operator, change):
    world.put_secret("older-key", OTHER_KEY)
    verdict(running(world, operator))
    if change == "name":
        world.patch_spec({"secrets": {"encryptionKey": "older-key"}})
    else:
        world.put_secret(KEY_SECRET, OTHER_KEY if change == "value" else {"encryption-key": b"short"})
    assert "EncryptionKeyReplaced" in verdict(world)[1]
    assert world.report().code == 1


def test_a_failed_read_forgets_neither_the_key_nor_the_fault(world, operator, proxy):
    verdict(running(world, operator))
    world.put_secret(KEY_SECRET, OTHER_KEY)
    verdict(world)
    for part in ("persistentvolumeclaims", "/secrets"):
        proxy.forbid(part)
        world.reconcile(kubeconfig=proxy.kubeconfig)
        assert world.status("restore-guard") == "Blocked"
        assert "EncryptionKeyReplaced" in world.found()
    assert verdict(world) == ("Blocked", ["EncryptionKeyReplaced"])


def test_without_the_newer_rights_only_that_link_is_unchecked(world, operator, proxy):
    running(world, operator)
    proxy.forbid("persistentvolumeclaims")
    report = world.report(kubeconfig=proxy.kubeconfig)
    assert report.code == 0
    assert report.status == "Unverified"
    assert report.marks["encryption key"] == "?"


def test_a_new_key_is_right_once_the_old_volumes_are_gone(world, operator):
    verdict(running(world, operator))
    claim = "mongod-data-mdb-rs0-0"
    world.kube.patch(VOLUME_CLAIM, world.name, claim, {"metadata": {"finalizers": None}})
    world.delete(VOLUME_CLAIM, claim)
    world.put_secret(KEY_SECRET, OTHER_KEY)
    world.add_volume_claim()
    assert verdict(world) == ("Ready", [])


def test_with_nothing_installed_doctor_tells_the_operators_key_from_one_put_back(world, operator):
    running(world, operator)
    world.delete(SECRET, KEY_SECRET)
    assert "EncryptionKeyLost" in world.doctor()
    next_second()
    operator.reconcile(world.cluster())
    assert "The operator made the key" in world.doctor()["EncryptionKeyReplaced"]["message"]
    # Installed too late, a function must not take the operator's key for the original.
    assert verdict(world) == ("Blocked", ["EncryptionKeyReplaced"])
    world.put_secret(KEY_SECRET, KEY)
    assert verdict(world) == ("Unknown", [])
    assert world.report().marks["encryption key"] == "?"
    world.shell(world.doctor()["EncryptionKeyUnproven"]["fix"].splitlines()[-1] + " --yes", check=True)
    assert verdict(world) == ("Ready", [])
    assert world.report().marks["encryption key"] == "?"


def test_the_state_holds_no_plain_hash_of_the_key(new_world, operator):
    first, second = (running(new_world(), operator) for _ in range(2))
    assert verdict(first) == verdict(second)
    marks = [tenant.state("restore-guard")["encryptionKey"]["fingerprint"] for tenant in (first, second)]
    values = (KEY["encryption-key"], base64.b64decode(KEY["encryption-key"]))
    assert marks[0] != marks[1]
    assert not any(marks[0] in hashlib.sha256(value).hexdigest() for value in values)


def test_a_keyfile_in_use_is_missed_and_its_successor_is_named(world, operator):
    world.put_secret(KEYFILE, original := {"mongodb-key": b"theoriginal"})
    running(world, operator, {"tls": {"mode": "allowTLS"}})
    assert verdict(world) == ("Ready", [])
    world.delete(SECRET, KEYFILE)
    assert verdict(world) == ("Blocked", ["KeyfileLost"])
    next_second()
    operator.kube.create(SECRET, world.name, {"metadata": {"name": KEYFILE}, "stringData": {"mongodb-key": "another"}})
    assert verdict(world) == ("Blocked", ["KeyfileReplaced"])
    world.put_secret(KEYFILE, original)
    assert verdict(world) == ("Ready", [])


@pytest.mark.parametrize("name", ["company-tls", "mdb-ssl"])
def test_a_supplied_certificate_is_missed_and_the_operators_is_no_substitute(world, operator, name):
    world.put_secret(name, original := tls_data())
    running(world, operator, {"secrets": {"users": "users", "ssl": name}})
    assert verdict(world) == ("Ready", [])
    world.delete(SECRET, name)
    assert verdict(world) == ("Blocked", ["CertificateLost"])
    operator.reconcile(world.cluster())
    assert verdict(world) == ("Blocked", ["CertificateReplaced"])
    world.put_secret(name, original)
    assert verdict(world) == ("Ready", [])


def test_the_operator_may_renew_its_own_certificate_under_any_name(world, operator):
    verdict(running(world, operator, {"secrets": {"users": "users", "ssl": "any-name"}}))
    world.delete(SECRET, "any-name")
    assert verdict(world) == ("Waiting", ["CertificateLost"])
    next_second()
    operator.reconcile(world.cluster())
    verdict(world)
    assert "CertificateReplaced" not in world.found()


def test_the_operators_certificate_is_still_its_own_when_put_back(world, operator):
    verdict(running(world, operator))
    saved = world.secret("mdb-ssl")
    world.delete(SECRET, "mdb-ssl")
    world.put_secret("mdb-ssl", saved.data, labels={MANAGED_BY: OPERATOR})
    verdict(world)
    world.delete(SECRET, "mdb-ssl")
    assert verdict(world) == ("Waiting", ["CertificateLost"])


@pytest.mark.parametrize("issuer", ["tls-issuer", "a Certificate"])
def test_a_certificate_that_will_be_issued_again_is_missed_beside_a_supplied_ssl_internal(world, operator, issuer):
    for name in ("mdb-ssl", "mdb-ssl-internal"):
        world.put_secret(name, tls_data())
    verdict(running(world, operator))
    if issuer == "tls-issuer":
        world.annotate({"tls-issuer": "Issuer/absent"})
    else:
        spec = {"secretName": "mdb-ssl", "commonName": "mdb", "issuerRef": {"name": "team"}}
        operator.kube.create(CERTIFICATE, world.name, {"metadata": {"name": "team"}, "spec": spec})
    world.delete(SECRET, "mdb-ssl")
    assert verdict(world) == ("Waiting", ["CertificateLost"])


def test_a_deleted_clusters_leftovers_include_its_applications_secrets(world, operator):
    operator.reconcile(world.create_cluster())
    for name, cluster in (("mdb-app-orders", "mdb"), ("mdb-app-app-orders", "mdb-app")):
        revisions = [{"number": 1, "user": "orders_a", "login": 1}]
        record = json.dumps({"cluster": cluster, "passwordSince": "2026-01-01T00:00:00Z", "revisions": revisions})
        world.put_secret(name, {}, annotations={"psmdb-reconciler/binding": record})
    world.put_secret("mdb-pbm", {})
    world.delete(CLUSTER, "mdb")
    assert f"internal-mdb-users, mdb-app-orders, {KEY_SECRET}, mdb-pbm" in world.doctor()["LeftoverSecrets"]["message"]


def test_doctor_lists_what_a_deleted_cluster_left(world, operator):
    operator.reconcile(world.create_cluster())
    operator.reconcile(world.create_cluster(name="stays"))
    assert "LeftoverSecrets" not in world.doctor()
    world.delete(CLUSTER, "mdb")
    message = world.doctor()["LeftoverSecrets"]["message"]
    assert message.endswith(f"no cluster mdb, but its Secrets remain: internal-mdb-users, {KEY_SECRET}.")
    assert "LeftoverSecrets" not in world.doctor("stays")
    by_name = world.cli("doctor", "mdb")
    assert by_name.exit_code == 2
    assert KEY_SECRET in by_name.stdout
