"""The files that may make a Secret or a ConfigMap of a wanted name. Only a rendering shows whether one does."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import items, text
from ..psmdb.placeholders import may_become
from ..suppliers import parse_suppliers
from .branches import Branches
from .documents import BadInput, Document
from .files import KUSTOMIZATIONS, File, Files, chart_yaml_of, in_a_chart, label_of
from .manifests import SECRET_KINDS, SUPPLIERS_BY_NAME

_SECRET_KINDS = "|".join(kind.name for kind in SECRET_KINDS if kind != CLUSTER)
ABOUT_A_SECRET = re.compile(rf"^[^\w\n]*+kind[\"' ]*+:[\"' \t]*+({_SECRET_KINDS})\b", re.MULTILINE)
_MAKES_A_SECRET = re.compile(f"{ABOUT_A_SECRET.pattern}|secretGenerator", re.MULTILINE)
_MAKES_A_CONFIG_MAP = re.compile(r"kind[\"' ]*+:[\"' \t]*+ConfigMap\b|configMapGenerator")


def names_any(content: str, names: Collection[str]) -> bool:
    return not set(re.findall(r"[-.\w]+", content)).isdisjoint(names)


class Candidates:
    def __init__(self, files: Files, branches: Branches, secrets: set[str], config_maps: set[str]) -> None:
        self._files, self._branches = files, branches
        self._wanted = {_MAKES_A_SECRET: secrets, _MAKES_A_CONFIG_MAP: config_maps}
        self._words: dict[Path, set[str]] = {}

    def include(self, file: File) -> bool:
        of_its_kinds = (names for sign, names in self._wanted.items() if names and sign.search(file.text))
        return any(self._may_name(file, names) for names in of_its_kinds)

    def _may_name(self, file: File, names: set[str]) -> bool:
        if names_any(file.text, names):
            return True
        if chart := chart_yaml_of(file.path):
            # A template builds a name from its own text, its chart, its values and its release.
            sources = [file.path, *self._giving_values_to(chart)]
            return any(self._hold_each_word_of(name, sources) for name in names)
        written = {name for document in file.documents for name in _names_in(file, document) if name}
        # kustomize may put a prefix or a suffix on a name, and Flux may fill in a part of it.
        return any(f"-{one}-" in f"-{name}-" or may_become(one, name) for one in written for name in names)

    def _hold_each_word_of(self, name: str, sources: list[Path]) -> bool:
        return all(any(word in self._words_in(path) for path in sources) for word in _words(name))

    def _giving_values_to(self, chart: Path) -> Iterator[Path]:
        releases = self._branches.users_of(chart)
        for user in (chart, *releases):
            yield user
            yield from (path for path in self._branches.inputs.get(user, []) if not in_a_chart(path))

    def _words_in(self, path: Path) -> set[str]:
        """With those of its path, after which an ApplicationSet may name a release."""
        if path not in self._words:
            self._words[path] = _words(label_of(path))
            with suppress(BadInput):
                self._words[path] |= _words(self._files.read(path))
        return self._words[path]


def _words(content: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", content.lower()))


def _names_in(file: File, document: Document) -> Iterator[str]:
    if file.path.name in KUSTOMIZATIONS:
        generators = items(document.obj, "secretGenerator") + items(document.obj, "configMapGenerator")
        yield from (text(generator, "name") for generator in generators)
    elif kind := SUPPLIERS_BY_NAME.get(document.kind):
        yield from (supplier.target for supplier in parse_suppliers(kind, document.obj))
    elif document.kind in ("Secret", "ConfigMap"):
        yield document.name
