"""The writes of an application's rotation to its record. pair_guards.py holds those to its passwords."""

from dataclasses import replace
from typing import Any

from ..model.snapshot import Snapshot
from .actions import KeepRotations, keep
from .pair_values import PairValues, entry_of
from .phases import Step
from .record import Rotation, Rotations


def keep_pair(
    snapshot: Snapshot,
    record: Rotations,
    rotation: Rotation,
    reason: str,
    values: PairValues | None = None,
    random: str = "",
) -> KeepRotations:
    """For a change that is no step. `random` is the field of the values that is yet to be made."""
    return replace(
        keep(snapshot, record.with_application(rotation), reason),
        about=rotation,
        pair_entries=values.entries(rotation.application) if values else {},
        pair_random=(entry_of(rotation.application, random),) if random else (),
    )


def take_pair(
    snapshot: Snapshot,
    record: Rotations,
    rotation: Rotation,
    step: Step,
    reason: str,
    values: PairValues | None = None,
    random: str = "",
    **fields: Any,
) -> KeepRotations:
    stepped = rotation.after(step, snapshot.now, **fields)
    return replace(keep_pair(snapshot, record, stepped, reason, values, random), step=step)
