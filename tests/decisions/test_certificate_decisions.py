"""What the tls function says of requests that can have no effect, of waits that last, and of older certificates."""

import re
from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.our_ca import entries, serial
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, RESTORE
from psmdb_reconciler.psmdb.objects import MANAGED_BY, PREFIX, RECONCILER
from psmdb_reconciler.psmdb.tls import operator_names
from tests.support.memory import (
    NOW,
    ago,
    cluster,
    decision_of,
    other,
    pod,
    pods,
    secret,
    snapshot_of,
    with_state,
    written,
)
from tests.support.samples import tls_data

OURS, BUILTIN, TEAM = {MANAGED_BY: RECONCILER}, {"tls-issuer": "builtin"}, {"tls-issuer": "ClusterIssuer/team"}
NAMES = operator_names((sample := snapshot_of(cluster())).cluster, sample.versions)
OLD, NEW = pki.new_authority("mdb", NOW), pki.new_authority("mdb", NOW)
ON_OLD = tls_data(NAMES, authority=OLD)
STAGE_1 = ON_OLD | {"ca.crt": OLD.certificate_pem + NEW.certificate_pem}
CA, OUR_SSL = secret("mdb-reconciler-ca", entries("ca", OLD), labels=OURS), secret("mdb-ssl", ON_OLD, labels=OURS)
OWNED = [{"kind": CLUSTER.name, "name": "mdb", "uid": "uid-mdb", "controller": True}]
SUPPLIED = tls_data(NAMES)
OPERATORS, THEIRS = secret("mdb-ssl", SUPPLIED, ownerReferences=OWNED), secret("mdb-ssl", SUPPLIED)
FAR = {"replsets": [{"name": "rs0", "size": 3, "externalNodes": [{"host": "far.test"}]}]}
NO_TLS = {"tls": {"mode": "disabled"}, "unsafeFlags": {"tls": True}}
ROTATE, DAY = {"rotate-ca": "1"}, 24 * 60
EVERY_REQUEST = BUILTIN | ROTATE | {"rotate-ca-hold": "trust", "tls-extra-names": "db.test", "publish-ca": "true"}
EVERY_REQUEST |= {"change-issuer": "true", "other-sites-have": "trust-00000000"}


def found(decision, code):
    return [finding for finding in decision.findings if finding.code.name == code]


# The annotations that are answered with SettingIgnored.
IDLE = {
    "rotate-ca, on the operator's": ([cluster(asks=ROTATE), OPERATORS], ["rotate-ca"]),
    "rotate-ca, on a supplied one": ([cluster(asks=ROTATE), THEIRS], ["rotate-ca"]),
    "rotate-ca, on cert-manager's": ([cluster(asks=ROTATE | TEAM)], ["rotate-ca"]),
    "rotate-ca, before the operator has signed": ([cluster(asks=ROTATE)], ["rotate-ca"]),
    "rotate-ca, at an unmanaged site": ([cluster({"unmanaged": True}, ROTATE), OUR_SSL, CA], ["rotate-ca"]),
    "rotate-ca, on the way to cert-manager": (
        [cluster(asks=ROTATE | TEAM | {"change-issuer": "true"}), OUR_SSL, CA],
        ["rotate-ca"],
    ),
    "rotate-ca, on ours": ([cluster(asks=ROTATE), OUR_SSL, CA], []),
    "rotate-ca, answered before the issuer changed": (
        [cluster(asks=ROTATE), THEIRS, secret("mdb-reconciler-ca", {}, annotations={PREFIX + "rotated-for": "1"})],
        [],
    ),
    "a hold, on the operator's": ([cluster(asks={"rotate-ca-hold": "trust"}), OPERATORS], ["rotate-ca-hold"]),
    "a hold, on ours": ([cluster(asks={"rotate-ca-hold": "trust"}), OUR_SSL, CA], []),
    "a change to no issuer": ([cluster(asks={"change-issuer": "true"}), OPERATORS], ["change-issuer"]),
    "no CA to publish": ([cluster(asks={"publish-ca": "true"}), secret("mdb-ssl", {})], ["publish-ca"]),
    "a word at the only site": ([cluster(asks={"other-sites-have": "trust-00000000"})], ["other-sites-have"]),
    "a word for no CA": ([cluster(FAR, {"other-sites-have": "trust-00000000"}), OUR_SSL, CA], ["other-sites-have"]),
    "builtin, after the operator took it": (
        [cluster(asks=BUILTIN), secret("mdb-ssl", ON_OLD, labels=OURS, ownerReferences=OWNED)],
        ["tls-issuer"],
    ),
    "builtin, beside a copy": ([cluster({"unmanaged": True}, BUILTIN), THEIRS], ["tls-issuer"]),
    "TLS is off": ([cluster(NO_TLS, EVERY_REQUEST)], list(EVERY_REQUEST)),
}


