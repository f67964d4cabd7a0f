"""Tables for what applications hold back in a change of CA, and for the objects that are written for them.

A row says how it differs from the first of its table, and has the code that refuses it (None: allowed).
Any strings after the code are names that the message must carry.
"""

from dataclasses import replace
from datetime import timedelta

import pytest

from psmdb_reconciler.applications.binding import SECRET_TYPE, ClientCertificate, Transport
from psmdb_reconciler.applications.history import History, Period, WriteHistory
from psmdb_reconciler.applications.pairs import login_with, pair_named
from psmdb_reconciler.applications.publishing import WriteBinding
from psmdb_reconciler.applications.requesting import RequestClientCertificate
from psmdb_reconciler.applications.trust import accepted_issuers
from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.issuer_stages import fingerprint
from psmdb_reconciler.certificates.our_ca import entries
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.errors import Forbidden, Unreachable
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CONFIG_MAP, POD
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.decisions import test_issuer_guards as issuer
from tests.decisions.test_certificate_guards import BOTH, CA, NEW, OLD, ON_OLD, ONLY_NEW, STAGE_1, STAGE_2, leaf, ssl
from tests.support.applications import BINDING, mounted, pair_of, variable
from tests.support.memory import NOW, assert_refused, cluster, other, pods, secret, snapshot_of, written
from tests.support.pairs import (
    BLUE,
    ELSEWHERE,
    GREEN,
    OURS,
    POD_ADDRESS,
    SYSTEM_SECRETS,
    WITH_LOGINS,
    binding,
    client,
    declaring,
    minutes_ago,
    passwords,
    revision,
    servers_answer,
    servers_show,
    shop,
)
from tests.support.samples import external_secret, tls_data

WAITS, NOT_OURS = Code.CaRotationInProgress, Code.SecretOwnedElsewhere
OLD_CA, NEW_CA = fingerprint(OLD.certificate), fingerprint(NEW.certificate)
HOLDERS = snapshot_of(cluster()).cluster.holders_secret
ASKED = {"rotate-ca": "now"}
VOUCHED_FOR = declaring(asks=ASKED | {"ignore": "CaChanged/shop=it reads the file for each connection"})
FILES, SHOP = mounted(BINDING), "Deployment/shop"


def rolled(data):
    """The members have this ssl Secret, which was written 30 minutes ago."""
    return [ssl(data, **written(data, 30)), pods(data)]


def changing_ca(*objects, answers=None, **options):
    """With `answers`, the servers can be asked for their clients."""
    settings = WITH_LOGINS if answers else {}
    everything = declaring(asks=ASKED), *SYSTEM_SECRETS, CA, *objects
    return snapshot_of(*everything, answers=answers, settings=settings, **options)


def history(secret_name, *bundles):
    """Each of `bundles` is how many minutes ago the Secret got its ca.crt, and the CAs in that."""
    periods = tuple(Period(since=minutes_ago(minutes), values=tuple(sorted(cas))) for minutes, *cas in bundles)
    noted = History(uid="uid-mdb", periods={f"{secret_name}/ca.crt": periods})
    return secret(HOLDERS, {"history": noted.to_text().encode()}, labels=OURS)


def bundle(data, minutes):
    metadata = {"name": "mdb-ca-bundle", **written(["ca.crt"], minutes)}
    return CONFIG_MAP, {"metadata": metadata, "data": {"ca.crt": data["ca.crt"].decode()}}


def expiring_in(left, life=timedelta(days=365)):
    return rolled(tls_data(authority=OLD, age=life - left, life=life) | BOTH)


