"""Why a kit that is sealed now might not bring its cluster back."""

from collections.abc import Iterator

from ..engine.prober import Prober
from ..keys.standing import KeyState, standing_of
from ..kits.contents import absent_secrets, secret_names
from ..model.errors import GiveUp
from ..model.findings import Code, Finding, Link, Severity, listed
from ..model.operator_state import operator_cannot_log_in
from ..model.snapshot import Snapshot
from .diagnose import diagnose

# Each has a sentence of its own below.
_SAID_OTHERWISE = (Code.SecretMissing, Code.EncryptionKeyLost, Code.EncryptionKeyReplaced, Code.LoginRejected)


def gaps_in_kit(snapshot: Snapshot, prober: Prober) -> Iterator[str]:
    findings = [finding for _, finding in diagnose(snapshot, prober).findings]
    if absent := absent_secrets(snapshot):
        yield f"The kit lacks Secret {listed(absent)}, which the cluster names and which does not exist."
    if operator_cannot_log_in(snapshot.cluster) or any(finding.code == Code.LoginRejected for finding in findings):
        yield (
            "MongoDB rejects a system user's login, so the kit may lack the passwords that work. Follow what"
            " doctor --login says, and seal again."
        )
    yield from _doubts_about_the_key(snapshot)
    if faults := _faults_in_secrets(snapshot, findings):
        yield f"The kit holds Secrets as they are, and doctor reports {listed(faults)}. Mend that, and seal again."


def _faults_in_secrets(snapshot: Snapshot, findings: list[Finding]) -> list[str]:
    sealed = {f"Secret/{name}" for name in secret_names(snapshot)}
    errors = [finding for finding in findings if finding.severity == Severity.ERROR and finding.object in sealed]
    # A cluster comes back without its monitoring.
    serious = [finding for finding in errors if finding.link != Link.PMM and finding.code not in _SAID_OTHERWISE]
    return sorted({f"{finding.code.name} on {finding.object}" for finding in serious})


def _doubts_about_the_key(snapshot: Snapshot) -> Iterator[str]:
    key_secret = snapshot.cluster.encryption_key_secret
    try:
        key_state = standing_of(snapshot).state
    except GiveUp as error:
        yield f"It was not checked that Secret {key_secret} holds the key of the cluster's volumes: {error}."
        return
    if key_state in (KeyState.LOST, KeyState.REPLACED):
        yield (
            f"Secret {key_secret} does not hold the key of the cluster's volumes, so do not rely on this kit for it."
            " Put the key back as doctor says, and seal again."
        )
    if key_state == KeyState.UNPROVEN:
        yield (
            f"The key in Secret {key_secret} is not known to open the cluster's volumes. Compare it with your copy of"
            " the original as doctor says, and seal again."
        )
