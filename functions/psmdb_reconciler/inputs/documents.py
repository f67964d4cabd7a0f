"""Objects, with where they were written and what deploys them."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..psmdb.objects import Obj, dig, mapping, name_of, text


class Place(NamedTuple):
    file: str
    line: int = 1
    text: str = ""
    """The text from that line to the end of the document, which may hold credentials."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def fault(self, reason: str) -> "BadInput":
        return BadInput(reason, self.file, self.line)


class BadInput(Exception):
    """It never quotes the input. Without a file it is only a reason, and without a line it is about the whole file."""

    def __init__(self, reason: str, file: str = "", line: int = 0) -> None:
        where = f"{file}:{line}" if line else file
        super().__init__(f"{where}: {reason}" if where else reason)
        self.reason, self.line = reason, line


def shown(name: str) -> str:
    """What stands in place of a file's name may be an address or inline text, and so hold a credential."""
    return name if re.fullmatch(r"[\w$./ ~+*-]{1,300}", name) else "(an address, or text)"


@dataclass(eq=False)
class Document:
    obj: Obj
    places: tuple[Place, ...]
    """Where the object can be edited. An earlier place overrides a later one."""
    via: tuple[str, ...]
    """The object's file or kustomization, then each object that deploys the next."""
    written_name: str = ""
    """The name in the file, if kustomize gave the object another."""
    destination: str = ""
    """It differs for each other Kubernetes cluster that a deployer sends objects to."""

    def __post_init__(self) -> None:
        self.place = self.places[-1]
        self.kind = text(self.obj, "kind")
        self.name = name_of(self.obj)
        self.namespace = text(self.obj, "metadata", "namespace")
        self.spec = mapping(self.obj, "spec")
        self.ref = f"{self.kind}/{self.name}" if self.name else self.place.file

    @cached_property
    def directory(self) -> Path:
        return Path(os.path.realpath(self.place.file)).parent

    @property
    def source(self) -> str:
        return ", ".join(dict.fromkeys((self.via[0], self.via[-1])))

    @property
    def is_from_a_dump(self) -> bool:
        """Whatever such an object deploys is there already."""
        return bool(dig(self.obj, "metadata", "uid"))

    def is_as_written_in(self, files: Collection[str]) -> bool:
        """Whether it stands in one of these files, and nothing in the input deploys it."""
        return self.via == (self.place.file,) and self.place.file in files

    def is_a(self, kind: str, group: str = "") -> bool:
        return self.kind == kind and text(self.obj, "apiVersion").rpartition("/")[0] == group

    def with_metadata(self, fields: Obj) -> "Document":
        return replace(self, obj=self.obj | {"metadata": mapping(self.obj, "metadata") | fields})

    def with_marks(self, common: Obj) -> "Document":
        """Adds the labels and annotations of `common`."""
        parts = [part for part in ("labels", "annotations") if mapping(common, part)]
        return self.with_metadata({part: mapping(self.obj, "metadata", part) | common[part] for part in parts})

    def in_namespace(self, namespace: str) -> "Document":
        return self.with_metadata({"namespace": namespace})

    def with_default_namespace(self, namespace: str) -> "Document":
        return self if self.namespace else self.in_namespace(namespace)

    @cached_property
    def _steps(self) -> tuple[list[str], set[str]]:
        joined = "/".join(self.via)
        return joined.split("/"), set(re.split(r"[/._-]", joined))

    def nearness(self, other: "Document") -> tuple[int, int]:
        """How far the ways to both agree, and then how many words they share, such as "prod"."""
        (mine, my_words), (theirs, their_words) = self._steps, other._steps
        differing = (index for index, (one, two) in enumerate(zip(mine, theirs, strict=False)) if one != two)
        return next(differing, min(len(mine), len(theirs))), len(my_words & their_words)


def keyed_strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string at any depth, with its key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, child in value.items():
            yield from keyed_strings(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from keyed_strings(child, key)


def strings_in(value: Any, *path: str) -> list[str]:
    """Each string at any depth under this path."""
    return [string for _, string in keyed_strings(dig(value, *path))]
