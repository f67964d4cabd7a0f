"""The backup agent's certificate: what the tls function makes of each cluster, and which writes are refused."""

from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.actions import WriteCertificate
from psmdb_reconciler.certificates.our_ca import NewClientLeaf, entries, serial
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.tls import SSL_HASH, ca_hashes, operator_names
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import (
    NOW,
    assert_names,
    assert_refused,
    cluster,
    decision_of,
    other,
    pods,
    secret,
    secret_writes,
    snapshot_of,
)
from tests.support.samples import BACKUPS, external_secret, tls_data

OURS, BUILTIN, TEAM = {MANAGED_BY: RECONCILER}, {"tls-issuer": "builtin"}, {"tls-issuer": "Issuer/team"}
OLD, NEW, THEIRS = (pki.new_authority(name, NOW) for name in ("mdb", "mdb", "company"))
NAMES = operator_names((sample := snapshot_of(cluster())).cluster, sample.versions)
ON_OLD, SUPPLIED = tls_data(NAMES, authority=OLD), tls_data(NAMES, authority=THEIRS)
STAGE_1 = ON_OLD | {"ca.crt": OLD.certificate_pem + NEW.certificate_pem}
STAGE_2 = tls_data(NAMES, authority=NEW) | {"ca.crt": NEW.certificate_pem + OLD.certificate_pem}
CA = secret("mdb-reconciler-ca", entries("ca", OLD), labels=OURS)
OUR_SSL, THEIR_SSL = secret("mdb-ssl", ON_OLD, labels=OURS), secret("mdb-ssl", SUPPLIED)
OWNED = [{"kind": CLUSTER.name, "name": "mdb", "controller": True}]
OPERATORS_SSL = secret("mdb-ssl", SUPPLIED, ownerReferences=OWNED)
SUPPLIER = other(EXTERNAL_SECRET, external_secret("mdb-pbm"))
RENAMED = {"secrets": {"users": "users", "sslPBM": "agent"}}


def at(version, spec=None, asks=None, **options):
    return cluster(BACKUPS | {"crVersion": f"{version}.0"} | (spec or {}), asks, **options)


def client(authority, days_old=0, **metadata):
    issued = pki.new_client(authority, "mdb", NOW - timedelta(days=days_old), timedelta(days=365))
    return secret("mdb-pbm", entries("tls", issued), **metadata)


def from_issuer(name, data, issuer="team", certificate="mdb-reconciler-ssl"):
    words = {"issuer-kind": "Issuer", "issuer-name": issuer, "certificate-name": certificate}
    return secret(name, data, annotations={f"cert-manager.io/{key}": value for key, value in words.items()})


def request(target, issuer="team", name="mdb-reconciler-pbm", labels=OURS):
    spec = {"secretName": target, "issuerRef": {"kind": "Issuer", "name": issuer}}
    return other(CERTIFICATE, spec, name=name, labels=labels)


