"""Which of a cluster's findings only follow from another, so that one mistake is shown as one error.

Nothing is dropped and no grade changes, so the status and the exit code are those of all the findings.
"""

from collections.abc import Callable, Sequence

from ..lint.backup import misspelling_of_storages
from ..model.annotations import meant_key
from ..model.errors import Failure
from ..model.findings import Code, Finding, Severity
from ..model.snapshot import Snapshot
from ..model.spelling import ONE_SLIP, nearest
from ..psmdb.objects import PREFIX, items, text
from ..rotation import rules
from ..rotation.record import Rotation

_WAIT_FOR_THEIR_SECRET = (Code.SecretMissing, Code.PmmCredentialMissing, Code.PmmCredentialPending, Code.WriteDeferred)
_ABOUT_THE_CHARTS_SECRET = (Code.UnusedUsersSecret, Code.PmmCredentialInOtherSecret)
_NEED_AN_ISSUER = ("change-issuer", "rotate-ca", "rotate-ca-hold")


def causes_among(snapshot: Snapshot, findings: Sequence[Finding]) -> dict[Finding, Finding]:
    """Maps each consequence to its first cause, which is no consequence itself."""
    causes: dict[Finding, Finding] = {}
    candidates = [finding for finding in findings if finding.code in _RULES and not finding.ignored]
    for cause in candidates:
        root = causes.get(cause, cause)
        for effect in findings:
            if effect in (cause, root) or effect in causes or not _may_stand_under(root, effect):
                continue
            if _RULES[cause.code](snapshot, cause, effect):
                causes = {one: root if its == effect else its for one, its in causes.items()} | {effect: root}
    return causes


def _may_stand_under(cause: Finding, effect: Finding) -> bool:
    """An error must not shrink to a remark under a notice."""
    order = list(Severity)
    return not effect.ignored and order.index(effect.severity) <= order.index(cause.severity)


def _of_a_missing_secret(snapshot: Snapshot, cause: Finding, effect: Finding) -> bool:
    cluster = snapshot.cluster
    if effect.code in _WAIT_FOR_THEIR_SECRET:
        return effect.object == cause.object != cluster.ref
    if effect.code not in _ABOUT_THE_CHARTS_SECRET or cause.object != f"Secret/{cluster.users_secret}":
        return False
    is_a_slip = bool(nearest(cluster.users_secret, [cluster.helm_secret], likeness=ONE_SLIP))
    return is_a_slip and effect.object == f"Secret/{cluster.helm_secret}"


def _of_an_invalid_name(snapshot: Snapshot, cause: Finding, effect: Finding) -> bool:
    is_the_users_secret = ("secrets", "users") in cause.fields
    concerns_it = effect.object == f"Secret/{snapshot.cluster.users_secret}"
    return is_the_users_secret and concerns_it and effect.code in _WAIT_FOR_THEIR_SECRET


def _of_a_missing_key(snapshot: Snapshot, cause: Finding, effect: Finding) -> bool:
    """A misspelt key is one that the internal Secret lacks, which looks like a rotation."""
    if effect.object != cause.object or not effect.fields:
        return False
    if effect.code == Code.SecretKeyMissing:
        return effect.fields == cause.fields
    if effect.code != Code.RotationStalled or snapshot.internal is None:
        return False
    lacking, changed = _keys(cause), _keys(effect)
    are_new = snapshot.internal.data.keys().isdisjoint(changed)
    return are_new and all(nearest(key, lacking, likeness=ONE_SLIP) for key in changed)


def _keys(finding: Finding) -> list[str]:
    return [path[0] for path in finding.fields]


def _of_a_refused_setting(snapshot: Snapshot, cause: Finding, effect: Finding) -> bool:
    storage = _storage_of_task(snapshot, cause)
    if not storage:
        return False
    if effect.code == Code.SpecNotUnderstood:
        misspelt = ("backup", misspelling_of_storages(snapshot.cluster))
        return any(path[:2] == misspelt for path in effect.fields)
    return effect.code == Code.SettingRefused and storage == _storage_of_task(snapshot, effect)


def _storage_of_task(snapshot: Snapshot, finding: Finding) -> str:
    """The name in a task's storageName, where the finding is about that field."""
    tasks = items(snapshot.cluster.spec, "backup", "tasks")
    match finding.fields:
        case [("backup", "tasks", index, "storageName")] if index.isdigit() and int(index) < len(tasks):
            return text(tasks[int(index)], "storageName")
    return ""


def _of_an_invalid_annotation(snapshot: Snapshot, cause: Finding, effect: Finding) -> bool:
    cluster, asked = snapshot.cluster, snapshot.asked
    meant = {meant_key(key.removeprefix(PREFIX)) for key in _keys(cause)}
    idle = {key.removeprefix(PREFIX) for key in _keys(effect)} if effect.code == Code.SettingIgnored else set()
    # Beside existing data, an absent Secret was lost, and its own advice says how to get it back.
    is_yet_to_come = effect.code == Code.SecretMissing and not _may_have_data(snapshot)
    missing = effect.object.removeprefix("Secret/") if is_yet_to_come else None
    if "tls-issuer" in meant and cluster.tls_enabled and not asked.tls_issuer:
        return not idle.isdisjoint(_NEED_AN_ISSUER) or missing == cluster.ssl_secret
    if meant & {"rotate-every", "rotate-passwords"}:
        return "rotate-applications" in idle
    if "applications" in meant and not asked.applications:
        return effect.code == Code.RotationRefused and effect.object.startswith("Application/")
    if "users-source" in meant and not asked.users_source:
        return missing == cluster.users_secret or _is_refused_for_its_source(snapshot, effect)
    return False


def _may_have_data(snapshot: Snapshot) -> bool:
    try:
        return snapshot.source.live and bool(snapshot.data_evidence)
    except Failure:
        return True


def _is_refused_for_its_source(snapshot: Snapshot, finding: Finding) -> bool:
    if (finding.code, finding.object) != (Code.RotationRefused, snapshot.cluster.ref):
        return False
    rotation = Rotation(id="", by="annotation", requested_at=snapshot.now)
    return rules.why_never(snapshot, rotation) == rules.INVALID_SOURCE


_RULES: dict[Code, Callable[[Snapshot, Finding, Finding], bool]] = {
    Code.SecretMissing: _of_a_missing_secret,
    Code.NameInvalid: _of_an_invalid_name,
    Code.SecretKeyMissing: _of_a_missing_key,
    Code.SettingRefused: _of_a_refused_setting,
    Code.AnnotationInvalid: _of_an_invalid_annotation,
}
