"""Which files an object that kustomize built came from, and what it was called there.

kustomize itself notes the file that an object was read from. Each kustomization of the copy also marks whatever passes
through it, which tells apart two overlays of one base.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ..psmdb.objects import Obj, items, mapping, name_of, text
from .documents import BadInput, Document, Place, strings_in
from .files import Files, label_of
from .kustomizations import Top, at, content_of

_ORIGIN = "config.kubernetes.io/origin"
_PASSED = "psmdb-reconciler.layer/"
_GENERATORS = {"Secret": "secretGenerator", "ConfigMap": "configMapGenerator"}
_PATCH_FIELDS = ("patches", "patchesJson6902")


class Origins:
    def __init__(self, files: Files, top: Top, kustomizations: Sequence[Path]) -> None:
        """`kustomizations` begin with the top, and each comes before those that it names."""
        self._files, self._top, self._kustomizations = files, top, kustomizations
        self._resources: dict[str, list[Document]] = {}

    def marker(self, kustomization: Path) -> Obj:
        """A transformer for that kustomization's layer."""
        number = self._kustomizations.index(kustomization)
        return {
            "apiVersion": "builtin",
            "kind": "AnnotationsTransformer",
            "metadata": {"name": f"psmdb-reconciler-layer-{number}"},
            "annotations": {f"{_PASSED}{number}": "passed"},
            "fieldSpecs": [{"path": "metadata/annotations", "create": True}],
        }

    def note_resource(self, copy: str, documents: list[Document]) -> None:
        """Each copy lies in a directory with a name of its own."""
        self._resources[PurePosixPath(copy).parent.name] = documents

    def document(self, built: Obj, via: tuple[str, ...]) -> Document:
        """The places are the patches and kustomizations that may change the object, and then its original document."""
        notes = mapping(built, "metadata", "annotations")
        passed = [path for number, path in enumerate(self._kustomizations) if f"{_PASSED}{number}" in notes]
        obj, layers = _without_our_marks(built), passed or self._kustomizations
        kind, name = text(obj, "kind"), name_of(obj)
        original = self._original(obj, text(notes, _ORIGIN))
        stem = original.name if original else _stem(name, self._generated_names(kind, layers))
        namespaces = {"", text(obj, "metadata", "namespace"), original.namespace if original else ""}
        places = [place for path in layers for place in self._places_in(path, kind, {stem, name}, namespaces)]
        places += original.places if original else ()
        return Document(obj, tuple(places) or (self._top_place(),), via, "" if stem == name else stem)

    def _top_place(self) -> Place:
        return self._top.edited_in[-1] if self._top.edited_in else self._files[self._top.path].place

    def _original(self, obj: Obj, origin: str) -> Document | None:
        if "configuredIn:" in origin:
            return None
        copy = PurePosixPath(origin.strip().removeprefix("path:").strip()).parent.name
        # A patch that replaces all annotations takes the note away.
        pools = [self._resources[copy]] if copy in self._resources else self._resources.values()
        of_kind = [document for pool in pools for document in pool if document.kind == obj.get("kind")]
        stem, namespace = _stem(name_of(obj), [one.name for one in of_kind]), text(obj, "metadata", "namespace")
        namesakes = [document for document in of_kind if document.name == stem]
        if not namesakes and copy in self._resources and len(of_kind) == 1:
            return of_kind[0]
        return max(namesakes, key=lambda document: document.namespace == namespace, default=None)

    def _content(self, path: Path) -> Obj:
        return self._top.content if path == self._top.path else content_of(self._files, path)

    def _generated_names(self, kind: str, layers: Sequence[Path]) -> list[str]:
        generators = (entry for path in layers for entry in items(self._content(path), _GENERATORS.get(kind, "")))
        return [text(generator, "name") for generator in generators]

    def _places_in(self, path: Path, kind: str, names: set[str], namespaces: set[str]) -> Iterator[Place]:
        content = self._content(path)
        patches = [patch for field in _PATCH_FIELDS for patch in items(content, field)]
        patches += [{"path": entry} for entry in strings_in(content, "patchesStrategicMerge")]
        for patch in reversed(patches):
            target, file = mapping(patch, "target"), at(path.parent, text(patch, "path"))
            if target and _selects(target, kind, names, namespaces):
                yield from self._whole(file)
            elif not target and self._files.repository_at(path).has_file(file):
                fitting = (one for one in self._files[file].documents if one.kind == kind and one.name in names)
                yield from (document.place for document in fitting if document.namespace in namespaces)
        for generator in items(content, _GENERATORS.get(kind, "")):
            if text(generator, "name") in names:
                for source in strings_in(generator, "envs") + strings_in(generator, "env"):
                    yield from self._whole(at(path.parent, source))
                for source in strings_in(generator, "files") if kind == "ConfigMap" else ():
                    yield from self._whole(at(path.parent, source.rpartition("=")[2]))
        editors = self._top.edited_in if path == self._top.path else ()
        for place in (*editors, self._files[path].place):
            if f"kind: {kind}" in place.text or any(name in place.text for name in names):
                yield place

    def _whole(self, path: Path) -> Iterator[Place]:
        with suppress(BadInput):
            yield Place(label_of(path), 1, self._files.read(path))


def _without_our_marks(obj: Obj) -> Obj:
    metadata = dict(mapping(obj, "metadata"))
    notes = mapping(metadata.pop("annotations", None))
    if theirs := {key: value for key, value in notes.items() if key != _ORIGIN and not key.startswith(_PASSED)}:
        metadata["annotations"] = theirs
    return obj | {"metadata": metadata}


def _stem(built_name: str, names: Sequence[str]) -> str:
    """The longest of the names that is part of the built name, and between hyphens if one is."""
    parts = [name for name in names if name and name in built_name]
    between_hyphens = [name for name in parts if f"-{name}-" in f"-{built_name}-"]
    return max(between_hyphens or parts, key=len, default=built_name)


def _selects(target: Obj, kind: str, names: set[str], namespaces: set[str]) -> bool:
    """A target's fields are regular expressions. One that is more than a name may select anything."""
    wanted = {"kind": {kind}, "name": names, "namespace": namespaces}
    given = {field: value for field in wanted if (value := text(target, field)).replace("-", "").isalnum()}
    return all(value in wanted[field] for field, value in given.items())