TRUSTS_OLD, TRUSTS_BOTH = revision(1, 600, authorities=(OLD_CA,)), revision(2, 30, authorities=(OLD_CA, NEW_CA))
UNPUBLISHED = binding(TRUSTS_OLD)
OF_BINDING, OF_SSL = variable(BINDING, "ca.crt"), variable("mdb-ssl", "ca.crt")
NOTED = history("mdb-ssl", (600, OLD_CA), (30, OLD_CA, NEW_CA))
NO_APPLICATION = cluster(asks=ASKED, state="ready")
OF_BUNDLE = {"envFrom": [{"configMapRef": {"name": "mdb-ca-bundle"}}]}, []
UNSOUND = declaring(pair_of(BLUE, "red"), ASKED)
MISTYPED = declaring(asks=ASKED | {"applications": f"orders={BLUE}+{GREEN}, billing=x"})
NEW_CAS = {
    "the application's Secret has both CAs": ({}, None),
    "its Secret lacks the new CA": ({"more": [UNPUBLISHED]}, WAITS, BINDING),
    "it has no Secret yet": ({"published": []}, None),
    "a pod started with both CAs": ({"more": [shop(OF_BINDING, started=20)]}, None),
    "a pod started with the old CA alone": ({"more": [shop(OF_BINDING, started=100)]}, WAITS, SHOP),
    "a pod takes only its login from the Secret": ({"more": [shop(variable(BINDING, "password"), started=100)]}, None),
    "a silent pod may not have read its files again": ({"more": [shop(FILES, started=100)]}, WAITS, SHOP),
    "a pod shows that it has read its files again": (
        {"more": [shop(FILES, started=100)], "answers": servers_show(client(BLUE, POD_ADDRESS, has_revision=2))},
        None,
    ),
    "a person vouches for a silent pod": ({"more": [shop(FILES, started=100), VOUCHED_FOR]}, None),
    "a person vouches for a variable, which cannot have changed": (
        {"more": [shop(OF_BINDING, started=100), VOUCHED_FOR]},
        WAITS,
        SHOP,
    ),
    "a client elsewhere has both CAs": ({"answers": servers_show(client(BLUE, has_revision=2))}, None),
    "a client elsewhere has the old CA": ({"answers": servers_show(client(BLUE, has_revision=1))}, WAITS, ELSEWHERE),
    "a pod read both CAs from ssl": ({"more": [NO_APPLICATION, NOTED, shop(OF_SSL, started=20)]}, None),
    "a pod read the old CA from ssl": ({"more": [NO_APPLICATION, NOTED, shop(OF_SSL, started=100)]}, WAITS, SHOP),
    "a pod read ssl before anything was noted": ({"more": [NO_APPLICATION, shop(OF_SSL, started=100)]}, WAITS, SHOP),
    "a pod that mounts ssl is connected, which the old CA is enough for": (
        {"more": [NOTED, shop(mounted("mdb-ssl"), started=100)], "answers": servers_show(client(BLUE, POD_ADDRESS))},
        WAITS,
        SHOP,
    ),
    "a pod reads a CA that signs for no member": (
        {"more": [secret("mdb-ca-cert", tls_data()), shop(variable("mdb-ca-cert", "ca.crt"), started=100)]},
        None,
    ),
    "a pod reads the members' CA from a Secret that does not get the new one": (
        {"more": [secret("mdb-ca-cert", ON_OLD), shop(variable("mdb-ca-cert", "ca.crt"), started=1)]},
        WAITS,
        SHOP,
    ),
    "a pod started after the bundle was published": ({"more": [NOTED, bundle(BOTH, 25), shop(OF_BUNDLE, 20)]}, None),
    "the bundle was published after that": ({"more": [NOTED, bundle(BOTH, 10), shop(OF_BUNDLE, 20)]}, WAITS, SHOP),
    "the bundle is no longer published": ({"more": [NOTED, bundle(ON_OLD, 600), shop(OF_BUNDLE, 20)]}, WAITS, SHOP),
    "the users are no longer a pair": ({"more": [UNPUBLISHED, UNSOUND]}, WAITS, BINDING),
    "the annotation has a slip": ({"more": [MISTYPED]}, WAITS, "applications"),
    "one server was not asked": ({"answers": servers_show(unseen=["mdb-rs0-2"])}, WAITS, "mdb-rs0-2"),
    "no server was asked": ({"answers": servers_answer(Unreachable("timed out"))}, WAITS, "timed out"),
    "the pods may not be listed": ({"forbidden": [POD]}, WAITS, POD.plural),
    # To wait beyond the members' own expiry would cut off every client.
    "the members' certificate has two days left": (
        {"more": [UNPUBLISHED, *expiring_in(timedelta(days=2))]},
        WAITS,
        BINDING,
    ),
    "the members' certificate has hours left": ({"more": [UNPUBLISHED, *expiring_in(timedelta(hours=12))]}, None),
    "hours are half of its life": (
        {"more": [UNPUBLISHED, *expiring_in(timedelta(hours=12), life=timedelta(days=1))]},
        WAITS,
        BINDING,
    ),
}
SWAPS = {
    "a certificate that we sign": (Use.TLS, "mdb-ssl", {}, leaf(NEW)),
    "a ready-made certificate": (Use.TLS, "mdb-ssl", STAGE_2, None),
    "our CA's successor": (Use.OUR_CA, "mdb-reconciler-ca", entries("ca", NEW), None),
}


