"""Which passwords each backup holds. They are those of the operator's record, unless MongoDB may have had others."""

from collections.abc import Sequence
from datetime import datetime

from ..backups.last_backup import oldest_first
from ..model.errors import Forbidden
from ..model.findings import Code, Finding
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup, Restore
from ..psmdb.objects import created_at
from ..recovery.pruning import recovery_secrets
from .generations import Era, Eras


class BackupPasswords:
    def __init__(
        self, snapshot: Snapshot, eras: Eras, findings: Sequence[Finding], last_login: datetime | None
    ) -> None:
        """`last_login` is when the logins last worked, where MongoDB rejects them now."""
        self._snapshot, self._eras, self._last_login = snapshot, eras, last_login
        self._with_other_users = {found.object for found in findings if found.code == Code.BackupPredatesPasswords}
        self._held: dict[str, list[Era]] = {}
        # Oldest first, since a restore of one backup decides what the later ones hold.
        for backup in oldest_first(snapshot, "ready"):
            held = eras.held_by(backup)
            self._held[backup.name] = [] if self._is_in_doubt(backup, held) else held

    def held_by(self, backup: Backup) -> list[Era]:
        """Empty where they are not known."""
        return self._held.get(backup.name, [])

    def brought_by(self, restore: Restore) -> list[Era]:
        """Those of its backup. An oplog may bring others after them."""
        # A Backup that is newer than the restore only has the name of the one that was restored.
        earlier = (backup for backup in self._snapshot.backups if backup.taken_at <= restore.ended_at)
        source = next(filter(restore.restores, earlier), None)
        return self.held_by(source) if source else []

    def _is_in_doubt(self, backup: Backup, held: list[Era]) -> bool:
        if backup.ref in self._with_other_users and all(era.in_use for era in held):
            return True
        if self._last_login and backup.taken_at > self._last_login:
            return True
        try:
            return any(self._may_have_left_others(restore, backup) for restore in self._snapshot.restores)
        except Forbidden:
            return True

    def _may_have_left_others(self, restore: Restore, backup: Backup) -> bool:
        """A restore changes MongoDB's passwords and not the record, and the operator may go on taking backups."""
        if not (restore.has_run and restore.replaces_users) or restore.ended_at > backup.taken_at:
            return False
        if self.brought_by(restore) == [self._eras.at(restore.ended_at)]:
            return False
        if self._eras.renewed_between(restore.ended_at, backup.started_at):
            return False
        asked_at = min(created_at(restore.obj) or restore.ended_at, restore.ended_at)
        recoveries = filter(None, map(created_at, recovery_secrets(self._snapshot)))
        return not any(asked_at <= recovered_at <= backup.started_at for recovered_at in recoveries)
