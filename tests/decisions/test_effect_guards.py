"""Guards that go by what a write does. Each row has the code that refuses it (None: allowed).

Any strings after the code are names that the message must carry.
"""

from dataclasses import replace
from itertools import chain

import pytest

from psmdb_reconciler.certificates.actions import IssuerChangeWrite, WriteBundle, WriteCertificate
from psmdb_reconciler.engine.guards import refusal, refusals_of_effects
from psmdb_reconciler.keys.guards import against_putting_back
from psmdb_reconciler.keys.keeping import keeping_write
from psmdb_reconciler.keys.standing import RECORD_KEY, KeyRecord, KeyState, fingerprint, standing_of
from psmdb_reconciler.model.actions import DeleteSecret, Effect, WriteSecret
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.ownership import against_taking
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.passwords.guards import obstacles_to_setting_logins
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE, STATEFUL_SET, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR, RECONCILER
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.tls import SSL_INTERNAL_HASH, ssl_hash
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import (
    ago,
    assert_refused,
    cluster,
    decision_of,
    internal,
    other,
    pod,
    pods,
    secret,
    snapshot_of,
    written,
)
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, PMM2, external_secret, tls_data, users

KEPT = "mdb-reconciler-key"
OURS = {MANAGED_BY: RECONCILER}
SSL, OTHER_SSL = tls_data(), tls_data()
KEYFILE = {"mongodb-key": b"thekeyfile"}
WITH_KEYFILE = cluster({"tls": {"mode": "allowTLS"}}, state="ready")
RESTORING = other(RESTORE, {"clusterName": "mdb"}, {"state": "running"})
BACKING_UP = other(BACKUP, {"clusterName": "mdb"}, {"state": "running"})
APP = {"users": [{"name": "app", "roles": [{"name": "read"}], "passwordSecretRef": {"name": "app"}}]}


def claim(name="mdb-rs0-0", minutes=60):
    return other(VOLUME_CLAIM, {}, name=f"mongod-data-{name}", uid=name[-8:], creationTimestamp=ago(minutes))


def key(data, minutes=30, manager="kubectl", **options):
    return secret(KEY_SECRET, data, **written(data, minutes, manager), **options)


def kept(*keys, accepted=None, **options):
    """The first key is on record for the first volume."""
    record = KeyRecord(salt="salt", volumes={"db-rs0-0": fingerprint("salt", KEY["encryption-key"])}, accepted=accepted)
    data = {f"encryption-key-{number}": entry["encryption-key"] for number, entry in enumerate(keys, 1)}
    return secret(KEPT, data, **{"labels": OURS, "annotations": {RECORD_KEY: record.to_text()}, **options})


def members(replicas=3):
    return other(STATEFUL_SET, {"replicas": replicas}, name="mdb-rs0", creationTimestamp=ago(60))


RUNNING = [cluster(state="ready"), members(), claim(), key(KEY, 90), secret("mdb-ssl", SSL)]
RUNNING += [secret("users", users()), internal(users())]


def writing(snapshot, name, data, use=Use.UNCLAIMED, stage="", **fields):
    kind = IssuerChangeWrite if stage else WriteSecret
    return kind(use, name, snapshot.secret(name), data, **({"stage": stage} if stage else {}), **fields)


EFFECTS = {
    "a new certificate": ("mdb-ssl", {"tls.crt": b"new"}, [], {Effect.RESTARTS_MEMBERS}),
    "the same certificate": ("mdb-ssl", SSL, [], set()),
    "one more CA": ("mdb-ssl", {"ca.crt": OTHER_SSL["ca.crt"] + SSL["ca.crt"]}, [], {Effect.RESTARTS_MEMBERS}),
    "another CA": ("mdb-ssl", OTHER_SSL, [], {Effect.RESTARTS_MEMBERS, Effect.REMOVES_TRUST}),
    "a first PMM credential": ("users", {"PMM_SERVER_API_KEY": b"k"}, [cluster(PMM2)], {Effect.RESTARTS_MEMBERS}),
    "the same with PMM off": ("users", {"PMM_SERVER_API_KEY": b"k"}, [], set()),
    "new passwords": ("users", users("new"), [], {Effect.CHANGES_LOGIN, Effect.RESTARTS_BACKUP_AGENT}),
    "a custom user's password": ("app", {"password": b"new"}, [cluster(APP)], {Effect.CHANGES_LOGIN}),
    "another key": (KEY_SECRET, OTHER_KEY, [], {Effect.DROPS_KEY}),
}