@pytest.mark.parametrize("case", IDLE)
def test_a_request_that_can_have_no_effect_is_answered(case):
    objects, keys = IDLE[case]
    answers = found(decision_of("tls", snapshot_of(*objects)), "SettingIgnored")
    named = [re.search(rf"{PREFIX}([\w-]+)", finding.message)[1] for finding in answers]
    assert sorted(named) == sorted(keys)


def rotating(minutes, asked=True, **status):
    """Both CAs have been in the ssl Secret for that long."""
    notes = {PREFIX + "rotated-for": "1", PREFIX + "may-leave": serial(OLD.certificate)} if asked else {}
    ca = secret("mdb-reconciler-ca", entries("ca", OLD) | entries("next", NEW), labels=OURS, annotations=notes)
    return [ca, secret("mdb-ssl", STAGE_1, labels=OURS, **written(STAGE_1, minutes)), pods(STAGE_1, **status)]


def swapped(minutes):
    """The members have had a certificate from the new CA for that long, and the old CA is yet to be dropped."""
    data = tls_data(NAMES, authority=NEW) | {"ca.crt": STAGE_1["ca.crt"]}
    ca = secret("mdb-reconciler-ca", entries("ca", NEW) | {"retired.crt": OLD.certificate_pem}, labels=OURS)
    return [ca, secret("mdb-ssl", data, labels=OURS, **written(data, minutes)), pods(data)]


def staged(minutes):
    obj = cluster(asks=TEAM | {"change-issuer": "true"})
    (request,) = decision_of("tls", snapshot_of(obj, OPERATORS)).actions
    return [obj, OPERATORS, (CERTIFICATE, request.obj | {"metadata": request.obj["metadata"] | made(minutes)})]


def made(minutes):
    return {"creationTimestamp": ago(minutes)}


ASKS, HOLD = cluster(asks=BUILTIN | ROTATE), cluster(asks=BUILTIN | ROTATE | {"rotate-ca-hold": "trust"})
OLD_INTERNAL, IN_PROGRESS = secret("mdb-ssl-internal", ON_OLD), "CaRotationInProgress"
UNPUBLISHED = cluster(asks=BUILTIN | ROTATE | {"publish-ca": "true"})
# How many days from now it is judged, and the finding's code and status.
WAITS = {
    "a roll": ([ASKS, *rotating(50, readyReplicas=2)], 0, IN_PROGRESS, "Waiting"),
    "a roll that stands": ([ASKS, *rotating(70, readyReplicas=2)], 0, IN_PROGRESS, "Blocked"),
    "a long roll": ([ASKS, *rotating(300, readyReplicas=2), pod("mdb-rs0-1", {}, 5)], 0, IN_PROGRESS, "Waiting"),
    "an endless one": ([ASKS, *rotating(8 * DAY, readyReplicas=2), pod("mdb-rs0-1", {}, 5)], 0, IN_PROGRESS, "Blocked"),
    "the bundle": ([UNPUBLISHED, *rotating(50)], 0, IN_PROGRESS, "Waiting"),
    "the bundle, for long": ([UNPUBLISHED, *rotating(70)], 0, IN_PROGRESS, "Blocked"),
    "ssl-internal": ([ASKS, *rotating(6 * DAY), OLD_INTERNAL], 0, IN_PROGRESS, "Waiting"),
    "ssl-internal, for long": ([ASKS, *rotating(8 * DAY), OLD_INTERNAL], 0, IN_PROGRESS, "Blocked"),
    "a word": ([cluster(FAR, ROTATE), *rotating(6 * DAY)], 0, "OtherSitesUnconfirmed", "Waiting"),
    "a word, for long": ([cluster(FAR, ROTATE), *rotating(8 * DAY)], 0, "OtherSitesUnconfirmed", "Blocked"),
    "fix": ([cluster(), *swapped(6 * DAY)], 0, IN_PROGRESS, "Waiting"),
    "fix, for long": ([cluster(), *swapped(8 * DAY)], 0, IN_PROGRESS, "Blocked"),
    "cert-manager": (staged(50), 0, IN_PROGRESS, "Waiting"),
    "cert-manager, for long": (staged(70), 0, IN_PROGRESS, "Blocked"),
    "a hold, while a pod restarts": ([HOLD, *rotating(0, readyReplicas=2)], 200, IN_PROGRESS, "Waiting"),
    "a request": ([cluster(asks=BUILTIN), *rotating(0, asked=False)], 3550, "CaRotationHeld", "Ready"),
    "a request, near the CA's end": (
        [cluster(asks=BUILTIN), *rotating(0, asked=False)],
        3570,
        "CaRotationHeld",
        "Blocked",
    ),
    "a request, in manual mode": ([cluster(), *rotating(0, asked=False)], 0, "CaRotationHeld", "Ready"),
}


