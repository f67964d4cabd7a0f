"""Each row is a cluster, and the whole of what one function makes of it: status, codes and writes."""

from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.our_ca import entries
from psmdb_reconciler.engine.decide import decide
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.checks import Check, Function
from psmdb_reconciler.model.errors import Retry
from psmdb_reconciler.model.findings import Code, blocked, warning
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import SECRET, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER, timestamp
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.tls import operator_names
from psmdb_reconciler.suppliers import SUPPLIER_KINDS
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from psmdb_reconciler.suppliers.sealed_secrets import SEALED_SECRET
from tests.support.memory import (
    NOW,
    VOLUME_LEFT,
    cluster,
    codes,
    decision_of,
    internal,
    other,
    pods,
    secret,
    secret_writes,
    snapshot_of,
    with_state,
)
from tests.support.samples import INTERNAL, PMM2, external_secret, replica_set, tls_data, users

AUTO, BUILTIN, OURS = {"mode": "auto"}, {"tls-issuer": "builtin"}, {MANAGED_BY: RECONCILER}
KEY = {"PMM_SERVER_API_KEY": b"key"}
USERS, RECORD = secret("users", users()), internal(users())
SPACED = secret("users", users(MONGODB_BACKUP_PASSWORD=b"two words"))
FAILING = {"conditions": [{"type": "Ready", "status": "False", "message": "denied"}]}
AUTHORITY = pki.new_authority("mdb", NOW)
NAMES = operator_names((sample := snapshot_of(cluster())).cluster, sample.versions)
CA, LEAF = secret("mdb-reconciler-ca", entries("ca", AUTHORITY), labels=OURS), tls_data(NAMES, authority=AUTHORITY)
ISSUED = [CA, secret("mdb-ssl", LEAF, labels=OURS), pods(LEAF)]

CASES = {
    "secret-wait": {
        "complete": ([USERS], "Ready", [], []),
        "a space for the backup user": ([SPACED], "Ready", [], []),
        "a space for the backup user, with backups on": (
            [cluster({"backup": {"enabled": True}}), SPACED],
            "Blocked",
            ["SecretValueInvalid"],
            [],
        ),
        "absent": ([], "Waiting", ["SecretMissing"], []),
        "absent, and its supplier fails": (
            [other(EXTERNAL_SECRET, external_secret(), FAILING)],
            "Blocked",
            ["SecretMissing", "SecretSyncFailed"],
            [],
        ),
        "present and unmarked, and its supplier fails": (
            [USERS, other(EXTERNAL_SECRET, external_secret(), FAILING)],
            "Ready",
            ["SecretSyncFailed"],
            [],
        ),
        "the supplier of pmm-secret fails": (
            [cluster(PMM2, {"pmm-secret": "pmm"}), USERS, other(EXTERNAL_SECRET, external_secret("pmm"), FAILING)],
            "Blocked",
            ["SecretSyncFailed"],
            [],
        ),
        "generated": (
            [cluster(asks={"generate": "keys"}), USERS],
            "Waiting",
            ["SecretMissing"],
            ["create Secret/mdb-mongodb-encryption-key (encryption-key)"],
        ),
        "its own internal Secret": (
            [cluster({"secrets": {"users": INTERNAL}}), RECORD],
            "Blocked",
            ["UsersSecretIsInternal"],
            [],
        ),
        "a name with an empty label": ([cluster({"secrets": {"users": "a..b"}})], "Blocked", ["NameInvalid"], []),
        "a replica set's name": (
            [cluster({"replsets": [replica_set(name="RS 0")]}), USERS],
            "Blocked",
            ["NameInvalid"],
            [],
        ),
        "an address with a zone": (
            [cluster(asks={"tls-extra-names": "fe80::1%eth0"}), USERS],
            "Blocked",
            ["AnnotationInvalid"],
            [],
        ),
    },
    "internal-sync": {
        "equal": ([USERS, RECORD], "Ready", [], []),
        "rotating": ([cluster(state="ready"), USERS, internal(users("old"))], "Waiting", ["RotationPending"], []),
        "stalled": ([cluster(asks=AUTO), VOLUME_LEFT, USERS, internal(users("a"))], "Blocked", ["RotationStalled"], []),
        "stale": (
            [cluster(asks=AUTO), USERS, internal(users(MONGODB_BACKUP_USER=b"old"))],
            "Blocked",
            ["StaleInternalSecret"],
            ["update Secret/internal-mdb-users (MONGODB_BACKUP_USER, MONGODB_BACKUP_USER_ESCAPED)"],
        ),
    },
    "pmm-enable": {
        "off": ([USERS], "Ready", [], []),
        "missing": ([cluster(PMM2), USERS], "Blocked", ["PmmCredentialMissing"], []),
        "elsewhere": (
            [cluster(PMM2), USERS, secret("mdb-secrets", KEY)],
            "Blocked",
            ["PmmCredentialInOtherSecret"],
            [],
        ),
        "elsewhere, in auto": (
            [cluster(PMM2, AUTO), USERS, secret("mdb-secrets", KEY)],
            "Waiting",
            ["PmmCredentialInOtherSecret"],
            ["update Secret/users (PMM_SERVER_API_KEY)"],
        ),
        "on its way": ([cluster(PMM2), secret("users", users(**KEY)), RECORD], "Waiting", ["PmmCredentialPending"], []),
    },
    "tls": {
        "not asked": ([cluster(asks=AUTO)], "Ready", [], []),
        "first the CA": ([cluster(asks=BUILTIN)], "Ready", [], ["create Secret/mdb-reconciler-ca (ca.crt, ca.key)"]),
        "then the leaf": (
            [cluster(asks=BUILTIN), CA],
            "Ready",
            [],
            ["create Secret/mdb-ssl (ca.crt, tls.crt, tls.key)"],
        ),
        "issued": ([cluster(asks=BUILTIN), *ISSUED], "Ready", [], []),
        "a supplied certificate may be shared": (
            [secret("mdb-ssl", LEAF), cluster({"secrets": {"ssl": "mdb-ssl"}}, name="copy")],
            "Ready",
            [],
            [],
        ),
        "ours may not": (
            [*ISSUED, cluster({"secrets": {"ssl": "mdb-ssl"}}, name="copy")],
            "Blocked",
            ["SharedTlsSecret"],
            [],
        ),
        "a rotation is asked for": (
            [cluster(asks={"rotate-ca": "1"}), *ISSUED],
            "Ready",
            [],
            ["update Secret/mdb-reconciler-ca (next.crt, next.key)"],
        ),
        "the CA is gone beside a request of unknown age": (
            [cluster(asks={"rotate-ca": "1"}), *ISSUED[1:]],
            "Ready",
            ["CertificateNotIssued"],
            [],
        ),
    },
}


