"""The rules for every write. A decision shows what they would refuse, and the executor applies them to live reads."""

from collections.abc import Iterator

from psmdb_reconciler.model.actions import (
    DeleteSecret,
    Nudge,
    Repair,
    RotationWrite,
    SetCustomPassword,
    SetLogin,
    SetLogins,
    SetPassword,
    WriteBundle,
    WriteSecret,
)
from psmdb_reconciler.model.findings import Finding
from psmdb_reconciler.model.guards import (
    generation,
    internal_secret,
    nudges,
    ownership,
    recovery,
    rotation,
    users_secret,
)
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use


def refusal(snapshot: Snapshot, action: Repair | SetPassword) -> Finding | None:
    """The first reason not to make this write. The guards after it do not run, and read nothing."""
    return next(_refusals(snapshot, action), None)


def _refusals(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    if isinstance(action, SetLogin | SetCustomPassword | SetLogins):
        for change in action.changes if isinstance(action, SetLogins) else [action]:
            yield from recovery.refusals(snapshot, change)
        return
    if isinstance(action, RotationWrite):
        yield from rotation.refusals(snapshot, action)
        return
    if isinstance(action, Nudge):
        yield from nudges.refusals(snapshot, action)
        return
    if isinstance(action, WriteBundle):
        yield from ownership.bundle_refusals(snapshot, action)
        return
    if isinstance(action, DeleteSecret) or action.stage:
        from psmdb_reconciler.model.guards import issuer_change

        yield from issuer_change.refusals(snapshot, action)
        return
    if not isinstance(action, WriteSecret) or action.use in (Use.TLS, Use.OUR_CA, Use.PBM):
        # Only the tls function should pay for loading cryptography.
        from psmdb_reconciler.model.guards import certificates, pbm_certificate

        yield from (pbm_certificate if action.use == Use.PBM else certificates).refusals(snapshot, action)
        return
    yield from generation.refusals(snapshot, action)
    # Nobody can revert a Secret that is made immutable, so a recovery needs no right to read suppliers.
    if not (action.use == Use.UNCLAIMED and action.immutable and action.base is None):
        yield from ownership.refusals(snapshot, action.name, action.use, action.keys)
    if action.use == Use.USERS:
        yield from users_secret.refusals(snapshot, action)
    elif action.use == Use.INTERNAL:
        yield from internal_secret.refusals(snapshot, action)
