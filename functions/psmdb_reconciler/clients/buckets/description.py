"""The objects in which the agent describes a backup. Whoever can write to the bucket chooses what they hold."""

import posixpath
from typing import Annotated, Any, NamedTuple

from bson import Timestamp
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ...psmdb.objects import Obj, items
from ...psmdb.versions import Version, parse_version
from .unpacking import Corrupt, documents

SUFFIX = ".pbm.json"
_Uint32 = Annotated[int, Field(ge=0, lt=1 << 32)]
# Extended JSON writes a number as {"$numberLong": "1"}.
_Number = Annotated[
    int, BeforeValidator(lambda value: next(iter(value.values()), None) if type(value) is dict else value)
]
_Name = Annotated[str, Field(pattern=r"^[-\w:][-\w.:+]{0,199}$")]


class _Described(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Position(_Described):
    T: _Uint32
    I: _Uint32  # noqa: E741

    @property
    def timestamp(self) -> Timestamp:
        return Timestamp(self.T, self.I)


class ReplicaSetPart(_Described):
    name: _Name
    node: str = ""
    first_write_ts: Position
    last_write_ts: Position


class Description(_Described):
    """NAME.pbm.json."""

    name: _Name
    type: str
    status: str
    compression: str
    pbm_version: str
    mongodb_version: str = ""
    size: int = 0
    replsets: Annotated[list[ReplicaSetPart], Field(min_length=1, max_length=200)]
    last_write_ts: Position
    src_backup: _Name | None = None
    nss: list[str] | None = None

    @property
    def version(self) -> Version:
        return parse_version(self.pbm_version) or (0, 0)

    @property
    def is_selective(self) -> bool:
        return bool(self.nss) and self.nss != ["*.*"]


class Collection(_Described):
    db: str
    collection: str
    size: _Number
    crc: _Number

    @property
    def stem(self) -> str:
        return f"{self.db}.{self.collection.removeprefix('system.buckets.')}"


class _Collections(_Described):
    namespaces: list[Collection]


class File(NamedTuple):
    """Of a physical backup."""

    path: str
    stored_size: int


def description_in(content: bytes) -> Description:
    try:
        return Description.model_validate_json(content)
    except ValidationError:
        raise Corrupt from None


def collections_in(content: bytes) -> list[Collection]:
    """From metadata.json. An empty collection and a view have no object."""
    try:
        return [entry for entry in _Collections.model_validate_json(content).namespaces if entry.size]
    except ValidationError:
        raise Corrupt from None


def collections_in_copy(content: bytes) -> list[Collection]:
    """From meta.pbm, which the agent makes metadata.json of."""
    listed = [entry for document in documents([content]) for entry in items(document, "specifications")]
    try:
        return [
            Collection.model_validate(entry | {"collection": entry.get("name")})
            for entry in listed
            if entry.get("size")
        ]
    except ValidationError:
        raise Corrupt from None


def files_in(content: bytes, folder: str, suffix: str) -> list[File]:
    """From filelist.pbm. An increment lists a file that has not changed with a negative length, and stores nothing."""
    listed = list(documents([content]))
    if not listed:
        raise Corrupt
    return [_file(entry, folder, suffix) for entry in listed if _number(entry, "length") >= 0]


def _file(entry: Obj, folder: str, suffix: str) -> File:
    length = _number(entry, "length")
    part = f".{_number(entry, 'offset')}-{length}" if length else ""
    return File(path_in(folder, f"{entry.get('filename')}{suffix}{part}"), _number(entry, "stgSize"))


def _number(entry: Obj, key: str) -> int:
    value: Any = entry.get(key, 0)
    if not isinstance(value, int):
        raise Corrupt
    return value


def path_in(folder: str, name: str) -> str:
    """As the agent joins them."""
    return posixpath.normpath(f"{folder}/{name}")