CREATE, UPDATE = "create Secret/mdb-pbm (tls.crt, tls.key)", "update Secret/mdb-pbm (tls.crt, tls.key)"
# The status, the severity and code of each finding, and the writes. Then any names, commands or patches that the
# last finding must carry.
DECISIONS = {
    "supplied ssl, and none": ([at(1.24), THEIR_SSL], "Blocked", ["error SecretMissing"], []),
    "backups are off": ([at(1.24, {"backup": {}}), THEIR_SSL], "Ready", [], []),
    "the operator makes its own": ([at(1.24), OPERATORS_SSL], "Ready", [], []),
    "the operator may make none": (
        [at(1.24, {"tls": {"certManagementPolicy": "userProvidedOnly"}})],
        "Blocked",
        ["error SecretMissing"],
        [],
        "userProvidedOnly",
    ),
    "ssl is on its way": (
        [at(1.24), other(EXTERNAL_SECRET, external_secret("mdb-ssl"))],
        "Blocked",
        ["error SecretMissing"],
        [],
        "mdb-pbm",
    ),
    "a supplier will deliver it": ([at(1.24, asks=BUILTIN), OUR_SSL, CA, SUPPLIER], "Ready", [], []),
    "a Certificate will": ([at(1.24), THEIR_SSL, request("mdb-pbm", name="it", labels={})], "Ready", [], []),
    "our CA": ([at(1.24, asks=BUILTIN), OUR_SSL, CA], "Waiting", ["error SecretMissing"], [CREATE]),
    "our CA, in manual mode": ([at(1.24), OUR_SSL, CA], "Blocked", ["error SecretMissing"], [], "psmdb-reconciler fix"),
    "our CA is lost": (
        [at(1.24, asks=BUILTIN), OUR_SSL],
        "Waiting",
        ["error SecretMissing"],
        ["create Secret/mdb-reconciler-ca (ca.crt, ca.key, retired.crt)"],
    ),
    "ours is young": ([at(1.24, asks=BUILTIN), OUR_SSL, CA, client(OLD, 243, labels=OURS)], "Ready", [], []),
    "ours is old": (
        [at(1.24, asks=BUILTIN), OUR_SSL, CA, client(OLD, 244, labels=OURS)],
        "Ready",
        ["warning CertificateExpiring"],
        [UPDATE],
    ),
    "theirs is old": (
        [at(1.24, asks=BUILTIN), OUR_SSL, CA, client(OLD, 350)],
        "Ready",
        ["warning CertificateExpiring"],
        [],
    ),
    "theirs is right": ([at(1.24), THEIR_SSL, client(THEIRS)], "Ready", [], []),
    "theirs has expired": ([at(1.24), THEIR_SSL, client(THEIRS, 366)], "Blocked", ["error CertificateExpired"], []),
    "theirs is from another CA": ([at(1.24), THEIR_SSL, client(OLD)], "Blocked", ["error CertificateInvalid"], []),
    "members trust what ssl-internal says": (
        [at(1.24), secret("mdb-ssl", STAGE_1), secret("mdb-ssl-internal", ON_OLD), client(NEW)],
        "Blocked",
        ["error CertificateInvalid"],
        [],
    ),
    "theirs has another key": (
        [at(1.24), THEIR_SSL, secret("mdb-pbm", SUPPLIED | {"tls.key": ON_OLD["tls.key"]})],
        "Blocked",
        ["warning PbmCertificateIsAMembers", "error CertificateInvalid"],
        [],
        "tls.key",
    ),
    "it is the members' own Secret": (
        [at(1.24, {"secrets": {"sslPBM": "mdb-ssl"}}, BUILTIN), OUR_SSL, CA],
        "Ready",
        ["warning PbmCertificateIsAMembers"],
        [],
    ),
    "only ssl-internal is supplied": (
        [at(1.24), secret("mdb-ssl-internal", SUPPLIED)],
        "Blocked",
        ["error SecretMissing"],
        [],
        "mdb-pbm",
    ),
    "ours is left beside the user's ssl": (
        [at(1.24), THEIR_SSL, CA, client(OLD, labels=OURS)],
        "Blocked",
        ["error CertificateInvalid"],
        [],
    ),
    "it is another cluster's": (
        [at(1.24), THEIR_SSL, client(OLD, labels=OURS), at(1.24, {"secrets": {"sslPBM": "mdb-pbm"}}, name="copy")],
        "Blocked",
        ["error CertificateInvalid"],
        [],
        "copy",
    ),
    "it is named for an absent ssl-internal": (
        [at(1.24, {"secrets": {"sslPBM": "mdb-ssl-internal"}}, BUILTIN), OUR_SSL, CA],
        "Blocked",
        ["error SecretMissing"],
        [],
    ),
    "before, with the functions disabled": (
        [at(1.23, asks=BUILTIN | {"mode": "disabled"}), OUR_SSL, CA],
        "Ready",
        ["warning UpgradeNeedsSecret"],
        [],
    ),
    "one release before": ([at(1.23), THEIR_SSL], "Ready", ["warning UpgradeNeedsSecret"], []),
    "two releases before": ([at(1.22), THEIR_SSL], "Ready", ["info UpgradeNeedsSecret"], []),
    "before, with one ready": ([at(1.23), THEIR_SSL, client(THEIRS)], "Ready", [], []),
    "before, with a wrong one ready": ([at(1.23), THEIR_SSL, client(OLD)], "Ready", ["warning UpgradeNeedsSecret"], []),
    "before, with the operator's ssl": ([at(1.23), OPERATORS_SSL], "Ready", [], []),
    "before, with our CA": ([at(1.23, asks=BUILTIN), OUR_SSL, CA], "Ready", ["info UpgradeNeedsSecret"], []),
    "long before, with our CA": ([at(1.22, asks=BUILTIN), OUR_SSL, CA], "Ready", [], []),
    "before, with the name in other use": (
        [at(1.23, asks=BUILTIN), OUR_SSL, CA, secret("mdb-pbm", {"AWS_ACCESS_KEY_ID": b"id"})],
        "Ready",
        ["warning UpgradeNeedsSecret"],
        [],
        "sslPBM: mdb-pbm-tls",
    ),
}


