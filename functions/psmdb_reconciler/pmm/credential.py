"""Whether a Secret's PMM keys suit this cluster's operator and client image."""

import re

from ..model.findings import Code, Finding, blocked
from ..model.snapshot import Snapshot
from ..psmdb.objects import text
from ..psmdb.pmm import API_KEY, PASSWORD, PMM2_KEYS, TOKEN, USER, credential_fault, selected_keys
from ..psmdb.secret import Data, Secret
from ..psmdb.versions import Feature, image_tag


def _client_major(snapshot: Snapshot) -> int | None:
    match = re.match(r"v?([23])(\.|-|$)", image_tag(text(snapshot.cluster.spec, "pmm", "image")))
    return int(match[1]) if match else None


def chosen_keys(snapshot: Snapshot, data: Data) -> tuple[str, ...]:
    return selected_keys(data, pmm3_supported=snapshot.versions.has(Feature.PMM3))


def expected_key(snapshot: Snapshot) -> str:
    return TOKEN if snapshot.versions.has(Feature.PMM3) and _client_major(snapshot) != 2 else API_KEY


def suitable_entries(snapshot: Snapshot, data: Data) -> dict[str, bytes]:
    """The keys of one PMM version only: a token beside PMM2 keys would switch the sidecar to PMM3."""
    if expected_key(snapshot) == TOKEN and TOKEN in data:
        return {TOKEN: data[TOKEN]}
    if _client_major(snapshot) == 3:
        return {}
    return {key: data[key] for key in PMM2_KEYS if key in data}


def malformed(secret: Secret, entries: Data) -> Finding | None:
    inspected = {key: value for key, value in entries.items() if key not in secret.uninspected}
    faults = [f"{key} {fault}" for key, value in inspected.items() if (fault := credential_fault(key, value))]
    if (USER in entries) != (PASSWORD in entries) and API_KEY not in entries and TOKEN not in entries:
        faults.append(f"{USER} and {PASSWORD} are not both set")
    if not faults:
        return None
    message = f"In Secret {secret.name}, {'; '.join(faults)}."
    advice = "Correct the value, or remove the key."
    return blocked(Code.PmmCredentialInvalid, secret.ref, message, advice).at_keys(*entries)


def mismatch(snapshot: Snapshot, secret_name: str, data: Data) -> Finding | None:
    major, keys, command = _client_major(snapshot), chosen_keys(snapshot, data), ""
    if not snapshot.versions.has(Feature.PMM3) and (major == 3 or (data.get(TOKEN) and not keys)):
        subject = "spec.pmm.image is a PMM3 client" if major == 3 else f"Secret {secret_name} holds a PMM3 token"
        message = f"{subject}, but {snapshot.versions.describe_binary()} knows only PMM2."
        advice = f"Upgrade the operator to 1.21 or later, or use a PMM2 client with {API_KEY}."
    elif major == 2 and keys == (TOKEN,):
        message = f"Secret {secret_name} holds a PMM3 token, but spec.pmm.image is a PMM2 client."
        advice = f"Use a PMM3 client image, or replace {TOKEN} with {API_KEY}."
    elif major == 3 and keys and keys != (TOKEN,):
        message = f"Secret {secret_name} holds a PMM2 credential, but spec.pmm.image is a PMM3 client."
        advice, command = f"Add {TOKEN}, or mint one:", snapshot.our_command("fix", "--mint-pmm-token")
    else:
        return None
    return blocked(Code.PmmVersionMismatch, snapshot.cluster.ref, message, advice, command).at("pmm.image")
