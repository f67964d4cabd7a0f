"""Each row is a write of TLS data, the objects around it, and the code that refuses it (None: allowed).

Any strings after the code are names that the message must carry.
"""

import json
from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.actions import WriteCertificate
from psmdb_reconciler.certificates.our_ca import NewAuthority, NewLeaf, entries, serial, tag
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, CONFIG_MAP, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.tls import SSL_HASH, SSL_INTERNAL_HASH, ssl_hash
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support import memory
from tests.support.memory import NOW, VOLUME_LEFT, assert_refused, other, pods, secret, snapshot_of
from tests.support.samples import BACKUPS, external_secret, tls_data


def cluster(spec=None, asks=None, **options):
    """A person's consent to leave a CA holds only while rotate-ca is set."""
    return memory.cluster(spec, {"rotate-ca": "now"} | (asks or {}), **options)


OURS, MAY_LEAVE = {MANAGED_BY: RECONCILER}, "psmdb-reconciler/may-leave"
OLD, NEW = pki.new_authority("mdb", NOW), pki.new_authority("mdb", NOW)
ON_OLD, FOREIGN = tls_data(authority=OLD), tls_data()
BOTH = {"ca.crt": OLD.certificate_pem + NEW.certificate_pem}
STAGE_1, STAGE_2 = ON_OLD | BOTH, tls_data(authority=NEW) | BOTH
ONLY_NEW = {"ca.crt": NEW.certificate_pem}
UNASKED_CA = secret("mdb-reconciler-ca", entries("ca", OLD), labels=OURS)
CA = secret("mdb-reconciler-ca", entries("ca", OLD), labels=OURS, annotations={MAY_LEAVE: serial(OLD.certificate)})
CLIENTS = pki.new_authority("clients", NOW)
FAR = {"replsets": [{"name": "rs0", "size": 3, "externalNodes": [{"host": "far.test"}]}]}
COPY = cluster({"secrets": {"ssl": "mdb-ssl"}}, name="copy")
OF_THE_CLUSTER = [{"kind": CLUSTER.name, "name": "mdb", "controller": True}]


def leaf(signer):
    return NewLeaf(signer, "mdb", ("localhost",), timedelta(days=1))


def ssl(data, **metadata):
    return secret("mdb-ssl", data, **{"labels": OURS, **metadata})


def rolled(data, **status):
    return [ssl(data), pods(data, **status)]


def with_internal(data, pods_have):
    running = pods(STAGE_1, annotations={SSL_INTERNAL_HASH: ssl_hash(pods_have)})
    return [ssl(STAGE_1), secret("mdb-ssl-internal", data), running]


def published(data):
    bundle = CONFIG_MAP, {"metadata": {"name": "mdb-ca-bundle"}, "data": {"ca.crt": data["ca.crt"].decode()}}
    return [cluster(asks={"publish-ca": "true"}), bundle, *rolled(STAGE_1)]


def word(stage, authority=NEW):
    return cluster(FAR, {"other-sites-have": f"{stage}-{tag(authority.certificate)}"})


def rewritten(minutes, pod_started):
    """We wrote the bundle that long ago. A pod has its hash, and started that long ago."""
    kind, member = memory.pod("mdb-rs0-0", {"mongod": pod_started})
    member["metadata"]["annotations"] = {SSL_HASH: ssl_hash(STAGE_1)}
    return [ssl(STAGE_1, **memory.written(BOTH, minutes, RECONCILER)), pods(STAGE_1), (kind, member)]


def agent(authority):
    issued = pki.new_client(authority, "mdb", NOW, timedelta(days=1))
    return [cluster(BACKUPS | {"crVersion": "1.24.0"}), secret("mdb-pbm", entries("tls", issued)), *rolled(STAGE_2)]


def hold(stage):
    return cluster(asks={"rotate-ca-hold": stage})


