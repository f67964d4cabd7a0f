"""Which guards an action meets. A decision shows what they would refuse, and the executor enforces them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..arrival import guards as arrival
from ..backups import guards as backups
from ..keys import guards as keys
from ..model import ownership
from ..model.actions import Action, DeleteSecret, Effect, WriteSecret
from ..model.findings import Finding
from ..model.snapshot import Snapshot
from ..passwords import guards as passwords
from ..psmdb.references import Use
from ..rotation import guards as rotation
from ..rotation import pair_guards

Guard = Callable[[Snapshot, Any], Iterable[Finding]]


def _of_certificates(snapshot: Snapshot, action: Any) -> Iterator[Finding]:
    # Only the tls function should pay for loading cryptography.
    from ..certificates import actions, guards, issuer_guards, pbm_guards

    if isinstance(action, actions.IssuerChangeWrite | actions.RequestFromNewIssuer | DeleteSecret):
        yield from issuer_guards.refusals(snapshot, action)
    elif action.use == Use.PBM:
        yield from pbm_guards.refusals(snapshot, action)
    else:
        yield from guards.refusals(snapshot, action)


def _of_trust(snapshot: Snapshot, action: WriteSecret | DeleteSecret) -> Iterable[Finding]:
    from ..certificates import ladder_guards

    return ladder_guards.refusals(snapshot, action)


def _of_a_new_ca(snapshot: Snapshot, action: Action) -> Iterable[Finding]:
    from ..applications import guards

    return guards.against_a_new_ca(snapshot, action)


def _of_client_certificates(snapshot: Snapshot, action: WriteSecret | DeleteSecret) -> Iterable[Finding]:
    from ..applications import guards

    return guards.against_dropping_a_ca(snapshot, action)


_OF_ANY_SECRET = (arrival.against_generating, ownership.against_writing)
_OF_USE: dict[Use | None, tuple[Guard, ...]] = {
    None: (),
    Use.USERS: (*_OF_ANY_SECRET, passwords.against_writing_users, rotation.against_new_passwords),
    Use.INTERNAL: (*_OF_ANY_SECRET, passwords.against_writing_internal),
    Use.KEY: (*_OF_ANY_SECRET, keys.against_putting_back),
    Use.KEPT_KEYS: (*_OF_ANY_SECRET, keys.against_keeping),
    Use.UNCLAIMED: _OF_ANY_SECRET,
    Use.TLS: (_of_certificates, ownership.against_taking, _of_a_new_ca),
    Use.OUR_CA: (_of_certificates, ownership.against_taking, _of_a_new_ca),
    Use.PBM: (_of_certificates,),
}
_OF_EFFECT: dict[Effect, tuple[Guard, ...]] = {
    Effect.DROPS_KEY: (keys.against_dropping_a_key,),
    Effect.REMOVES_TRUST: (_of_trust, _of_client_certificates),
    Effect.RESTARTS_MEMBERS: (
        backups.against_restarting_members,
        keys.against_restarting_members,
        arrival.against_restarting_members,
    ),
    Effect.RESTARTS_BACKUP_AGENT: (backups.against_restarting_agents,),
    Effect.CHANGES_LOGIN: (backups.against_changing_a_login, pair_guards.against_changing_a_password),
}


def refusal(snapshot: Snapshot, action: Action) -> Finding | None:
    """The first reason not to make this write. The guards after it do not run, and read nothing."""
    return next(_refusals(snapshot, action), None)


def _refusals(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    yield from action.refusals(snapshot)
    for guard in _OF_USE[getattr(action, "use", None)]:
        yield from guard(snapshot, action)
    yield from refusals_of_effects(snapshot, action)


def refusals_of_effects(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    effects = set(action.effects(snapshot))
    for effect in Effect:
        if effect in effects:
            for guard in _OF_EFFECT[effect]:
                yield from guard(snapshot, action)
