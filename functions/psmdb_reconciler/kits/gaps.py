"""Why a kit that is sealed now might not bring its cluster back."""

from collections.abc import Iterator

from ..keys.standing import KeyState, standing_of
from ..model.errors import GiveUp
from ..model.findings import listed
from ..model.operator_state import operator_cannot_log_in
from ..model.snapshot import Snapshot
from .contents import absent_secrets


def gaps_in_kit(snapshot: Snapshot) -> Iterator[str]:
    if absent := absent_secrets(snapshot):
        yield f"The kit lacks Secret {listed(absent)}, which the cluster names and which does not exist."
    if operator_cannot_log_in(snapshot.cluster):
        yield (
            "MongoDB rejects the operator's login, so the kit may lack the passwords that work. Follow what"
            " doctor --login says, and seal again."
        )
    yield from _doubts_about_the_key(snapshot)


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
