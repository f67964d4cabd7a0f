"""What the operator refuses, skips or fails on in a spec and its Vault and LDAP Secrets, and what we cannot inspect."""

import re

from ..model.annotations import is_known
from ..model.checks import Outcomes
from ..model.findings import Code, blocked, info, invalid_value, listed, unknown, warning
from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX, Obj, dig, is_name, items, mapping, text
from ..psmdb.references import references
from ..psmdb.secret import data_of, text_fault
from ..psmdb.unknown_fields import unknown_fields
from ..psmdb.versions import NEWEST, OLDEST, Feature, show_version
from . import shape
from .fields import spec_of

_LATER_FIELDS = {
    "users": Feature.CUSTOM_USERS,
    "roles": Feature.CUSTOM_ROLES,
    "secrets.keyFile": Feature.NAMED_KEYFILE,
    "logcollector.enabled": Feature.LOG_COLLECTOR,
    "vault": Feature.VAULT_USERS,
    "storageScaling": Feature.STORAGE_SCALING,
    "tls.certManagementPolicy": Feature.KEPT_CA,
    "pmm.authenticationMechanism": Feature.PMM_MECHANISM,
}
_MOST_UNKNOWN = 5
_ANNOTATION_NAME = re.compile(r"[A-Za-z0-9][-\w.]{0,62}", re.ASCII)
_SECRET_KEY = re.compile(r"[-\w.]{1,253}", re.ASCII)


def field_too_new(snapshot: Snapshot) -> Outcomes:
    """For manifests only, since a field that is stored is one that the operator's CRD knows."""
    cluster, versions = snapshot.cluster, snapshot.versions
    has_hidden_members = any("hidden" in shard.extra_members for shard in cluster.replica_sets)
    if has_hidden_members and not versions.has(Feature.HIDDEN_MEMBERS):
        message = f"Hidden members have no effect with {versions.describe_binary()}; they came with 1.21."
        yield warning(Code.SettingIgnored, cluster.ref, message, "Upgrade, or remove them.").at("replsets.hidden")
    for field, feature in _LATER_FIELDS.items():
        if dig(cluster.spec, *field.split(".")) not in (None, False, "", [], {}, "auto") and not versions.has(feature):
            switch, first, _ = feature.value
            what = versions.describe_binary() if switch == "binary" else f"crVersion {show_version(versions.cr)}"
            message = f"spec.{field} has no effect with {what}; it came with {show_version(first)}."
            yield warning(Code.SettingIgnored, cluster.ref, message, "Upgrade, or remove the field.").at(field)


def spec_not_understood(snapshot: Snapshot) -> Outcomes:
    for field in unknown_fields(snapshot.cluster)[:_MOST_UNKNOWN]:
        what = "may add members" if field.adds_members else "may name a Secret"
        message = f"This release does not know {field.name}, which {what}."
        advice = "Correct the field's name, or upgrade psmdb-reconciler. To accept the gap, ignore this finding."
        path = field.name.removeprefix("spec.")
        yield unknown(Code.SpecNotUnderstood, snapshot.cluster.ref, message, advice).at(path)


def vault_setting_refused(snapshot: Snapshot) -> Outcomes:
    spec = snapshot.cluster.spec
    if text(spec, "vault", "endpointURL").startswith("https://") and not text(spec, "vault", "tlsSecret"):
        message = "The operator refuses an https vault.endpointURL without vault.tlsSecret."
        advice = "Name a Secret with Vault's ca.crt there."
        yield blocked(Code.SettingRefused, snapshot.cluster.ref, message, advice).at("vault.endpointURL")


def setting_not_inspected(snapshot: Snapshot) -> Outcomes:
    ours = {key: value for key, value in snapshot.cluster.annotations.items() if key.startswith(PREFIX)}
    fields = [field.path for field in shape.unresolved(spec_of(snapshot))]
    fields += [key for key, value in ours.items() if snapshot.unresolved(value)]
    if fields:
        message = f"A variable or a placeholder keeps {listed(fields)} from being inspected."
        advice = "Pipe the final manifests to doctor -f -."
        yield info(Code.SecretNotInspected, snapshot.cluster.ref, message, advice).at(*fields)


