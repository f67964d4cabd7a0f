"""--seal-to: a kit beside each backup, and a new one beside the newest whenever what it holds has changed.

A kit is never overwritten, so a cluster in a bad state cannot spoil a good one. It goes with its backup.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..backups.access import (
    bucket_for,
    name_in_storage,
    newest_left_out,
    newest_on_each_storage,
    storage_of,
    was_on_another_server,
)
from ..backups.damage import has_backups
from ..backups.last_backup import oldest_first
from ..model.actions import Action
from ..model.buckets import KITS_FOLDER, ListBackups, ListKits
from ..model.checks import Outcomes, Probe
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, warning
from ..model.proofs import Result, Verdict, untried
from ..model.snapshot import Caller, Snapshot
from ..model.writes import Announce, PutKit, Write
from ..psmdb.backups import Backup
from ..psmdb.buckets import Bucket, NoAccess
from .contents import digest_of, kit_of

CHECK_ID = "kit_stale"
# Older ones, from before --seal-to or from while the functions were down, come back by a newer backup's kit.
_NEWEST_LOOKED_AT = 5
_LEFT_BEHIND = "cannot be renewed: that backup was not found at its storage's present endpointUrl"
_NUMBERED = re.compile(r"(?:^|/)(?P<number>[0-9]{6})-[^/]*$")


def has_kits(snapshot: Snapshot) -> bool:
    """doctor does not know the installation's settings, and goes by what it recorded."""
    is_sealed = snapshot.settings.seal_to or (snapshot.caller is Caller.DOCTOR and snapshot.recorded_proof(CHECK_ID))
    return bool(is_sealed) and snapshot.source.live and not snapshot.asked.keep_no_credentials and has_backups(snapshot)


def _tag(snapshot: Snapshot) -> str:
    """What a current kit's name holds: its contents and, where they are known, its recipients."""
    recipients = snapshot.settings.seal_to
    whom = hashlib.sha256(" ".join(sorted(recipients)).encode()).hexdigest()[:8] if recipients else ""
    return f"-{digest_of(snapshot)}-{whom}"


@dataclass(frozen=True)
class SealKit(Action):
    backup: str
    bucket: Bucket
    folder: str
    tag: str
    number: int
    """It orders the kits, since two may be written at one moment, or by clocks that differ."""

    @property
    def ref(self) -> str:
        return self.backup

    def describe(self) -> str:
        return f"write a recovery kit beside {self.backup}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        if not snapshot.settings.seal_to or snapshot.asked.keep_no_credentials:
            yield self.deferred("nobody asked for it")
        if _tag(snapshot) != self.tag:
            yield self.deferred("what it is to hold has changed")
        if not any(backup.ref == self.backup and not backup.terminating for backup in snapshot.backups):
            yield self.deferred("that backup is being deleted")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        path = f"{self.folder}/{KITS_FOLDER}/{self.number:06}-{snapshot.now:%Y%m%dT%H%M%S}Z{self.tag}.age"
        yield PutKit(self.bucket, path, lambda: kit_of(snapshot).to_text().encode())
        yield Announce("KitSealed", f"{self.describe()}: {self.reason}")


def renew_kits(snapshot: Snapshot) -> Outcomes:
    if not (newest := newest_on_each_storage(snapshot)):
        return
    recent = oldest_first(snapshot, "ready")[-_NEWEST_LOOKED_AT:]
    older = [backup for backup in reversed(recent) if backup not in newest]
    left_out = newest_left_out(snapshot)
    basis = " ".join((digest_of(snapshot), *(backup.uid[:8] for backup in (*newest, *left_out[:1]))))
    yield Probe(basis, lambda: _look(snapshot, newest, older, left_out), f"a current one lies beside {newest[0].name}")


def _look(snapshot: Snapshot, newest: list[Backup], older: list[Backup], left_out: list[Backup]) -> Outcomes:
    if left_out:
        yield untried(f"kits are renewed on only {len(newest)} storages")
    tag = _tag(snapshot)
    for backup in (*newest, *older):
        try:
            request = ListKits(bucket_for(snapshot, storage_of(snapshot, backup)).for_kits, name_in_storage(backup))
            kits = snapshot.answers.require(request)
            is_there = _is_there(snapshot, backup, request)
        except (NoAccess, Unreachable) as error:
            yield from _unseen(snapshot, backup, error) if backup in newest else ()
            continue
        if not is_there:
            yield from [_stale(snapshot, backup, _LEFT_BEHIND)] if backup in newest else ()
            continue
        if backup in newest and not any(tag in path for path in kits):
            yield _stale(snapshot, backup, "is older than the cluster's Secrets or spec" if kits else "is missing")
            yield from _functions_obstacle(snapshot, backup)
        elif kits:
            continue
        if snapshot.caller is Caller.FUNCTION and not snapshot.settings.read_only:
            reason = "the Secrets, the spec or the recipients have changed" if kits else "it has none"
            number = _next_number(kits)
            yield SealKit(backup.ref, request.bucket, request.name, tag, number, reason=reason, source_version=tag)


def _is_there(snapshot: Snapshot, backup: Backup, request: ListKits) -> bool:
    """Whether the backup is on its storage's present server. Raises Unreachable where that cannot be listed."""
    if not was_on_another_server(snapshot, backup):
        return True
    return request.name in snapshot.answers.require(ListBackups(request.bucket)).backups


def _next_number(paths: Iterable[str]) -> int:
    numbered = filter(None, map(_NUMBERED.search, paths))
    return 1 + max((int(found["number"]) for found in numbered), default=0)


def _stale(snapshot: Snapshot, backup: Backup, how: str) -> Finding:
    advice = "The functions renew it, unless another finding says why they cannot. Until then, run seal yourself."
    return warning(Code.KitStale, backup.ref, f"The recovery kit beside backup {backup.name} {how}.", advice)


def _functions_obstacle(snapshot: Snapshot, backup: Backup) -> list[Finding]:
    """doctor may reach a bucket that the functions cannot, and only their record then says why no kit comes."""
    proof = snapshot.recorded_proof(CHECK_ID)
    if snapshot.caller is not Caller.DOCTOR or proof is None or proof.verdict != Verdict.UNREACHED:
        return []
    recorded = (finding for finding in snapshot.recorded_findings(CHECK_ID) if finding.object == backup.ref)
    return [replace(finding, recorded_at=proof.at) for finding in recorded]


def _unseen(snapshot: Snapshot, backup: Backup, reason: Exception) -> Outcomes:
    """That doctor cannot reach a bucket says nothing of what the functions have written there."""
    if snapshot.caller is Caller.DOCTOR:
        yield from snapshot.recorded_findings(CHECK_ID)
    else:
        yield _stale(snapshot, backup, f"can be neither seen nor renewed: {reason}")
    yield Result(Verdict.UNREACHED, f"not checked: {reason}")
