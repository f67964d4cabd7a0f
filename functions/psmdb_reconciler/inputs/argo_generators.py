"""The parameters that an ApplicationSet's generators give, where the repository alone decides them."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from ..psmdb.objects import Obj, items, mapping, merge_patched, selects, text
from . import globs, limits
from .argo_templates import fill, flattened
from .documents import BadInput, Document, shown, strings_in
from .failures import Failed
from .files import label_of
from .formats import parse
from .rendering import Workshop

_NOT_A_GENERATOR = ("selector", "template")
# Argo CD always knows the cluster that it runs in.
_OWN_CLUSTER = {"name": "in-cluster", "nameNormalized": "in-cluster", "server": "https://kubernetes.default.svc"}


def normalized(name: str) -> str:
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def kind_of(generator: Obj) -> str:
    return next((key for key in generator if key not in _NOT_A_GENERATOR), "")


class Generators:
    """Its methods raise Failed and NotRendered."""

    def __init__(self, shop: Workshop, by: Document, *, knows_its_clusters: bool) -> None:
        """With `knows_its_clusters`, Argo CD's own cluster stands for all, since they would get the same objects."""
        self._shop, self._by, self._knows_its_clusters = shop, by, knows_its_clusters
        self._in_go = by.spec.get("goTemplate") is True
        self.files: set[Path] = set()
        """Those that gave parameters."""

    def parameters(self, generator: Obj) -> list[Obj]:
        ways: dict[str, Callable[[Obj], Iterator[Obj]]] = {
            "list": self._list, "git": self._git, "matrix": self._matrix, "merge": self._merge,
        }  # fmt: skip
        if self._knows_its_clusters:
            ways["clusters"] = lambda options: iter(self._with_values(options, [_OWN_CLUSTER]))
        if (kind := kind_of(generator)) not in ways:
            raise Failed(f"its {shown(kind)} generator needs more than this repository")
        sets = []
        for number, parameters in enumerate(ways[kind](mapping(generator, kind))):
            if number == limits.MOST_RENDERINGS:
                raise Failed(f"it makes more than the limit of {limits.MOST_RENDERINGS:,} Applications")
            if kind == "clusters" or selects(mapping(generator, "selector"), dict(flattened(parameters))):
                sets.append(parameters)
        return sets

    def _shaped(self, parameters: Obj) -> Obj:
        return parameters if self._in_go else dict(flattened(parameters))

    def _list(self, options: Obj) -> Iterator[Obj]:
        yield from map(self._shaped, items(options, "elements"))
        yield from _objects("its elementsYaml", text(options, "elementsYaml"))

    def _matrix(self, options: Obj) -> Iterator[Obj]:
        """The second generator may use the parameters of the first, which also win where both have one."""
        generators = items(options, "generators")
        if len(generators) != 2:
            raise Failed("its matrix does not have two generators")
        firsts = self.parameters(generators[0])
        # A generator's values may use its own parameters too, so they are filled in last.
        second, kind = generators[1], kind_of(generators[1])
        values = mapping(second, kind, "values")
        bare: Obj = second | {kind: mapping(second, kind) | {"values": {}}}
        for first, filled in zip(firsts, fill(self._shop, bare, firsts, in_go=self._in_go), strict=True):
            pairs = [merge_patched(parameters, first) for parameters in self.parameters(filled)]
            yield from self._with_values({"values": values}, pairs)

    def _merge(self, options: Obj) -> Iterator[Obj]:
        def key_of(parameters: Obj) -> str:
            return json.dumps([parameters.get(key) for key in strings_in(options, "mergeKeys")], sort_keys=True)

        base, *others = [self.parameters(generator) for generator in items(options, "generators")] or [[]]
        overrides = [{key_of(parameters): parameters for parameters in sets} for sets in others]
        for parameters in base:
            merged = parameters
            for by_key in overrides:
                merged = merge_patched(merged, by_key.get(key_of(parameters), {}))
            yield merged

    def _with_values(self, options: Obj, sets: list[Obj]) -> list[Obj]:
        if not (values := mapping(options, "values")):
            return sets
        filled = fill(self._shop, values, sets, in_go=self._in_go)
        return [merge_patched(one, self._shaped({"values": own})) for one, own in zip(sets, filled, strict=True)]

    def _git(self, options: Obj) -> Iterator[Obj]:
        files = self._shop.files
        everything = files.repository_at(self._by.directory).files
        for top in files.tops(self._by):
            names = [str(path)[len(str(top)) + 1 :] for path in everything if str(path).startswith(f"{top}/")]
            if sets := [*self._directories(options, names, top), *self._files(options, names, top)]:
                return iter(self._with_values(options, sets))
        return iter(())

    def _directories(self, options: Obj, files: list[str], top: Path) -> Iterator[Obj]:
        if not (entries := items(options, "directories")):
            return
        directories = {parent for name in {name.rpartition("/")[0] for name in files} for parent in _with_parents(name)}
        chosen, excluded = _sorted_out(entries, directories, _matches_a_directory)
        self._note_excluded([top / name for name in excluded], [top / name for name in files])
        for name in chosen:
            if not any(part.startswith(".") for part in name.split("/")):
                yield self._of_path(options, name, {})

    def _note_excluded(self, directories: list[Path], files: list[Path]) -> None:
        """The set's own directory is excluded because it is applied in another way."""
        retired = {directory for directory in directories if not self._by.directory.is_relative_to(directory)}
        within = {path for path in files if not retired.isdisjoint(path.parents)} if retired else set()
        self._shop.excluded |= within
        self._shop.left_out |= within

    def _files(self, options: Obj, files: list[str], top: Path) -> Iterator[Obj]:
        chosen, _ = _sorted_out(items(options, "files"), set(files), globs.matches_across_directories)
        for name in chosen:
            self.files.add(path := top / name)
            try:
                content = self._shop.files.read(path)
            except BadInput as error:
                raise Failed(str(error)) from None
            own = {"filename": path.name, "filenameNormalized": normalized(path.name)}
            for parameters in _objects(label_of(path), content) or [{}]:
                yield self._shaped(parameters) | self._of_path(options, str(PurePosixPath(name).parent), own)

    def _of_path(self, options: Obj, directory: str, more: Obj) -> Obj:
        prefix, segments = text(options, "pathParamPrefix"), directory.split("/")
        parts = {"basename": segments[-1], "basenameNormalized": normalized(segments[-1]), **more}
        if self._in_go:
            whole = {"path": parts | {"path": directory, "segments": segments}}
            return {prefix: whole} if prefix else whole
        name = f"{prefix}.path" if prefix else "path"
        numbered = {f"{name}[{number}]": segment for number, segment in enumerate(segments)}
        return {name: directory, **numbered, **dict(flattened(parts, name))}


def _with_parents(directory: str) -> Iterator[str]:
    while directory:
        yield directory
        directory = directory.rpartition("/")[0]


def _matches_a_directory(name: str, pattern: str) -> bool:
    """Go's path.Match takes ** for *."""
    return globs.matches(name, pattern.replace("**", "*"))


def _sorted_out(entries: list[Obj], names: set[str], matches: Callable[[str, str], bool]) -> tuple[list[str], set[str]]:
    """The names that are chosen, and those that are excluded. An entry that excludes wins, wherever it stands."""
    included, excluded = set[str](), set[str]()
    for entry in entries:
        pattern = text(entry, "path").removeprefix("./")
        (excluded if entry.get("exclude") is True else included).update(n for n in names if matches(n, pattern))
    return sorted(included - excluded), included & excluded


def _objects(label: str, content: str) -> list[Obj]:
    """One mapping, or a list of them."""
    try:
        first: Any = next((value for _, value in parse(label, content)), [])
    except BadInput as error:
        raise Failed(str(error)) from None
    return [value for value in (first if isinstance(first, list) else [first]) if isinstance(value, dict)]