def annotation_invalid(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    for key, fault in snapshot.asked.faults.items():
        if not (is_known(key) and snapshot.unresolved(cluster.annotation(key))):
            message, advice = f"{PREFIX}{key} {fault}.", "Correct or remove the annotation."
            yield blocked(Code.AnnotationInvalid, cluster.ref, message, advice).at_keys(PREFIX + key)


def replica_set_name_invalid(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    for index, shard in enumerate(cluster.shards):
        name = f"{cluster.name}-{shard.name}"
        if ("." in name or not is_name(name)) and not snapshot.unresolved(name):
            message = f"Kubernetes would not accept the names of the cluster and replsets[{index}] as a Service's."
            advice = "Use lower-case letters, digits and - only."
            yield blocked(Code.NameInvalid, cluster.ref, message, advice).at("replsets.name")


def operator_version_untested(snapshot: Snapshot) -> Outcomes:
    binary = snapshot.versions.binary
    if not OLDEST <= binary <= NEWEST:
        nearest = show_version(NEWEST if binary > NEWEST else OLDEST)
        message = f"This is {snapshot.versions.describe_binary()}, which is treated as {nearest}, the nearest known."
        advice = "Upgrade the older of the two programs."
        yield info(Code.OperatorVersionUntested, snapshot.cluster.ref, message, advice)


def custom_user_unusable(snapshot: Snapshot) -> Outcomes:
    """No name is repeated, since a reserved one is a value of the users Secret."""
    ref, seen, reserved = snapshot.cluster.ref, set(), _reserved_names(snapshot)
    for index, user in enumerate(items(snapshot.cluster.spec, "users")):
        name, skips = text(user, "name"), f"The operator skips users[{index}]"
        if name.encode(errors="replace") in reserved:
            yield warning(Code.SettingIgnored, ref, f"{skips}, which has a system user's name.", "Rename it.")
        elif name in seen and snapshot.versions.has(Feature.UNIQUE_USERS):
            message = f"{skips}: an earlier user has its name, and a different db does not count."
            yield warning(Code.SettingIgnored, ref, message, "Rename it, or give the first one both sets of roles.")
        elif not user.get("roles") and snapshot.versions.has(Feature.CUSTOM_ROLES):
            yield warning(Code.SettingIgnored, ref, f"{skips}, which has no role.", "Give it a role.")
        elif text(user, "db") != "$external" and not snapshot.unresolved(name):
            yield from _name_faults(snapshot, f"users[{index}]", user)
        seen.add(name)


def _reserved_names(snapshot: Snapshot) -> set[bytes]:
    data = data_of(snapshot.users)
    defaults = {user.user_key: user.default_name.encode() for user in snapshot.system_users}
    return {value for key, value in {**defaults, **data}.items() if "_USER" in key and value}


def _name_faults(snapshot: Snapshot, field: str, user: Obj) -> Outcomes:
    cluster, versions, name = snapshot.cluster, snapshot.versions, text(user, "name")
    if not mapping(user, "passwordSecretRef") and not _SECRET_KEY.fullmatch(name):
        message = f"The operator keeps the password of {field} under its name, which no key of a Secret can have."
        yield blocked(Code.CustomUserNameInvalid, cluster.ref, message, "Give it a passwordSecretRef, or rename it.")
    # A variable in the cluster's name stands for one character at least.
    prefix = "x" if snapshot.unresolved(cluster.name) else cluster.name
    annotation = f"{prefix}-{name}-hash" if versions.has(Feature.CUSTOM_ROLES) else f"{name}-hash"
    if not versions.has(Feature.HASHED_USER_NOTES) and not _ANNOTATION_NAME.fullmatch(annotation):
        room = 63 - len(annotation) + len(name)
        message = f"The operator builds an annotation's key from the name of {field}, and the API server refuses it."
        advice = f"Use at most {room} letters, digits, -, _ and . in the name, or raise crVersion to 1.23."
        yield blocked(Code.CustomUserNameInvalid, cluster.ref, message, advice)


def _bundle_fault(value: bytes) -> str:
    return "" if b"CERTIFICATE-----" in value else "is not a PEM certificate"


_FAULTS = {
    "vault.syncUsers.tokenSecret": ("token", text_fault),
    "vault.tlsSecret": ("ca.crt", _bundle_fault),
    "secrets.ldapSecret": ("ca.crt", _bundle_fault),
    # mongod reads this one from a file, which may end in a newline.
    "secrets.vault": ("token", lambda value: text_fault(value.strip())),
}


def other_value_invalid(snapshot: Snapshot) -> Outcomes:
    for reference in references(snapshot.cluster, snapshot.versions):
        if reference.field in _FAULTS and (secret := snapshot.secret(reference.name)):
            key, fault_of = _FAULTS[reference.field]
            if key in secret.readable and (fault := fault_of(secret.data[key])):
                yield invalid_value(secret.ref, key, fault, "Correct it at its source.")
