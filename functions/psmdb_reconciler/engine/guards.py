"""The rules for every write. A decision shows what they would refuse, and the executor applies them to live reads.

An action meets the guards of what it writes, and then those of each effect that it has.
"""

from collections.abc import Iterator
from itertools import chain

from psmdb_reconciler.arrival import guards as generation
from psmdb_reconciler.engine import effect_guards
from psmdb_reconciler.engine import nudge_guards as nudges
from psmdb_reconciler.keys import guards as keys
from psmdb_reconciler.model import ownership
from psmdb_reconciler.model.actions import (
    DeleteSecret,
    Effect,
    Nudge,
    Repair,
    RotationWrite,
    SetCustomPassword,
    SetLogin,
    SetLogins,
    SetPassword,
    WriteBundle,
    WriteCertificate,
    WriteSecret,
)
from psmdb_reconciler.model.effects import effects_of
from psmdb_reconciler.model.findings import Finding
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords import guards as users_secret
from psmdb_reconciler.passwords import internal_guards as internal_secret
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.recovery import guards as recovery
from psmdb_reconciler.rotation import guards as rotation


def refusal(snapshot: Snapshot, action: Repair | SetPassword) -> Finding | None:
    """The first reason not to make this write. The guards after it do not run, and read nothing."""
    guards = (_of_target(snapshot, action), _of_claims(snapshot, action), _of_effects(snapshot, action))
    return next(chain(*guards), None)


def _of_target(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    match action:
        case SetLogin() | SetCustomPassword():
            yield from recovery.refusals(snapshot, action)
        case SetLogins():
            for change in action.changes:
                yield from recovery.refusals(snapshot, change)
        case RotationWrite():
            yield from rotation.refusals(snapshot, action)
        case Nudge():
            yield from nudges.refusals(snapshot, action)
        case WriteBundle():
            yield from ownership.bundle_refusals(snapshot, action)
        case WriteSecret() if action.use not in (Use.TLS, Use.OUR_CA, Use.PBM):
            yield from _of_secret(snapshot, action)
        case _:
            yield from _of_certificate(snapshot, action)


def _of_secret(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    yield from generation.refusals(snapshot, write)
    # Nobody can revert a Secret that is made immutable, so a recovery needs no right to read suppliers.
    if not (write.use == Use.UNCLAIMED and write.immutable and write.base is None):
        yield from ownership.refusals(snapshot, write.name, write.use, write.keys)
    if write.use == Use.USERS:
        yield from users_secret.refusals(snapshot, write)
        yield from rotation.against_new_passwords(snapshot, write)
    elif write.use == Use.INTERNAL:
        yield from internal_secret.refusals(snapshot, write)
    elif write.use == Use.KEPT_KEYS:
        yield from keys.against_keeping(snapshot, write)
    elif write.use == Use.KEY and write.recipe is None:
        yield from keys.against_putting_back(snapshot, write)


def _of_certificate(snapshot: Snapshot, action: WriteSecret | WriteCertificate | DeleteSecret) -> Iterator[Finding]:
    # Only the tls function should pay for loading cryptography.
    from psmdb_reconciler.certificates import guards as certificates
    from psmdb_reconciler.certificates import issuer_guards as issuer_change
    from psmdb_reconciler.certificates import pbm_guards as pbm_certificate

    if isinstance(action, DeleteSecret) or action.stage:
        yield from issuer_change.refusals(snapshot, action)
    elif action.use == Use.PBM:
        yield from pbm_certificate.refusals(snapshot, action)
    else:
        yield from certificates.refusals(snapshot, action)


def _of_claims(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    """A write that may take a Secret from its owner, as a change of issuer does, still takes no other Secret."""
    if isinstance(action, DeleteSecret):
        yield from ownership.against_deleting(snapshot, action.base.name)
    elif isinstance(action, WriteSecret) and action.use in (Use.TLS, Use.OUR_CA):
        yield from ownership.claim_refusals(snapshot, action.name, action.use)


def _of_effects(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Finding]:
    effects = effects_of(snapshot, action)
    if Effect.DROPS_KEY in effects and isinstance(action, WriteSecret | DeleteSecret):
        yield from keys.against_dropping_a_key(snapshot, action)
    if Effect.REMOVES_TRUST in effects and isinstance(action, WriteSecret | DeleteSecret):
        from psmdb_reconciler.certificates import ladder_guards as trust

        yield from trust.refusals(snapshot, action)
    if Effect.RESTARTS_MEMBERS in effects:
        yield from effect_guards.against_restarting_members(snapshot, action)
    if Effect.RESTARTS_BACKUP_AGENT in effects:
        yield from effect_guards.against_restarting_agents(snapshot, action)
    if Effect.CHANGES_LOGIN in effects:
        yield from effect_guards.against_changing_a_login(snapshot, action)