@pytest.mark.parametrize("case", WAITS)
def test_each_wait_becomes_a_fault_at_its_deadline(case):
    objects, days, code, status = WAITS[case]
    decision = decision_of("tls", snapshot_of(*objects, now=NOW + timedelta(days=days)))
    assert {finding.status for finding in found(decision, code)} == {status}


@pytest.mark.parametrize(("days", "code"), [(250, "CertificateExpiring"), (370, "CertificateExpired")])
def test_a_renewal_that_is_deferred_says_so_beside_the_expiry(days, code):
    restore = other(RESTORE, {"clusterName": "mdb"}, {"state": "running"})
    snapshot = snapshot_of(ASKS, OUR_SSL, CA, pods(ON_OLD), restore, now=NOW + timedelta(days=days))
    decision = decision_of("tls", snapshot)
    assert decision.actions == []
    assert found(decision, "WriteDeferred")
    (expiry,) = found(decision, code)
    assert expiry.command == ""


def test_the_expiry_is_reported_where_restores_may_not_be_read():
    snapshot = snapshot_of(ASKS, OUR_SSL, CA, pods(ON_OLD), forbidden=[RESTORE], now=NOW + timedelta(days=250))
    assert found(decision_of("tls", snapshot), "CertificateExpiring")


def overriding(asks, *hosts, **spec):
    overrides = {f"mdb-rs0-{index}": {"host": host} for index, host in enumerate(hosts)}
    return cluster({"replsets": [{"name": "rs0", "size": 3, "replsetOverrides": overrides}], **spec}, asks)


def first_releases(issuer):
    """It issued the operator's names, and left no note of its own."""
    if issuer == BUILTIN:
        return [OUR_SSL, CA]
    (request,) = decision_of("tls", snapshot_of(cluster(asks=issuer))).actions
    metadata = {"name": request.name, "labels": OURS}
    return [THEIRS, (CERTIFICATE, {"metadata": metadata, "spec": request.obj["spec"]})]


@pytest.mark.parametrize("issuer", [BUILTIN, TEAM], ids=["builtin", "cert-manager"])
class TestACertificateOfTheFirstRelease:
    def test_is_not_reissued_for_an_override_that_it_always_lacked(self, issuer):
        decision = decision_of("tls", snapshot_of(overriding(issuer, "a.test"), *first_releases(issuer)))
        assert decision.actions == []
        assert [finding.severity for finding in found(decision, "CertificateNameMissing")] == ["warning"]

    def test_is_reissued_where_members_verify_that_host(self, issuer):
        strict = overriding(issuer, "a.test", tls={"allowInvalidCertificates": False})
        assert decision_of("tls", snapshot_of(strict, *first_releases(issuer))).actions

    def test_is_reissued_by_fix(self, issuer):
        snapshot = snapshot_of(overriding(issuer, "a.test"), *first_releases(issuer), caller=Caller.REPAIR)
        assert decision_of("tls", snapshot).actions

    def test_gets_both_once_the_spec_gains_another(self, issuer):
        snapshot = snapshot_of(overriding(issuer, "a.test"), *first_releases(issuer))
        kind, upgraded = with_state("tls", snapshot, decision_of("tls", snapshot))
        grown = upgraded | {"spec": overriding(issuer, "a.test", "b.test")[1]["spec"]}
        (write,) = decision_of("tls", snapshot_of((kind, grown), *first_releases(issuer))).actions
        names = write.recipe.names if issuer == BUILTIN else write.obj["spec"]["dnsNames"]
        assert {"a.test", "b.test"} <= set(names)


def test_a_later_certificate_gets_a_new_override_with_no_state_to_go_by():
    ssl = secret("mdb-ssl", ON_OLD, labels=OURS, annotations={PREFIX + "authorities": serial(OLD.certificate)})
    assert decision_of("tls", snapshot_of(overriding(BUILTIN, "a.test"), ssl, CA)).actions


def test_an_expiry_that_fix_could_not_mend_without_the_ca_does_not_name_fix():
    late = NOW + timedelta(days=3600)
    leaf = pki.new_leaf(OLD, "mdb", NAMES, late, timedelta(days=365))
    ssl = secret("mdb-ssl", ON_OLD | entries("tls", leaf), labels=OURS)
    unusable = secret("mdb-reconciler-ca", {"ca.crt": OLD.certificate_pem}, labels=OURS)
    decision = decision_of("tls", snapshot_of(ASKS, ssl, unusable, now=late))
    assert {finding.command for finding in found(decision, "CertificateExpiring")} == {""}
