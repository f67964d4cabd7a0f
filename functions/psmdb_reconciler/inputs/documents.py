"""Objects, with where they were written and what deploys them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from psmdb_reconciler.inputs import json_format, yaml_format
from psmdb_reconciler.psmdb.objects import Obj, mapping, name_of, text

# The first that recognises a file's content reads it.
_FORMATS = (json_format, yaml_format)
SUFFIXES = {suffix for each in _FORMATS for suffix in each.SUFFIXES}


class Place(NamedTuple):
    file: str
    line: int = 1
    text: str = ""
    """From that line to the end of the document. It may hold credentials."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, eq=False)
class Document:
    obj: Obj
    places: tuple[Place, ...]
    """Where it can be edited. An earlier place overrides a later one."""
    via: tuple[str, ...]
    """Its file or kustomization, then each object that deploys the next."""
    written_name: str = ""
    """Where kustomize gave it another."""

    @property
    def place(self) -> Place:
        return self.places[-1]

    @property
    def directory(self) -> Path:
        return Path(self.place.file).resolve().parent

    @property
    def name(self) -> str:
        return name_of(self.obj)

    @property
    def namespace(self) -> str:
        return text(self.obj, "metadata", "namespace")

    @property
    def spec(self) -> Obj:
        return mapping(self.obj, "spec")

    @property
    def ref(self) -> str:
        return f"{text(self.obj, 'kind')}/{self.name}" if self.name else self.place.file

    @property
    def source(self) -> str:
        return ", ".join(dict.fromkeys((self.via[0], self.via[-1])))

    def is_a(self, kind: str, group: str = "") -> bool:
        return self.obj.get("kind") == kind and text(self.obj, "apiVersion").rpartition("/")[0] == group

    def in_namespace(self, namespace: str) -> "Document":
        return replace(self, obj=self.obj | {"metadata": mapping(self.obj, "metadata") | {"namespace": namespace}})

    @cached_property
    def _steps(self) -> tuple[list[str], set[str]]:
        joined = "/".join(self.via)
        return joined.split("/"), set(re.split(r"[/._-]", joined))

    def nearness(self, other: "Document") -> tuple[int, int]:
        """How far the ways to both agree, and then how many words they share, such as "prod"."""
        (mine, my_words), (theirs, their_words) = self._steps, other._steps
        differing = (index for index, (one, two) in enumerate(zip(mine, theirs, strict=False)) if one != two)
        return next(differing, min(len(mine), len(theirs))), len(my_words & their_words)


def parse(name: str, content: str) -> Iterator[tuple[Place, Any]]:
    """Each document that is not empty, with Lists taken apart."""
    found = list(next(each for each in _FORMATS if each.recognises(content)).documents(name, content))
    start, at = 0, 1
    starts = []
    for line, _ in found:
        for _ in range(line - at):
            start = content.find("\n", start) + 1
        starts.append(start)
        at = line
    for (line, document), start, end in zip(found, starts, [*starts[1:], len(content)], strict=False):
        yield from _flatten(Place(name, line, content[start:end]), document)


def _flatten(place: Place, document: Any) -> Iterator[tuple[Place, Any]]:
    kind = text(document, "kind")
    if kind.endswith("List") and isinstance(document.get("items"), list):
        # The API server's typed lists leave kind and apiVersion out of their items.
        implied = {} if kind == "List" else {"kind": kind[:-4], "apiVersion": document.get("apiVersion")}
        for item in document["items"]:
            yield from _flatten(place._replace(text=""), implied | item if isinstance(item, dict) else item)
    elif document is not None:
        yield place, document


def mappings_in(value: Any) -> Iterator[Obj]:
    """Each mapping below this value."""
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if isinstance(child, dict):
            yield child
        yield from mappings_in(child)


def strings_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string at any depth, with its key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for name, child in value.items():
            yield from strings_in(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from strings_in(child, key)