def refusal_to_swap(use, name, data, recipe, published=None, more=(), **options):
    published = [binding(TRUSTS_OLD, TRUSTS_BOTH)] if published is None else published
    snapshot = changing_ca(*rolled(STAGE_1), *published, *more, **options)
    return refusal(snapshot, WriteSecret(use, name, snapshot.secret(name), data, recipe=recipe))


@pytest.mark.parametrize("swap", SWAPS)
@pytest.mark.parametrize("case", NEW_CAS)
def test_moving_the_members_to_a_new_ca(case, swap):
    differences, *expected = NEW_CAS[case]
    assert_refused(refusal_to_swap(*SWAPS[swap], **differences), *expected)


NO_SWAPS = {
    "a renewal": (Use.TLS, "mdb-ssl", {}, leaf(OLD)),
    "trust in the new CA": (Use.TLS, "mdb-ssl", BOTH, None),
    "a successor that does not sign yet": (Use.OUR_CA, "mdb-reconciler-ca", entries("next", NEW), None),
}


@pytest.mark.parametrize("write", NO_SWAPS)
def test_an_application_that_lags_holds_back_nothing_but_the_swap(write):
    lagging = [*rolled(ON_OLD), UNPUBLISHED, shop(OF_BINDING, started=700)]
    assert refusal_to_swap(*NO_SWAPS[write], more=lagging) is None


FROM_OLD, FROM_NEW = revision(1, 600, issuer=OLD_CA), revision(2, 30, issuer=NEW_CA)
CERTIFICATE_FILE = mounted(BINDING, subPath="tls.pem")
LAX = {"tls": {"allowInvalidCertificates": True}}
(NAMED_AS_OLD,) = accepted_issuers(snapshot_of(cluster(LAX)), [OLD.certificate]) - {OLD_CA}
DROPS = {
    "the application's certificate is from the new CA": ({}, None),
    "it is from the old CA": ({"more": [binding(FROM_OLD)]}, WAITS, BINDING),
    "it is let in for having the old CA's name": (
        {"more": [declaring(LAX, ASKED), binding(revision(1, 600, issuer=NAMED_AS_OLD))]},
        WAITS,
        BINDING,
    ),
    "the users are no longer a pair": ({"more": [binding(FROM_OLD), UNSOUND]}, WAITS, BINDING),
    "the annotation has a slip": ({"more": [MISTYPED]}, WAITS, "applications"),
    "one server was not asked": ({"answers": servers_show(unseen=["mdb-rs0-2"])}, WAITS, "mdb-rs0-2"),
    "the servers demand no certificate": ({"more": [binding(revision(1, 600))]}, None),
    "a pod started with the new certificate": ({"more": [shop(CERTIFICATE_FILE, started=20)]}, None),
    "a pod started with the old certificate": ({"more": [shop(CERTIFICATE_FILE, started=100)]}, WAITS, SHOP),
    "a pod takes only the CAs from the Secret": ({"more": [shop(OF_BINDING, started=100)]}, None),
    "a silent pod may not have read its files again": ({"more": [shop(FILES, started=100)]}, WAITS, SHOP),
    "a pod shows that it has read its files again": (
        {"more": [shop(FILES, started=100)], "answers": servers_show(client(BLUE, POD_ADDRESS, has_revision=2))},
        None,
    ),
    "a person vouches for a silent pod": ({"more": [shop(FILES, started=100), VOUCHED_FOR]}, None),
    "a client elsewhere has the new certificate": ({"answers": servers_show(client(BLUE, has_revision=2))}, None),
    "a client elsewhere has the old certificate": (
        {"answers": servers_show(client(BLUE, has_revision=1))},
        WAITS,
        ELSEWHERE,
    ),
}


