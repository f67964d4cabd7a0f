"""The phases of a rotation, and every step from one to another."""

from enum import StrEnum
from typing import NamedTuple


class Phase(StrEnum):
    REQUESTED = "requested"
    BEGUN = "begun"
    """The values are kept, and the users Secret is yet to get the new ones."""
    WRITTEN = "written"
    SWITCHED = "switched"
    """An application's Secret has the other user, and the old one still works. It holds no turn from here on."""
    RETIRING = "retiring"
    """The operator is yet to set the old user's password that is published nowhere."""
    PROVEN = "proven"
    UNVERIFIED = "unverified"
    """The operator has made it, but a login was not tried, or a sidecar is not known to have its new password."""
    FAILED = "failed"
    UNDONE = "undone"
    """A person took it back, or something put the old passwords back."""
    RESUMED = "resumed"
    """A person let the others go on, though this one was never proven."""
    DROPPED = "dropped"


class Step(NamedTuple):
    sources: tuple[Phase | None, ...]
    """None stands for a cluster that has had no rotation."""
    targets: tuple[Phase, ...]
    stamp: str
    """The field of the record that gets the time. The phase is read from these times."""
    event: str


REQUESTED, BEGUN, WRITTEN, SWITCHED, RETIRING, PROVEN, UNVERIFIED, FAILED, UNDONE, RESUMED, DROPPED = Phase
UNWRITTEN = (REQUESTED, BEGUN)
OPEN = (*UNWRITTEN, WRITTEN)
LAST = (SWITCHED, RETIRING)
_ENDED = (PROVEN, UNVERIFIED, RESUMED, UNDONE)

# fmt: off
#                 From                               To                    Time in          Event
REQUEST    = Step((None, *_ENDED, DROPPED),          (REQUESTED,),         "requested_at",  "RotationRequested")
BEGIN      = Step(UNWRITTEN,                         (BEGUN,),             "begun_at",      "RotationBegun")
WRITE      = Step((BEGUN,),                          (WRITTEN,),           "written_at",    "RotationWritten")
# A proof that comes late is recorded, and ends no failure. Only a person does.
PROVE      = Step((WRITTEN, FAILED),                 (PROVEN, FAILED),     "proven_at",     "RotationProven")
END_UNSEEN = Step((WRITTEN, FAILED, RETIRING),       (UNVERIFIED, FAILED), "unverified_at", "RotationUnverified")
FAIL       = Step((BEGUN, WRITTEN, RETIRING),        (FAILED,),            "failed_at",     "RotationFailed")
# An application's rotation has written the idle user's password, and goes on with these.
SWITCH     = Step((WRITTEN,),                        (SWITCHED,),          "switched_at",   "ApplicationSwitched")
RETIRE     = Step((SWITCHED,),                       (RETIRING,),          "retiring_at",   "ApplicationRetiring")
PROVE_PAIR = Step((RETIRING,),                       (PROVEN,),            "proven_at",     "ApplicationProven")
ABANDON    = Step((WRITTEN, *LAST),                  (DROPPED,),           "dropped_at",    "RotationDropped")
# Something comes between, such as a backup, and it gives up its turn.
STEP_BACK  = Step(UNWRITTEN,                         (REQUESTED,),         "",              "RotationDeferred")
DROP       = Step(UNWRITTEN,                         (DROPPED,),           "dropped_at",    "RotationDropped")
# Something puts the old passwords back.
REVERT     = Step((WRITTEN, *LAST, FAILED, *_ENDED), (UNDONE,),            "undone_at",     "RotationReverted")
# A person runs recover --undo-rotation, or rotate --resume.
UNDO       = Step(tuple(Phase),                      (UNDONE,),            "undone_at",     "RotationUndone")
RESUME     = Step((WRITTEN, FAILED, UNDONE),         _ENDED,               "resumed_at",    "RotationResumed")
LET_PASS   = Step(UNWRITTEN,                         (REQUESTED,),         "yielded_at",    "RotationResumed")
# fmt: on
WARNINGS = (FAIL, REVERT, UNDO)
