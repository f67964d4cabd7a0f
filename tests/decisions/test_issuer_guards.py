"""Each row is a write of a change of issuer, the objects around it, and the code that refuses it (None: allowed).

Any strings after the code are names that the message must carry.
"""

from dataclasses import replace
from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import ladder_guards, pki
from psmdb_reconciler.certificates.actions import IssuerChangeWrite, RequestFromNewIssuer
from psmdb_reconciler.certificates.issuer_stages import INVOLVED_KEY, STAGE_KEY, fingerprint
from psmdb_reconciler.certificates.our_ca import NewAuthority, NewLeaf
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import DeleteSecret
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, POD
from psmdb_reconciler.psmdb.objects import INSTANCE, MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.tls import SSL_INTERNAL_HASH, ssl_hash
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import NOW, assert_refused, cluster, other, pods, secret, snapshot_of
from tests.support.samples import external_secret, tls_data

SSL, INTERNAL, CA, STAGED = "mdb-ssl", "mdb-ssl-internal", "mdb-reconciler-ca", "mdb-staged"
OURS, ASKS = {MANAGED_BY: RECONCILER}, {"tls-issuer": "Issuer/team", "change-issuer": "true"}
OLD, NEW, CLIENTS = (pki.new_authority(name, NOW) for name in ("old", "new", "clients"))
BOTH, ONLY_NEW = {"ca.crt": OLD.certificate_pem + NEW.certificate_pem}, {"ca.crt": NEW.certificate_pem}
BEFORE, FROM_NEW, APPLIED = tls_data(authority=OLD), tls_data(authority=NEW), tls_data()
NEW_LEAF = {key: FROM_NEW[key] for key in ("tls.crt", "tls.key")}
DATA_AT = {"": BEFORE, "trust": BEFORE | BOTH, "issue": FROM_NEW | BOTH, "drop": FROM_NEW}
INVOLVED = {INVOLVED_KEY: f"{fingerprint(OLD.certificate)} {fingerprint(NEW.certificate)}"}
FROM_TEAM = {"cert-manager.io/issuer-kind": "Issuer", "cert-manager.io/issuer-name": "team"}
OF_THE_CLUSTER = [{"kind": CLUSTER.name, "name": "mdb", "uid": "uid-mdb", "controller": True}]
FAR = {"replsets": [{"name": "rs0", "size": 3, "externalNodes": [{"host": "far.test"}]}]}
OPERATORS_REQUEST = other(CERTIFICATE, {"secretName": SSL}, name=SSL, ownerReferences=OF_THE_CLUSTER)


def ssl(stage, data=None, marks=None, **metadata):
    notes = {STAGE_KEY: f"{stage} Issuer/team"} | INVOLVED if stage else {}
    return secret(SSL, data or DATA_AT[stage], annotations=notes | (marks or {}), **metadata)


def at(stage, internal=None, pods_have=None, **status):
    """The pods have rolled to the Secrets, unless `pods_have` gives the data of the two that they run with."""
    running, running_internal = pods_have or (DATA_AT[stage], internal)
    hashes = {SSL_INTERNAL_HASH: ssl_hash(running_internal)} if running_internal else {}
    second = [secret(INTERNAL, internal, annotations=INVOLVED)] if internal else []
    return [ssl(stage), *second, pods(running, annotations=hashes, **status)]


def member_with(internal):
    notes = {SSL_INTERNAL_HASH: ssl_hash(internal)}
    return other(POD, {}, name="mdb-rs0-0", labels={INSTANCE: "mdb"}, annotations=notes)


def write(stage, data, name=SSL, use=Use.TLS, **more):
    return lambda snapshot: IssuerChangeWrite(use, name, snapshot.secret(name), data, stage=stage, **more)


def delete(name=INTERNAL):
    return lambda snapshot: DeleteSecret(snapshot.secret(name))


def request(target, base=None):
    obj = {"metadata": {"name": STAGED}, "spec": {"secretName": target}}
    return lambda snapshot: RequestFromNewIssuer(obj, base)


def releasing(snapshot):
    return replace(TRUST(snapshot), released=(OPERATORS_REQUEST[1],))


def hold(stage):
    return cluster(asks=ASKS | {"rotate-ca-hold": stage})