@pytest.mark.parametrize(("name", "data", "objects", "expected"), EFFECTS.values(), ids=EFFECTS)
def test_a_write_has_its_effects_whatever_it_calls_itself(name, data, objects, expected):
    snapshot = snapshot_of(*RUNNING, *objects)
    assert set(writing(snapshot, name, data).effects(snapshot)) == expected


RESTARTS = {
    "a healthy cluster": ([], None),
    "a restore": ([RESTORING], Code.WriteDeferred, "Restore/it"),
    "a replaced key": ([kept(KEY), key(OTHER_KEY)], Code.WriteDeferred),
    "a replaced key, with no member running": ([kept(KEY), key(OTHER_KEY), members(0)], None),
    "a key that is newer than the volume": ([key(KEY)], Code.WriteDeferred),
    "a key that was put back": ([kept(KEY), key(KEY)], None),
    "a lost key": ([secret(KEY_SECRET, {})], Code.WriteDeferred),
    "an invalid key": ([key({"encryption-key": b"short"}, 90)], Code.WriteDeferred),
    "the members' keyfile": ([WITH_KEYFILE, secret("mdb-mongodb-keyfile", KEYFILE)], None),
    "a lost keyfile": ([WITH_KEYFILE], Code.WriteDeferred),
    "a replaced keyfile": (
        [WITH_KEYFILE, secret("mdb-mongodb-keyfile", KEYFILE, **written(KEYFILE, 5, OPERATOR))],
        Code.WriteDeferred,
    ),
    "an invalid keyfile": ([WITH_KEYFILE, secret("mdb-mongodb-keyfile", {"mongodb-key": b"!"})], Code.WriteDeferred),
    "an absent mount": ([cluster({"secrets": {"vault": "vault"}}, state="ready")], Code.WriteDeferred, "vault"),
}


@pytest.mark.parametrize("case", RESTARTS)
@pytest.mark.parametrize("kind", ["Secret", "staged Secret", "Certificate"])
def test_no_write_restarts_a_member_that_may_not_come_back(kind, case):
    objects, *expected = RESTARTS[case]
    snapshot = snapshot_of(*RUNNING, *objects)
    action = writing(snapshot, "mdb-ssl", {"tls.key": b"new"}, Use.TLS, stage="issue" if "staged" in kind else "")
    if kind == "Certificate":
        action = WriteCertificate({"spec": {"dnsNames": ["new"]}}, {"spec": {"secretName": "mdb-ssl"}})
    assert_refused(next(refusals_of_effects(snapshot, action), None), *expected)


def test_a_lost_key_is_refused_both_as_lost_and_as_invalid():
    snapshot = snapshot_of(*RUNNING, secret(KEY_SECRET, {}))
    findings = refusals_of_effects(snapshot, writing(snapshot, "mdb-ssl", {"tls.key": b"new"}, Use.TLS))
    assert [finding.code for finding in findings] == [Code.WriteDeferred, Code.WriteDeferred]


NEW_PASSWORD, EMPTIED = {"password": b"new"}, {"encryption-key-1": b""}
KEEPS_NOTHING = cluster(asks={"keep-credentials": "false"})
OTHER_EFFECTS = {
    "a custom password": ("app", NEW_PASSWORD, [cluster(APP)], None),
    "a custom password during a restore": ("app", NEW_PASSWORD, [cluster(APP), RESTORING], Code.WriteDeferred),
    "the backup agent's password during a backup": ("users", users("new"), [BACKING_UP], Code.WriteDeferred),
    "over a key that is not kept": (KEY_SECRET, OTHER_KEY, [], Code.WriteDeferred),
    "over a key that is kept": (KEY_SECRET, OTHER_KEY, [kept(KEY)], None),
    "over a keyfile": (
        "mdb-mongodb-keyfile",
        {"mongodb-key": b"other"},
        [secret("mdb-mongodb-keyfile", KEYFILE)],
        Code.WriteDeferred,
    ),
    "over our copy": (KEPT, EMPTIED, [kept(KEY)], Code.WriteDeferred),
    "over our copy, where none is to be kept": (KEPT, EMPTIED, [kept(KEY), KEEPS_NOTHING], None),
    "over our copy, where none is to be kept but it is the last": (
        KEPT,
        EMPTIED,
        [kept(KEY), KEEPS_NOTHING, key(OTHER_KEY)],
        Code.WriteDeferred,
    ),
}