def refusal_to_drop(more=(), **options):
    snapshot = changing_ca(*rolled(STAGE_2), binding(FROM_OLD, FROM_NEW), *more, **options)
    return refusal(snapshot, WriteSecret(Use.TLS, "mdb-ssl", snapshot.ssl, ONLY_NEW))


@pytest.mark.parametrize("case", DROPS)
def test_dropping_the_old_ca(case):
    differences, *expected = DROPS[case]
    assert_refused(refusal_to_drop(**differences), *expected)


def test_a_missing_right_is_not_taken_for_no_pod_with_the_old_certificate():
    with pytest.raises(Forbidden):
        refusal_to_drop(forbidden=[POD])


# While ssl-internal exists, its CAs are the ones that judge clients. The stage, the write, the certificate's CA:
BESIDE_SSL_INTERNAL = {
    "ssl drops the old CA, which ssl-internal keeps": ("issue", issuer.DROP, issuer.OLD, None),
    "ssl-internal goes, and takes the old CA along": ("drop", issuer.delete(), issuer.OLD, WAITS, BINDING),
    "ssl-internal goes once the certificate is new": ("drop", issuer.delete(), issuer.NEW, None),
}


@pytest.mark.parametrize("case", BESIDE_SSL_INTERNAL)
def test_dropping_the_old_ca_in_a_change_of_issuer(case):
    stage, action, authority, *expected = BESIDE_SSL_INTERNAL[case]
    published = binding(revision(1, 30, issuer=fingerprint(authority.certificate)))
    snapshot = snapshot_of(declaring(asks=issuer.ASKS), *issuer.at(stage, internal=issuer.ISSUED), published)
    assert_refused(refusal(snapshot, action(snapshot)), *expected)


def showing(chain):
    return {"transport": Transport(certificate=ClientCertificate(chain, b"", OLD_CA, NOW))}


def without_record(secret_type, **metadata):
    kind, obj = secret(BINDING, {}, **metadata)
    return kind, obj | {"type": secret_type}


def supplier_of(name):
    return other(EXTERNAL_SECRET, external_secret(name))


def claiming(name):
    return cluster({"secrets": {"users": name}}, name="peer")


PUBLISHED, CHANGED = binding(revision(1, 30), password=b"blue"), passwords(b"another", b"green")
APPLICATIONS_OWN = pki.new_application(OLD, "orders", NOW, timedelta(days=1)).certificate_pem
# What has happened since the decision, and the fields of the write.
BINDINGS = {
    "a new Secret": ([], {}, None),
    "our Secret": ([PUBLISHED], {}, None),
    "our Secret, which has lost its record": ([without_record(SECRET_TYPE, labels=OURS)], {}, None),
    "a Secret of ours for another purpose": ([without_record("Opaque", labels=OURS)], {}, NOT_OURS, BINDING),
    "a person's own binding": ([without_record(SECRET_TYPE)], {}, NOT_OURS, BINDING),
    "the Secret of another cluster's application": ([binding(revision(1, 30), of_cluster="x")], {}, NOT_OURS, BINDING),
    "another cluster's users Secret": ([claiming(BINDING)], {}, NOT_OURS, "peer"),
    "a supplier targets it": ([supplier_of(BINDING)], {}, NOT_OURS, "ExternalSecret/it"),
    "the application is no longer declared": ([cluster(pair_of(BLUE, GREEN))], {}, Code.WriteDeferred, BINDING),
    "it has another user now": (
        [declaring(pair_of(BLUE, "red"), {"applications": f"orders={BLUE}+red"})],
        {},
        Code.WriteDeferred,
        BINDING,
    ),
    "the password has changed": ([CHANGED], {}, Code.WriteDeferred, BLUE),
    # The CAs must still be kept true while the operator has yet to set the next password.
    "the password has changed, and the published one stays": ([CHANGED, PUBLISHED], {}, None),
    "the other user is published": ([binding(revision(1, 30, GREEN))], {}, Code.WriteDeferred, BINDING),
    "an application's certificate": ([], showing(APPLICATIONS_OWN), None),
    "the members' own certificate": ([], showing(ON_OLD["tls.crt"]), Code.WriteDeferred, BINDING),
    "another certificate with the members' subject": ([], showing(STAGE_2["tls.crt"]), Code.WriteDeferred, BINDING),
}


