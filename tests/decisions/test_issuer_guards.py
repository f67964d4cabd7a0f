"""Each row is a write of a change of issuer, the objects around it, and the words that refuse it (None: allowed)."""

from dataclasses import replace
from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import ladder_guards, pki
from psmdb_reconciler.certificates.actions import IssuerChangeWrite, RequestFromNewIssuer
from psmdb_reconciler.certificates.issuer_stages import INVOLVED_KEY, STAGE_KEY, fingerprint
from psmdb_reconciler.certificates.our_ca import NewAuthority, NewLeaf
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import DeleteSecret
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, POD
from psmdb_reconciler.psmdb.objects import INSTANCE, MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.tls import SSL_INTERNAL_HASH, ssl_hash
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import NOW, assert_refused, cluster, other, pods, secret, snapshot_of
from tests.support.samples import external_secret, tls_data

SSL, INTERNAL, CA, STAGED = "mdb-ssl", "mdb-ssl-internal", "mdb-reconciler-ca", "mdb-staged"
OURS, ASKS = {MANAGED_BY: RECONCILER}, {"tls-issuer": "Issuer/team", "change-issuer": "true"}
OLD, NEW, CLIENTS = (pki.new_authority(name, NOW) for name in ("old", "new", "clients"))
BOTH, ONLY_NEW = {"ca.crt": OLD.certificate_pem + NEW.certificate_pem}, {"ca.crt": NEW.certificate_pem}
BEFORE, FROM_NEW = tls_data(authority=OLD), tls_data(authority=NEW)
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
ISSUED, TRUSTING = DATA_AT["issue"], DATA_AT["trust"]
WITH_CLIENTS = ISSUED | {"ca.crt": BOTH["ca.crt"] + CLIENTS.certificate_pem}
ANSWER = secret("mdb-reconciler-issuer", {}, annotations={"psmdb-reconciler/changed-to": "Issuer/team"})
ROWS = {
    "trust": (TRUST, at(""), None),
    "nobody asked": (TRUST, [cluster(), *at("")], "no change is under way"),
    "it was answered before": (TRUST, [ANSWER, *at("")], "no change is under way"),
    "it is no longer asked for": (ISSUE, [cluster(asks={"tls-issuer": "Issuer/team"}), *at("trust")], "no longer"),
    "an unmanaged site": (TRUST, [cluster({"unmanaged": True}, ASKS), *at("")], "unmanaged"),
    "another cluster's Secret": (TRUST, [cluster({"secrets": {"ssl": SSL}}, name="twin"), *at("")], "also serves"),
    "an immutable Secret": (TRUST, [ssl("", immutable=True)], "is immutable"),
    "a supplier's Secret": (TRUST, [other(EXTERNAL_SECRET, external_secret(SSL)), *at("")], "is written by Ext"),
    "a Certificate of the user's": (TRUST, [other(CERTIFICATE, {"secretName": SSL}), *at("")], "by Certificate it"),
    "a certificate that was applied meanwhile": (TRUST, [ssl("trust", tls_data())], "after the change began"),
    "the operator's Certificate lets go": (releasing, [OPERATORS_REQUEST, *at("")], None),
    "into a Secret that is in use": (releasing, [secret("mdb-ssl-retired", {}), *at("")], "is in the way"),
    "our CA": (NEW_CA, at(""), None),
    "our CA, where a supplier writes": (NEW_CA, [other(EXTERNAL_SECRET, external_secret(CA)), *at("")], "written by"),
    "our CA, over one that exists": (NEW_CA, [secret(CA, {}), *at("")], "is no TLS Secret"),
    "a new ssl-internal": (write("trust", BEFORE, INTERNAL), at(""), "is no TLS Secret that exists"),
    "a staged Certificate": (request(STAGED), at(""), None),
    "over a Secret": (request(STAGED), [secret(STAGED, {}), *at("")], "is in the way"),
    "over a Certificate": (request(STAGED, {"metadata": {}}), at(""), "is not ours"),
    "straight into ssl": (request(SSL), at(""), "swap the CA in one step"),
    "trust that brings a certificate": (write("trust", FROM_NEW | BOTH), at(""), "would not trust each other"),
    "trust that drops the CA in use": (write("trust", ONLY_NEW), at(""), "would not trust each other"),
    "issue": (ISSUE, at("trust"), None),
    "issue before trust": (ISSUE, at(""), "out of turn"),
    "issue before the roll": (ISSUE, at("trust", updatedReplicas=2), "not finished rolling"),
    "issue under a hold": (ISSUE, [hold("trust"), *at("trust")], "rotate-ca-hold holds it"),
    "issue from a CA that is not trusted": (
        write("issue", {}, recipe=NewLeaf(CLIENTS, "mdb", (), timedelta(days=1))),
        at("trust"),
        "would not trust each other",
    ),
    "issue after the operator took it back": (ISSUE, [OPERATORS_REQUEST, *at("trust")], "another writer again"),
    "issue to ssl-internal first": (write("issue", NEW_LEAF, INTERNAL), at("trust", TRUSTING), "out of turn"),
    "issue to ssl-internal second": (write("issue", NEW_LEAF, INTERNAL), at("issue", TRUSTING), None),
    "issue to an ssl-internal that a pod has yet to start with": (
        write("issue", NEW_LEAF, INTERNAL),
        [*at("issue", TRUSTING), member_with(BEFORE)],
        "not finished rolling",
    ),
    "drop": (DROP, at("issue", ISSUED), None),
    "drop before issue": (DROP, at("trust"), "out of turn"),
    "drop before ssl-internal's swap": (DROP, at("issue", TRUSTING), "does not have the new certificate"),
    "drop before the roll": (DROP, at("issue", updatedReplicas=2), "not finished rolling"),
    "drop under a hold": (DROP, [hold("issue"), *at("issue")], "rotate-ca-hold holds it"),
    "drop without the other sites' word": (DROP, [cluster(FAR, ASKS), *at("issue")], "OtherSitesUnconfirmed"),
    "drop of a clients' CA": (DROP, [ssl("issue", WITH_CLIENTS), pods(WITH_CLIENTS)], "could no longer log in"),
    "delete, with the drop": (delete(), at("drop", ISSUED, (ISSUED, ISSUED)), None),
    "delete, in the drop's roll": (delete(), at("drop", ISSUED, updatedReplicas=1), None),
    "delete before the drop": (delete(), at("issue", ISSUED), "out of turn"),
    "delete before the pods have its certificate": (delete(), at("drop", ISSUED, (ISSUED, TRUSTING)), "rolling"),
    "delete while they roll to it": (delete(), at("drop", ISSUED, (ISSUED, ISSUED), updatedReplicas=1), "rolling"),
    "delete of a certificate from the old CA": (delete(), at("drop", TRUSTING), "would not trust each other"),
    "delete of a clients' CA": (delete(), at("drop", WITH_CLIENTS), "could no longer log in"),
    "delete once ssl has that CA": (
        delete(),
        [*at("drop", WITH_CLIENTS), ssl("drop", FROM_NEW | {"ca.crt": NEW.certificate_pem + CLIENTS.certificate_pem})],
        None,
    ),
    "delete under a hold": (delete(), [hold("issue"), *at("drop", ISSUED)], "rotate-ca-hold holds it"),
    "delete of another Secret": (delete("users"), [secret("users", {}), *at("drop")], "is no TLS Secret"),
    "delete of ssl": (delete(SSL), at("drop"), "Secret mdb-ssl"),
    "cert-manager takes over": (request(SSL), [ssl("drop", marks=FROM_TEAM)], None),
    "before the drop": (request(SSL), [ssl("issue", marks=FROM_TEAM)], "swap the CA in one step"),
    "a certificate that it would replace": (request(SSL), at("drop"), "swap the CA in one step"),
    "finish": (write("finish", {}), at("drop"), None),
    "finish before the drop": (write("finish", {}), at("issue"), "out of turn"),
    "finish that brings a certificate": (write("finish", BEFORE), at("drop"), "would not trust each other"),
}


@pytest.mark.parametrize("case", ROWS)
def test_a_write_of_a_change_of_issuer(case):
    action, objects, words = ROWS[case]
    snapshot = snapshot_of(cluster(asks=ASKS), *objects)
    assert_refused(refusal(snapshot, action(snapshot)), words)


def test_the_guard_of_trust_by_itself_lets_nobody_delete_the_ssl_secret():
    snapshot = snapshot_of(cluster(asks=ASKS), *at("drop"))
    assert_refused(next(ladder_guards.refusals(snapshot, delete(SSL)(snapshot)), None), "left without a certificate")
