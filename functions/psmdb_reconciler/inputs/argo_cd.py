"""Argo CD's Applications."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from psmdb_reconciler.inputs import helm, kustomize
from psmdb_reconciler.inputs.documents import SUFFIXES, Document, strings_in
from psmdb_reconciler.inputs.files import CHART, walk
from psmdb_reconciler.inputs.rendering import Deployer
from psmdb_reconciler.psmdb.objects import Obj, dig, items, mapping, text


def _matches(name: str, pattern: str) -> bool:
    before, brace, rest = pattern.partition("{")
    choices, _, after = rest.partition("}")
    return any(fnmatch(name, before + each + after) for each in choices.split(",")) if brace else fnmatch(name, pattern)


class Application(Deployer):
    kind, group = "Application", "argoproj.io"

    def _sources(self) -> list[Obj]:
        return items(self.spec, "sources") or [mapping(self.spec, "source")]

    def _directory(self, source: Obj) -> Path | None:
        """Every repository has a top, so that path shows that ours is meant only where a chart is there."""
        path = text(source, "path")
        directory = self.shop.files.locate(path, self.by) if path else None
        if directory and not path.strip("./") and not (source.get("helm") and (directory / CHART).is_file()):
            return None
        return directory if directory and directory.is_dir() else None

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
        if file := (directory / CHART if (directory / CHART).is_file() else kustomize.file_in(directory)):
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
        for _, name in strings_in(dig(source, "helm", "valueFiles")):
            if name.startswith(("$", "/")):
                yield name, self.shop.files.locate(name.partition("/")[2], self.by)
            elif directory:
                yield name, path.resolve() if (path := directory / name).is_file() else None
            elif name != "values.yaml":
                yield name, None

    def inputs(self) -> Iterator[Path]:
        for source in self._sources():
            yield from self._entries(source)
            yield from (path for _, path in self._values_files(source) if path and path.is_file())

    def names_a_cluster(self) -> bool:
        return any(map(self._remote, self._sources()))

    def render(self) -> list[Document]:
        namespace = text(self.spec, "destination", "namespace")
        documents = [each for source in self._sources() for each in self._render(source, namespace)]
        return [each if each.namespace else each.in_namespace(namespace) for each in documents]

    def _render(self, source: Obj, namespace: str) -> list[Document]:
        entries, via = self._entries(source), (*self.by.via, self.by.ref)
        if chart := self._remote(source) or next((each.parent for each in entries[:1] if each.name == CHART), None):
            return helm.render(self.shop, self._release(source, chart, namespace))
        if entries and entries[0] == kustomize.file_in(entries[0].parent):
            options = mapping(source, "kustomize")
            overlay = {key: options.get(key) for key in ("namePrefix", "nameSuffix", "namespace")}
            overlay["patches"] = [
                {key: each.get(key) for key in ("patch", "target")} for each in items(options, "patches")
            ]
            components = strings_in(options.get("components"))
            overlay["components"] = [(entries[0].parent / name).resolve() for _, name in components]
            return kustomize.build(self.shop, entries, via, overlay)
        # A broken file is left for the scan to name.
        files = [file for path in entries if not (file := self.shop.files[path]).fault and not file.template]
        self.shop.used.update(file.path for file in files)
        return [replace(each, via=via) for file in files for each in file.documents]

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
        for each in items(options, "parameters"):
            flag = "--set-string" if each.get("forceString") else "--set"
            value = text(each, "value")
            value = value if value.startswith("{") else value.replace(",", "\\,")
            release.values.append(helm.Values(value, self.by.place, flag, text(each, "name")))
        return release
