"""Which passwords the system users had when, and which of them a backup holds."""

from datetime import datetime
from itertools import pairwise

from ..kept.generations import Generation, Generations, Part, generations_of
from ..model.snapshot import Snapshot
from ..passwords.entries import login_keys
from ..passwords.history import History
from ..psmdb.backups import Backup
from ..psmdb.secret import data_of
from .shown import Shown

PRESENT = "present"


class Era(Shown):
    """The time in which one set of passwords was in use."""

    id: str
    """Its number in the Secret of kept generations, or `PRESENT` for the present passwords where they are not kept."""
    since: datetime
    """They were in use by then, and may have been earlier."""
    until: datetime | None = None
    in_use: bool | None
    """Whether the internal Secret has these passwords today. None where that Secret is absent."""
    kept: bool


class Eras:
    def __init__(self, snapshot: Snapshot | None) -> None:
        """Without a snapshot nothing is known."""
        self._kept = generations_of(snapshot) if snapshot else Generations()
        self._present_since = _present_since(snapshot) if snapshot else None
        self.all = self._of_the_kept(snapshot) if snapshot else []
        """Oldest first."""
        if self._present_since and not self._last_is_present():
            self.all.append(Era(id=PRESENT, since=self._present_since, in_use=True, kept=False))
        self.all[:-1] = [_ended_by(era, following.since) for era, following in pairwise(self.all)]

    def _of_the_kept(self, snapshot: Snapshot) -> list[Era]:
        return [_era_of(snapshot, generation) for generation in self._kept.of_part(Part.PASSWORDS)]

    def _last_is_present(self) -> bool:
        return bool(self.all and self.all[-1].in_use) and self.all[-1].until is None

    @property
    def changes(self) -> list[datetime]:
        """When other passwords came. A generation may repeat the one before, where they may have been away unseen."""
        values = {str(kept.period.number): kept.values for kept in self._kept.all}
        return [
            era.since
            for before, era in pairwise(self.all)
            if not (before.in_use and era.in_use) and values.get(before.id) != values.get(era.id)
        ]

    def renewed_between(self, start: datetime, end: datetime) -> bool:
        """Whether the operator set every password anew in that time."""
        for before, after in pairwise(self._kept.of_part(Part.PASSWORDS)):
            passwords = (key for key in after.values if key.endswith("_PASSWORD"))
            if start < after.period.since <= end and all(
                before.values.get(key) != after.values[key] for key in passwords
            ):
                return True
        return False

    def at(self, moment: datetime) -> Era | None:
        return next((era for era in reversed(self.all) if era.since <= moment), None)

    def held_by(self, backup: Backup) -> list[Era]:
        """By the operator's record. Two where the passwords changed while it ran, and none where they are not known."""
        numbers = {str(generation.period.number) for generation in self._kept.held_by(backup, Part.PASSWORDS)}
        held = [era for era in self.all if era.id in numbers]
        if not self._present_since or backup.taken_at < self._present_since or self.all[-1] in held:
            return held
        # Beside the present passwords, a backup that began before them has others, which may not be known.
        return [*held, self.all[-1]] if held or backup.started_at >= self._present_since else []


def _present_since(snapshot: Snapshot) -> datetime | None:
    return History(snapshot).perhaps_changed_at(login_keys(snapshot))


def _era_of(snapshot: Snapshot, generation: Generation) -> Era:
    period, present = generation.period, data_of(snapshot.internal)
    in_use = all(present.get(key) == value for key, value in generation.values.items()) if present else None
    return Era(id=str(period.number), since=period.since, until=period.until, in_use=in_use, kept=True)


def _ended_by(era: Era, moment: datetime) -> Era:
    """A generation's own end is when the change was noticed, and is absent where nothing has noticed it."""
    return era.model_copy(update={"until": max(era.since, min(era.until or moment, moment))})
