"""Argo CD's ApplicationSets, which make Applications."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..psmdb.objects import Obj, items, mapping, merge_patched, text
from . import charts, globs
from .argo_application import Application, sources_of
from .argo_generators import Generators, kind_of
from .argo_templates import ACTION, fill, flattened
from .documents import Document, keyed_strings, strings_in
from .failures import Failed, NotRendered
from .rendering import Deployer, objects_in

_OF_A_CLUSTER = re.compile(r"(?<![\w.])\.?(name|nameNormalized|server|project|metadata)\b")
_ADVICE = "Pipe what `argocd appset generate -o yaml` prints for it into doctor -f -, and leave it out with --exclude."


class ApplicationSet(Deployer):
    kind, group = "ApplicationSet", "argoproj.io"

    @cached_property
    def _generators(self) -> Generators:
        return Generators(self.shop, self.by, knows_its_clusters=not self._differs_by_cluster())

    def _differs_by_cluster(self) -> bool:
        """Whether a cluster's name or labels may reach more than the Application's name and its server."""
        template = mapping(self.spec, "template", "spec")
        deciding: list[object] = [*sources_of(template), text(template, "destination", "namespace")]
        deciding += [text(self.spec, "templatePatch"), items(self.spec, "generators")]
        actions = (action for _, content in keyed_strings(deciding) for action in ACTION.findall(content))
        is_merged = any("mergeKeys" in path for path, _ in flattened(items(self.spec, "generators")))
        return is_merged or any(map(_OF_A_CLUSTER.search, actions))

    @cached_property
    def _made(self) -> list[Document] | NotRendered:
        try:
            objects = [obj for generator in items(self.spec, "generators") for obj in self._made_by(generator)]
        except Failed as error:
            return NotRendered(str(error), advice=_ADVICE)
        except NotRendered as error:
            return error
        if not objects and (self._names_the_chart() or self._has_a_fixed_path()):
            return NotRendered("its generators find nothing in this repository", advice=_ADVICE)
        head = {"apiVersion": f"{Application.group}/v1alpha1", "kind": Application.kind}
        return [replace(self.by, obj=obj | head, via=self.via).in_namespace(self.by.namespace) for obj in objects]

    def _made_by(self, generator: Obj) -> Iterator[Obj]:
        own = _without_empty(mapping(generator, kind_of(generator), "template"))
        template = merge_patched(mapping(self.spec, "template"), own)
        sets, in_go = self._generators.parameters(generator), self.spec.get("goTemplate") is True
        for application, patch in fill(self.shop, [template, text(self.spec, "templatePatch")], sets, in_go=in_go):
            yield merge_patched(application, next(iter(objects_in(patch)), {}))

    @cached_property
    def _applications(self) -> list[Application]:
        made = self._made if isinstance(self._made, list) else self._possible()
        return [Application(self.shop, document) for document in made]

    def _possible(self) -> list[Document]:
        """An Application for each directory that the template's paths may name, whatever the parameters are."""
        possible = []
        for source in sources_of(mapping(self.spec, "template", "spec")):
            # A generator that names the repository is about other ones.
            if "{{" in text(source, "repoURL") and not self._has_a_git_generator():
                continue
            for directory in self._directories_like(self._as_pattern(text(source, "path"))):
                plain = {key: value for key, value in source.items() if key != "plugin"} | {"path": directory}
                possible.append(replace(self.by, obj={"spec": {"source": plain}}))
        return possible

    def _has_a_fixed_path(self) -> bool:
        """Its parameters may then lie in another repository, while what it deploys is in this one."""
        paths = (text(source, "path") for source in sources_of(mapping(self.spec, "template", "spec")))
        return any(path and not ACTION.search(path) for path in paths)

    def _has_a_git_generator(self) -> bool:
        return any(".git." in f".{path}" for path, _ in flattened(items(self.spec, "generators")))

    def _as_pattern(self, path: str) -> list[str]:
        """A generator's own directories are the best guess at what its path stands for."""
        given = [
            value for key, value in flattened(self.spec.get("generators")) if re.search(r"directories\.\d+\.path$", key)
        ]
        whole = re.compile(r"\{\{\s*+\.?path(\.path)?\s*+\}\}")
        candidates = [whole.sub(pattern.replace("\\", ""), path) for pattern in given] or [path]
        return [ACTION.sub("*", candidate).strip("./") for candidate in candidates if candidate]

    def _directories_like(self, patterns: list[str]) -> Iterator[str]:
        files = self.shop.files
        directories = {path.parent for path in files.repository_at(self.by.directory).files} if patterns else set()
        for top in files.tops(self.by):
            names = sorted(os.path.relpath(path, top) for path in directories if path.is_relative_to(top))
            yield from (name for name in names if any(globs.matches_across_directories(name, one) for one in patterns))

    def _names_the_chart(self) -> bool:
        named = (
            value for key, value in keyed_strings(self.spec) if key.lower().startswith(("chart", "path", "repourl"))
        )
        return any(map(charts.names_the_chart, named))

    def inputs(self) -> Iterator[Path]:
        for application in self._applications:
            yield from application.inputs()
        yield from sorted(self._generators.files)

    def names_a_cluster(self) -> bool:
        if isinstance(self._made, list):
            return any(application.names_a_cluster() for application in self._applications)
        return self._names_the_chart() or any(map(charts.names_the_chart, strings_in(self.spec, "generators")))

    def render(self) -> list[Document]:
        if isinstance(self._made, NotRendered):
            raise self._made
        self.shop.used |= self._generators.files
        return self._made


def _without_empty(template: Obj) -> Obj:
    """A generator's template has to spell out required fields, and the set's own fill those that are empty."""
    kept = {key: _without_empty(value) if isinstance(value, dict) else value for key, value in template.items()}
    return {key: value for key, value in kept.items() if value}
