from contextlib import suppress
from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, ISSUER, SECRET
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.samples import leaf_of, tls_data

BUILTIN = {"tls-issuer": "builtin"}
CA = "mdb-reconciler-ca"


@pytest.fixture
def issued(world, operator):
    world.create_cluster(asks=BUILTIN)
    world.reconcile()
    operator.reconcile(world.cluster())
    world.roll()
    return world


def trusted(world):
    return pki.load_certificates(world.data("mdb-ssl")["ca.crt"])


def test_the_owner_conflict_is_cured_with_ssl_alone_and_cert_managers_objects_are_left(world, operator):
    operator.reconcile(world.create_cluster(), cert_manager=True)

    def theirs():
        return world.secret("mdb-ca-cert").raw, [
            list(world.kube.each(kind, world.name)) for kind in (CERTIFICATE, ISSUER)
        ]

    before, names = theirs(), set(world.secrets())
    world.reconcile()
    assert "CertManagerOwnerConflict" in world.found()
    assert set(world.secrets()) == names

    world.reconcile(default_mode="auto")
    assert set(world.secrets()) - names == {"mdb-ssl", CA}
    assert theirs() == before
    ssl = world.secret("mdb-ssl")
    assert ssl.raw["type"] == "kubernetes.io/tls"
    assert ssl.controller == {}
    assert len(pki.names_of(leaf_of(ssl))) == 26
    assert world.state("tls")["findings"] == []


def test_a_failed_webhook_check_is_not_the_owner_conflict(world):
    world.create_cluster(asks={"mode": "auto"})
    advice = "Please create your TLS secret mdb-ssl manually or setup cert-manager correctly"
    world.set_state("error", message=f'TLS secrets handler: "the cert-manager webhook is not ready". {advice}')
    world.reconcile()
    assert "CertManagerOwnerConflict" not in world.found()
    assert world.secrets() == {}


@pytest.mark.parametrize("obstacle", ["mdb-ssl", "mdb-ssl-internal", "Certificate", "pods"])
def test_nothing_is_issued_over_what_exists(world, operator, obstacle):
    cluster = world.create_cluster(asks=BUILTIN)
    if obstacle == "Certificate":
        world.create(CERTIFICATE, "theirs", {"secretName": "mdb-ssl", "issuerRef": {"name": "issuer"}})
    elif obstacle == "pods":
        operator.reconcile(cluster)
        world.delete(SECRET, "mdb-ssl", "mdb-ssl-internal")
    else:
        world.put_secret(obstacle, tls_data())
    before = world.secrets()
    world.reconcile()
    assert world.secrets() == before
    assert "CertificateNotIssued" in world.found()


def test_a_deleted_certificate_comes_back_under_the_same_ca(issued):
    before = trusted(issued)
    issued.delete(SECRET, "mdb-ssl")
    issued.reconcile()
    assert trusted(issued) == before


def test_renewal_comes_at_two_thirds_under_the_same_ca_and_subject(issued):
    first = issued.secret("mdb-ssl")
    issued.reconcile(later=timedelta(days=243))
    assert issued.secret("mdb-ssl").version == first.version
    issued.reconcile(later=timedelta(days=244))
    second = issued.secret("mdb-ssl")
    assert second.data["ca.crt"] == first.data["ca.crt"]
    assert leaf_of(second).subject == leaf_of(first).subject
    assert leaf_of(second).not_valid_after_utc > leaf_of(first).not_valid_after_utc + timedelta(days=243)


def test_in_manual_mode_an_unasked_certificate_is_reported_and_not_renewed(issued):
    issued.annotate({"tls-issuer": None})
    before = issued.data("mdb-ssl")
    issued.reconcile(later=timedelta(days=300))
    assert issued.data("mdb-ssl") == before
    assert "CertificateExpiring" in issued.found()


