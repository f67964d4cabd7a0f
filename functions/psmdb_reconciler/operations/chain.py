"""The way that a credential takes, from its supplier to PMM, with each link's mark and a few words on it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ..model.durations import age
from ..model.errors import GiveUp
from ..model.findings import Code, Finding, Link, Severity, one_line
from ..model.operator_state import operator_message, operator_state
from ..model.proofs import LinkHealth, Mark, Proof, Verdict, health_of
from ..model.snapshot import Snapshot
from ..pmm.credential import chosen_keys
from ..psmdb.objects import MANAGED_BY, OPERATOR, text
from ..psmdb.secret import data_of
from ..suppliers import marked_owner

_ONLY_WHERE_USED = (
    Link.KEYFILE, Link.CUSTOM_USERS, Link.APPLICATIONS, Link.SIDECARS, Link.BACKUPS, Link.BUCKET, Link.KIT,
    Link.RESTORE, Link.OTHER_SECRETS,
)  # fmt: skip
_NOT_PROBED = {
    Link.BACKUPS: "storage keys were not compared",
    Link.APPLICATIONS: "the servers were not asked who is connected",
}


class ChainLink(NamedTuple):
    name: Link
    mark: Mark
    detail: str
    proven_at: datetime | None = None
    has_warning: bool = False
    undated_detail: str = ""
    """Without the proof's age, for where that is shown apart."""

    @property
    def label(self) -> str:
        """The mark as a person is shown it. A link can pass its checks beside a warning, such as a failed backup."""
        return "warning" if self.has_warning and self.mark in (Mark.OK, Mark.UNUSED) else self.mark


def chain_of(snapshot: Snapshot, findings: Sequence[Finding], proofs: Sequence[Proof]) -> list[ChainLink]:
    chain = []
    for link in Link:
        health = health_of(link, findings, proofs, snapshot.now)
        if link == Link.TLS and not snapshot.cluster.tls_enabled:
            continue
        # That no application was seen is worth a row, since it proves nothing.
        was_looked_for = link == Link.APPLICATIONS and health.proofs
        if link in _ONLY_WHERE_USED and health.mark == Mark.UNUSED and not was_looked_for:
            continue
        has_warning = any(found.severity == Severity.WARNING for found in health.findings)
        undated = _row(snapshot, link, health._replace(proven_at=None)).detail
        chain.append(_row(snapshot, link, health)._replace(has_warning=has_warning, undated_detail=undated))
    return chain


def _row(snapshot: Snapshot, link: Link, health: LinkHealth) -> ChainLink:
    return _operator_link(snapshot, health) if link == Link.OPERATOR else _link(snapshot, link, health)


def _link(snapshot: Snapshot, link: Link, health: LinkHealth) -> ChainLink:
    cluster, mark = snapshot.cluster, health.mark
    secrets = {
        Link.USERS: cluster.users_secret,
        Link.INTERNAL: cluster.internal_secret,
        Link.TLS: cluster.ssl_secret,
        Link.KEY: cluster.encryption_key_secret,
        Link.KEYFILE: cluster.keyfile_secret,
    }
    try:
        if link in secrets:
            detail = "; ".join((_secret_detail(snapshot, secrets[link]), *_doubts(health)))
            # A Secret that is not here is merely yet to come only where the cluster is live and not running.
            mark = Mark.UNSEEN if mark == Mark.UNUSED and (cluster.ready or not snapshot.source.live) else mark
        elif link == Link.SUPPLIER:
            detail = _supplier_detail(snapshot, health)
        elif link == Link.PMM:
            detail = _pmm_detail(snapshot, health)
        elif link in (Link.APPLICATIONS, Link.SIDECARS, Link.BACKUPS, Link.RESTORE):
            detail = _codes(health) or _said(snapshot, link, health)
        elif link in (Link.BUCKET, Link.KIT):
            detail = _bucket_detail(snapshot, health)
        elif link == Link.OTHER_SECRETS:
            detail = _codes(health) or ("each has its keys" if mark == Mark.OK else "not all were seen")
        else:
            detail = _probe_detail(snapshot, health, "logins were not tried")
    except GiveUp:
        mark, detail = Mark.BROKEN if mark == Mark.BROKEN else Mark.UNSEEN, "could not be read"
    return ChainLink(link, mark, one_line(detail), health.proven_at)