CHANGES = {
    "a swap that nobody asked for": ({}, NEW, [UNASKED_CA, *rolled(STAGE_1)], Code.CaRotationHeld),
    "a swap whose request was removed": ({}, NEW, [memory.cluster(), *rolled(STAGE_1)], Code.CaRotationHeld),
    "a renewal while a swap awaits its request": ({}, OLD, [UNASKED_CA, *rolled(STAGE_1)], None),
    "a swap under a hold": ({}, NEW, [hold("trust"), *rolled(STAGE_1)], Code.CaRotationInProgress),
    "a swap beside a pod that started before the bundle was written again": (
        {},
        NEW,
        rewritten(5, pod_started=6),
        Code.CaRotationInProgress,
        "mdb-rs0-0",
    ),
    "a swap beside a pod that started after that": ({}, NEW, rewritten(5, pod_started=4), None),
    "a swap under a later hold": ({}, NEW, [hold("issue"), *rolled(STAGE_1)], None),
    "a swap before the CA is published": ({}, NEW, published(ON_OLD), Code.CaRotationInProgress, "mdb-ca-bundle"),
    "a swap once the CA is published": ({}, NEW, published(STAGE_1), None),
    "a swap without the other sites' word": ({}, NEW, [cluster(FAR), *rolled(STAGE_1)], Code.OtherSitesUnconfirmed),
    "a swap on a word for another CA": ({}, NEW, [word("trust", OLD), *rolled(STAGE_1)], Code.OtherSitesUnconfirmed),
    "a swap on the other sites' word": ({}, NEW, [word("trust"), *rolled(STAGE_1)], None),
    "a swap while the pods still run with a deleted ssl-internal": (
        {},
        NEW,
        [ssl(STAGE_1), pods(STAGE_1, annotations={SSL_INTERNAL_HASH: ssl_hash(ON_OLD)})],
        Code.CaRotationInProgress,
    ),
    "a ready-made certificate from a CA that is not trusted": (
        {key: FOREIGN[key] for key in ("tls.crt", "tls.key")},
        None,
        rolled(ON_OLD),
        Code.CertificateNotIssued,
    ),
    "a drop under a hold": (ONLY_NEW, None, [hold("issue"), *rolled(STAGE_2)], Code.CaRotationInProgress),
    "a drop on the word for the stage before": (
        ONLY_NEW,
        None,
        [word("trust"), *rolled(STAGE_2)],
        Code.OtherSitesUnconfirmed,
    ),
    "a drop on the other sites' word": (ONLY_NEW, None, [word("issue"), *rolled(STAGE_2)], None),
    "a drop of the backup agent's CA": (ONLY_NEW, None, agent(OLD), Code.CaRotationInProgress, "mdb-pbm"),
    "a drop once the agent has swapped": (ONLY_NEW, None, agent(NEW), None),
    "a drop of a CA that was added for clients": (
        ONLY_NEW,
        None,
        rolled(STAGE_2 | {"ca.crt": BOTH["ca.crt"] + CLIENTS.certificate_pem}),
        Code.CertificateNotIssued,
    ),
    "a renewal needs no roll before it": ({}, OLD, [ssl(ON_OLD), pods({})], None),
    "more trust needs no roll before it": (BOTH, None, [ssl(ON_OLD), pods({})], None),
    "a swap, once all pods trust both": ({}, NEW, rolled(STAGE_1), None),
    "a swap to a CA that is not trusted": ({}, NEW, rolled(ON_OLD), Code.CertificateNotIssued),
    "trust and swap in one step": (BOTH, NEW, rolled(ON_OLD), Code.CertificateNotIssued),
    "swap and drop in one step": (ONLY_NEW, NEW, rolled(STAGE_1), Code.CertificateNotIssued),
    "a swap before the template changed": ({}, NEW, [ssl(STAGE_1), pods(ON_OLD)], Code.CaRotationInProgress),
    "a swap before the controller saw it": ({}, NEW, rolled(STAGE_1, observedGeneration=0), Code.CaRotationInProgress),
    "a swap before all pods are new": ({}, NEW, rolled(STAGE_1, updatedReplicas=2), Code.CaRotationInProgress),
    "a swap before all pods are ready": ({}, NEW, rolled(STAGE_1, readyReplicas=2), Code.CaRotationInProgress),
    "a swap while the StatefulSet is gone": ({}, NEW, [ssl(STAGE_1), VOLUME_LEFT], Code.CaRotationInProgress),
    "a swap that ssl-internal does not trust": (
        {},
        NEW,
        with_internal(ON_OLD, ON_OLD),
        Code.CaRotationInProgress,
        "mdb-ssl-internal",
    ),
    "a swap before the pods have ssl-internal's": ({}, NEW, with_internal(STAGE_1, ON_OLD), Code.CaRotationInProgress),
    "a swap once the pods have ssl-internal's": ({}, NEW, with_internal(STAGE_1, STAGE_1), None),
    "a drop, once all pods have swapped": (ONLY_NEW, None, rolled(STAGE_2), None),
    "a drop before all pods have swapped": (ONLY_NEW, None, [ssl(STAGE_2), pods(STAGE_1)], Code.CaRotationInProgress),
    "a drop of the CA in use": (ONLY_NEW, None, rolled(STAGE_1), Code.CertificateNotIssued),
    "a Secret without our label": ({}, OLD, [ssl(ON_OLD, labels={})], Code.CertificateNotIssued),
    "a certificate applied over ours": (
        {"ca.crt": FOREIGN["ca.crt"] + NEW.certificate_pem},
        None,
        [ssl(FOREIGN)],
        Code.CertificateNotIssued,
    ),
    "cert-manager took it": (
        {},
        OLD,
        [ssl(ON_OLD, annotations={"cert-manager.io/certificate-name": "c"})],
        Code.CertificateNotIssued,
    ),
    "the operator took it": ({}, OLD, [ssl(ON_OLD, ownerReferences=OF_THE_CLUSTER)], Code.CertificateNotIssued),
    "a supplier targets it": (
        {},
        OLD,
        [ssl(ON_OLD), other(EXTERNAL_SECRET, external_secret("mdb-ssl"))],
        Code.SecretOwnedElsewhere,
        "ExternalSecret/it",
    ),
    "another cluster names it": ({}, OLD, [ssl(ON_OLD), COPY], Code.SharedTlsSecret),
    "another cluster's members use it": (
        {},
        OLD,
        [ssl(ON_OLD), cluster({"secrets": {"sslInternal": "mdb-ssl"}}, name="copy")],
        Code.SharedTlsSecret,
    ),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_to_the_ssl_secret(case):
    data, signer, objects, *expected = CHANGES[case]
    snapshot = snapshot_of(cluster(), CA, *objects)
    write = WriteSecret(Use.TLS, "mdb-ssl", snapshot.secret("mdb-ssl"), data, recipe=signer and leaf(signer))
    assert_refused(refusal(snapshot, write), *expected)


def recorded(issuer="", trusted=(OLD,), generations=None):
    trust = {"serials": [serial(authority.certificate) for authority in trusted], "generations": generations or {}}
    state = {"v": 1, "status": "Ready", "since": "2026-01-01T00:00:00Z", "uid": "uid-mdb", "podsTrust": trust}
    return cluster(asks={"tls-issuer": issuer, "state.tls": json.dumps(state)})


DECLARED, SEEN, RUNNING = cluster(asks={"tls-issuer": "builtin"}), {"mdb-rs0": 1}, pods(ON_OLD)
FIRST_ISSUES = {
    "a new cluster": ([], None),
    "the pods were seen to trust this CA": ([recorded(generations=SEEN), RUNNING], None),
    "nothing was recorded": ([RUNNING], Code.CertificateNotIssued),
    "nothing was recorded, and a person names another issuer": (
        [cluster(asks={"tls-issuer": "Issuer/team"}), RUNNING],
        Code.CertificateNotIssued,
    ),
    "nothing was recorded, but a person names the CA": ([DECLARED, RUNNING], None),
    "the pods ran on another certificate": ([recorded("builtin", (), SEEN), RUNNING], Code.CertificateNotIssued),
    "the pods trust another CA of ours": ([recorded("builtin", (NEW,), SEEN), RUNNING], Code.CertificateNotIssued),
    "the pods changed since": ([recorded("builtin", generations=SEEN), pods(FOREIGN, 2)], Code.CertificateNotIssued),
    "the pods came later": ([recorded(), RUNNING], Code.CertificateNotIssued),
    "the pods came later, and a person names another issuer": (
        [recorded("Issuer/team"), RUNNING],
        Code.CertificateNotIssued,
    ),
    "the pods have a member certificate": (
        [DECLARED, pods(FOREIGN, annotations={SSL_INTERNAL_HASH: "x"})],
        Code.CertificateNotIssued,
    ),
    "paused, with pods that have yet to stop": (
        [recorded("builtin", ()), other(STATEFUL_SET, {"replicas": 0}, {"replicas": 2}, "mdb-rs0")],
        Code.CertificateNotIssued,
    ),
    "paused, and not asked": ([pods(FOREIGN, replicas=0)], Code.CertificateNotIssued),
    "paused, and asked": ([recorded("builtin", ()), pods(FOREIGN, replicas=0)], None),
    "ssl-internal exists": ([secret("mdb-ssl-internal", FOREIGN)], Code.CertificateNotIssued, "mdb-ssl-internal"),
    "a Certificate targets it": ([other(CERTIFICATE, {"secretName": "mdb-ssl"})], Code.CertificateNotIssued),
    "a supplier will deliver it": (
        [other(EXTERNAL_SECRET, external_secret("mdb-ssl"))],
        Code.SecretOwnedElsewhere,
        "ExternalSecret/it",
    ),
    "another cluster names it": ([COPY], Code.SharedTlsSecret),
}


@pytest.mark.parametrize("case", FIRST_ISSUES)
def test_creating_the_ssl_secret(case):
    objects, *expected = FIRST_ISSUES[case]
    write = WriteSecret(Use.TLS, "mdb-ssl", None, {"ca.crt": OLD.certificate_pem}, recipe=leaf(OLD))
    assert_refused(refusal(snapshot_of(cluster(), CA, *objects), write), *expected)


def served_by_old(**asks):
    state = {"v": 1, "status": "Ready", "since": "2026-01-01T00:00:00Z", "uid": "uid-mdb", "rotatedFor": "now"}
    state["servedBy"] = serial(OLD.certificate)
    return cluster(asks={"tls-issuer": "builtin", "state.tls": json.dumps(state), **asks})


RETURNS = {
    "nobody asked": (BOTH, [served_by_old(), UNASKED_CA], Code.CertificateNotIssued),
    "a person asks now": (BOTH, [served_by_old(**{"rotate-ca": "new"}), UNASKED_CA], None),
    "a person had asked": (BOTH, [served_by_old()], None),
    "under a hold": (BOTH, [served_by_old(**{"rotate-ca-hold": "trust"})], Code.CertificateNotIssued),
    "the pods' CA is not kept": (ONLY_NEW, [served_by_old(), RUNNING], Code.CertificateNotIssued),
    "the old CA is not kept, and no pods run": (ONLY_NEW, [served_by_old()], None),
}


@pytest.mark.parametrize("case", RETURNS)
def test_a_deleted_ssl_secret_returns_under_another_ca_behind_the_gate(case):
    data, objects, *expected = RETURNS[case]
    snapshot = snapshot_of(CA, *objects)
    snapshot.parts_gated = {"tls"}
    assert_refused(refusal(snapshot, WriteSecret(Use.TLS, "mdb-ssl", None, data, recipe=leaf(NEW))), *expected)


def test_without_the_gate_it_returns_unasked_before_the_operator_makes_one_that_nobody_trusts():
    snapshot = snapshot_of(served_by_old(), UNASKED_CA)
    snapshot.parts_gated = set()
    assert refusal(snapshot, WriteSecret(Use.TLS, "mdb-ssl", None, BOTH, recipe=leaf(NEW))) is None


CA_WRITES = {
    "a first CA": ({}, [], None),
    "a first CA under running pods": ({}, [DECLARED, RUNNING], Code.CertificateNotIssued),
    "a CA for a certificate that cannot be issued": (
        {},
        [other(EXTERNAL_SECRET, external_secret("mdb-ssl"))],
        Code.SecretOwnedElsewhere,
        "mdb-ssl",
    ),
    "a successor, at any time": ({}, [CA, ssl(ON_OLD), pods({})], None),
    "a successor for a Secret that a supplier targets": (
        {},
        [CA, ssl(ON_OLD), other(EXTERNAL_SECRET, external_secret("mdb-ssl"))],
        Code.SecretOwnedElsewhere,
        "mdb-ssl",
    ),
    "a CA Secret that a supplier targets": (
        {},
        [CA, ssl(ON_OLD), other(EXTERNAL_SECRET, external_secret("mdb-reconciler-ca"))],
        Code.SecretOwnedElsewhere,
        "mdb-reconciler-ca",
    ),
    "a CA at an unmanaged site": (
        {},
        [cluster({"unmanaged": True}, {"tls-issuer": "builtin"})],
        Code.CertificateNotIssued,
    ),
    "a successor to a CA that may be at another site": ({}, [cluster(FAR), ssl(ON_OLD)], Code.CertificateNotIssued),
    "a new signer that nobody asked for": (entries("ca", NEW), [UNASKED_CA, *rolled(STAGE_1)], Code.CaRotationHeld),
    "the end of a rotation, before the last roll": (
        {"retired.crt": b""},
        [CA, ssl(STAGE_2 | ONLY_NEW), pods(STAGE_2)],
        Code.CaRotationInProgress,
    ),
    "a new signer, once the pods trust it": (entries("ca", NEW), [CA, *rolled(STAGE_1)], None),
    "a new signer before the pods trust it": (
        entries("ca", NEW),
        [CA, *rolled(STAGE_1, readyReplicas=2)],
        Code.CaRotationInProgress,
    ),
}


@pytest.mark.parametrize("case", CA_WRITES)
def test_a_write_to_our_ca(case):
    data, objects, *expected = CA_WRITES[case]
    snapshot, name = snapshot_of(cluster(), *objects), "mdb-reconciler-ca"
    recipe = None if data else NewAuthority("next", "mdb")
    assert_refused(
        refusal(snapshot, WriteSecret(Use.OUR_CA, name, snapshot.secret(name), data, recipe=recipe)), *expected
    )


def request(issuer, labels=OURS):
    return other(CERTIFICATE, {"secretName": "mdb-ssl", "issuerRef": {"kind": "Issuer", "name": issuer}}, labels=labels)


def signed_by(issuer):
    annotations = {"cert-manager.io/issuer-kind": "Issuer", "cert-manager.io/issuer-name": issuer}
    return ssl(FOREIGN, labels={}, annotations=annotations)


CERTIFICATES = {
    "for a new cluster": ([], None),
    "under running pods": ([RUNNING], Code.CertificateNotIssued),
    "over another certificate": ([signed_by("other")], Code.CertificateNotIssued),
    "over a certificate from our CA": ([ssl(ON_OLD)], Code.CertificateNotIssued, "builtin"),
    "for a Secret that only lost its Certificate": ([signed_by("team"), RUNNING], None),
    "the same issuer": ([request("team"), signed_by("team"), RUNNING], None),
    "another issuer before any was issued": ([request("other")], None),
    "another issuer": ([request("other"), signed_by("other")], Code.CertificateNotIssued),
    "another issuer while the Secret is gone": ([request("other"), RUNNING], Code.CertificateNotIssued),
    "someone else's Certificate": ([request("team", labels={})], Code.CertificateNotIssued),
    "another cluster names the Secret": ([COPY], Code.SharedTlsSecret),
}


@pytest.mark.parametrize("case", CERTIFICATES)
def test_a_certificate_for_issuer_team(case):
    objects, *expected = CERTIFICATES[case]
    snapshot = snapshot_of(cluster(asks={"tls-issuer": "Issuer/team"}), *objects)
    write = WriteCertificate(request("team")[1], snapshot.certificate_for("mdb-ssl"))
    assert_refused(refusal(snapshot, write), *expected)