@pytest.mark.parametrize("case", BINDINGS)
def test_writing_the_applications_secret(case):
    objects, fields, *expected = BINDINGS[case]
    baseline = declaring(), passwords(b"blue", b"green"), ssl(ON_OLD)
    pair, snapshot = pair_named(snapshot_of(*baseline), "orders"), snapshot_of(*baseline, *objects)
    login, base = login_with(pair.user(BLUE), b"blue"), snapshot.secret(BINDING)
    write = WriteBinding(name=BINDING, base=base, pair=pair, login=login, transport=Transport(), password_since=NOW)
    assert_refused(refusal(snapshot, replace(write, **fields)), *expected)


@pytest.mark.parametrize("source", ["mdb-ssl", "users", "mdb-reconciler-rotation", BINDING, "mdb-recovery-0123456789"])
def test_no_value_is_taken_from_a_secret_that_serves_another_purpose(source):
    spec = pair_of(BLUE, GREEN)
    spec["users"][0]["passwordSecretRef"] = {"name": source, "key": "tls.key"}
    snapshot = snapshot_of(declaring(spec), secret("mdb-recovery-0123456789", {}, labels=OURS))

    assert pair_named(snapshot, "orders") is None


ISSUED = "mdb-appcert-orders"
OUR_REQUEST = other(CERTIFICATE, {"secretName": ISSUED}, name=ISSUED, labels=OURS)
REQUESTS = {
    "a first request": ([], None),
    "our request, which cert-manager has answered": (
        [OUR_REQUEST, secret(ISSUED, {}, annotations={CERT_MANAGER_NAME: ISSUED})],
        None,
    ),
    "a person has put a certificate there": ([secret(ISSUED, {})], NOT_OURS, ISSUED),
    "a person's Certificate of that name": (
        [other(CERTIFICATE, {"secretName": ISSUED}, name=ISSUED)],
        NOT_OURS,
        ISSUED,
    ),
    "another Certificate of ours targets it": (
        [other(CERTIFICATE, {"secretName": ISSUED}, labels=OURS)],
        NOT_OURS,
        ISSUED,
    ),
    "a supplier targets it": ([supplier_of(ISSUED)], NOT_OURS, ISSUED),
    "another cluster's users Secret": ([claiming(ISSUED)], NOT_OURS, "peer"),
}


@pytest.mark.parametrize("case", REQUESTS)
def test_asking_cert_manager_for_a_client_certificate(case):
    objects, *expected = REQUESTS[case]
    snapshot = snapshot_of(declaring(), *objects)
    request = RequestClientCertificate(ISSUED, snapshot.certificate_for(ISSUED), {"secretName": ISSUED})
    assert_refused(refusal(snapshot, request), *expected)


HISTORIES = {
    "a first note": ([], None),
    "our Secret": ([NOTED], None),
    "a person's Secret": ([secret(HOLDERS, {})], NOT_OURS, HOLDERS),
    "another cluster's users Secret": ([claiming(HOLDERS)], NOT_OURS, "peer"),
}


@pytest.mark.parametrize("case", HISTORIES)
def test_noting_what_the_applications_hold(case):
    objects, *expected = HISTORIES[case]
    snapshot = snapshot_of(cluster(), *objects)
    write = WriteHistory(HOLDERS, snapshot.secret(HOLDERS), History(uid="uid-mdb"))
    assert_refused(refusal(snapshot, write), *expected)