@pytest.mark.parametrize("case", OTHER_EFFECTS)
def test_the_other_effects(case):
    name, data, objects, code = OTHER_EFFECTS[case]
    snapshot = snapshot_of(*RUNNING, *objects)
    assert_refused(next(refusals_of_effects(snapshot, writing(snapshot, name, data)), None), code)


CHANGE = {"tls-issuer": "builtin", "change-issuer": "true"}
AT_THE_END = [
    cluster(asks=CHANGE, state="ready"),
    secret("mdb-ssl", SSL, annotations={"psmdb-reconciler/issuer-change": "drop builtin"}),
]


@pytest.mark.parametrize("name", [KEY_SECRET, "users", "mdb-ssl", "internal-mdb-users"])
def test_the_end_of_a_change_of_issuer_deletes_no_other_secret(name):
    snapshot = snapshot_of(*RUNNING, *AT_THE_END)
    deletion = DeleteSecret(snapshot.secret(name))
    assert refusal(snapshot, deletion)
    # Each is refused as not ssl-internal, and all but ssl also as no TLS Secret.
    expected = [Code.SecretOwnedElsewhere] if name == "mdb-ssl" else [Code.SecretOwnedElsewhere] * 2
    assert [finding.code for finding in against_taking(snapshot, deletion)] == expected


DELETIONS = {
    "it holds only a certificate": (SSL, [], None),
    "it holds a key too": (SSL | KEY, [], Code.WriteDeferred),
    "it is another cluster's users Secret": (
        SSL,
        [cluster({"secrets": {"users": "mdb-ssl-internal"}}, name="peer")],
        Code.SecretOwnedElsewhere,
        "peer",
    ),
}


@pytest.mark.parametrize("case", DELETIONS)
def test_nor_an_ssl_internal_that_holds_more(case):
    data, objects, *expected = DELETIONS[case]
    rolled = pods(SSL, annotations={SSL_INTERNAL_HASH: ssl_hash(data)})
    snapshot = snapshot_of(*RUNNING, rolled, secret("mdb-ssl-internal", data), *objects)
    deletion = DeleteSecret(snapshot.secret("mdb-ssl-internal"))
    findings = chain(against_taking(snapshot, deletion), refusals_of_effects(snapshot, deletion))
    assert_refused(next(findings, None), *expected)


@pytest.mark.parametrize("stage", ["prepare", "trust", "issue", "drop", "finish"])
def test_a_stage_lets_no_write_into_another_secret(stage):
    snapshot = snapshot_of(*RUNNING, *AT_THE_END)
    write = writing(snapshot, "users", {"ca.crt": SSL["ca.crt"]}, Use.TLS, stage=stage)
    assert refusal(snapshot, write)
    assert_refused(next(against_taking(snapshot, write), None), Code.SecretOwnedElsewhere, "users")


REPLACED = [kept(KEY, OTHER_KEY), key(OTHER_KEY)]
SHARING = cluster({"secrets": {"users": "b", "encryptionKey": KEY_SECRET}}, name="peer")
IN_USERS = cluster({"secrets": {"users": "absent", "encryptionKey": "absent"}})
PUTTING_BACK = {
    "a replaced key": (REPLACED, None),
    "a key that is right": ([kept(KEY)], Code.WriteDeferred),
    "a key of which nothing is known": ([key(OTHER_KEY)], Code.WriteDeferred),
    "a supplier delivers it": (
        [*REPLACED, other(EXTERNAL_SECRET, external_secret(KEY_SECRET))],
        Code.SecretOwnedElsewhere,
        "ExternalSecret/it",
    ),
    "its Secret held the passwords too": ([kept(KEY), IN_USERS], Code.WriteDeferred),
    "it is immutable": ([*REPLACED, key(OTHER_KEY, immutable=True)], Code.WriteDeferred),
    "Flux applies it": ([*REPLACED, key(OTHER_KEY, manager="kustomize-controller")], Code.WriteDeferred, "Flux"),
    "Helm made it anew": ([*REPLACED, key(OTHER_KEY, manager="helm")], None),
    "a neighbour has no data": ([*REPLACED, SHARING], None),
    "a neighbour's data is newer": ([*REPLACED, SHARING, claim("peer-rs0-0", 5)], Code.WriteDeferred, "peer"),
    "one of its own volumes is newer": ([*REPLACED, claim("mdb-rs0-1", 5)], Code.WriteDeferred),
    "the present one is not kept yet": ([kept(KEY), key(OTHER_KEY)], Code.WriteDeferred),
    "the present one may not be kept": ([kept(KEY), key(OTHER_KEY), KEEPS_NOTHING], Code.WriteDeferred),
    "a restore may need the present one": ([*REPLACED, RESTORING], Code.WriteDeferred, "Restore/it"),
    "a restore never needs one that the operator made": (
        [*REPLACED, key(OTHER_KEY, manager=OPERATOR), RESTORING],
        None,
    ),
}