def _codes(health: LinkHealth) -> str:
    codes = {f"{found.code.name} (ignored)" if found.ignored else found.code.name for found in health.findings}
    return ", ".join(sorted(codes))


def _doubts(health: LinkHealth) -> Iterable[str]:
    return dict.fromkeys(proof.detail for proof in health.proofs if proof.detail and proof.verdict != Verdict.PASSED)


def _said(snapshot: Snapshot, link: Link, health: LinkHealth) -> str:
    details = [proof.detail for proof in health.proofs if proof.detail]
    if any(not proof.detail and proof.verdict == Verdict.UNUSED for proof in health.proofs):
        details.append("none was seen; other namespaces show only by their connections")
    elif any(not proof.detail and proof.verdict != Verdict.PASSED for proof in health.proofs):
        flag = " (add --login)" if snapshot.source.live and not snapshot.tries_logins else ""
        details.append(_NOT_PROBED.get(link, "passwords were not compared") + flag)
    return "; ".join(dict.fromkeys(details))


def _secret_detail(snapshot: Snapshot, name: str) -> str:
    if (secret := snapshot.secret(name)) is None:
        return f"{name} ({'absent' if snapshot.source.live else 'not in the input'})"
    owner = marked_owner(secret)
    with suppress(GiveUp):
        owner = snapshot.owner(name)
    managers = ["the operator" if manager == OPERATOR else manager for manager in secret.data_managers]
    return f"{name}, by {owner or ', '.join(managers) or text(secret.labels, MANAGED_BY) or 'its manifest'}"


def _probe_detail(snapshot: Snapshot, health: LinkHealth, untried: str) -> str:
    when = f"proven {age(health.proven_at, snapshot.now)}" if health.proven_at else ""
    said = _codes(health) or "; ".join(proof.detail for proof in health.proofs if proof.detail)
    if health.mark == Mark.OK:
        return said if snapshot.tries_logins else "; ".join(filter(None, (said, when)))
    if said:
        return said
    flag = " (add --login)" if snapshot.source.live and not snapshot.tries_logins else ""
    return f"last {when}{flag}" if when else untried + flag


def _bucket_detail(snapshot: Snapshot, health: LinkHealth) -> str:
    said = "; ".join(proof.detail for proof in health.proofs if proof.detail)
    when = f"proven {age(health.proven_at, snapshot.now)}" if health.proven_at else ""
    if health.mark == Mark.OK:
        return "; ".join(filter(None, (said, when)))
    return "; ".join(filter(None, (said or _codes(health) or "not read (add --login)", when and f"last {when}")))


def _supplier_detail(snapshot: Snapshot, health: LinkHealth) -> str:
    if not (supplier := snapshot.owner(snapshot.cluster.users_secret) or snapshot.asked.users_source):
        return "none"
    if health.mark != Mark.UNSEEN or health.findings or not snapshot.source.live:
        return supplier
    said = next((proof.detail for proof in health.proofs if proof.detail), "only the function reads it")
    return f"{supplier}; {said}"


def _pmm_detail(snapshot: Snapshot, health: LinkHealth) -> str:
    if not snapshot.cluster.enabled("pmm"):
        return "not enabled"
    data = data_of(snapshot.users)
    if not (keys := ", ".join(chosen_keys(snapshot, data))):
        return "no credential in the users Secret"
    return keys if health.findings else f"{keys}; {_probe_detail(snapshot, health, 'not tried')}"


def _operator_link(snapshot: Snapshot, health: LinkHealth) -> ChainLink:
    state = operator_state(snapshot)
    if any(finding.code == Code.OperatorNotRunning for finding in health.findings):
        return ChainLink(Link.OPERATOR, Mark.BROKEN, f"not running; it last reported {state or 'nothing'}")
    if state == "error":
        # A finding on this link quotes the message.
        message = "" if health.findings else operator_message(snapshot)
        return ChainLink(Link.OPERATOR, Mark.BROKEN, one_line(f"error: {message}" if message else state))
    if health.findings:
        return ChainLink(Link.OPERATOR, health.mark, state or "no state yet")
    if snapshot.source.live and snapshot.operator is None:
        return ChainLink(Link.OPERATOR, Mark.UNSEEN, f"last reported {state}; its Deployment was not seen")
    return ChainLink(Link.OPERATOR, Mark.OK if state else Mark.UNSEEN, state or "no state in the input")
