"""One source of an Argo CD Application: a chart, a kustomization or a directory of manifests."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..psmdb.objects import Obj, dig, items, mapping, merge_patched, text
from . import charts, globs, helm, kustomizations, kustomize
from .documents import BadInput, Document, Place, shown, strings_in
from .failures import Failed, NotRendered, for_another_tool
from .files import CHART, label_of, real, walk
from .formats import SUFFIXES, parse
from .kustomizations import Top
from .rendering import Workshop, objects_in

_VARIABLE = re.compile(r"\$(?:(\$)|\{(\w*)\}|(\w+))")
_OTHER_SOURCE = re.compile(r"\$(?!\{?ARGOCD_)[^/]*/")
_IMAGE = re.compile(r"(?:(?P<name>[^=]*)=)?(?P<newName>(?:[^/]*/)*+[^:@]*)(?::(?P<newTag>[^@]*))?(?:@(?P<digest>.*))?")
_SKIP_MARK = "+argocd:skip-file-rendering"
_NEVER_OVERRIDDEN = ("chart", "path", "repoURL", "targetRevision")
# These only fill in placeholders, or decrypt.
_KNOWN_PLUGIN = re.compile(r"avp|vault|sops")


class Source:
    def __init__(self, shop: Workshop, by: Document, written: Obj) -> None:
        self._shop, self._by, self._written = shop, by, written
        self._namespace = text(by.spec, "destination", "namespace")

    @cached_property
    def _directory(self) -> Path | None:
        path = text(self._written, "path")
        directory = self._shop.files.locate(path, self._by) if path else None
        if directory is None or not os.path.isdir(directory):
            return None
        if self._shop.git.is_anothers_directory(text(self._written, "repoURL"), directory):
            return None
        # Every repository has a top, so that path shows that ours is meant only where a chart is there.
        ours = path.strip("./") or (self._written.get("helm") and charts.is_chart(directory))
        return directory if ours else None

    @cached_property
    def _override_files(self) -> list[Path]:
        names = (".argocd-source.yaml", f".argocd-source-{self._by.name}.yaml")
        return [path for name in names if self._directory and os.path.isfile(path := self._directory / name)]

    def _overrides(self) -> Iterator[tuple[Place, Obj]]:
        """Raises BadInput."""
        for path in self._override_files:
            for place, patch in parse(label_of(path), self._shop.files.read(path)):
                yield place, {key: value for key, value in mapping(patch).items() if key not in _NEVER_OVERRIDDEN}

    @cached_property
    def _source(self) -> Obj:
        source = self._written
        # The rendering names a file that cannot be read.
        with suppress(BadInput):
            for _, patch in self._overrides():
                source = merge_patched(source, patch)
        return source

    def _place_of(self, *field: str) -> Place:
        overriding = [place for place, patch in self._overrides() if dig(patch, *field)]
        return overriding[-1] if overriding else self._by.place

    def _expanded(self, value: str) -> str:
        """With the build's variables. As in Argo CD, an unknown one is empty."""
        known = {
            "ARGOCD_APP_NAME": self._by.name,
            "ARGOCD_APP_NAMESPACE": self._namespace,
            "ARGOCD_APP_PROJECT_NAME": text(self._by.spec, "project"),
            "ARGOCD_APP_SOURCE_PATH": text(self._source, "path"),
            "ARGOCD_APP_SOURCE_REPO_URL": text(self._source, "repoURL"),
            "ARGOCD_APP_SOURCE_TARGET_REVISION": text(self._source, "targetRevision"),
        }

        def value_of(found: re.Match[str]) -> str:
            name = found[2] or found[3] or ""
            return found[1] or (f"${{{name}}}" if name.startswith("ARGOCD_APP_REVISION") else known.get(name, ""))

        return _VARIABLE.sub(value_of, value)

    @cached_property
    def _chart(self) -> Path | helm.Remote | None:
        source, directory = self._source, self._directory
        url, version = text(source, "repoURL"), text(source, "targetRevision")
        if charts.names_the_chart(text(source, "chart")):
            return helm.Remote(url if "://" in url else f"oci://{url}", version)
        if url.startswith("oci://") and charts.names_the_chart(url):
            return helm.Remote(url.rpartition("/")[0], version)
        if directory is None:
            return helm.Remote("", "") if charts.names_the_chart(text(source, "path")) else None
        return directory if self._tool == "helm" and charts.is_chart(directory) else None

    @cached_property
    def _tool(self) -> str:
        """The field that is set decides. Otherwise a kustomization goes before a chart."""
        if named := next((tool for tool in ("helm", "kustomize", "directory") if self._source.get(tool)), ""):
            return named
        if self._directory and kustomizations.file_in(self._directory):
            return "kustomize"
        return "helm" if self._directory and charts.is_chart(self._directory) else "directory"

    def _top(self) -> Top | None:
        directory = self._directory
        if directory is None or self._tool != "kustomize" or (path := kustomizations.file_in(directory)) is None:
            return None
        options = mapping(self._source, "kustomize")
        edits: Obj = {field: text(options, field) for field in ("namePrefix", "nameSuffix", "namespace")}
        edits["patches"] = items(options, "patches")
        edits["components"] = kustomizations.components_in(options, directory)
        edits["images"] = [_image(self._expanded(image)) for image in strings_in(options, "images")]
        labels = {key: self._expanded(str(value)) for key, value in mapping(options, "commonLabels").items()}
        edits["labels"] = [{"pairs": labels}] if labels else []
        expand = self._expanded if options.get("commonAnnotationsEnvsubst") is True else str
        notes = mapping(options, "commonAnnotations")
        edits["commonAnnotations"] = {key: expand(str(value)) for key, value in notes.items()}
        content = kustomizations.edited(kustomizations.content_of(self._shop.files, path), edits)
        return Top(path, content, self._by.places)

    def _manifests(self) -> list[Path]:
        if (directory := self._directory) is None or self._chart or self._top():
            return []
        options = mapping(self._source, "directory")
        present = [
            path for path in walk(directory, recursive=options.get("recurse") is True) if path.suffix in SUFFIXES
        ]

        def is_taken(path: Path) -> bool:
            name = str(path.relative_to(directory))
            if not globs.matches_across_directories(name, text(options, "include") or "*"):
                return False
            is_excluded = globs.matches_across_directories(name, text(options, "exclude"))
            if is_excluded or _SKIP_MARK in self._shop.files[path].text:
                # A root Application often excludes its own file.
                if label_of(path) != self._by.place.file:
                    self._shop.excluded.add(path)
                return False
            return True

        taken = list(filter(is_taken, present))
        self._shop.left_out.update(set(present) - set(taken))
        return taken

    def _files_at(self, name: str) -> list[Path]:
        """The files of this repository that a name or a pattern stands for."""
        if self._is_in_another_repository(name):
            return []
        from_the_top = _OTHER_SOURCE.match(name)
        relative = self._expanded(name[from_the_top.end() - 1 :] if from_the_top else name)
        starts = self._shop.files.tops(self._by) if relative.startswith("/") else filter(None, [self._directory])
        repository = self._shop.files.repository_at(self._by.directory)
        for start in starts:
            if globs.is_glob(relative):
                paths = globs.files_matching(repository, start, relative.lstrip("/"))
            else:
                paths = [start / relative.lstrip("/")]
            if found := [real(path) for path in paths if os.path.isfile(path)]:
                return found
        return []

    def _is_in_another_repository(self, name: str) -> bool:
        sources = items(self._by.spec, "sources")
        addresses = (text(source, "repoURL") for source in sources if name.startswith(f"${text(source, 'ref')}/"))
        return any(map(self._shop.git.is_another, addresses))

    def _inline_values(self) -> Obj:
        options = mapping(self._source, "helm")
        with suppress(Failed):
            return mapping(options, "valuesObject") or next(iter(objects_in(text(options, "values"))), {})
        return {}

    def inputs(self) -> Iterator[Path]:
        yield from self._override_files
        if isinstance(self._chart, Path):
            yield self._chart / CHART
        elif top := self._top():
            yield top.path
            yield from kustomizations.inputs_of(self._shop.files, top.path, top.content)
        yield from self._manifests()
        for name in strings_in(self._source, "helm", "valueFiles"):
            yield from self._files_at(name)

    def names_a_cluster(self) -> bool:
        if self._chart is None:
            return charts.describes_a_cluster(self._inline_values())
        return isinstance(self._chart, helm.Remote)

    def render(self, via: tuple[str, ...]) -> list[Document]:
        self._shop.used.update(self._override_files)
        try:
            list(self._overrides())
        except BadInput as error:
            raise NotRendered(str(error), advice="Correct that file.") from None
        if self._runs_an_unknown_plugin():
            raise for_another_tool("it uses a plugin, and no plugin is run")
        if self._chart:
            return helm.render(self._shop, self._release(self._chart))
        if self.names_a_cluster():
            raise for_another_tool("its values describe a cluster, for a chart that is not in this repository")
        if top := self._top():
            return kustomize.build(self._shop, top, via)
        # A broken file is left for the scan to name.
        files = [file for path in self._manifests() if not (file := self._shop.files[path]).fault and not file.template]
        self._shop.used.update(file.path for file in files)
        return [replace(document, via=via) for file in files for document in file.documents]

    def _runs_an_unknown_plugin(self) -> bool:
        plugin = self._source.get("plugin")
        if not isinstance(plugin, dict):
            return False
        settings = [text(entry, "name") for field in ("env", "parameters") for entry in items(plugin, field)]
        is_known = _KNOWN_PLUGIN.search(text(plugin, "name") or "avp")
        return not is_known or not all(name.startswith(("AVP_", "VAULT_")) for name in settings)

    def _release(self, chart: Path | helm.Remote) -> helm.Release:
        options = mapping(self._source, "helm")
        name, namespace = text(options, "releaseName") or self._by.name, text(options, "namespace") or self._namespace
        release = helm.Release(name, namespace, chart, self._by)
        release.kube_version, release.api_versions = text(options, "kubeVersion"), strings_in(options, "apiVersions")
        self._add_value_files(release, options)
        if mapping(options, "valuesObject"):
            release.add_inline(options["valuesObject"], self._place_of("helm", "valuesObject"))
        elif text(options, "values"):
            release.values.append(helm.Values(options["values"], self._place_of("helm", "values")))
        place = self._place_of("helm", "parameters")
        for parameter in items(options, "parameters"):
            flag = "--set-string" if parameter.get("forceString") else "--set"
            value = self._expanded(text(parameter, "value"))
            is_list = value.startswith("{") and value.endswith("}")
            value = value if is_list else re.sub(r"(?<!\\),", r"\,", value)
            release.values.append(helm.Values(value, place, flag, text(parameter, "name") or "unnamed"))
        for parameter in items(options, "fileParameters"):
            path, key = text(parameter, "path"), text(parameter, "name") or "unnamed"
            release.add_file(self._shop, next(iter(self._files_at(path)), None), path, key)
        return release

    def _add_value_files(self, release: helm.Release, options: Obj) -> None:
        """A file counts once, and where it is listed by name if it is."""
        found = {name: self._files_at(name) for name in strings_in(options, "valueFiles")}
        named = {path for name, paths in found.items() if not globs.is_glob(name) for path in paths}
        taken = set[Path]()
        for name, paths in found.items():
            for path in paths:
                if path not in taken and not (globs.is_glob(name) and path in named):
                    release.add_file(self._shop, path, name)
                    taken.add(path)
            if paths or (name == charts.VALUES and isinstance(release.chart, helm.Remote)):
                continue
            # Argo CD never takes an address for a missing file.
            if options.get("ignoreMissingValueFiles") is not True or "://" in name or self._is_elsewhere(name, found):
                release.add_file(self._shop, None, name)
            self._shop.note(f"{self._by.place} was rendered without {shown(name)}, which is not in this repository.")

    def _is_elsewhere(self, name: str, found: dict[str, list[Path]]) -> bool:
        """Whether a missing file is another source's, with no sign that this repository is that source."""
        if (source := _OTHER_SOURCE.match(name)) is None:
            return False
        if self._is_in_another_repository(name):
            return True
        if any(paths for other, paths in found.items() if other.startswith(source[0])):
            return False
        directory, slash, _ = name[source.end() :].partition("/")
        return bool(slash) and not globs.is_glob(directory) and self._shop.files.locate(directory, self._by) is None


def _image(entry: str) -> Obj:
    """From the form of kustomize edit set image."""
    parts = found.groupdict() if (found := _IMAGE.fullmatch(entry)) else {}
    parts["name"] = parts.get("name") or parts.get("newName")
    return {field: value for field, value in parts.items() if value}
