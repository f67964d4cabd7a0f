"""Tables for what a rotation waits for, why it is refused, how it ends, and what may be recorded of it."""

import hashlib
from datetime import timedelta

import pytest

from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.backup_agents import ReadAgents
from psmdb_reconciler.model.errors import Forbidden, Unreachable
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.model.probes import ReadVariables, StoredValue, TryLogin
from psmdb_reconciler.model.settings import setting_name
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.passwords.soundness import unsettled_until
from psmdb_reconciler.psmdb.kinds import BACKUP, POD, RESTORE
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.rotation import rules
from psmdb_reconciler.rotation.actions import KeepRotations, ShowRotations, keep
from psmdb_reconciler.rotation.record import RECORD_KEY, Rotation
from psmdb_reconciler.rotation.secrets_manager import PromotePending
from psmdb_reconciler.rotation.values import RotationValues
from psmdb_reconciler.sandbox.tenant import VOLUME
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.decisions.test_rotation import NEW, OLD, URL, outcome_of, record, rotating, turn
from tests.support.memory import (
    NOW,
    ago,
    assert_names,
    assert_refused,
    cluster,
    codes,
    decision_of,
    internal,
    other,
    pod,
    pods,
    secret,
    snapshot_of,
    with_state,
)
from tests.support.rotation import APP
from tests.support.samples import BACKUPS, INTERNAL, PMM2, TO_S3, external_secret, tls_data

SETTLED = [cluster(state="ready"), secret("users", OLD), internal(OLD)]
LOGROTATE = {"crVersion": "1.22.0", "logcollector": {"enabled": True}}
HELM = {"meta.helm.sh/release-name": "it"}


def ready(spec=None, asks=None):
    return cluster(spec, asks, "ready")


def with_member(kind):
    return BACKUPS | {"replsets": [{"name": "rs0", "size": 3, "volumeSpec": VOLUME, kind: {"enabled": True}}]}


def assert_reason(reason, names):
    """A rule gives a reason, and no code. `names` are data that it must carry, or None where there must be none."""
    if names is None:
        assert reason == ""
        return
    assert reason
    assert_names(reason, names)


STARTING_BACKUP = other(BACKUP, {"clusterName": "mdb"}, name="new", creationTimestamp=ago(1))
WAITS = {
    "nothing is in the way": ([], None),
    "the cluster is paused": ([cluster({"pause": True}, state="paused")], ["mdb"]),
    "it is being paused, and is still ready": ([ready({"pause": True})], ["mdb"]),
    "it is not ready": ([cluster(state="error")], ["mdb"]),
    "a restore runs": ([other(RESTORE, {"clusterName": "mdb"}, {"state": "running"})], ["Restore/it"]),
    "a backup runs": ([other(BACKUP, {"clusterName": "mdb"}, {"state": "running"})], ["Backup/it"]),
    "a backup is about to start": ([STARTING_BACKUP], ["Backup/new"]),
    "the pods roll": ([pods(tls_data(), updatedReplicas=1)], ["mdb-rs0"]),
    "the window is invalid": ([ready(asks={"rotation-window": "saturdays"})], ["rotation-window"]),
    "the window is closed": ([ready(asks={"rotation-window": "0 0 29 2 * for 1m"})], ["-02-29T00:00"]),
}


@pytest.mark.parametrize("case", WAITS)
def test_what_new_passwords_wait_for(case):
    objects, names = WAITS[case]
    assert_reason(rules.unsafe_until(snapshot_of(*SETTLED, *objects)), names)


@pytest.mark.parametrize("kind", [BACKUP, RESTORE])
def test_a_missing_right_is_not_taken_for_no_backup(kind):
    with pytest.raises(Forbidden):
        rules.unsafe_until(snapshot_of(*SETTLED, forbidden=[kind]))


def test_secrets_that_agree_are_not_settled_until_the_cluster_is_ready():
    assert unsettled_until(snapshot_of(*SETTLED, cluster(state="error")))


