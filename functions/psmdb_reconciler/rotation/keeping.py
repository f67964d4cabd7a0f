"""A rotation erases the values of the one before it. So it first keeps, as generations, all that backups may hold."""

from collections.abc import Iterator

from ..kept import replacing
from ..kept.keeping import WriteGenerations
from ..model.snapshot import Snapshot
from ..psmdb.secret import Data
from . import rules
from .record import has_rotations, rotations_of
from .values import values_of

CHECK_ID = "rotated_logins_not_kept"


def is_rotating(snapshot: Snapshot) -> bool:
    return has_rotations(snapshot) and rules.may_advance_rotation(snapshot) and bool(rotations_of(snapshot).open)


def _taken_back(snapshot: Snapshot) -> Data:
    """The last rotation's new values, which a backup may hold even if the old ones have come back since."""
    kept = values_of(snapshot)
    return kept.new if rotations_of(snapshot).kept_were_given and not kept.have_landed(snapshot) else {}


def keep_logins(snapshot: Snapshot) -> Iterator[WriteGenerations]:
    return replacing.keep_logins(snapshot, _taken_back(snapshot))


def unkept_until(snapshot: Snapshot) -> str:
    return replacing.unkept_until(snapshot, _taken_back(snapshot))
