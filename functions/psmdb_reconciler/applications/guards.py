"""The members take a new CA, and drop an old one, only when the applications that we can see are ready for that."""

from collections.abc import Iterator
from datetime import timedelta

from cryptography import x509

from ..certificates import ca_waits, our_ca, pki
from ..certificates.issuer_stages import fingerprint
from ..model.actions import Action, DeleteSecret, WriteSecret
from ..model.errors import Forbidden, Unreachable
from ..model.findings import Code, Finding, listed
from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX
from ..psmdb.references import Use
from . import laggards
from .binding import Binding, binding_of
from .copies import bundle_read_by, published_at
from .credentials import Part, readers_of
from .history import periods_of
from .holdings import holding_of
from .laggards import Laggard
from .sightings import may_ask_servers, sightings_of
from .trust import accepted_issuers, serving_authority

_LONGEST_MARGIN = timedelta(days=1)


def against_a_new_ca(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    """Our CA's successor is held back too, since once it signs nothing renews the members' present certificate."""
    in_use = serving_authority(snapshot)
    new_ca = _next_authority(snapshot, action) if isinstance(action, WriteSecret) else None
    if in_use is None or new_ca is None or _has_signed_the_members(snapshot, new_ca) or _is_about_to_expire(snapshot):
        return
    for binding in _bindings(snapshot).values():
        if fingerprint(new_ca) not in binding.latest.authorities:
            yield _until_published(snapshot, binding.secret.name, "the new CA")
    try:
        behind = _without(snapshot, new_ca, in_use)
    except Forbidden as error:
        wait = ca_waits.waits(snapshot, f"the applications cannot be seen ({error})", "Grant that access.")
        yield ca_waits.for_a_person(snapshot, wait)
        return
    if behind:
        yield _until_followed(snapshot, behind, "the new CA")
    yield from _until_all_are_seen(snapshot)


def _bindings(snapshot: Snapshot) -> dict[str, Binding]:
    """Also those whose users are no longer a sound pair, since their holders are still there."""
    found = {one.name: binding_of(snapshot, one.name) for one in snapshot.asked.applications}
    return {name: binding for name, binding in found.items() if binding}


def _until_all_are_seen(snapshot: Snapshot) -> Iterator[Finding]:
    if "applications" in snapshot.asked.faults:
        reason = f"{PREFIX}applications is invalid, so the applications are not known"
        yield ca_waits.for_a_person(snapshot, ca_waits.waits(snapshot, reason, "Correct it, or remove it."))
    if not (may_ask_servers(snapshot) and snapshot.running_workloads and _bindings(snapshot)):
        return
    sightings = sightings_of(snapshot)
    if unseen := str(sightings) if isinstance(sightings, Unreachable) else listed(sightings.unseen):
        wait = ca_waits.waits(snapshot, f"the servers' clients cannot all be seen: {unseen}", "See the MongoDB link.")
        yield ca_waits.for_a_person(snapshot, wait)


def _next_authority(snapshot: Snapshot, write: WriteSecret) -> x509.Certificate | None:
    if write.use == Use.OUR_CA:
        return next(iter(pki.load_certificates(write.data.get("ca.crt", b""))), None)
    if write.name != snapshot.cluster.ssl_secret:
        return None
    signer = our_ca.signer_of(write)
    chain = [signer] if signer else pki.load_certificates(write.data.get("tls.crt", b""))
    return next(reversed(pki.chain_to(chain, our_ca.bundle_after(write))), None)


def _has_signed_the_members(snapshot: Snapshot, authority: x509.Certificate) -> bool:
    return bool(pki.chain_to(our_ca.chain_in(snapshot.ssl), [authority]))


def _is_about_to_expire(snapshot: Snapshot) -> bool:
    """To wait any longer would cut off every client for the sake of one."""
    chain = our_ca.chain_in(snapshot.ssl)
    in_use = [*chain[:1], *pki.chain_to(chain, our_ca.cas_in(snapshot.ssl))]
    return any(one.not_valid_after_utc - snapshot.now < min(_LONGEST_MARGIN, pki.life_of(one) / 6) for one in in_use)


def _without(snapshot: Snapshot, new_ca: x509.Certificate, in_use: x509.Certificate) -> list[Laggard]:
    wanted, found = fingerprint(new_ca), list[Laggard]()
    readers = [one for one in readers_of(snapshot) if one.credential.part is Part.CA and not one.credential.application]
    for reader in readers:
        bundle, periods = bundle_read_by(snapshot, reader), periods_of(snapshot, reader.credential)
        # A bundle that lacks the present CA too is not what the pod verifies the servers with.
        if not periods or in_use not in bundle:
            continue
        if new_ca not in bundle:
            found += laggards.of_reader_of_another_bundle(snapshot, reader)
            continue
        starts = [period.since for period in periods]
        starts[-1] = max(starts[-1], published_at(snapshot, reader) or starts[-1])
        # No confirmation counts, since a connection shows only that its client has the present CA.
        standing = holding_of(reader, periods, starts, {}).standing_by(lambda period: wanted in period.values)
        found += laggards.of_reader(snapshot, reader, standing, Code.CaChanged)
    for name in _bindings(snapshot):
        found += laggards.of_binding(
            snapshot, sightings_of(snapshot), name, Part.CA, lambda held: wanted in held.authorities
        )
    return laggards.once_each(found)


def against_dropping_a_ca(snapshot: Snapshot, action: WriteSecret | DeleteSecret) -> Iterator[Finding]:
    """The servers verify client certificates against ssl-internal's CAs, or without that Secret against ssl's."""
    judging = snapshot.ssl_internal or snapshot.ssl
    if action.base is None or judging is None or action.base.name != judging.name:
        return
    after = our_ca.cas_in(snapshot.ssl) if isinstance(action, DeleteSecret) else our_ca.bundle_after(action)
    leaving = accepted_issuers(snapshot, our_ca.cas_in(judging)) - accepted_issuers(snapshot, after)
    behind: list[Laggard] = []
    for name, binding in _bindings(snapshot).items():
        if binding.latest.issuer is None:
            continue
        if binding.latest.issuer in leaving:
            yield _until_published(snapshot, binding.secret.name, "a client certificate from the new CA")
        behind += laggards.of_binding(
            snapshot,
            sightings_of(snapshot),
            name,
            Part.CERTIFICATE,
            lambda held: held.issuer not in leaving,
        )
    if behind:
        yield _until_followed(snapshot, laggards.once_each(behind), "a client certificate from the new CA")
    yield from _until_all_are_seen(snapshot)


def _until_published(snapshot: Snapshot, name: str, what: str) -> Finding:
    wait = ca_waits.waits(snapshot, f"Secret {name} does not have {what} yet", "See the applications link.")
    return ca_waits.for_a_program(snapshot, wait, ca_waits.last_step(snapshot))


def _until_followed(snapshot: Snapshot, behind: list[Laggard], what: str) -> Finding:
    first = behind[0]
    reason = f"these may not have {what} yet: {listed([laggard.title for laggard in behind])}"
    advice = f"Of these, {first.title} {first.why}. {first.advice}"
    return ca_waits.for_a_person(snapshot, ca_waits.waits(snapshot, reason, advice, command=first.command))