TRUST, ISSUE, DROP = write("trust", BOTH), write("issue", NEW_LEAF), write("drop", ONLY_NEW)
NEW_CA = write("prepare", {}, CA, Use.OUR_CA, recipe=NewAuthority("ca", "mdb"))
SUCCESSOR = write("prepare", {}, CA, Use.OUR_CA, recipe=NewAuthority("next", "mdb"))
OUR_CA = secret(CA, {"ca.crt": OLD.certificate_pem, "ca.key": OLD.key_pem}, labels=OURS)
ISSUED, TRUSTING = DATA_AT["issue"], DATA_AT["trust"]
WITH_CLIENTS = ISSUED | {"ca.crt": BOTH["ca.crt"] + CLIENTS.certificate_pem}
ANSWER = secret("mdb-reconciler-issuer", {}, annotations={"psmdb-reconciler/changed-to": "Issuer/team"})
ROWS = {
    "trust": (TRUST, at(""), None),
    "nobody asked": (TRUST, [cluster(), *at("")], Code.CertificateNotIssued),
    "it was answered before": (TRUST, [ANSWER, *at("")], Code.CertificateNotIssued),
    "it is no longer asked for": (
        ISSUE,
        [cluster(asks={"tls-issuer": "Issuer/team"}), *at("trust")],
        Code.CertificateNotIssued,
    ),
    "an unmanaged site": (TRUST, [cluster({"unmanaged": True}, ASKS), *at("")], Code.CertificateNotIssued),
    "another cluster's Secret": (
        TRUST,
        [cluster({"secrets": {"ssl": SSL}}, name="twin"), *at("")],
        Code.CertificateNotIssued,
        "twin",
    ),
    "an immutable Secret": (TRUST, [ssl("", immutable=True)], Code.CertificateNotIssued),
    "another cluster's users Secret": (
        TRUST,
        [cluster({"secrets": {"users": SSL}}, name="twin"), *at("")],
        Code.CertificateNotIssued,
        "twin",
    ),
    "a Secret that is this cluster's users Secret too": (
        TRUST,
        [cluster({"secrets": {"users": SSL}}, ASKS), *at("")],
        Code.SecretOwnedElsewhere,
    ),
    "a supplier's Secret": (
        TRUST,
        [other(EXTERNAL_SECRET, external_secret(SSL)), *at("")],
        Code.CertificateNotIssued,
        "ExternalSecret/it",
    ),
    "a Certificate of the user's": (
        TRUST,
        [other(CERTIFICATE, {"secretName": SSL}), *at("")],
        Code.CertificateNotIssued,
    ),
    "a certificate that was applied meanwhile": (
        write("trust", {"ca.crt": APPLIED["ca.crt"] + NEW.certificate_pem}),
        [ssl("trust", APPLIED)],
        Code.CertificateNotIssued,
    ),
    "the operator's Certificate lets go": (releasing, [OPERATORS_REQUEST, *at("")], None),
    "the operator's Certificate lets go into a Secret that is in use": (
        releasing,
        [secret("mdb-ssl-retired", {}), *at("")],
        Code.CertificateNotIssued,
    ),
    "our CA": (NEW_CA, at(""), None),
    "our CA, where a supplier writes": (
        NEW_CA,
        [other(EXTERNAL_SECRET, external_secret(CA)), *at("")],
        Code.SecretOwnedElsewhere,
    ),
    "our CA, over one that exists": (NEW_CA, [secret(CA, {}), *at("")], Code.CertificateNotIssued),
    "our CA, over our own": (NEW_CA, [OUR_CA, *at("")], Code.CertificateNotIssued),
    "its successor": (SUCCESSOR, [OUR_CA, *at("trust")], None),
    "our CA, into a TLS Secret": (write("trust", BOTH, SSL, Use.OUR_CA), at(""), Code.SecretOwnedElsewhere),
    "a new ssl-internal": (write("trust", BEFORE, INTERNAL), at(""), Code.CertificateNotIssued),
    "a staged Certificate": (request(STAGED), at(""), None),
    "a staged Certificate over a Secret": (request(STAGED), [secret(STAGED, {}), *at("")], Code.CertificateNotIssued),
    "a staged Certificate over one that is not ours": (
        request(STAGED, {"metadata": {}}),
        at(""),
        Code.CertificateNotIssued,
    ),
    "a Certificate straight into ssl": (request(SSL), at(""), Code.CertificateNotIssued),
    "trust that brings a certificate": (write("trust", FROM_NEW | BOTH), at(""), Code.CertificateNotIssued),
    "trust that drops the CA in use": (write("trust", ONLY_NEW), at(""), Code.CertificateNotIssued),
    "issue": (ISSUE, at("trust"), None),
    "issue before trust": (ISSUE, at(""), Code.CertificateNotIssued),
    "issue before trust, where both CAs were trusted already": (
        ISSUE,
        [ssl("", TRUSTING), pods(TRUSTING)],
        Code.CertificateNotIssued,
    ),
    "issue before the roll": (ISSUE, at("trust", updatedReplicas=2), Code.CaRotationInProgress),
    "issue under a hold": (ISSUE, [hold("trust"), *at("trust")], Code.CaRotationInProgress),
    "issue from a CA that is not trusted": (
        write("issue", {}, recipe=NewLeaf(CLIENTS, "mdb", (), timedelta(days=1))),
        at("trust"),
        Code.CertificateNotIssued,
    ),
    "issue after the operator took it back": (ISSUE, [OPERATORS_REQUEST, *at("trust")], Code.CertificateNotIssued),
    "issue to ssl-internal first": (
        write("issue", NEW_LEAF, INTERNAL),
        at("trust", TRUSTING),
        Code.CertificateNotIssued,
    ),
    "issue to ssl-internal second": (write("issue", NEW_LEAF, INTERNAL), at("issue", TRUSTING), None),
    "issue to an ssl-internal that a pod has yet to start with": (
        write("issue", NEW_LEAF, INTERNAL),
        [*at("issue", TRUSTING), member_with(BEFORE)],
        Code.CaRotationInProgress,
    ),
    "drop": (DROP, at("issue", ISSUED), None),
    "drop before issue": (DROP, at("trust"), Code.CertificateNotIssued),
    "drop before issue, where the certificate is new already": (
        DROP,
        [ssl("trust", ISSUED), pods(ISSUED)],
        Code.CertificateNotIssued,
    ),
    "drop before ssl-internal's swap": (DROP, at("issue", TRUSTING), Code.CertificateNotIssued),
    "drop before the roll": (DROP, at("issue", updatedReplicas=2), Code.CaRotationInProgress),
    "drop under a hold": (DROP, [hold("issue"), *at("issue")], Code.CaRotationInProgress),
    "drop without the other sites' word": (DROP, [cluster(FAR, ASKS), *at("issue")], Code.OtherSitesUnconfirmed),
    "drop of a clients' CA": (DROP, [ssl("issue", WITH_CLIENTS), pods(WITH_CLIENTS)], Code.CertificateNotIssued),
    "delete, with the drop": (delete(), at("drop", ISSUED, (ISSUED, ISSUED)), None),
    "delete, in the drop's roll": (delete(), at("drop", ISSUED, updatedReplicas=1), None),
    "delete before the drop": (delete(), at("issue", ISSUED), Code.CertificateNotIssued),
    "delete before the pods have its certificate": (
        delete(),
        at("drop", ISSUED, (ISSUED, TRUSTING)),
        Code.CaRotationInProgress,
    ),
    "delete while they roll to it": (
        delete(),
        at("drop", ISSUED, (ISSUED, ISSUED), updatedReplicas=1),
        Code.CaRotationInProgress,
    ),
    "delete of a certificate from the old CA": (delete(), at("drop", TRUSTING), Code.CertificateNotIssued),
    "delete of a clients' CA": (delete(), at("drop", WITH_CLIENTS), Code.CertificateNotIssued),
    "delete once ssl has that CA": (
        delete(),
        [*at("drop", WITH_CLIENTS), ssl("drop", FROM_NEW | {"ca.crt": NEW.certificate_pem + CLIENTS.certificate_pem})],
        None,
    ),
    "delete under a hold": (delete(), [hold("issue"), *at("drop", ISSUED)], Code.CaRotationInProgress),
    "delete of another Secret": (delete("users"), [secret("users", {}), *at("drop")], Code.CertificateNotIssued),
    "delete of ssl": (delete(SSL), at("drop"), Code.SecretOwnedElsewhere),
    "cert-manager takes over": (request(SSL), [ssl("drop", marks=FROM_TEAM)], None),
    "cert-manager takes over before the drop": (
        request(SSL),
        [ssl("issue", marks=FROM_TEAM)],
        Code.CertificateNotIssued,
    ),
    "cert-manager takes over a certificate that it would replace": (
        request(SSL),
        at("drop"),
        Code.CertificateNotIssued,
    ),
    "finish": (write("finish", {}), at("drop"), None),
    "finish before the drop": (write("finish", {}), at("issue"), Code.CertificateNotIssued),
    "finish that brings a certificate": (write("finish", BEFORE | ONLY_NEW), at("drop"), Code.CertificateNotIssued),
}


@pytest.mark.parametrize("case", ROWS)
def test_a_write_of_a_change_of_issuer(case):
    action, objects, *expected = ROWS[case]
    snapshot = snapshot_of(cluster(asks=ASKS), *objects)
    assert_refused(refusal(snapshot, action(snapshot)), *expected)


def test_the_guard_of_trust_by_itself_lets_nobody_delete_the_ssl_secret():
    snapshot = snapshot_of(cluster(asks=ASKS), *at("drop"))
    assert_refused(next(ladder_guards.refusals(snapshot, delete(SSL)(snapshot)), None), Code.CertificateNotIssued)
