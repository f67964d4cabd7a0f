"""Operator 1.24's certificate for the backup agent. The operator is the stand-in, which follows 1.24's description."""

from contextlib import suppress

import pytest
from cryptography import x509

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, ISSUER, NAMESPACE, SECRET
from psmdb_reconciler.psmdb.objects import name_of, text
from tests.support.samples import BACKUPS, leaf_of, tls_data

BUILTIN, BEFORE, AFTER = {"tls-issuer": "builtin"}, {"crVersion": "1.23.1"}, {"crVersion": "1.24.0"}


def operators_error(world, operator):
    operator.reconcile(world.cluster())
    return text(world.cluster().obj, "status", "message")


@pytest.fixture
def running(world, operator):
    world.create_cluster(BACKUPS | BEFORE, BUILTIN)
    world.reconcile()
    operator.reconcile(world.cluster())
    world.roll()
    return world


def test_the_function_issues_it_when_crversion_is_raised_and_again_when_it_is_deleted(running, operator):
    ssl = running.data("mdb-ssl")
    assert running.secret("mdb-pbm") is None
    running.patch_spec(AFTER)
    for _ in range(2):
        assert "PBM client TLS secret mdb-pbm is required" in operators_error(running, operator)
        running.reconcile()
        assert operators_error(running, operator) == ""
        leaf = leaf_of(running.secret("mdb-pbm"))
        assert running.state("tls")["findings"] == []
        running.delete(SECRET, "mdb-pbm")
    assert leaf.subject.rfc4514_string() == "CN=mdb-pbm,O=PBM"
    assert list(leaf.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value) == [x509.OID_CLIENT_AUTH]
    assert pki.chain_to([leaf], pki.load_certificates(ssl["ca.crt"]))
    assert running.data("mdb-ssl") == ssl


def test_after_fix_the_upgrade_never_halts(running, operator):
    running.annotate({"tls-issuer": None})
    assert "psmdb-reconciler fix mdb" in running.doctor()["UpgradeNeedsSecret"]["fix"]
    assert running.cli("fix", "mdb", "--yes").exit_code == 0
    assert "UpgradeNeedsSecret" not in running.doctor()
    running.patch_spec(AFTER)
    assert operators_error(running, operator) == ""


def test_with_a_supplied_ssl_it_is_the_users_to_supply(world, operator):
    world.put_secret("mdb-ssl", tls_data(["*.mdb-rs0." + world.name + ".svc.cluster.local"]))
    world.create_cluster(BACKUPS | AFTER, {"mode": "auto"})
    assert operators_error(world, operator)
    world.reconcile()
    assert world.status("tls") == "Blocked"
    assert world.secret("mdb-pbm") is None
    assert world.report().marks["TLS"] == "BROKEN"


@pytest.mark.parametrize("crash", [False, True])
def test_at_every_write_of_a_ca_rotation_the_members_trust_it(running, proxy, crash):
    running.patch_spec(AFTER)
    running.reconcile()
    (old,) = pki.load_certificates(running.data("mdb-ssl")["ca.crt"])
    running.annotate({"rotate-ca": "first"})
    for _ in range(4):
        pods_trust = pki.load_certificates(running.data("mdb-ssl")["ca.crt"])
        for _ in range(4 if crash else 1):
            if crash:
                proxy.fail_after_writes(1)
            with suppress(Failure):
                running.reconcile(kubeconfig=proxy.kubeconfig)
            chain = [leaf_of(running.secret("mdb-pbm"))]
            assert pki.chain_to(chain, pods_trust)
            assert pki.chain_to(chain, pki.load_certificates(running.data("mdb-ssl")["ca.crt"]))
        running.roll()
    running.reconcile()
    assert old not in pki.load_certificates(running.data("mdb-ssl")["ca.crt"])
    assert running.state("tls")["findings"] == []


def test_with_a_lost_ca_it_is_issued_though_the_halted_operator_rolls_nothing(running, operator):
    running.delete(SECRET, "mdb-reconciler-ca")
    running.patch_spec(AFTER)
    old_leaf = leaf_of(running.secret("mdb-ssl"))
    running.reconcile()
    ssl = running.secret("mdb-ssl")
    assert pki.chain_to([leaf_of(running.secret("mdb-pbm"))], pki.load_certificates(ssl.data["ca.crt"]))
    assert leaf_of(ssl) == old_leaf
    assert operators_error(running, operator) == ""


def test_cert_manager_is_asked_for_one_from_the_members_issuer(world, proxy):
    world.create(ISSUER, "team", {"ca": {"secretName": "ca"}})
    world.create_cluster(BACKUPS | BEFORE, {"tls-issuer": "Issuer/team"})

    def requests():
        world.reconcile()
        return {name_of(obj): obj["spec"] for obj in world.kube.each(CERTIFICATE, world.name)}

    assert list(requests()) == ["mdb-reconciler-ssl"]
    world.patch_spec(AFTER)
    specs = requests()
    spec = specs["mdb-reconciler-pbm"]
    assert spec["secretName"] == "mdb-pbm"
    assert spec["subject"] == {"organizations": ["PBM"]}
    assert spec["issuerRef"] == specs["mdb-reconciler-ssl"]["issuerRef"]
    assert "server auth" not in spec["usages"]
    world.reconcile(kubeconfig=proxy.kubeconfig)
    assert proxy.writes == []


@pytest.mark.parametrize("version", ["1.22.0", "1.23.1"])
def test_the_gate_does_not_halt_the_upgrade_of_a_cluster_with_the_operators_certificates(new_world, operator, version):
    world = new_world()
    operator.reconcile(world.create_cluster(BACKUPS | {"crVersion": version}))
    labels = {f"psmdb-reconciler/wait-for-{part}": "true" for part in ("users", "tls")}
    world.kube.patch(NAMESPACE, None, world.name, {"metadata": {"labels": labels}})
    operator.await_gate(world.name)
    world.patch_spec(AFTER)
    assert operators_error(world, operator) == ""
    assert world.cluster().controls(world.secret("mdb-pbm").raw)