FROM_STORE = ready(asks={"users-source": URL})
READS = {"probes": ("store",), "allowed_store_paths": (URL,)}
WITH_APP = [ready({"users": [APP]}), secret("app", {"password": b"own"})]
APP_IN_USERS = APP | {"passwordSecretRef": {"name": "users", "key": "MONGODB_BACKUP_PASSWORD"}}
SUPPLIED = other(EXTERNAL_SECRET, external_secret())
# What the reason must name (None: allowed), the objects, and the rotation's fields and the settings.
REFUSALS = {
    "nothing is in the way": (None, [], {}),
    "several sites": ([], [ready({"unmanaged": True})], {}),
    "a shared Secret": (["peer"], [cluster(name="peer")], {}),
    "an immutable Secret": ([INTERNAL], [internal(OLD, immutable=True)], {}),
    "a missing key": (["MONGODB_"], [secret("users", {"MONGODB_BACKUP_USER": b"backup"})], {}),
    "an empty PMM key": (["PMM_SERVER_API_KEY"], [ready(PMM2), secret("users", OLD | {"PMM_SERVER_API_KEY": b""})], {}),
    "PMM": (["restoreGuard.restartSidecars"], [ready(PMM2)], {}),
    "PMM, with restarts": (None, [ready(PMM2)], {"restart_sidecars": True}),
    "PMM, by the command": (None, [ready(PMM2)], {"by": "command"}),
    "a hidden member": (["mdb-rs0-hidden-0"], [ready(with_member("hidden"))], {}),
    "a non-voting member": (["mdb-rs0-nv-0"], [ready(with_member("nonvoting"))], {}),
    "an arbiter": (None, [ready(with_member("arbiter"))], {}),
    "logrotate": (None, [ready(LOGROTATE)], {}),
    "a delivery, with PMM": (None, [ready(PMM2, {"users-source": URL})], {"by": "store"}),
    "a delivery from no store": ([], [], {"by": "store"}),
    "a pending version, and a supplier": (["ExternalSecret/it"], [SUPPLIED], {"by": "aws"}),
    "an invalid store": (["users-source"], [ready(asks={"users-source": "vault:/"})], {}),
    "a store that is not to be read": ([URL, setting_name("--allow-store-path")], [FROM_STORE], {}),
    "a store that is not to be written": ([URL, setting_name("--allow-store-write")], [FROM_STORE], READS),
    "a custom user": (None, WITH_APP, {"custom_users": ("app",)}),
    "too many custom users": (["50"], [], {"custom_users": tuple(map(str, range(51)))}),
    "an unknown user": (["app", "spec.users"], [], {"custom_users": ("app",)}),
    "a custom user with no password": (["app"], WITH_APP[:1], {"custom_users": ("app",)}),
    "a custom password that Helm writes": (
        ["Helm"],
        [*WITH_APP, secret("app", {"password": b"own"}, annotations=HELM)],
        {"custom_users": ("app",)},
    ),
    "a custom password in the users Secret": (
        ["users"],
        [ready({"users": [APP_IN_USERS]})],
        {"custom_users": ("app",)},
    ),
    "two custom passwords in one key": (
        ["twin"],
        [*WITH_APP, ready({"users": [APP, APP | {"name": "twin"}]})],
        {"custom_users": ("app",)},
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_why_a_rotation_is_refused(case):
    names, objects, given = REFUSALS[case]
    asked = {"by": "annotation"} | {key: value for key, value in given.items() if key in Rotation.model_fields}
    snapshot = snapshot_of(*SETTLED, *objects, settings={key: given[key] for key in given.keys() - asked.keys()})
    assert_reason(rules.why_refused(snapshot, Rotation(id="", requested_at=NOW, **asked)), names)


@pytest.mark.parametrize("asks", [{"rotate-every": "90d"}, {"rotate-passwords": "first"}])
@pytest.mark.parametrize("spec", [PMM2, with_member("hidden")], ids=["PMM", "hidden"])
def test_what_cannot_succeed_is_refused_when_it_is_asked(spec, asks):
    assert "RotationRefused" in codes(decision_of("secret-wait", snapshot_of(*SETTLED, ready(spec, asks))))


@pytest.mark.parametrize("restarts", [False, True])
def test_doctor_goes_by_the_installations_settings(restarts):
    snapshot = snapshot_of(*SETTLED, ready(PMM2, {"rotate-every": "90d"}), settings={"restart_sidecars": restarts})
    recorded = with_state("secret-wait", snapshot, decision_of("secret-wait", snapshot))
    found = codes(decision_of("secret-wait", snapshot_of(*SETTLED, recorded, caller=Caller.DOCTOR)))
    assert ("RotationRefused" in found) != restarts


SINCE = NOW - timedelta(minutes=6)
LATE = {"now": NOW + timedelta(minutes=5)}
RESTRICTED = {
    "users": [APP | {"roles": [{"name": "inside", "db": "admin"}]}],
    "roles": [{"role": "inside", "authenticationRestrictions": [{"clientSource": ["192.0.2.1"]}]}],
}


def answer(request):
    if isinstance(request, ReadVariables):
        return [OLD["MONGODB_CLUSTER_ADMIN_PASSWORD"]]
    return Unreachable() if isinstance(request, ReadAgents) else request.login.password in NEW.values()


def sidecar(name, started=60, pod_name="mdb-rs0-0"):
    kind, obj = pod(pod_name, {name: started})
    reference = {"secretKeyRef": {"name": INTERNAL, "key": "MONGODB_CLUSTER_ADMIN_PASSWORD_ESCAPED"}}
    obj["spec"]["containers"] = [{"name": name, "env": [{"name": "PASSWORD", "valueFrom": reference}]}]
    return kind, obj


def ended(name):
    kind, obj = sidecar(name)
    obj["status"]["containerStatuses"][0]["state"] = {"terminated": {"exitCode": 0}}
    return kind, obj


def after_the_write(spec, more, by="annotation", now=NOW, kept=None, custom=(), **settings):
    rotations = record(by=by, begun_at=SINCE, written_at=SINCE).but(custom_users=custom)
    settings = {"probes": ("login",)} | settings
    snapshot = rotating(rotations, kept, now=(NEW, NEW), spec=spec, more=more, settings=settings)
    snapshot.now = now
    return decision_of("restore-guard", snapshot, answer)


def after_the_operator(seconds):
    return {"now": NOW - timedelta(minutes=5) + timedelta(seconds=seconds)}


RESTARTS = {"restart_sidecars": True}
HIDDEN_AGENT = [sidecar("backup-agent", pod_name="mdb-rs0-hidden-0")]
ENDINGS = {
    "no sidecars": ("proven", {}, [], {}),
    "no login probe": ("unverified", {}, [], {"probes": ()}),
    "no pod is listed": ("unverified", BACKUPS, [], {}),
    "logrotate, by default": ("proven", LOGROTATE, [sidecar("logrotate")], {}),
    "logrotate, with restarts": ("restart", LOGROTATE, [sidecar("logrotate")], {"restart_sidecars": True}),
    "logrotate does not end": ("proven", LOGROTATE, [sidecar("logrotate")], {"restart_sidecars": True} | LATE),
    "a delivery, with PMM": ("unverified", PMM2, [sidecar("pmm-client")], {"by": "store"}),
    "a delivery, with a hidden member": ("unverified", with_member("hidden"), HIDDEN_AGENT, {"by": "store"}),
    "the command may yet restart it": ("waits", PMM2, [sidecar("pmm-client")], {"by": "command"}),
    "the command has gone": ("unverified", PMM2, [sidecar("pmm-client")], {"by": "command"} | LATE),
    "an agent that the operator restarts": ("failed", BACKUPS, [sidecar("backup-agent")], LATE),
    "an agent in doubt": ("waits", BACKUPS, [sidecar("backup-agent", started=5)], after_the_operator(30)),
    "an agent in doubt for good": ("unverified", BACKUPS, [sidecar("backup-agent", started=5)], {}),
    "an agent between two runs": ("waits", BACKUPS, [ended("backup-agent")], after_the_operator(1)),
    "an agent that starts too late to miss the write": ("proven", BACKUPS, [ended("backup-agent")], {}),
    "an agent that restarted too soon": ("restart", BACKUPS, [sidecar("backup-agent", started=5)], RESTARTS),
    "logrotate, too soon to restart": ("waits", LOGROTATE, [sidecar("logrotate")], RESTARTS | after_the_operator(4)),
}


@pytest.mark.parametrize("case", ENDINGS)
def test_how_a_rotation_ends(case):
    expected, spec, more, options = ENDINGS[case]
    assert outcome_of(after_the_write(spec, more, **options)) == expected


def test_a_logrotate_that_keeps_its_password_is_named_and_blocks_nothing():
    decision = after_the_write(LOGROTATE, [sidecar("logrotate")])
    (ended,) = (action for action in decision.actions if isinstance(action, KeepRotations))
    assert "mdb-rs0-0/logrotate" in ended.record.current.detail
    assert [found.severity for found in decision.findings if found.code.name == "SidecarCredentialStale"] == ["warning"]


def test_a_sidecar_that_an_earlier_change_left_behind_is_named_too():
    only_one_changed = RotationValues(NEW | {"MONGODB_BACKUP_PASSWORD": b"old"}, NEW)
    decision = after_the_write(LOGROTATE, [sidecar("logrotate")], kept=only_one_changed)
    (ended,) = (action for action in decision.actions if isinstance(action, KeepRotations))
    assert "mdb-rs0-0/logrotate" in ended.record.current.detail


CUSTOM = RotationValues(OLD | {"CUSTOM_0": b"before"}, NEW | {"CUSTOM_0": b"after"})


def test_a_custom_user_whose_login_cannot_be_tried_leaves_it_unverified():
    applied = {"percona.com/mdb-app-hash": hashlib.sha256(b"after").hexdigest()}
    more = [secret("app", {"password": b"after"}, annotations=applied)]
    assert outcome_of(after_the_write(RESTRICTED, more, kept=CUSTOM, custom=("app",))) == "unverified"


def test_the_wait_for_our_own_write_of_a_custom_password_ends():
    more, later = [secret("app", {"password": b"before"})], NOW + timedelta(minutes=6)
    assert outcome_of(after_the_write({"users": [APP]}, more, now=later, kept=CUSTOM, custom=("app",))) == "failed"


def test_a_custom_password_that_comes_back_is_a_revert():
    proven = record(begun_at=SINCE, written_at=SINCE, proven_at=SINCE).but(custom_users=("app",))
    more = [secret("app", {"password": b"before"})]
    snapshot = rotating(proven, CUSTOM, now=(NEW, NEW), spec={"users": [APP]}, more=more)
    assert "RotationReverted" in codes(decision_of("secret-wait", snapshot))


def test_it_does_not_begin_where_its_proof_could_not_see_the_sidecars():
    snapshot = rotating(record(), spec=BACKUPS, forbidden=[POD], settings={"probes": ("login",)}, answers=turn())
    decision = decision_of("secret-wait", snapshot, lambda _: True)
    assert "RotationDeferred" in codes(decision)
    assert decision.actions == []


def test_one_that_nothing_judges_becomes_a_fault():
    long_ago = NOW - timedelta(minutes=31)
    snapshot = rotating(record(begun_at=long_ago, written_at=long_ago), now=(NEW, NEW))
    assert "RotationOverdue" in codes(decision_of("secret-wait", snapshot))


WRITTEN = record(begun_at=NOW, written_at=NOW)
PROVEN = WRITTEN.with_current(proven_at=NOW)


@pytest.mark.parametrize(
    ("held", "code"), [(NEW, None), (OLD, Code.WriteDeferred)], ids=["they are there", "they are gone"]
)
def test_a_proof_is_recorded_only_of_passwords_that_are_still_there(held, code):
    snapshot = rotating(WRITTEN, now=(held, NEW))
    assert_refused(refusal(snapshot, keep(snapshot, PROVEN, "")), code)


@pytest.mark.parametrize(("held", "code"), [(OLD, None), (NEW, Code.WriteDeferred)], ids=["it lasts", "it has ended"])
def test_a_revert_is_recorded_only_while_it_lasts(held, code):
    snapshot = rotating(PROVEN, now=(held, NEW))
    assert_refused(refusal(snapshot, keep(snapshot, PROVEN.reverted(NOW, ""), "")), code)


@pytest.mark.parametrize(("spec", "code"), [(None, None), (TO_S3, Code.WriteDeferred)], ids=["no backups", "backups"])
def test_the_last_rotations_values_are_replaced_only_once_they_are_kept_for_backups(spec, code):
    last = secret("mdb-reconciler-rotation", RotationValues(NEW, OLD).data, annotations={RECORD_KEY: PROVEN.to_text()})
    snapshot = snapshot_of(*SETTLED, ready(spec), last)
    assert_refused(refusal(snapshot, keep(snapshot, PROVEN, "", RotationValues(OLD, {}))), code)


NOT_OURS = {
    "it holds no record": (secret("mdb-reconciler-rotation", {"mine": b"own"}), "mdb-reconciler-rotation"),
    "a supplier targets it": (other(EXTERNAL_SECRET, external_secret("mdb-reconciler-rotation")), "ExternalSecret/it"),
}


@pytest.mark.parametrize("case", NOT_OURS)
def test_the_record_goes_only_to_a_secret_of_ours(case):
    obj, name = NOT_OURS[case]
    snapshot = snapshot_of(*SETTLED, obj)
    assert_refused(refusal(snapshot, keep(snapshot, record(), "")), Code.SecretOwnedElsewhere, name)


@pytest.mark.parametrize(
    ("shown", "code"), [(WRITTEN, None), (record(), Code.WriteDeferred)], ids=["the present one", "an earlier one"]
)
def test_the_cluster_is_shown_only_the_present_record(shown, code):
    assert_refused(refusal(rotating(WRITTEN), ShowRotations(rotating().cluster, shown)), code)


PROMOTIONS = {
    "it is in use": ((NEW, NEW), (URL,), None),
    "the store may not be written": ((NEW, NEW), (), Code.StoreNotAllowed),
    "the operator has not rotated": ((NEW, OLD), (URL,), Code.WriteDeferred),
}


@pytest.mark.parametrize("case", PROMOTIONS)
def test_a_pending_version_becomes_current_only_once_it_is_in_use(case):
    held, allowed, code = PROMOTIONS[case]
    snapshot = rotating(PROVEN, now=held, asks={"users-source": URL}, settings={"allowed_store_writes": allowed})
    pending = {key: value.decode() for key, value in NEW.items()}
    action = PromotePending(URL, "version", StoredValue({}, "1"), pending, pending)
    assert_refused(refusal(snapshot, action), code)


def test_a_deleted_users_secret_does_not_return_changed_while_a_backup_is_about_to_start():
    snapshot = snapshot_of(ready(), internal(OLD), STARTING_BACKUP)
    assert_refused(refusal(snapshot, WriteSecret(Use.USERS, "users", None, NEW)), Code.WriteDeferred, "Backup/new")


@pytest.mark.parametrize(("old_logins_work", "expected"), [(True, OLD), (False, NEW)])
def test_a_deleted_users_secret_first_returns_as_mongodb_has_it(old_logins_work, expected):
    def ask(request):
        stored = StoredValue({key: value.decode() for key, value in NEW.items()}, "1")
        return old_logins_work if isinstance(request, TryLogin) else stored

    snapshot = snapshot_of(FROM_STORE, internal(OLD), settings=READS | {"probes": ("store", "login")})
    (write,) = (action for action in decision_of("secret-wait", snapshot, ask).actions if action.ref == "Secret/users")
    assert write.data == expected