@pytest.mark.parametrize("case", DECISIONS)
def test_the_tls_function(case):
    objects, status, findings, writes, *names = DECISIONS[case]
    decision = decision_of("tls", snapshot_of(*objects))
    assert [f"{finding.severity} {finding.code.name}" for finding in decision.findings] == findings
    assert decision.status == status
    assert secret_writes(decision) == writes
    if names:
        last = decision.findings[-1]
        assert_names(f"{last.message} {last.fix} {last.patch}", names)


@pytest.mark.parametrize(
    ("case", "name"),
    [("ours is left beside the user's ssl", "mdb-pbm"), ("it is named for an absent ssl-internal", "secrets.sslPBM")],
)
def test_where_fix_would_not_help_the_advice_names_what_to_change(case, name):
    objects, *_ = DECISIONS[case]
    (finding,) = decision_of("tls", snapshot_of(*objects)).findings
    assert name in finding.advice
    assert finding.command == ""


@pytest.mark.parametrize(("version", "writes"), [(1.22, []), (1.23, [CREATE])])
def test_fix_issues_it_one_release_ahead(version, writes):
    decision = decision_of("tls", snapshot_of(at(version), OUR_SSL, CA, caller=Caller.REPAIR))
    assert secret_writes(decision) == writes


def test_the_link_is_not_proven_while_it_is_absent():
    def verdicts(*objects):
        return {proof.verdict for proof in decision_of("tls", snapshot_of(at(1.24), OPERATORS_SSL, *objects)).proofs}

    assert verdicts() == {"untried"}
    assert verdicts(client(THEIRS)) == {"passed"}


def test_a_name_that_the_gate_does_not_know_needs_an_exemption():
    snapshot = snapshot_of(at(1.23, RENAMED), OPERATORS_SSL)
    snapshot.parts_gated = {"tls"}
    (finding,) = decision_of("tls", snapshot).findings
    assert finding.severity == "warning"
    assert "--except db/agent" in finding.advice


def staged(data, **status):
    return [secret("mdb-ssl", data, labels=OURS), pods(data, **status)]


OURS_ON_OLD = client(OLD, labels=OURS)
SECRETS = {
    "the first": (OLD, [OUR_SSL], None),
    "the first, which the operator waits for before it rolls": (NEW, staged(STAGE_1, updatedReplicas=0), None),
    "a renewal": (OLD, [*staged(STAGE_1, updatedReplicas=0), OURS_ON_OLD], None),
    "a swap, once all pods trust both": (NEW, [*staged(STAGE_1), OURS_ON_OLD], None),
    "a swap before all pods trust both": (
        NEW,
        [*staged(STAGE_1, updatedReplicas=2), OURS_ON_OLD],
        Code.CaRotationInProgress,
    ),
    "a swap that other sites may not trust": (
        NEW,
        [*staged(STAGE_1), OURS_ON_OLD, at(1.24, {"unmanaged": True})],
        Code.OtherSitesUnconfirmed,
    ),
    "from a CA that is not trusted": (NEW, [OUR_SSL], Code.CertificateNotIssued),
    "over the user's": (OLD, [OUR_SSL, client(OLD)], Code.CertificateNotIssued),
    "a supplier targets it": (OLD, [OUR_SSL, SUPPLIER], Code.SecretOwnedElsewhere, "ExternalSecret/it"),
    "a Certificate targets it": (OLD, [OUR_SSL, request("mdb-pbm")], Code.CertificateNotIssued),
    "another cluster's users Secret": (
        OLD,
        [OUR_SSL, cluster({"secrets": {"users": "mdb-pbm"}}, name="copy")],
        Code.SecretOwnedElsewhere,
        "copy",
    ),
    "ssl is shared": (OLD, [OUR_SSL, cluster({"secrets": {"ssl": "mdb-ssl"}}, name="copy")], Code.SharedTlsSecret),
}


@pytest.mark.parametrize("case", SECRETS)
def test_a_write_from_our_ca(case):
    signer, objects, *expected = SECRETS[case]
    snapshot, recipe = snapshot_of(at(1.24), CA, *objects), NewClientLeaf(signer, "mdb", (), timedelta(days=1))
    write = WriteSecret(Use.PBM, "mdb-pbm", snapshot.secret("mdb-pbm"), {}, recipe=recipe)
    assert_refused(refusal(snapshot, write), *expected)


