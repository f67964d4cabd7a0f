"""Which files an object that kustomize built came from, and what it was called there."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from psmdb_reconciler.inputs.documents import Document, Place, strings_in
from psmdb_reconciler.inputs.files import Files, label_of
from psmdb_reconciler.model.errors import BadInput
from psmdb_reconciler.psmdb.objects import Obj, items, name_of, text

_GENERATORS = {"Secret": "secretGenerator", "ConfigMap": "configMapGenerator"}


class Origins:
    def __init__(self, files: Files, kustomizations: Sequence[Path], written: Sequence[Document], last: Place) -> None:
        self._layers = [(files[path], each.obj) for path in kustomizations for each in files[path].documents[:1]]
        self._files, self._last = files, last
        self._written: dict[str, list[Document]] = defaultdict(list)
        for each in written:
            self._written[text(each.obj, "kind")].append(each)

    def document(self, obj: Obj, via: tuple[str, ...]) -> Document:
        """Its places are the kustomizations that name it, their patches, and then the document that it began as."""
        kind, name = text(obj, "kind"), name_of(obj)
        names = [each.name for each in self._written[kind]]
        names += [text(each, "name") for _, layer in self._layers for each in items(layer, _GENERATORS.get(kind, ""))]
        stem = max((each for each in names if each and f"-{each}-" in f"-{name}-"), key=len, default="")
        stem = stem or max((each for each in names if each and each in name), key=len, default=name)
        places = [*self._layers_of(kind, stem), *(e.place for e in reversed(self._written[kind]) if e.name == stem)]
        return Document(obj, tuple(places) or (self._last,), via, "" if stem == name else stem)

    def _layers_of(self, kind: str, name: str) -> Iterator[Place]:
        for file, layer in self._layers:
            patches = (each for each in items(layer, "patches") if text(each, "target", "kind") == kind)
            generators = (each for each in items(layer, _GENERATORS.get(kind, "")) if text(each, "name") == name)
            sources = [text(each, "path") for each in patches]
            sources += [source for each in generators for _, source in strings_in([each.get("envs"), each.get("env")])]
            for path in (Path(os.path.normpath(file.path.parent / each)) for each in sources if each):
                with suppress(BadInput):
                    yield Place(label_of(path), 1, self._files.read(path))
            if name in file.text or f"kind: {kind}" in file.text:
                yield file.place