def test_new_names_are_added_under_the_same_ca(issued):
    authority = trusted(issued)
    horizons = {"mdb-rs0-0": {"outside": "m0.example.test:443"}}
    issued.patch_spec({"replsets": [{"name": "rs0", "size": 3, "volumeSpec": VOLUME, "splitHorizons": horizons}]})
    issued.annotate({"tls-extra-names": "Router.example.test, 192.0.2.7,2001:db8:0::1"})
    assert "m0.example.test" in issued.doctor()["CertificateNameMissing"]["message"]
    issued.reconcile()
    names = pki.names_of(leaf_of(issued.secret("mdb-ssl")))
    assert names[26:] == ["m0.example.test", "router.example.test", "192.0.2.7", "2001:db8::1"]
    assert trusted(issued) == authority


@pytest.mark.parametrize("trouble", ["none", "crash", "a lost state"])
def test_the_ca_rotates_in_three_stages_and_each_waits_for_the_pods(issued, proxy, trouble):
    (old,) = trusted(issued)
    issued.annotate({"rotate-ca": "2026-12"})

    def stage():
        for _ in range(3 if trouble == "crash" else 0):
            proxy.fail_after_writes(1)
            with suppress(Failure):
                issued.reconcile(kubeconfig=proxy.kubeconfig)
        issued.reconcile()
        if trouble == "a lost state":
            issued.annotate({"state.tls": None})
        return len(trusted(issued)), old in trusted(issued), pki.signed_by(leaf_of(issued.secret("mdb-ssl")), old)

    for expected in ((2, True, True), (2, True, False), (1, False, False)):
        assert stage() == expected
        issued.roll(updated=2)
        assert stage() == expected
        issued.roll()
    issued.reconcile()
    assert issued.status("tls") == "Ready"
    assert {key for key, value in issued.data(CA).items() if value} == {"ca.crt", "ca.key"}


def test_a_lost_ca_is_replaced_in_stages_at_the_next_renewal(issued):
    (old,) = trusted(issued)
    issued.delete(SECRET, CA)
    issued.reconcile()
    assert "is gone" in issued.found()["CertificateNotIssued"]
    issued.reconcile(later=timedelta(days=250))
    assert len(trusted(issued)) == 2
    assert pki.signed_by(leaf_of(issued.secret("mdb-ssl")), old)


@pytest.mark.parametrize("issuer", ["Issuer/team", "ClusterIssuer/company"])
def test_a_certificate_is_kept_for_an_issuer_with_current_names(world, issuer):
    world.create(ISSUER, "team", {"selfSigned": {}})
    world.create_cluster(asks={"tls-issuer": issuer})
    world.reconcile()
    world.annotate({"tls-extra-names": "192.0.2.7"})
    world.patch_spec({"replsets": [{"name": name, "size": 3, "volumeSpec": VOLUME} for name in ("rs0", "rs1")]})
    world.reconcile()
    (certificate,) = world.kube.each(CERTIFICATE, world.name)
    spec = certificate["spec"]
    assert "{kind}/{name}".format(**spec["issuerRef"]) == issuer
    assert spec["secretName"] == "mdb-ssl"
    assert len(spec["dnsNames"]) == 34
    assert spec["ipAddresses"] == ["192.0.2.7"]
    assert "ownerReferences" not in certificate["metadata"]


def test_an_issuer_that_the_cluster_controls_is_refused(world):
    cluster = world.create_cluster(asks={"tls-issuer": "Issuer/mdb-psmdb-issuer"})
    owner = {
        "apiVersion": CLUSTER.api_version,
        "kind": CLUSTER.name,
        "name": "mdb",
        "uid": cluster.uid,
        "controller": True,
    }
    world.create(ISSUER, "mdb-psmdb-issuer", {"selfSigned": {}}, ownerReferences=[owner])
    world.reconcile()
    assert "the cluster controls Issuer" in world.found()["CertificateNotIssued"]
    assert not list(world.kube.each(CERTIFICATE, world.name))