TEAM_SSL = from_issuer("mdb-ssl", SUPPLIED)
REQUESTS = {
    "for a new cluster": ([], None),
    "under pods whose ssl is gone": ([pods(SUPPLIED)], Code.CertificateNotIssued),
    "beside the members' request": ([request("mdb-ssl", name="mdb-reconciler-ssl")], None),
    "beside one for another issuer": (
        [request("mdb-ssl", "other", "mdb-reconciler-ssl")],
        Code.CertificateNotIssued,
        "Issuer/team",
    ),
    "beside ssl from the same issuer": ([TEAM_SSL], None),
    "beside ssl from elsewhere": ([THEIR_SSL], Code.CertificateNotIssued, "Issuer/team"),
    "over the user's Secret": ([TEAM_SSL, client(THEIRS)], Code.CertificateNotIssued),
    "for a Secret that lost it": ([TEAM_SSL, from_issuer("mdb-pbm", {}, certificate="mdb-reconciler-pbm")], None),
    "over someone else's Certificate": ([TEAM_SSL, request("mdb-pbm", labels={})], Code.CertificateNotIssued),
    "a supplier targets the Secret": ([TEAM_SSL, SUPPLIER], Code.SecretOwnedElsewhere, "ExternalSecret/it"),
}


@pytest.mark.parametrize("case", REQUESTS)
def test_a_request_to_cert_manager(case):
    objects, *expected = REQUESTS[case]
    snapshot = snapshot_of(at(1.24, asks=TEAM), *objects)
    write = WriteCertificate(request("mdb-pbm")[1], snapshot.certificate_for("mdb-pbm"), use=Use.PBM)
    assert_refused(refusal(snapshot, write), *expected)


def drop_refusal(version, *objects):
    snapshot = snapshot_of(at(version), CA, *objects)
    only_new = {"ca.crt": NEW.certificate_pem}
    return refusal(snapshot, WriteSecret(Use.TLS, "mdb-ssl", snapshot.secret("mdb-ssl"), only_new))


AGENTS = {
    "it has a certificate from the old CA": (1.24, OLD, Code.CaRotationInProgress, "mdb-pbm"),
    "it has one from the new CA": (1.24, NEW, None),
    "it uses none before 1.24": (1.23, OLD, None),
}


@pytest.mark.parametrize("case", AGENTS)
def test_a_ca_is_not_dropped_while_the_backup_agent_uses_it(case):
    version, signer, *expected = AGENTS[case]
    assert_refused(drop_refusal(version, *staged(STAGE_2), client(signer)), *expected)


HASHES = {
    "the pods have this ca.crt": (1.24, STAGE_2, STAGE_2, None),
    "the pods have the one before": (1.24, STAGE_2, STAGE_1, Code.CaRotationInProgress),
    # Its hash then does not show that the pods have the new leaf.
    "the same ca.crt stood beside the old leaf": (
        1.24,
        STAGE_2 | {"ca.crt": STAGE_1["ca.crt"]},
        STAGE_1,
        Code.CaRotationInProgress,
    ),
    "the pods have this ca.crt, before 1.24": (1.23, STAGE_2, STAGE_2, Code.CaRotationInProgress),
}


@pytest.mark.parametrize("form", range(3))
@pytest.mark.parametrize("case", HASHES)
def test_a_hash_of_ca_crt_alone_counts_as_a_roll_from_1_24(form, case):
    version, stands, pods_have, code = HASHES[case]
    running = pods({}, annotations={SSL_HASH: ca_hashes(pods_have)[form]})
    assert_refused(drop_refusal(version, secret("mdb-ssl", stands, labels=OURS), running), code)


def test_the_swap_of_the_leaf_changes_ca_crt_so_that_such_a_hash_shows_its_roll():
    ca = secret(
        "mdb-reconciler-ca",
        entries("ca", NEW) | {"retired.crt": OLD.certificate_pem},
        labels=OURS,
        annotations={"psmdb-reconciler/may-leave": serial(OLD.certificate), "psmdb-reconciler/rotated-for": "now"},
    )
    (swap,) = decision_of("tls", snapshot_of(at(1.22, asks={"rotate-ca": "now"}), ca, *staged(STAGE_1))).actions
    assert swap.data["ca.crt"] == STAGE_2["ca.crt"]
