"""Argo CD's Applications."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from ..psmdb.objects import Obj, dig, items, mapping, text
from . import helm, kustomize
from .documents import Document, strings_in
from .files import CHART, walk
from .formats import SUFFIXES
from .rendering import Deployer


def _matches(name: str, pattern: str) -> bool:
    before, brace, rest = pattern.partition("{")
    choices, _, after = rest.partition("}")
    patterns = [before + choice + after for choice in choices.split(",")] if brace else [pattern]
    return any(fnmatch(name, expanded) for expanded in patterns)


def sources_of(spec: Obj) -> list[Obj]:
    return items(spec, "sources") or [mapping(spec, "source")]


class Application(Deployer):
    kind, group = "Application", "argoproj.io"

    def _directory(self, source: Obj) -> Path | None:
        path = text(source, "path")
        directory = self.shop.files.locate(path, self.by) if path else None
        if directory is None or not directory.is_dir():
            return None
        # Every repository has a top, so that path shows that ours is meant only where a chart is there.
        ours = path.strip("./") or (source.get("helm") and (directory / CHART).is_file())
        return directory if ours else None

    def _remote(self, source: Obj) -> helm.Remote | None:
        url, version = text(source, "repoURL"), text(source, "targetRevision")
        if helm.names_the_chart(text(source, "chart")):
            return helm.Remote(url if "://" in url else f"oci://{url}", version)
        if url.startswith("oci://") and helm.names_the_chart(url):
            return helm.Remote(url.rpartition("/")[0], version)
        in_git = helm.names_the_chart(text(source, "path")) and not self._directory(source)
        return helm.Remote("", "") if in_git else None

    def _entries(self, source: Obj) -> list[Path]:
        if (directory := self._directory(source)) is None:
            return []
        if (directory / CHART).is_file():
            return [directory / CHART]
        if file := kustomize.file_in(directory):
            return [file]
        paths = walk(directory, recursive=dig(source, "directory", "recurse") is True)
        entries = [path for path in paths if path.suffix in SUFFIXES]
        include, exclude = text(source, "directory", "include") or "*", text(source, "directory", "exclude")
        names = {path: str(path.relative_to(directory)) for path in entries}
        taken = [path for path, name in names.items() if _matches(name, include) and not _matches(name, exclude)]
        self.shop.left_out.update(set(entries) - set(taken))
        return taken

    def _values_files(self, source: Obj) -> Iterator[tuple[str, Path | None]]:
        directory = self._directory(source)
        for name in strings_in(source, "helm", "valueFiles"):
            if name.startswith(("$", "/")):
                yield name, self.shop.files.locate(name.partition("/")[2], self.by)
            elif directory:
                yield name, path.resolve() if (path := directory / name).is_file() else None
            elif name != "values.yaml":
                yield name, None

    def inputs(self) -> Iterator[Path]:
        for source in sources_of(self.spec):
            yield from self._entries(source)
            yield from (path for _, path in self._values_files(source) if path and path.is_file())

    def names_a_cluster(self) -> bool:
        return any(map(self._remote, sources_of(self.spec)))

    def render(self) -> list[Document]:
        namespace = text(self.spec, "destination", "namespace")
        documents = [document for source in sources_of(self.spec) for document in self._render(source, namespace)]
        return [document.with_default_namespace(namespace) for document in documents]

    def _render(self, source: Obj, namespace: str) -> list[Document]:
        entries, via = self._entries(source), (*self.by.via, self.by.ref)
        if remote := self._remote(source):
            return helm.render(self.shop, self._release(source, remote, namespace))
        if not entries:
            return []
        directory = entries[0].parent
        if entries[0].name == CHART:
            return helm.render(self.shop, self._release(source, directory, namespace))
        if entries[0] == kustomize.file_in(directory):
            options = mapping(source, "kustomize")
            overlay = kustomize.overlay_of(options, directory) | {"namespace": options.get("namespace")}
            return kustomize.build(self.shop, entries, via, overlay)
        # A broken file is left for the scan to name.
        files = [file for path in entries if not (file := self.shop.files[path]).fault and not file.template]
        self.shop.used.update(file.path for file in files)
        return [replace(document, via=via) for file in files for document in file.documents]

    def _release(self, source: Obj, chart: Path | helm.Remote, namespace: str) -> helm.Release:
        options = mapping(source, "helm")
        release = helm.Release(text(options, "releaseName") or self.by.name, namespace, chart, self.by)
        for name, path in self._values_files(source):
            if path or options.get("ignoreMissingValueFiles") is not True:
                release.add_file(self.shop, path, name)
        if mapping(options, "valuesObject"):
            release.add_inline(options["valuesObject"])
        elif text(options, "values"):
            release.values.append(helm.Values(options["values"], self.by.place))
        for parameter in items(options, "parameters"):
            flag = "--set-string" if parameter.get("forceString") else "--set"
            value = text(parameter, "value")
            value = value if value.startswith("{") else value.replace(",", "\\,")
            release.values.append(helm.Values(value, self.by.place, flag, text(parameter, "name")))
        return release
