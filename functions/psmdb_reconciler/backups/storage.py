"""The storages' keys: whether their values are sound, and giving the agents' own copies in MongoDB the same."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from ..model.actions import Nudge
from ..model.backup_agents import AgentRecords, ReadAgents, agents_request
from ..model.checks import CallAt, Outcomes, Probe
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, Status, awaited, blocked, invalid_value, is_plain_fix, pending, warning
from ..model.proofs import Result, Verdict, basis_of, untried
from ..model.redaction import quote
from ..model.snapshot import Snapshot
from ..model.writes import PatchCluster, Write, annotate
from ..psmdb.cluster import Cluster
from ..psmdb.objects import Obj, mapping, text
from ..psmdb.pods import BACKUP_AGENT
from ..psmdb.references import storage_references
from ..psmdb.secret import Secret, revision, text_fault
from ..psmdb.storage import RESYNC, RESYNCING, SSE_CUSTOMER_KEY, Storage, copied_keys, place_of, storages
from ..psmdb.versions import Feature

CHECK_ID = "storage_credential_stale"
# Some operators do pass a changed key on, in their next pass.
_OPERATORS_TURN = timedelta(seconds=30)
# An agent tries its storage once a minute, and until then repeats its last result.
_AGENTS_TURN = timedelta(seconds=75)
_LOOK_AGAIN = timedelta(seconds=10)
_SESSION_TOKEN = "AWS_SESSION_TOKEN"
_FILES = ("GCS_PRIVATE_KEY", "OCI_PRIVATE_KEY")


class _StorageNudge(Nudge):
    def is_granted(self, snapshot: Snapshot) -> bool:
        return snapshot.settings.refresh_storage_credentials and snapshot.mode == "auto"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        cluster = snapshot.cluster
        if busy := snapshot.running_restore or snapshot.running_backup:
            yield self.deferred(f"{busy} has not finished")
        if cluster.paused or cluster.unmanaged:
            yield self.deferred(f"{cluster.name} is {'paused' if cluster.paused else 'unmanaged'}")


class ReloadStorage(_StorageNudge):
    kind = "reload"
    # A pass of the operator that is under way writes the old hash back.
    pause, tries = timedelta(seconds=8), 8

    def describe(self) -> str:
        return "clear status.backupConfigHash, so that the operator configures the backup agents again"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        cluster, path = snapshot.cluster, "/status/backupConfigHash"
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": cluster.uid},
            {"op": "test", "path": path, "value": text(cluster.obj, "status", "backupConfigHash")},
            {"op": "remove", "path": path},
        ]
        return PatchCluster(patch, "status"), self.announced()


class ResyncBackups(_StorageNudge):
    kind = "resync"

    def describe(self) -> str:
        return f"annotate the cluster {RESYNC}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        if not snapshot.cluster.ready:
            yield self.deferred("the cluster is not ready")
        if is_resyncing(snapshot.cluster):
            yield self.deferred("a resync is under way")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return annotate(snapshot.cluster, {RESYNC: "true"}), self.announced()


def is_resyncing(cluster: Cluster) -> bool:
    return bool(cluster.annotations.get(RESYNC) or cluster.annotations.get(RESYNCING))


_Pair = tuple[Storage, Secret]


def storage_value_invalid(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    for storage in storages(cluster):
        field = storage.field
        yield from value_faults(snapshot, storage)
        secret = snapshot.secret(storage.secret) if storage.provider in ("s3", "minio") else None
        if secret and secret.data.get(_SESSION_TOKEN):
            message = f"The operator drops {_SESSION_TOKEN}, so the temporary key in {secret.ref} is refused."
            advice = "Use a lasting key, or the pods' IAM role."
            yield warning(Code.StorageSettingIgnored, secret.ref, message, advice).at_keys(_SESSION_TOKEN)
        encrypts = text(storage.encryption, "sseAlgorithm") or text(storage.encryption, "sseCustomerAlgorithm")
        if encrypts and not storage.secret:
            message = f"The operator ignores serverSideEncryption in {field}, since it has no credentialsSecret."
            advice = "Name one, or encrypt the bucket itself."
            yield warning(Code.StorageSettingIgnored, cluster.ref, message, advice).at(f"{field}.serverSideEncryption")
        if storage.sse_keys and not text(cluster.spec, "secrets", "sse"):
            message = f"{field} needs {' and '.join(storage.sse_keys)}, but secrets.sse names no Secret."
            advice = "Name a Secret with that key in secrets.sse."
            yield blocked(Code.SecretMissing, cluster.ref, message, advice).at(field)


def value_faults(snapshot: Snapshot, storage: Storage) -> Iterator[Finding]:
    for reference in storage_references(snapshot.cluster, storage, snapshot.versions):
        if (secret := snapshot.secret(reference.name)) is None:
            continue
        for key in sorted({key for keys in reference.key_sets for key in keys} & secret.readable.keys()):
            value = secret.data[key]
            is_file = key in _FILES or reference.field.endswith("caBundle")
            # A file is judged only for being empty.
            if not (is_file and value) and (fault := text_fault(value)):
                yield invalid_value(secret.ref, key, fault)


def storage_credential_stale(snapshot: Snapshot) -> Outcomes:
    secrets = _secrets(snapshot)
    present = [(storage, secret) for storage, secret in secrets if secret]
    if len(present) < len(secrets) or (request := agents_request(snapshot)) is None:
        yield untried("the agents' storage keys were not compared")
        return
    # A fault is looked at again in each pass, since its cure shows only in MongoDB.
    earlier = snapshot.recorded_proof(CHECK_ID)
    always = bool(earlier and earlier.verdict != Verdict.PASSED)
    proves, poll = "the agents hold the storage keys", not snapshot.cluster.ready
    yield Probe(_basis(snapshot), lambda: _ask_agents(snapshot, request, present), proves, poll=poll, always=always)


def agents_keep_a_copy(snapshot: Snapshot) -> bool:
    """Before crVersion 1.20 the operator writes the key anew for each backup."""
    cluster = snapshot.cluster
    configured = cluster.enabled("backup") and snapshot.versions.has(Feature.STANDING_BACKUP_CONFIG)
    return configured and not cluster.unmanaged and any(storage.secret for storage in storages(cluster))


def sse_secret(snapshot: Snapshot) -> Secret | None:
    return snapshot.secret(text(snapshot.cluster.spec, "secrets", "sse"))


def proven_at(snapshot: Snapshot) -> datetime | None:
    """When the function last saw that the agents and their backups hold the keys that the Secrets have now."""
    proof = snapshot.recorded_proof(CHECK_ID)
    return proof.at if proof and proof.verdict == Verdict.PASSED and proof.basis == _basis(snapshot) else None


def copies_are_current(snapshot: Snapshot, storage: Storage, secret: Secret) -> bool | None:
    """None where nobody has looked."""
    records = snapshot.answers.get(request) if (request := agents_request(snapshot)) else None
    if records is None or isinstance(records, Unreachable):
        # The agents are not asked during a restore.
        proof = snapshot.recorded_proof(CHECK_ID)
        last_passed = proof.last_passed if proof and proof.verdict == Verdict.UNTRIED else None
        passed_since_written = last_passed and secret.written_at and last_passed > secret.written_at
        return True if proven_at(snapshot) or passed_since_written else None
    copies = _copies(records, storage)
    return not any(_differs(store, secret) for store in copies) if copies else None


def awaits_the_agents(finding: Finding) -> bool:
    """Whether fix can give the older backups the key, but only after a wait."""
    is_waiting = finding.code == Code.StorageCredentialStale and finding.status == Status.WAITING
    return is_waiting and is_plain_fix(finding.command)


def _secrets(snapshot: Snapshot) -> list[tuple[Storage, Secret | None]]:
    return [(storage, snapshot.secret(storage.secret)) for storage in storages(snapshot.cluster) if storage.secret]


def _basis(snapshot: Snapshot) -> str:
    cluster, secrets = snapshot.cluster, (secret for _, secret in _secrets(snapshot))
    sse = sse_secret(snapshot)
    return f"{cluster.generation} {cluster.state} {basis_of(snapshot.internal, *secrets, sse)}"[:1000]


def _ask_agents(snapshot: Snapshot, request: ReadAgents, secrets: list[_Pair]) -> Outcomes:
    if isinstance(records := snapshot.answers.need(request), Unreachable):
        # internal-sync reports a replica set that does not answer, and a login that fails.
        yield Result(Verdict.UNREACHED, f"the agents' storage keys were not compared: {records}")
        return
    in_agents, in_backups = [], []
    for storage, secret in secrets:
        held, *older = _copies(records, storage) or [{}]
        if not copied_keys(text(held, "type"), secret.data):
            yield untried(f"the agents' key for storage {storage.name} was not compared")
        elif _differs(held, secret):
            in_agents.append((storage, secret))
        elif _has_another_customer_key(snapshot, storage, [held]):
            message = f"The backup agents encrypt with another {SSE_CUSTOMER_KEY} than {storage.field} has now."
            advice = "Put the old one back: backups need it, and MongoDB may have its last copy."
            advice += " See docs/reference/backups.md."
            yield blocked(Code.StorageCredentialStale, snapshot.cluster.ref, message, advice)
        elif any(_differs(store, secret) for store in older):
            in_backups.append((storage, secret))
    failing = next((agent for agent in records.agents if agent.storage_error), None)
    if in_agents:
        yield from _stale_in_agents(snapshot, records, in_agents[0])
    elif failing and "" in records.storages:
        message = f"A backup agent cannot use the main storage: {quote(snapshot, failing.storage_error)}"
        advice = "Correct the key or the storage's settings. The agents' logs have the whole error:"
        members = f"-lapp.kubernetes.io/instance={snapshot.cluster.name},app.kubernetes.io/component=mongod"
        logs = snapshot.command("kubectl", "logs", members, "-c", BACKUP_AGENT, "-n", snapshot.cluster.namespace)
        yield awaited(Code.StorageUnusable, snapshot.cluster.ref, message, advice, logs)
    elif in_backups:
        yield from _stale_in_backups(snapshot, records, in_backups[0])


def _stale_in_agents(snapshot: Snapshot, records: AgentRecords, stale: _Pair) -> Outcomes:
    storage, secret = stale
    message = f"The backup agents hold another key for storage {storage.name} than Secret {secret.name} does."
    just_written = secret.written_at and timedelta(0) <= snapshot.now - secret.written_at < _OPERATORS_TURN
    if just_written and not snapshot.caller.repairs:
        yield pending(Code.StorageCredentialStale, secret.ref, message, "Wait.")
        yield CallAt(snapshot.now + _LOOK_AGAIN)
    elif not text(snapshot.cluster.obj, "status", "backupConfigHash"):
        advice = "The operator is about to write it. If this stays, read its log."
        yield awaited(Code.StorageCredentialStale, secret.ref, message, advice)
        yield CallAt(snapshot.now + _LOOK_AGAIN)
    else:
        reason = "the agents hold an old storage key; older backups are then resynced"
        cure = ReloadStorage(_rests_on(snapshot), reason=reason)
        yield from _with_cure(snapshot, records, cure, ref=secret.ref, message=message)


def _stale_in_backups(snapshot: Snapshot, records: AgentRecords, stale: _Pair) -> Outcomes:
    storage, secret = stale
    message = f"Older backups on storage {storage.name} would be restored with a key that is not in {secret.ref}."
    # A resync that fails leaves an annotation behind, which holds every restore.
    if is_resyncing(snapshot.cluster) or not _agents_have_tried(records):
        advice = "The agents are trying the new key, or a resync is under way. Then:"
        yield awaited(Code.StorageCredentialStale, secret.ref, message, advice, snapshot.our_command("fix"))
        yield CallAt(snapshot.now + _LOOK_AGAIN)
    else:
        cure = ResyncBackups(_rests_on(snapshot), reason="older backups name an old storage key")
        yield from _with_cure(snapshot, records, cure, ref=secret.ref, message=message)


def _agents_have_tried(records: AgentRecords) -> bool:
    return bool(records.agents and records.configured_at and records.now - records.configured_at > _AGENTS_TURN)


def _rests_on(snapshot: Snapshot) -> tuple[tuple[str, str], ...]:
    return tuple(sorted({(secret.name, revision(secret)) for _, secret in _secrets(snapshot) if secret}))


def _with_cure(snapshot: Snapshot, records: AgentRecords, cure: Nudge, *, ref: str, message: str) -> Outcomes:
    if advice := _before_the_cure(snapshot, records):
        yield blocked(Code.StorageCredentialStale, ref, message, advice)
        return
    yield blocked(Code.StorageCredentialStale, ref, message, command=snapshot.our_command("fix"))
    if snapshot.caller.repairs or cure.is_granted(snapshot):
        yield from (cure, CallAt(snapshot.now + _LOOK_AGAIN))


def _before_the_cure(snapshot: Snapshot, records: AgentRecords) -> str:
    """What a person must do first, or "". The operator writes all storages at once, so a fault in any counts."""
    with_keys = [storage for storage, _ in _secrets(snapshot)]
    if any(any(value_faults(snapshot, storage)) for storage in with_keys):
        return "Correct the invalid value first."
    # MongoDB may have the last copy of an SSE key, which the cure would overwrite.
    for storage in with_keys:
        if _has_another_customer_key(snapshot, storage, _copies(records, storage)):
            differs = f"The {SSE_CUSTOMER_KEY} of {storage.name} differs too"
            return f"{differs}, and older backups need the old. Put it back first."
    return ""


def _copies(records: AgentRecords, storage: Storage) -> list[Obj]:
    """The agents' own first, then their backups'."""
    held = records.storages.get("" if storage.main else storage.name, {})
    if place_of(mapping(held, text(held, "type"))) != storage.place:
        return []
    return [held, *(store for store in records.backup_stores if _address(store) == _address(held))]


def _address(store: Obj) -> tuple[str, ...]:
    """Two servers, or two accounts, may each have a bucket of one name."""
    settings = mapping(store, provider := text(store, "type"))
    return provider, *place_of(settings), *(text(settings, key) for key in ("endpointUrl", "endpoint", "account"))


def _differs(store: Obj, secret: Secret) -> bool:
    provider = text(store, "type")
    held = {key: text(store, provider, *path) for key, path in copied_keys(provider, secret.data).items()}
    return any(value.encode(errors="replace") != secret.data.get(key, b"") for key, value in held.items())


def _has_another_customer_key(snapshot: Snapshot, storage: Storage, stores: list[Obj]) -> bool:
    sse = sse_secret(snapshot)
    supplied = sse.data.get(SSE_CUSTOMER_KEY, b"").decode(errors="replace") if sse else ""
    held = {text(store, "s3", "serverSideEncryption", "sseCustomerKey") for store in stores}
    return bool(held - {"", text(storage.encryption, "sseCustomerKey") or supplied})