@pytest.mark.parametrize("case", PUTTING_BACK)
def test_putting_a_key_back(case):
    objects, *expected = PUTTING_BACK[case]
    snapshot = snapshot_of(*RUNNING, *objects)
    write = writing(snapshot, snapshot.cluster.encryption_key_secret, KEY, Use.KEY)
    assert_refused(refusal(snapshot, write), *expected)


@pytest.mark.parametrize(
    "case",
    [
        "a key that is right",
        "a key of which nothing is known",
        "a supplier delivers it",
        "the present one may not be kept",
    ],
)
def test_the_guard_of_putting_back_refuses_by_itself_what_another_would_too(case):
    objects, *expected = PUTTING_BACK[case]
    # For a person, a volume that needs the present key is no obstacle.
    snapshot = snapshot_of(*RUNNING, *objects, caller=Caller.REPAIR)
    (finding,) = against_putting_back(snapshot, writing(snapshot, KEY_SECRET, KEY, Use.KEY))
    assert_refused(finding, *expected)


def test_where_a_supplier_would_undo_that_the_finding_does_not_name_fix():
    snapshot = snapshot_of(*RUNNING, *REPLACED, other(EXTERNAL_SECRET, external_secret(KEY_SECRET)))
    findings = decision_of("restore-guard", snapshot).findings
    assert [finding.command for finding in findings if finding.code == Code.EncryptionKeyReplaced] == [""]


def test_a_person_may_put_it_back_beside_a_newer_volume():
    snapshot = snapshot_of(*RUNNING, *REPLACED, claim("mdb-rs0-1", 5), caller=Caller.REPAIR)
    assert refusal(snapshot, writing(snapshot, KEY_SECRET, KEY, Use.KEY)) is None


KEEPING = {
    "the Secret is absent": ([], None),
    "it is ours": ([kept()], None),
    "it lacks our label": ([kept(labels={})], Code.SecretOwnedElsewhere),
    "a supplier targets it": ([kept(), other(EXTERNAL_SECRET, external_secret(KEPT))], Code.SecretOwnedElsewhere),
}


@pytest.mark.parametrize("case", KEEPING)
def test_a_key_is_kept_only_in_a_secret_of_ours(case):
    objects, code = KEEPING[case]
    snapshot = snapshot_of(*RUNNING, *objects)
    write = writing(snapshot, KEPT, {"encryption-key-1": KEY["encryption-key"]}, Use.KEPT_KEYS)
    assert_refused(refusal(snapshot, write), code)


def member(name, minutes, **status):
    kind, obj = pod(name, {"mongod": minutes}, created=minutes, mounts=KEY_SECRET)
    obj["status"]["containerStatuses"][0].update(status)
    return kind, obj


CRASHING = member("mdb-rs0-0", 5, ready=False, state={"waiting": {"reason": "CrashLoopBackOff"}})
ACCEPTING = {
    "nothing speaks against it": ([], None),
    "the operator made it after the volume": ([key(OTHER_KEY, manager=OPERATOR)], Code.WriteDeferred),
    "mongod does not start with it": ([CRASHING], Code.WriteDeferred, "mdb-rs0-0"),
}