@pytest.mark.parametrize(("function", "case"), [(function, case) for function in CASES for case in CASES[function]])
def test_the_whole_decision(function, case):
    objects, status, expected_codes, writes = CASES[function][case]
    decision = decision_of(function, snapshot_of(cluster(), *objects))
    assert decision.status == status
    assert codes(decision) == expected_codes
    assert secret_writes(decision) == writes
    # Random values are the executor's to make, so deciding twice gives the same.
    again = decision_of(function, snapshot_of(cluster(), *objects))
    assert again.findings == decision.findings
    assert [a.data for a in again.actions] == [a.data for a in decision.actions]


def test_a_decision_says_when_time_alone_will_change_it():
    written = {"managedFields": [{"time": timestamp(NOW - timedelta(minutes=1))}]}
    rotating = snapshot_of(cluster(state="ready"), secret("users", users("new"), **written), RECORD)
    assert decision_of("internal-sync", rotating).call_at == [NOW + timedelta(minutes=4)]
    renewal = pki.renewal_time(pki.load_certificates(LEAF["tls.crt"])[0])
    assert min(decision_of("tls", snapshot_of(cluster(asks=BUILTIN), *ISSUED)).call_at) == renewal


def crashes(snapshot):
    yield warning(Code.SecretMissing, "Secret/a", "Found before the crash.")
    raise ValueError(snapshot.users.data)


def works(snapshot):
    yield warning(Code.DuplicateUsername, "Secret/b", "Seen.")


def test_a_check_fails_alone_and_its_crash_is_not_quoted(caplog):
    decision = decide(
        Function("tls", (Check("crashes", crashes), Check("works", works))), snapshot_of(cluster(), USERS)
    )
    assert decision.status == "Unknown"
    assert codes(decision) == ["DuplicateUsername", "InternalError", "SecretMissing"]
    assert "ValueError" in decision.findings[0].message
    assert "test_checks.py" in decision.findings[0].message
    assert "first-backup" not in repr(decision)


FAULT = blocked(Code.SecretValueInvalid, "Secret/users", "It is wrong.")


def reads_for_its_cure(snapshot):
    yield FAULT
    snapshot.source.objects(EXTERNAL_SECRET)


def offers_its_cure_first(snapshot):
    yield WriteSecret(Use.USERS, "users", snapshot.users, {"PMM_SERVER_TOKEN": b"token"}, reason="a cure")
    yield FAULT


