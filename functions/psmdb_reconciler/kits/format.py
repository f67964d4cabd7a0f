"""What a kit holds once it is decrypted, format 1. docs/reference/formats.md describes the fields."""

import base64
import json
from collections.abc import Iterator
from functools import cached_property
from typing import Final, Literal

from pydantic import ConfigDict, ValidationError

from ..kept.generations import Generation, Generations, Period
from ..model.errors import GiveUp
from ..model.proofs import Record, Time
from ..psmdb.cluster import Cluster
from ..psmdb.objects import Obj, is_name, mapping, name_of
from ..psmdb.secret import Data

KIND: Final = "psmdb-reconciler/recovery-kit"
VERSION: Final = 1
BY_HAND = "To take the Secrets out of the kit, see docs/reference/recovery-kits.md#opening-a-kit-by-hand"
# A cluster may name any number of Secrets of a megabyte each.
MOST_BYTES = 8 << 20

Encoded = dict[str, str]
"""Values in base64, as in a Secret."""


class WrongKit(GiveUp):
    """This kit does not suit the backup. One from another time may."""


def decoded(values: Encoded) -> dict[str, bytes]:
    return {key: base64.b64decode(value, validate=True) for key, value in values.items()}


class SealedGeneration(Period):
    values: Encoded


class Kit(Record):
    model_config = ConfigDict(hide_input_in_errors=True)

    kind: Literal["psmdb-reconciler/recovery-kit"]
    v: Literal[1]
    sealed_at: Time
    cluster: Obj
    secrets: tuple[Obj, ...]
    generations: tuple[SealedGeneration, ...]
    other_logins: tuple[Encoded, ...]
    """System users' logins of no known time, from the Secrets of a rotation and of recoveries."""

    def __repr_args__(self) -> Iterator[tuple[str, object]]:
        yield "sealed_at", self.sealed_at

    @cached_property
    def source(self) -> Cluster:
        return Cluster(self.cluster)

    @cached_property
    def secret_data(self) -> dict[str, Data]:
        return {name_of(obj): decoded(mapping(obj, "data")) for obj in self.secrets}

    @cached_property
    def kept(self) -> Generations:
        periods = ((Period(**sealed.model_dump(exclude={"values"})), sealed.values) for sealed in self.generations)
        found = tuple(Generation(period, decoded(values)) for period, values in periods)
        return Generations(found, 1 + max((generation.period.number for generation in found), default=0))

    @cached_property
    def logins(self) -> list[Data]:
        return list(map(decoded, self.other_logins))


def kit_in(content: bytes) -> Kit:
    """Raises GiveUp, whose text follows the kit's name."""
    try:
        stored = mapping(json.loads(content))
    except (ValueError, RecursionError):
        stored = {}
    if stored.get("kind") != KIND:
        raise GiveUp("it decrypts, and is no recovery kit")
    if isinstance(version := stored.get("v"), int) and version > VERSION:
        raise GiveUp(f"it has format {version}, and this release reads format {VERSION}; use a newer psmdb-reconciler")
    try:
        kit = Kit.model_validate(stored)
        is_whole = kit.kept.data and kit.logins is not None and all(map(is_name, kit.secret_data))
        is_whole = is_whole and isinstance(kit.cluster["metadata"].get("annotations", {}), dict)
    except (ValidationError, ValueError, TypeError, KeyError, AttributeError):
        is_whole = False
    if not (is_whole and is_name(kit.source.name) and is_name(kit.source.namespace) and kit.source.replica_sets):
        raise GiveUp(f"its fields are not those of format {VERSION}")
    return kit
