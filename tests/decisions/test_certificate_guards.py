"""Each row is a write of TLS data, the objects around it, and the words that refuse it (None: allowed)."""

import json
from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.actions import WriteCertificate
from psmdb_reconciler.certificates.our_ca import NewAuthority, NewLeaf, entries, serial, tag
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, CONFIG_MAP, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.tls import SSL_INTERNAL_HASH, ssl_hash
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


def agent(authority):
    issued = pki.new_client(authority, "mdb", NOW, timedelta(days=1))
    return [cluster(BACKUPS | {"crVersion": "1.24.0"}), secret("mdb-pbm", entries("tls", issued)), *rolled(STAGE_2)]


def hold(stage):
    return cluster(asks={"rotate-ca-hold": stage})


CHANGES = {
    "a swap that nobody asked for": ({}, NEW, [UNASKED_CA, *rolled(STAGE_1)], "CaRotationHeld"),
    "a swap whose request was removed": ({}, NEW, [memory.cluster(), *rolled(STAGE_1)], "CaRotationHeld"),
    "a renewal meanwhile": ({}, OLD, [UNASKED_CA, *rolled(STAGE_1)], None),
    "a swap under a hold": ({}, NEW, [hold("trust"), *rolled(STAGE_1)], "rotate-ca-hold holds it"),
    "a swap under a later hold": ({}, NEW, [hold("issue"), *rolled(STAGE_1)], None),
    "a swap before the CA is published": ({}, NEW, published(ON_OLD), "does not have the new CA yet"),
    "a swap once it is": ({}, NEW, published(STAGE_1), None),
    "a swap without the other sites' word": ({}, NEW, [cluster(FAR), *rolled(STAGE_1)], "OtherSitesUnconfirmed"),
    "a swap on a word for another CA": ({}, NEW, [word("trust", OLD), *rolled(STAGE_1)], "OtherSitesUnconfirmed"),
    "a swap on their word": ({}, NEW, [word("trust"), *rolled(STAGE_1)], None),
    "a swap while the pods still run with a deleted ssl-internal": (
        {},
        NEW,
        [ssl(STAGE_1), pods(STAGE_1, annotations={SSL_INTERNAL_HASH: ssl_hash(ON_OLD)})],
        "not finished rolling",
    ),
    "a ready-made certificate from a CA that is not trusted": (
        {key: FOREIGN[key] for key in ("tls.crt", "tls.key")},
        None,
        rolled(ON_OLD),
        "would not trust each other",
    ),
    "a drop under a hold": (ONLY_NEW, None, [hold("issue"), *rolled(STAGE_2)], "rotate-ca-hold holds it"),
    "a drop on the word for the stage before": (ONLY_NEW, None, [word("trust"), *rolled(STAGE_2)], "OtherSites"),
    "a drop on the other sites' word": (ONLY_NEW, None, [word("issue"), *rolled(STAGE_2)], None),
    "a drop of the backup agent's CA": (ONLY_NEW, None, agent(OLD), "the backup agent's certificate"),
    "a drop once the agent has swapped": (ONLY_NEW, None, agent(NEW), None),
    "a drop of a CA that was added for clients": (
        ONLY_NEW,
        None,
        rolled(STAGE_2 | {"ca.crt": BOTH["ca.crt"] + CLIENTS.certificate_pem}),
        "could no longer log in",
    ),
    "a renewal needs no roll before it": ({}, OLD, [ssl(ON_OLD), pods({})], None),
    "nor does more trust": (BOTH, None, [ssl(ON_OLD), pods({})], None),
    "a swap, once all pods trust both": ({}, NEW, rolled(STAGE_1), None),
    "a swap to a CA that is not trusted": ({}, NEW, rolled(ON_OLD), "would not trust each other"),
    "trust and swap in one step": (BOTH, NEW, rolled(ON_OLD), "would not trust each other"),
    "swap and drop in one step": (ONLY_NEW, NEW, rolled(STAGE_1), "would not trust each other"),
    "a swap before the template changed": ({}, NEW, [ssl(STAGE_1), pods(ON_OLD)], "not finished rolling"),
    "a swap before the controller saw it": ({}, NEW, rolled(STAGE_1, observedGeneration=0), "not finished rolling"),
    "a swap before all pods are new": ({}, NEW, rolled(STAGE_1, updatedReplicas=2), "not finished rolling"),
    "a swap before all pods are ready": ({}, NEW, rolled(STAGE_1, readyReplicas=2), "not finished rolling"),
    "a swap while the StatefulSet is gone": ({}, NEW, [ssl(STAGE_1), VOLUME_LEFT], "not finished rolling"),
    "a swap that ssl-internal does not trust": ({}, NEW, with_internal(ON_OLD, ON_OLD), "does not trust the new CA"),
    "a swap before the pods have ssl-internal's": ({}, NEW, with_internal(STAGE_1, ON_OLD), "not finished rolling"),
    "a swap once they have": ({}, NEW, with_internal(STAGE_1, STAGE_1), None),
    "a drop, once all pods have swapped": (ONLY_NEW, None, rolled(STAGE_2), None),
    "a drop before that": (ONLY_NEW, None, [ssl(STAGE_2), pods(STAGE_1)], "not finished rolling"),
    "a drop of the CA in use": (ONLY_NEW, None, rolled(STAGE_1), "would not trust each other"),
    "a Secret without our label": ({}, OLD, [ssl(ON_OLD, labels={})], "is not ours"),
    "a certificate applied over ours": (BOTH, None, [ssl(FOREIGN)], "is not ours"),
    "cert-manager took it": ({}, OLD, [ssl(ON_OLD, annotations={"cert-manager.io/certificate-name": "c"})], "not ours"),
    "the operator took it": ({}, OLD, [ssl(ON_OLD, ownerReferences=OF_THE_CLUSTER)], "is not ours"),
    "a supplier targets it": (
        {},
        OLD,
        [ssl(ON_OLD), other(EXTERNAL_SECRET, external_secret("mdb-ssl"))],
        "written by ExternalSecret/it",
    ),
    "another cluster names it": ({}, OLD, [ssl(ON_OLD), COPY], "SharedTlsSecret"),
    "another cluster's members use it": (
        {},
        OLD,
        [ssl(ON_OLD), cluster({"secrets": {"sslInternal": "mdb-ssl"}}, name="copy")],
        "SharedTlsSecret",
    ),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_to_the_ssl_secret(case):
    data, signer, objects, words = CHANGES[case]
    snapshot = snapshot_of(cluster(), CA, *objects)
    write = WriteSecret(Use.TLS, "mdb-ssl", snapshot.secret("mdb-ssl"), data, recipe=signer and leaf(signer))
    assert_refused(refusal(snapshot, write), words)


def recorded(issuer="", trusted=(OLD,), generations=None):
    trust = {"serials": [serial(each.certificate) for each in trusted], "generations": generations or {}}
    state = {"v": 1, "status": "Ready", "since": "2026-01-01T00:00:00Z", "uid": "uid-mdb", "podsTrust": trust}
    return cluster(asks={"tls-issuer": issuer, "state.tls": json.dumps(state)})


DECLARED, SEEN, RUNNING = cluster(asks={"tls-issuer": "builtin"}), {"mdb-rs0": 1}, pods(ON_OLD)
FIRST_ISSUES = {
    "a new cluster": ([], None),
    "the pods were seen to trust this CA": ([recorded(generations=SEEN), RUNNING], None),
    "nothing was recorded": ([RUNNING], "not known to trust"),
    "nothing was recorded, but a person names the CA": ([DECLARED, RUNNING], None),
    "the pods ran on another certificate": ([recorded("builtin", (), SEEN), RUNNING], "not known to trust"),
    "the pods trust another CA of ours": ([recorded("builtin", (NEW,), SEEN), RUNNING], "not known to trust"),
    "the pods changed since": ([recorded("builtin", generations=SEEN), pods(FOREIGN, 2)], "not known to trust"),
    "the pods came later": ([recorded(), RUNNING], "not known to trust"),
    "the pods have a member certificate": (
        [DECLARED, pods(FOREIGN, annotations={SSL_INTERNAL_HASH: "x"})],
        "not known to trust",
    ),
    "paused, with pods that have yet to stop": (
        [recorded("builtin", ()), other(STATEFUL_SET, {"replicas": 0}, {"replicas": 2}, "mdb-rs0")],
        "not known to trust",
    ),
    "paused, and not asked": ([pods(FOREIGN, replicas=0)], "clients may trust only the old CA"),
    "paused, and asked": ([recorded("builtin", ()), pods(FOREIGN, replicas=0)], None),
    "ssl-internal exists": ([secret("mdb-ssl-internal", FOREIGN)], "mdb-ssl-internal exists"),
    "a Certificate targets it": ([other(CERTIFICATE, {"secretName": "mdb-ssl"})], "Certificate it targets it"),
    "a supplier will deliver it": ([other(EXTERNAL_SECRET, external_secret("mdb-ssl"))], "written by ExternalSecret"),
    "another cluster names it": ([COPY], "SharedTlsSecret"),
}


@pytest.mark.parametrize("case", FIRST_ISSUES)
def test_creating_the_ssl_secret(case):
    objects, words = FIRST_ISSUES[case]
    write = WriteSecret(Use.TLS, "mdb-ssl", None, {"ca.crt": OLD.certificate_pem}, recipe=leaf(OLD))
    assert_refused(refusal(snapshot_of(cluster(), CA, *objects), write), words)


def served_by_old(**asks):
    state = {"v": 1, "status": "Ready", "since": "2026-01-01T00:00:00Z", "uid": "uid-mdb", "rotatedFor": "now"}
    state["servedBy"] = serial(OLD.certificate)
    return cluster(asks={"tls-issuer": "builtin", "state.tls": json.dumps(state), **asks})


RETURNS = {
    "nobody asked": (BOTH, [served_by_old(), UNASKED_CA], "clients may trust only that one"),
    "a person asks now": (BOTH, [served_by_old(**{"rotate-ca": "new"}), UNASKED_CA], None),
    "a person had asked": (BOTH, [served_by_old()], None),
    "under a hold": (BOTH, [served_by_old(**{"rotate-ca-hold": "trust"})], "clients may trust only that one"),
    "the pods' CA is not kept": (ONLY_NEW, [served_by_old(), RUNNING], "a CA that is not kept"),
    "the same, with no pods": (ONLY_NEW, [served_by_old()], None),
}


@pytest.mark.parametrize("case", RETURNS)
def test_a_deleted_ssl_secret_returns_under_another_ca_behind_the_gate(case):
    data, objects, words = RETURNS[case]
    snapshot = snapshot_of(CA, *objects)
    snapshot.parts_gated = {"tls"}
    assert_refused(refusal(snapshot, WriteSecret(Use.TLS, "mdb-ssl", None, data, recipe=leaf(NEW))), words)


def test_without_the_gate_it_returns_unasked_before_the_operator_makes_one_that_nobody_trusts():
    snapshot = snapshot_of(served_by_old(), UNASKED_CA)
    snapshot.parts_gated = set()
    assert refusal(snapshot, WriteSecret(Use.TLS, "mdb-ssl", None, BOTH, recipe=leaf(NEW))) is None


CA_WRITES = {
    "a first CA": ({}, [], None),
    "a first CA under running pods": ({}, [DECLARED, RUNNING], "not known to trust"),
    "a CA for a certificate that cannot be issued": (
        {},
        [other(EXTERNAL_SECRET, external_secret("mdb-ssl"))],
        "Secret mdb-ssl is written by",
    ),
    "a successor, at any time": ({}, [CA, ssl(ON_OLD), pods({})], None),
    "a successor for a Secret that a supplier targets": (
        {},
        [CA, ssl(ON_OLD), other(EXTERNAL_SECRET, external_secret("mdb-ssl"))],
        "Secret mdb-ssl is written by",
    ),
    "a CA Secret that a supplier targets": (
        {},
        [CA, ssl(ON_OLD), other(EXTERNAL_SECRET, external_secret("mdb-reconciler-ca"))],
        "Secret mdb-reconciler-ca is written by",
    ),
    "a CA at an unmanaged site": ({}, [cluster({"unmanaged": True})], "only the main site may make a CA"),
    "a successor to a CA that may be at another site": ({}, [cluster(FAR), ssl(ON_OLD)], "is not here"),
    "a new signer that nobody asked for": (entries("ca", NEW), [UNASKED_CA, *rolled(STAGE_1)], "CaRotationHeld"),
    "the end of a rotation, before the last roll": (
        {"retired.crt": b""},
        [CA, ssl(STAGE_2 | ONLY_NEW), pods(STAGE_2)],
        "not finished rolling",
    ),
    "a new signer, once the pods trust it": (entries("ca", NEW), [CA, *rolled(STAGE_1)], None),
    "a new signer before that": (entries("ca", NEW), [CA, *rolled(STAGE_1, readyReplicas=2)], "not finished rolling"),
}


@pytest.mark.parametrize("case", CA_WRITES)
def test_a_write_to_our_ca(case):
    data, objects, words = CA_WRITES[case]
    snapshot, name = snapshot_of(cluster(), *objects), "mdb-reconciler-ca"
    recipe = None if data else NewAuthority("next", "mdb")
    assert_refused(refusal(snapshot, WriteSecret(Use.OUR_CA, name, snapshot.secret(name), data, recipe=recipe)), words)


def request(issuer, labels=OURS):
    return other(CERTIFICATE, {"secretName": "mdb-ssl", "issuerRef": {"kind": "Issuer", "name": issuer}}, labels=labels)


def signed_by(issuer):
    annotations = {"cert-manager.io/issuer-kind": "Issuer", "cert-manager.io/issuer-name": issuer}
    return ssl(FOREIGN, labels={}, annotations=annotations)


CERTIFICATES = {
    "for a new cluster": ([], None),
    "under running pods": ([RUNNING], "not known to trust"),
    "over another certificate": ([signed_by("other")], "is not ours"),
    "over a certificate from our CA": ([ssl(ON_OLD)], "its certificate is ours, from builtin"),
    "for a Secret that only lost its Certificate": ([signed_by("team"), RUNNING], None),
    "the same issuer": ([request("team"), signed_by("team"), RUNNING], None),
    "another issuer before any was issued": ([request("other")], None),
    "another issuer": ([request("other"), signed_by("other")], "would swap the CA in one step"),
    "another issuer while the Secret is gone": ([request("other"), RUNNING], "would swap the CA in one step"),
    "someone else's Certificate": ([request("team", labels={})], "Certificate it is not ours"),
    "another cluster names the Secret": ([COPY], "SharedTlsSecret"),
}


@pytest.mark.parametrize("case", CERTIFICATES)
def test_a_certificate_for_issuer_team(case):
    objects, words = CERTIFICATES[case]
    snapshot = snapshot_of(cluster(asks={"tls-issuer": "Issuer/team"}), *objects)
    write = WriteCertificate(request("team")[1], snapshot.certificate_for("mdb-ssl"))
    assert_refused(refusal(snapshot, write), words)
