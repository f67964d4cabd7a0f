"""Each row is a cluster, the hosts that its members dial, and what a certificate with other names gets."""

import json
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.our_ca import entries
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.operations.recover import expected_sidecars
from psmdb_reconciler.psmdb.kinds import CERTIFICATE
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from tests.support.memory import NOW, cluster, decision_of, secret, snapshot_of
from tests.support.samples import BACKUPS, tls_data

AUTHORITY, OURS = pki.new_authority("mdb", NOW), {MANAGED_BY: RECONCILER}
CA = secret("mdb-reconciler-ca", entries("ca", AUTHORITY), labels=OURS)
BUILTIN = {"tls-issuer": "builtin"}
STRICT = {"tls": {"allowInvalidCertificates": False}}
EXPOSED, FLEET, ONE = {"expose": {"enabled": True}}, {"multiCluster": {"enabled": True}}, {"enabled": True, "size": 1}
MESH, EXTERNAL = {"clusterServiceDNSMode": "ServiceMesh"}, {"clusterServiceDNSMode": "External"}
LOCAL = "mdb-rs0-0.mdb-rs0.db.svc.cluster.local"


def rs0(**more):
    return {"replsets": [{"name": "rs0", "size": 1, **more}]}


def sharded(**mongos):
    return rs0() | {"sharding": {"enabled": True, "configsvrReplSet": {"size": 1}, "mongos": {"size": 1, **mongos}}}


def reporting(host, spec, **options):
    kind, obj = cluster(spec, **options)
    return kind, obj | {"status": {"replsets": {"rs0": {"members": {"mdb-rs0-0": {"name": f"{host}:27017"}}}}}}


def name_finding(obj, names, **metadata):
    ssl = secret("mdb-ssl", tls_data(names, authority=AUTHORITY), **metadata)
    findings = decision_of("tls", snapshot_of(obj, ssl, CA)).findings
    return next((finding for finding in findings if finding.code == Code.CertificateNameMissing), None)


def status_with(obj, names):
    return finding.status if (finding := name_finding(obj, names)) else "Ready"


def issued_names(obj, *objects):
    (write,) = decision_of("tls", snapshot_of(obj, CA, *objects, caller=Caller.REPAIR)).actions
    return write.recipe.names


CFG = "mdb-cfg-0.mdb-cfg.db.svc.cluster.local"
DIALLED = {
    "plain": (rs0(), [LOCAL]),
    "multi-cluster, not exposed": (rs0() | FLEET, [LOCAL]),
    "multi-cluster and exposed": (rs0(**EXPOSED) | FLEET, ["mdb-rs0-0.db.svc.clusterset.local"]),
    "the same, in External mode": (rs0(**EXPOSED) | FLEET | EXTERNAL, ["mdb-rs0-0.db.svc.clusterset.local"]),
    "exposed alone": (rs0(**EXPOSED), [LOCAL]),
    "a service mesh": (rs0() | MESH, ["mdb-rs0-0.db.svc.cluster.local"]),
    "an override": (rs0(replsetOverrides={"mdb-rs0-0": {"host": "M0.example.test:443"}}) | MESH, ["m0.example.test"]),
    "an address as override": (rs0(replsetOverrides={"mdb-rs0-0": {"host": "192.0.2.7"}}), ["192.0.2.7"]),
    "every kind of member": (
        rs0(hidden=ONE, nonvoting=ONE, arbiter=ONE) | MESH,
        [f"mdb-rs0-{kind}0.db.svc.cluster.local" for kind in ("", "hidden-", "nv-", "arbiter-")],
    ),
    "a kind that is off": (rs0(arbiter={"enabled": False, "size": 1}), [LOCAL]),
    "sharded": (sharded(), [LOCAL, CFG, "mdb-mongos.db.svc.cluster.local"]),
    "a Service for each mongos": (sharded(expose={"servicePerPod": True}), [LOCAL, CFG]),
}


@pytest.mark.parametrize("case", DIALLED)
def test_strict_tls_needs_exactly_the_hosts_that_are_dialled(case):
    spec, hosts = DIALLED[case]
    assert status_with(cluster(spec | STRICT), hosts) == "Ready"
    for host in hosts:
        without = ["localhost", *(kept for kept in hosts if kept != host)]
        assert status_with(cluster(spec | STRICT), without) == "Blocked"
        assert name_finding(cluster(spec), without).severity == "warning"


@pytest.mark.parametrize("case", DIALLED)
def test_our_certificate_covers_them(case):
    spec, hosts = DIALLED[case]
    names = issued_names(cluster(spec | STRICT, BUILTIN))
    assert pki.uncovered(hosts, names) == []
    assert name_finding(cluster(spec | STRICT), names) is None


def test_a_host_that_only_clients_dial_is_a_warning():
    finding = name_finding(cluster(rs0(**EXPOSED) | FLEET | STRICT), ["*.db.svc.clusterset.local"])
    assert finding.severity == "warning"
    assert LOCAL in finding.message


def test_an_assigned_address_is_checked_and_kept_but_issued_only_when_asked():
    obj = reporting("192.0.2.7", rs0(**EXPOSED) | EXTERNAL | STRICT, asks={"tls-extra-names": "db.example.test"})
    names = issued_names(obj)
    finding = name_finding(obj, names, labels=OURS)
    assert finding.status == "Blocked"
    assert "192.0.2.7" not in names
    assert "tls-extra-names=db.example.test,192.0.2.7" in finding.command
    had_it = secret("mdb-ssl", tls_data(["192.0.2.7", "192.0.2.8"], authority=AUTHORITY), labels=OURS)
    assert set(issued_names(obj, had_it)) - set(names) == {"192.0.2.7"}


