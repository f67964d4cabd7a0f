"""What a function reports, with a command or a patch for Git. report/explanations.yaml explains each code."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, StrEnum
from typing import NamedTuple

import yaml

from ..psmdb.objects import PREFIX, Obj
from ..suppliers.supplier import Supplier

SEE_THE_STEPS = "This gives the steps to take:"
_CORRECT_IT = "Correct the value at its source; it is never trimmed for you."
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Status(StrEnum):
    """From best to worst."""

    READY = "Ready"
    UNVERIFIED = "Unverified"
    """No fault was found, but a proof is lacking. Only a whole live cluster has this status, and no function."""
    WAITING = "Waiting"
    UNKNOWN = "Unknown"
    BLOCKED = "Blocked"


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Link(StrEnum):
    """The parts of a cluster that are proven one by one, in the order in which doctor draws them."""

    SUPPLIER = "supplier"
    USERS = "users Secret"
    INTERNAL = "internal Secret"
    MONGODB = "MongoDB"
    PMM = "PMM"
    TLS = "TLS"
    KEY = "encryption key"
    KEYFILE = "keyfile"
    CUSTOM_USERS = "custom users"
    APPLICATIONS = "applications"
    SIDECARS = "sidecars"
    BACKUPS = "backups"
    BUCKET = "bucket"
    KIT = "recovery kit"
    RESTORE = "restore"
    OTHER_SECRETS = "other Secrets"
    OPERATOR = "operator"


class Code(Enum):
    """Each member's name is the stable code; its value says why it matters."""

    SecretMissing = "What needs this Secret does not work until it exists."
    SecretKeyMissing = "The operator fills a missing users key with a random value, and fails on any other."
    SecretValueInvalid = "The operator uses the value byte for byte, so start-up, logins or backups fail."
    SecretNotInspected = "A fault in these values would show only after the apply."
    DuplicateUsername = "System users that share a name overwrite each other's roles."
    NameInvalid = "No object can have this name, so the operator fails when it uses it."
    CustomUserNameInvalid = "The operator fails on this user in each pass, and never keeps it as you declared it."
    SettingRefused = "Until it is corrected, no pod starts or no change is applied."
    SpecNotUnderstood = "Members or Secrets that this part of the spec adds were not checked."
    SettingIgnored = "The cluster does not run as its spec reads, and its status does not say so."
    UsersSecretIsInternal = "The operator cannot rotate from its own record, and an edit to that record locks it out."
    UnusedUsersSecret = "The values that you supplied are not the ones in use."
    SharedUsersSecret = "The clusters share passwords, and a change rotates them all."
    GeneratedByOperator = "The passwords are random, and a backup restored elsewhere needs them."
    SecretDeletedWithCluster = (
        "Backups still need these values, and the operator may recreate the Secret with random ones."
    )
    ImmutableUsersSecret = (
        "The internal copy inherits this, so a rotation cannot be recorded and locks the operator out."
    )
    SecretOwnedElsewhere = "Its owner would undo a write by anyone else."
    SecretSyncFailed = "The Secret will not arrive, or change, until its supplier succeeds."
    GenerationRefused = "Random values would not open data that already exists."
    StoreNotAllowed = "An annotation must not reach another team's secrets."
    StoreUnavailable = "The users Secret stays as it is until the store answers."
    StoreValueInvalid = "Writing these values could lock the operator out, so nothing was written."
    WriteDeferred = "Until a rotation ends, the users Secret may hold the only copy of a live password."
    NamespaceNotGated = "If such a Secret is ever absent, the operator generates one at once, and pods start with that."
    GateNotInstalled = "Only the gate can stop the operator from generating passwords."
    GateOutdated = "An earlier release's gate refuses Secrets that the operator must make, and so halts it."
    GateUnsupported = "Without the gate, only the order of your applies keeps random passwords out."
    GateMissesOperator = "The gate holds nothing for an account that it does not match."
    GateBlocksVault = "The operator must create this Secret itself, from Vault's values."
    OperatorVersionUntested = "This version may behave in ways that these checks do not know."
    AnnotationInvalid = "What the annotation asks for is not being done."
    RotationPending = "MongoDB accepts the old values until the operator has rotated them."
    UsernameTaken = "The operator cannot give a user a name that another one has, so every try fails halfway."
    RotationStalled = "The operator and the sidecars keep the old values, while applications may already use the new."
    RotationDeferred = "New passwords at this moment could cut off a backup, a roll or the operator."
    RotationQueued = "Few clusters rotate at once, and the canaries first, so that a fault reaches few."
    RotationInProgress = "Until it is proven, it is not known that every login and sidecar works."
    RotationNeedsSupplier = "Its supplier would undo new passwords from anyone else."
    RotationRefused = "The passwords stay as they are, and clusters of lower priority wait."
    RotationFailed = "Logins may be broken, and the same could happen to the next cluster."
    RotationReverted = "The passwords that the rotation replaced are in use again."
    RotationsHalted = "Whatever failed there could fail here too."
    RotationOverdue = "The passwords are older than you asked for."
    RotationBreaksConsumer = "A new password ends no open connection, so they fail later, when they next connect."
    StoreBehind = "Whoever reads the store's current version gets passwords that no longer work."
    StaleInternalSecret = "The database would be created with the old values."
    InternalSecretDrift = "Pods read the internal Secret, and the operator refreshes it only when the cluster is ready."
    RestoreRunning = "A restore replaces the users, so logins are neither tried nor repaired until it ends."
    LoginRejected = "Whoever uses this login is locked out: the operator, a sidecar or an application."
    LoginUnverified = "Equal Secrets do not prove that a login works."
    ConsumerStale = "Its open connections go on working, and its next one fails."
    ConsumerLagging = "The user's password is replaced only once nobody holds or uses it."
    CaChanged = "A client that trusts only the old CA cannot connect."
    ApplicationInvalid = "Its Secret is not kept up to date, and its password is not rotated."
    BindingOutdated = "The application's Secret lacks something that it needs to connect."
    PmmCredentialMissing = "Without a credential the operator adds no pmm-client sidecar."
    PmmCredentialInOtherSecret = 'The operator logs "out of sync", but it never reads that Secret.'
    PmmCredentialPending = "The sidecar reads its credential from the internal Secret."
    PmmCredentialInvalid = "PMM refuses it, and an empty value also aborts every password rotation."
    PmmVersionMismatch = "The sidecar would get the other PMM version's settings, and exit."
    PmmCredentialRejected = "The sidecar cannot register, so nothing is monitored."
    PmmMechanismDisabled = "The sidecar cannot log in to MongoDB, so the database is not monitored."
    PmmLoginUnquoted = "The sidecar stays up, but adds no service, so no metrics of the database arrive."
    PmmUnverified = "The credential may or may not work."
    CertManagerOwnerConflict = "Every pass of the operator fails there, so no pod ever starts."
    SharedTlsSecret = "Each cluster would replace the other's certificate, and both would restart without end."
    CertificateInvalid = "mongod will not start with it, or will refuse whoever shows it."
    PbmCertificateIsAMembers = "Whoever holds its key can log in as a member, with every right."
    CertificateNameMissing = "A client that verifies host names cannot connect under these."
    CertificateExpiring = "Connections that verify it will fail once it expires."
    CertificateExpired = "Connections that verify it fail."
    CertificateNotIssued = "The certificate that was asked for is not being provided."
    CaRotationInProgress = "Each stage restarts the pods, and the next waits for that."
    CaRotationHeld = "Clients that lack the new CA would be cut off, and so is everyone once the old CA expires."
    LeftoverCa = "Whoever holds that CA's key can log in as a member."
    CaFormattingDiffers = "The operator compares bytes, so it deletes the certificate again and again."
    LeftoverOldSecret = "The operator's next certificate change fails on it, or restarts the pods without end."
    UpgradeNeedsSecret = "From crVersion 1.24 the operator stops reconciling a cluster with backups that lacks it."
    NotFromMainSite = "Members at two sites refuse each other unless they share the CA and the keyfile."
    OtherSitesUnconfirmed = "Members at another site cannot be seen to roll, and the next stage could cut them off."
    EncryptionKeyLost = "Each mongod fails at its next start, and no other key opens the data or a physical backup."
    EncryptionKeyReplaced = "Each mongod fails at its next start: only the original key opens the data."
    EncryptionKeyUnproven = "If it is not the volumes' key, each mongod fails at its next start."
    EncryptionKeyUnprotected = "Data and physical backups are lost with the key."
    TeardownHeld = "The cluster stays in deletion until the operator may delete its key."
    KeyfileLost = "The operator makes another, with which a restarted member cannot join the others."
    KeyfileReplaced = "A restarted member cannot join the others."
    CertificateLost = "Pods cannot start without it, or the operator replaces it with one from a new CA."
    CertificateReplaced = "Clients that verify it fail, and members with the two CAs refuse each other."
    LeftoverSecrets = "A new cluster of that name would use these values, and not yours or new ones."
    StorageSettingIgnored = "Backups fail, or are not encrypted as you asked."
    StorageCredentialStale = "Once the old key is revoked, backups, restores and password rotations stop."
    StorageUnusable = "No backup succeeds, and from 1.22 the cluster is not ready, so no password is rotated."
    SidecarCredentialStale = "It cannot log in again, so that member is not backed up, or not monitored."
    BackupFailed = "Whatever was written since the last good backup has no copy."
    BackupStuck = "No other backup starts, and no password is rotated, until it ends."
    BackupOverdue = "More of the data has no copy than the schedule allows."
    NeverBackedUp = "If the volumes are lost, so is the data."
    BackupAgentMismatch = "The operator and the agents share records in MongoDB, so backups or restores may fail."
    BackupDamaged = "A restore of it fails, and may first drop the live data."
    BackupUnverified = "It is not known that this backup can be restored."
    SharedBackupPath = "Each cluster takes the other's backups and oplog for its own, and may restore or delete them."
    BackupNotRestorable = "The restore would fail, or never start."
    BackupNeedsAnotherKey = "The restored data could not be read."
    BackupPredatesPasswords = "A restore brings back the backup's users, which locks the operator out and stops mongod."
    CredentialsNotKept = "A physical backup's passwords and key cannot be had once they are replaced."
    CredentialsKept = "A restore brings back the passwords of its time, and needs the key of its time."
    KitStale = "If the Kubernetes cluster is lost, the bucket may lack the passwords and keys that its backups need."
    RestoreFailed = "The data is not what the restore was to make it."
    RestoreStuck = "The operator takes no backup, and nothing repairs a login, until it ends."
    RecoveryFailed = "After a restore of other passwords, the liveness probe ends mongod in about 90 seconds."
    OperatorError = "While its passes fail, the operator starts, repairs and rotates nothing."
    OperatorNotReady = "Until the cluster is ready, the operator rotates no password and takes no backup."
    OperatorNotRunning = "Nothing starts, repairs, rotates or backs up the cluster, and its status is out of date."
    ProofExpired = "The function has stopped checking this link, so nothing would notice a fault."
    NotRendered = "What it deploys was not checked."
    NotReported = "Nothing is known of the cluster's Secrets, logins or certificates."
    ReadFailed = "What could not be read could not be checked."
    WriteFailed = "The repair has not been made."
    WriteNotConverging = "Something undoes this write, or it does not cure its cause. Each one may restart pods."
    InternalError = "This check did not finish."


