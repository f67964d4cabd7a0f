"""Says that the members' CA was swapped in one step. No client anywhere can have been ready for that."""

from datetime import datetime, timedelta

from cryptography import x509

from ..certificates.issuer_stages import fingerprint
from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, warning
from ..model.proofs import Record, Time, untried
from ..model.snapshot import Snapshot
from ..model.state import Note
from ..psmdb.objects import PREFIX, created_at, timestamp
from ..psmdb.secret import Secret
from .trust import authorities_in, serving_authority

_REPORTED_FOR = timedelta(days=1)
# The operator makes its certificates just before the StatefulSets.
_FIRST_START = timedelta(seconds=5)
_MOST_AUTHORITIES = 8


class ClientsTrust(Record):
    authorities: tuple[str, ...]
    """The CAs that a client could have been given before the last look."""
    swapped_at: Time | None = None
    before: str | None = None
    """The CA that was swapped out. If it returns, the clients are right again."""


CLIENTS_TRUST = Note("clientsTrust", ClientsTrust)


def ca_swapped(snapshot: Snapshot) -> Outcomes:
    ssl, serving, earlier = snapshot.ssl, serving_authority(snapshot), snapshot.recall(CLIENTS_TRUST)
    if ssl is None or serving is None or not snapshot.data_evidence:
        return
    swapped_at, before = _swap(snapshot, ssl, serving, earlier)
    if swapped_at and snapshot.now >= swapped_at + _REPORTED_FOR:
        swapped_at, before = None, None
    authorities = tuple(dict.fromkeys((fingerprint(serving), *authorities_in(ssl))))[:_MOST_AUTHORITIES]
    yield CLIENTS_TRUST.set_to(ClientsTrust(authorities=authorities, swapped_at=swapped_at, before=before))
    if swapped_at:
        message = (
            f"Secret {ssl.name} has had another CA since {timestamp(swapped_at)}, with no time for clients to get it."
        )
        advice = (
            "Give every client its ca.crt; only this namespace's pods can be checked. This warning ends after a day,"
            f" or with CaChanged/{ssl.name} in {PREFIX}ignore."
        )
        yield warning(Code.CaChanged, ssl.ref, message, advice)
        yield from (untried("its CA was swapped"), CallAt(swapped_at + _REPORTED_FOR))


def _swap(
    snapshot: Snapshot, ssl: Secret, serving: x509.Certificate, earlier: ClientsTrust | None
) -> tuple[datetime | None, str | None]:
    """When it happened, and to which CA."""
    if earlier is None or not earlier.authorities:
        return _swap_by_age(snapshot, ssl, serving), None
    if fingerprint(serving) == earlier.before:
        return None, None
    if fingerprint(serving) in earlier.authorities or _still_trusts(ssl, earlier):
        return earlier.swapped_at, earlier.before
    return ssl.write_of("tls.crt").at or snapshot.now, earlier.before or earlier.authorities[0]


def _still_trusts(ssl: Secret, earlier: ClientsTrust) -> bool:
    """Our own stages keep the old CA beside the new, and fix may take several of them between two looks."""
    return ssl.made_by_us and earlier.authorities[0] in authorities_in(ssl)


def _swap_by_age(snapshot: Snapshot, ssl: Secret, serving: x509.Certificate) -> datetime | None:
    """With no note, an operator's Secret and a CA that are both younger than the members show it."""
    made = created_at(ssl.raw)
    if not (made and (ssl.made_by_operator or snapshot.cluster.controls(ssl.raw))):
        return None
    # Nearly every Secret is cleared here, without a listing of StatefulSets.
    came_with_the_cluster = made <= (created_at(snapshot.cluster.obj) or made) + _FIRST_START
    if came_with_the_cluster or snapshot.now >= made + _REPORTED_FOR:
        return None
    if (started := min(filter(None, map(created_at, snapshot.stateful_sets)), default=None)) is None:
        return None
    return made if min(made, serving.not_valid_before_utc) > started + _FIRST_START else None