@pytest.mark.parametrize("also_reads", [(), (EXTERNAL_SECRET,)])
@pytest.mark.parametrize("check", [reads_for_its_cure, offers_its_cure_first])
def test_a_read_that_is_refused_to_a_cure_hides_no_fault_and_allows_no_write(check, also_reads):
    function = Function("tls", (Check("check", check, also_reads=also_reads),))
    objects = [USERS, other(EXTERNAL_SECRET, external_secret())]
    snapshot = snapshot_of(cluster(), *objects, forbidden=[EXTERNAL_SECRET])
    first = decide(function, snapshot)
    second = decide(function, snapshot_of(*objects, with_state("tls", snapshot, first), forbidden=[EXTERNAL_SECRET]))

    assert first.status == "Blocked"
    assert first.actions == []
    assert codes(first) == ["ReadFailed", "SecretValueInvalid"]
    assert len(second.findings) == len(first.findings)


def test_a_passing_fault_of_the_api_server_ends_the_pass_and_records_nothing():
    def throttled(snapshot):
        raise Retry("429")

    with pytest.raises(Retry):
        decide(Function("tls", (Check("throttled", throttled),)), snapshot_of(cluster()))


@pytest.mark.parametrize(
    ("function", "objects", "forbidden", "code"),
    [
        ("secret-wait", [secret("users", users(MONGODB_BACKUP_USER=b""))], SECRET, "SecretValueInvalid"),
        (
            "secret-wait",
            [USERS, other(EXTERNAL_SECRET, external_secret(), FAILING)],
            EXTERNAL_SECRET,
            "SecretSyncFailed",
        ),
        ("internal-sync", [VOLUME_LEFT, USERS, internal(users("old"))], STATEFUL_SET, "RotationStalled"),
        ("pmm-enable", [cluster(PMM2), USERS], SECRET, "PmmCredentialMissing"),
        ("tls", [secret("mdb-ssl", LEAF | {"tls.key": b""})], SECRET, "CertificateInvalid"),
        ("tls", [cluster(asks=BUILTIN), pods({})], STATEFUL_SET, "CertificateNotIssued"),
    ],
)
def test_a_failed_read_never_erases_a_known_fault(function, objects, forbidden, code):
    snapshot = snapshot_of(cluster(), *objects)
    first = decision = decision_of(function, snapshot)
    for _ in range(2):
        snapshot = snapshot_of(*objects, with_state(function, snapshot, decision), forbidden=[forbidden])
        decision = decision_of(function, snapshot)
        assert {code, "ReadFailed"} <= set(codes(decision))
        assert decision.status == ("Blocked" if first.status == "Blocked" else "Unknown")
    readable = decision_of(function, snapshot_of(*objects, with_state(function, snapshot, decision)))
    assert readable.findings == first.findings


def test_a_forbidden_kind_of_supplier_is_no_finding_and_hides_no_other_kind():
    whole = [cluster(), USERS, secret("mdb-ssl", LEAF), secret("mdb-ssl-internal", LEAF)]
    whole += [
        secret("mdb-mongodb-encryption-key", {"encryption-key": b"k"}),
        secret("mdb-mongodb-keyfile", {"mongodb-key": b"k"}),
    ]
    assert codes(decision_of("secret-wait", snapshot_of(*whole, forbidden=SUPPLIER_KINDS))) == []
    failing = other(EXTERNAL_SECRET, external_secret(), FAILING)
    snapshot = snapshot_of(*whole, failing, forbidden=[SEALED_SECRET])
    assert codes(decision_of("secret-wait", snapshot)) == ["SecretSyncFailed"]


@pytest.mark.parametrize("function", FUNCTION_NAMES)
def test_with_no_secret_readable_no_function_is_ready(function):
    assert decision_of(function, snapshot_of(cluster(PMM2), USERS, forbidden=[SECRET])).status == "Unknown"


def test_a_refusal_that_no_longer_stands_is_not_kept_for_another_checks_failure():
    snapshot = snapshot_of(cluster(asks={"generate": "users"}), VOLUME_LEFT)
    refused = decision_of("secret-wait", snapshot)
    supplied = secret("users", users(), labels={"reconcile.external-secrets.io/managed": "true"})
    cured = snapshot_of(with_state("secret-wait", snapshot, refused), VOLUME_LEFT, supplied, forbidden=[SEALED_SECRET])
    assert "GenerationRefused" in codes(refused)
    assert codes(decision_of("secret-wait", cured)) == ["ReadFailed"]