class Ignored(NamedTuple):
    """The user's reason, and the grade that the finding would have."""

    reason: str
    severity: Severity
    status: Status


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    status: Status
    object: str
    message: str
    advice: str = ""
    command: str = ""
    patch: str = ""
    link: Link | None = None
    check: str = ""
    refusal: bool = False
    """Whether it is a guard's reason against a write that the check asked for."""
    recorded_at: datetime | None = None
    """Set where it comes from a state annotation, and was not seen just now."""
    ignored: Ignored | None = None
    fields: tuple[tuple[str, ...], ...] = ()
    """Paths in the manifest, the likeliest first, by which `doctor -f` finds the line to edit."""

    def __post_init__(self) -> None:
        # Names and other programs' words stay within one line, so that none can pass for a line of ours.
        for name in ("object", "message", "advice", "command"):
            object.__setattr__(self, name, one_line(getattr(self, name)))

    def at(self, *fields: str) -> "Finding":
        """Each is a path such as tls.mode or users[0].name."""
        paths = (tuple(re.findall(r"[^.\[\]]+", field)) for field in fields)
        return replace(self, fields=(*self.fields, *filter(None, paths)))

    def at_keys(self, *keys: str) -> "Finding":
        """For keys of a Secret or of annotations, which may hold dots."""
        return replace(self, fields=(*self.fields, *((key,) for key in keys)))

    def with_next_step(self) -> "Finding":
        """Where its check gives no advice and no command, the next step is to read about its code."""
        if self.advice or self.command:
            return self
        return replace(self, advice=SEE_THE_STEPS, command=explain_command(self.code))

    @property
    def fix(self) -> str:
        advised = self.with_next_step()
        return "\n".join(filter(None, (advised.advice, advised.command)))


