"""Never a second writer: no Secret that another controller would revert, or that serves another purpose."""

from collections.abc import Collection, Iterator

from ..psmdb.objects import is_name
from ..psmdb.references import Use, claims, internal_secret_of
from ..suppliers import marked_owner
from .actions import Action, DeleteSecret, WriteSecret
from .findings import Code, Finding, blocked, supplier_patch
from .snapshot import Snapshot

# Passwords and keys have different key names, so one Secret may hold both.
_MAY_SHARE = {Use.USERS, Use.KEY}


def refusals(snapshot: Snapshot, name: str, use: Use, keys: Collection[str]) -> Iterator[Finding]:
    yield from claim_refusals(snapshot, name, use)
    if use == Use.INTERNAL:
        # internal-sync has no right to read suppliers.
        if (internal := snapshot.internal) and (owner := marked_owner(internal)):
            yield _left_alone(name, f"is written by {owner}", f"Stop {owner} from writing it.")
    elif is_name(name) and (owner := snapshot.owner(name)):
        advice, patch = f"Have {owner} deliver {', '.join(keys)}.", supplier_patch(snapshot.supplier(name), keys)
        yield _left_alone(name, f"is written by {owner}", advice, patch)


def against_writing(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    # Nobody can revert a Secret that is made immutable, so a recovery needs no right to read suppliers.
    if not (write.use == Use.UNCLAIMED and write.immutable and write.base is None):
        yield from refusals(snapshot, write.name, write.use, write.keys)


def against_taking(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    """A write that may take a Secret from its owner, as a change of issuer does, still takes no other Secret."""
    cluster = snapshot.cluster
    if isinstance(action, WriteSecret):
        yield from claim_refusals(snapshot, action.name, action.use)
    elif isinstance(action, DeleteSecret):
        name = action.base.name
        # The only Secret that is ever deleted is an ssl-internal that a change of issuer has made needless.
        if name != cluster.ssl_internal_secret or name == cluster.ssl_secret:
            yield _left_alone(name, f"is not the ssl-internal Secret of {cluster.name}")
        yield from claim_refusals(snapshot, name, Use.TLS)


def claim_refusals(snapshot: Snapshot, name: str, use: Use) -> Iterator[Finding]:
    """The Secret must be this cluster's for this use, and serve no other purpose."""
    cluster = snapshot.cluster
    if not is_name(name):
        message = f"The {use.value} was not written, because Kubernetes would not accept its name."
        yield blocked(Code.NameInvalid, cluster.ref, message, "Correct the name in the cluster's spec.")
    elif use != Use.UNCLAIMED and (name, use) not in claims(cluster):
        yield _left_alone(name, f"is not the {use.value} of {cluster.name}")
    elif use != Use.INTERNAL:  # That one is this cluster's, whoever else names it.
        yield from _claimed(snapshot, name, use)


def _left_alone(name: str, why: str, advice: str = "Name a Secret of this cluster's own.", patch: str = "") -> Finding:
    message = f"Secret {name} {why}, so it was left alone."
    return blocked(Code.SecretOwnedElsewhere, f"Secret/{name}", message, advice, patch=patch)


def _claimed(snapshot: Snapshot, name: str, use: Use) -> Iterator[Finding]:
    for cluster, theirs in snapshot.view.claims_on(name):
        if theirs != use and not {theirs, use} <= _MAY_SHARE:
            yield _left_alone(name, f"is the {theirs.value} of {cluster.name}")
    if (secret := snapshot.secret(name)) and (former := internal_secret_of(secret)):
        yield _left_alone(name, f"is the {Use.INTERNAL.value} of {former}")