def with_ssl_internal(*, trusts_ssl):
    ssl, member = tls_data([LOCAL]), tls_data([LOCAL])
    if trusts_ssl:
        member["ca.crt"] += ssl["ca.crt"]
    return decision_of("tls", snapshot_of(cluster(rs0()), secret("mdb-ssl", ssl), secret("mdb-ssl-internal", member)))


def test_ssl_internal_must_trust_the_certificate_that_the_operator_shows():
    decision = with_ssl_internal(trusts_ssl=False)
    (finding,) = decision.findings
    assert finding.code == Code.CertificateInvalid
    assert finding.object == "Secret/mdb-ssl-internal"
    assert "ca.crt" in finding.message
    assert decision.status == "Blocked"


def test_ssl_internal_may_have_another_ca_where_it_trusts_both():
    decision = with_ssl_internal(trusts_ssl=True)
    assert decision.findings == []
    assert decision.status == "Ready"


@pytest.mark.parametrize(("spec", "status"), [({}, "Ready"), (STRICT, "Blocked")])
def test_two_cas_of_one_name_as_the_operator_makes_them_work_only_in_lax_mode(spec, status):
    first = pki.new_authority("Root CA", NOW)
    key = pki.load_key(key_pem := pki.new_authority("Root CA", NOW).key_pem)
    name, dates = first.certificate.subject, (NOW - timedelta(days=1), NOW + timedelta(days=900))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    twin = builder.add_extension(x509.BasicConstraints(True, None), critical=True).sign(key, hashes.SHA256())
    ssl, member = (tls_data([LOCAL], authority=ca) for ca in (first, pki.KeyPair(twin, key_pem)))
    objects = cluster(rs0() | spec), secret("mdb-ssl", ssl), secret("mdb-ssl-internal", member)
    assert decision_of("tls", snapshot_of(*objects)).status == status


def test_recover_names_the_backup_agent_of_every_member_that_holds_data():
    spec = rs0(hidden=ONE, nonvoting=ONE, arbiter=ONE) | BACKUPS
    pods = [pod for pod, _ in expected_sidecars(snapshot_of(cluster(spec)), ["MONGODB_BACKUP_PASSWORD"])]
    assert pods == ["mdb-rs0-0", "mdb-rs0-hidden-0", "mdb-rs0-nv-0"]


def test_addresses_that_are_not_known_leave_the_link_unproven():
    def verdicts(obj):
        ssl = secret("mdb-ssl", tls_data([LOCAL, "192.0.2.7"]))
        return {proof.verdict for proof in decision_of("tls", snapshot_of(obj, ssl)).proofs}

    spec = rs0(**EXPOSED) | EXTERNAL | STRICT
    assert "untried" in verdicts(cluster(spec))
    assert verdicts(reporting("192.0.2.7", spec)) == {"passed"}


@pytest.mark.parametrize(
    ("spec", "repair", "reissued"),
    [
        (rs0() | MESH, False, False),
        (rs0() | MESH, True, True),
        (rs0() | MESH | STRICT, False, True),
        (sharded(expose={"servicePerPod": True}) | STRICT, False, False),
    ],
)
@pytest.mark.parametrize("issuer", ["builtin", "ClusterIssuer/company"])
def test_scaling_restarts_no_pod_for_a_name_that_nothing_verifies(issuer, spec, repair, reissued):
    def writes(obj, *objects):
        return decision_of(
            "tls", snapshot_of(obj, CA, *objects, caller=Caller.REPAIR if repair else Caller.FUNCTION)
        ).actions

    (first,) = writes(cluster(spec, {"tls-issuer": issuer}))
    if issuer == "builtin":
        issued = secret("mdb-ssl", first.data | first.recipe.make(NOW), labels=OURS)
    else:
        issued = CERTIFICATE, first.obj
    grown = json.loads(json.dumps(spec).replace('"size": 1', '"size": 2'))
    assert bool(writes(cluster(grown, {"tls-issuer": issuer}), issued)) == reissued


@pytest.mark.parametrize(
    ("spec", "asks", "status"),
    [(MESH | STRICT, {}, "Blocked"), (MESH, {}, "Ready"), (STRICT, {}, "Ready"), (MESH | STRICT, BUILTIN, "Ready")],
)
def test_manifests_show_what_the_operators_certificate_will_lack(spec, asks, status):
    snapshot = snapshot_of(cluster(rs0() | spec, asks))
    snapshot.source.live = False
    assert decision_of("tls", snapshot).status == status


def test_a_host_that_no_certificate_can_hold_is_the_users_to_correct():
    spec = rs0(replsetOverrides={"mdb-rs0-0": {"host": "my_host.example.test"}})
    finding = name_finding(cluster(spec | STRICT, BUILTIN), [LOCAL], labels=OURS)
    assert finding.command == ""
    assert "my_host.example.test" in finding.message
    # Whoever issued the certificate, a reissue would not help.
    assert finding.advice == name_finding(cluster(spec | STRICT), [LOCAL]).advice
    assert finding.advice != name_finding(cluster(rs0() | STRICT), ["localhost"]).advice