def explain_command(code: Code) -> str:
    return f"psmdb-reconciler explain {code.name}"


class Grade(NamedTuple):
    severity: Severity
    status: Status

    def __call__(
        self, code: Code, obj: str, message: str, advice: str = "", command: str = "", patch: str = ""
    ) -> Finding:
        return Finding(code, self.severity, self.status, obj, message, advice, command, patch)


blocked = Grade(Severity.ERROR, Status.BLOCKED)
# Broken now, but expected to resolve itself.
awaited = Grade(Severity.ERROR, Status.WAITING)
# Nothing is broken; a change is under way.
pending = Grade(Severity.INFO, Status.WAITING)
unknown = Grade(Severity.WARNING, Status.UNKNOWN)
warning = Grade(Severity.WARNING, Status.READY)
info = Grade(Severity.INFO, Status.READY)


def one_line(text: str) -> str:
    return text if text.isprintable() else _CONTROLS.sub("?", re.sub(r"[\t\r\n]+", " ", text))


def invalid_value(secret_ref: str, key: str, fault: str, advice: str = _CORRECT_IT) -> Finding:
    return blocked(Code.SecretValueInvalid, secret_ref, f"{key} {fault}.", advice).at_keys(key)


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Several checks may fail on one read, or meet one obstacle. The one that it hurts most stands."""
    first: dict[tuple[Code, str, str], Finding] = {}
    for finding in findings:
        key = finding.code, finding.object, finding.message
        first[key] = max(first.get(key, finding), finding, key=_weight)
    return list(first.values())


def _weight(finding: Finding) -> tuple[int, int]:
    """Of two failed reads, the one that leaves a link unchecked must stand, or the cluster would be Ready."""
    order = list(Status)
    return order.index(_status_of_the_whole(finding)), order.index(finding.status)


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=list(Status).index, default=Status.READY)


def cluster_status(findings: Iterable[Finding]) -> Status:
    return worst(_status_of_the_whole(finding) for finding in findings if not finding.ignored)


_NOT_READY_BESIDE = (Code.SecretSyncFailed, Code.BackupFailed, Code.BackupStuck, Code.BackupOverdue, Code.RestoreFailed)


def _status_of_the_whole(finding: Finding) -> Status:
    """A function is Ready beside a failed backup, a failing supplier, an unread link or a client in doubt.

    The whole is not.
    """
    if finding.code in _NOT_READY_BESIDE:
        return worst((finding.status, Status.WAITING))
    is_a_doubt = finding.code in (Code.ConsumerStale, Code.CaChanged) and finding.severity == Severity.WARNING
    if is_a_doubt or (finding.code == Code.ReadFailed and finding.link):
        return worst((finding.status, Status.UNVERIFIED))
    return finding.status


def most_severe_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -list(Severity).index(finding.severity))


class Command(str):
    pass


class OurCommand(Command):
    """A command of ours, on the finding's own cluster."""

    verb: str
    arguments: tuple[str, ...]


class Annotate(Command):
    """It sets one of our annotations on the cluster, or with no value removes it."""

    key: str
    value: str | None


def is_plain_fix(command: str) -> bool:
    return isinstance(command, OurCommand) and command.verb == "fix" and not command.arguments


def yaml_patch(target: str, body: Obj) -> str:
    return f"# {one_line(target)}\n{yaml.safe_dump(body, sort_keys=False)}"


def annotation_patch(cluster_ref: str, key: str, value: str) -> str:
    return yaml_patch(cluster_ref, {"metadata": {"annotations": {PREFIX + key: value}}})


def supplier_patch(supplier: Supplier | None, keys: Iterable[str]) -> str:
    """How to have a supplier deliver these keys too."""
    spec = supplier.spec_adding(list(keys)) if supplier else {}
    return yaml_patch(f"add to {supplier.ref}", {"spec": spec}) if supplier and spec else ""