@pytest.mark.parametrize("case", ACCEPTING)
def test_a_key_is_not_accepted_against_the_evidence(case):
    objects, *expected = ACCEPTING[case]
    snapshot = snapshot_of(*RUNNING, *REPLACED, *objects, caller=Caller.ACCEPT_KEY)
    assert_refused(refusal(snapshot, writing(snapshot, KEPT, {}, Use.KEPT_KEYS)), *expected)


@pytest.mark.parametrize(
    ("judged", "code"),
    [(KEY, None), (OTHER_KEY, Code.WriteDeferred)],
    ids=["the key that was judged", "replaced since"],
)
def test_a_volume_goes_on_record_only_with_the_key_that_is_there(judged, code):
    snapshot = snapshot_of(*RUNNING, kept(KEY), key(KEY))
    record = KeyRecord(salt="salt", volumes={"new": fingerprint("salt", judged["encryption-key"])})
    write = replace(writing(snapshot, KEPT, {}, Use.KEPT_KEYS), annotations={RECORD_KEY: record.to_text()})
    assert_refused(refusal(snapshot, write), code)


@pytest.mark.parametrize(("pods", "state"), [([], KeyState.ACCEPTED), ([CRASHING], KeyState.REPLACED)])
def test_an_accepted_key_counts_until_a_mongod_fails(pods, state):
    accepted = kept(KEY, OTHER_KEY, accepted=fingerprint("salt", OTHER_KEY["encryption-key"]))
    assert standing_of(snapshot_of(*RUNNING, accepted, key(OTHER_KEY), *pods)).state == state


@pytest.mark.parametrize(
    ("pods", "state", "entry"),
    [
        ([], KeyState.REPLACED, "encryption-key-1"),
        ([CRASHING], KeyState.REPLACED, "encryption-key-1"),
        ([member("mdb-rs0-1", 5)], KeyState.UNPROVEN, None),
        ([member("mdb-rs0-1", 5), member("mdb-rs0-0", 50)], KeyState.REPLACED, None),
        ([member("mdb-rs0-1", 5), CRASHING], KeyState.REPLACED, None),
    ],
    ids=[
        "no pod",
        "one fails",
        "one may have started with the new key",
        "and another with the old one",
        "and another fails",
    ],
)
def test_the_last_key_seen_is_no_guess_where_a_volume_may_have_the_operators_next(pods, state, entry):
    record = KeyRecord(salt="salt", volumes={}, unproven=fingerprint("salt", KEY["encryption-key"]))
    seen = kept(KEY, annotations={RECORD_KEY: record.to_text()})
    two = cluster({"replsets": [{"name": "rs0", "size": 2}]})
    regenerated = key(OTHER_KEY, minutes=5, manager=OPERATOR)
    standing = standing_of(snapshot_of(*RUNNING, two, claim("mdb-rs0-1"), seen, regenerated, *pods))
    assert standing.state == state
    assert standing.original_entry == entry


@pytest.mark.parametrize(("size", "state"), [(1, KeyState.REPLACED), (0, KeyState.PROVEN)])
def test_a_removed_members_volume_keeps_its_own_key_on_record(size, state):
    """The volume mdb-rs0-0 has a member only while the spec has one."""
    sizes = [{"name": "rs0", "size": size}, {"name": "rs1", "size": 1}]
    resynced = [claim("mdb-rs1-0", 10), member("mdb-rs1-0", 10)]
    standing = standing_of(snapshot_of(*RUNNING, *REPLACED, cluster({"replsets": sizes}), *resynced))
    assert standing.state == state
    record = KeyRecord.model_validate_json(keeping_write(standing).annotations[RECORD_KEY])
    assert record.volumes["db-rs0-0"] == fingerprint("salt", KEY["encryption-key"])


def test_the_cas_are_published_only_in_a_config_map_of_ours():
    snapshot = snapshot_of(*RUNNING)
    write = WriteBundle("mdb-ca-bundle", {"metadata": {"labels": OURS}}, "", OURS)
    assert refusal(snapshot, write) is None
    assert_refused(refusal(snapshot, replace(write, base={"metadata": {}})), Code.SecretOwnedElsewhere)


def test_a_recovery_is_not_even_planned_during_a_restore():
    assert list(obstacles_to_setting_logins(snapshot_of(*RUNNING))) == []
    assert len(list(obstacles_to_setting_logins(snapshot_of(*RUNNING, RESTORING)))) == 1
