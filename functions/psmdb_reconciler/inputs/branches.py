"""Which files each file takes in, and so which branches of a repository lead to a cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..psmdb.kinds import CLUSTER, RESTORE
from ..psmdb.objects import Obj, items, mapping, text
from . import charts, kustomizations, pointers
from .argo_application import Application
from .argo_application_set import ApplicationSet
from .charts import PSMDB_DB
from .documents import BadInput, Document, keyed_strings, strings_in
from .files import CHART, KUSTOMIZATIONS, File, in_a_chart, reach, real
from .flux_kustomization import Kustomization
from .flux_release import HelmRelease
from .mentions import embeds_a_cluster, is_a_flux_source, is_everests, mappings_in, mentions_a_cluster, names_psmdb_db
from .rendering import Deployer, Workshop

_DEPLOYERS: tuple[type[Deployer], ...] = (Kustomization, HelmRelease, Application, ApplicationSet)
_DEPLOYER_IN_A_TEMPLATE = re.compile(rf"^kind:[ \"']++(?:{'|'.join(one.kind for one in _DEPLOYERS)})\b", re.MULTILINE)
_PATCH_OF_A_DEPLOYERS_SOURCE = re.compile(r"spec[/.](?:path|sources?|chart|generators)\b")
_OPERATORS_OWN_SAMPLE = re.compile(r"/deploy/cr(-minimal)?\.yaml$")


def is_values(file: File, document: Document) -> bool:
    return charts.is_values(document.obj, named=file.named) and file.path.name not in (CHART, *KUSTOMIZATIONS)


class Branches:
    def __init__(self, shop: Workshop) -> None:
        self._shop, self._files = shop, shop.files
        self._deployers: dict[Document, Deployer] = {}
        self.inputs: dict[Path, list[Path]] = {}
        self._users: dict[Path, list[Path]] = defaultdict(list)
        self.cluster_files: set[Path] = set()
        self.makers: set[Path] = set()
        """Files that make or change a deployer, so that only a rendering shows where they lead."""
        self._charts: dict[Path, str] = {}
        """The charts with a cluster in them, each with its key for psmdb-db's values."""
        self.learn(self._files.found)

    def learn(self, paths: Iterable[Path]) -> bool:
        """Takes in these files and all that they lead to. Returns whether any was new."""
        unknown = (path for path in paths if path not in self.inputs)
        found = reach(unknown, lambda path: [] if path in self.inputs else self._inputs_of(path))
        new = {path: inputs for path, inputs in found.items() if path not in self.inputs}
        self.inputs |= new
        for user, inputs in new.items():
            for path in inputs:
                self._users[path].append(user)
        self.cluster_files |= {path for path in new if self._holds_a_cluster(self._files[path])}
        self.makers |= {path for path in new if self._makes_a_deployer(self._files[path])}
        for chart in (path.parent for path in new if path.name == CHART and path.parent != self._shop.chart):
            if self.chart_files(chart / CHART) & self.cluster_files:
                self._charts[chart] = charts.values_key(self._files, chart)
        if self._charts:
            self.cluster_files |= {path for path in new if self._is_for_a_chart(self._files[path])}
        self.cluster_files |= {path for path in new if self._points_to_a_cluster(self._files[path])}
        return bool(new)

    def leading_to(self, targets: Iterable[Path]) -> set[Path]:
        return set(reach(targets, lambda path: self._users[path]))

    def users_of(self, path: Path) -> list[Path]:
        return self._users[path]

    def chart_files(self, chart_yaml: Path) -> set[Path]:
        return set(reach([chart_yaml], lambda path: self.inputs[path] if path.name == CHART else []))

    def deployer(self, document: Document) -> Deployer | None:
        if document not in self._deployers and not document.is_from_a_dump:
            for deployer in _DEPLOYERS:
                if document.is_a(deployer.kind, deployer.group):
                    self._deployers[document] = deployer(self._shop, document)
        return self._deployers.get(document)

    def is_for_kustomize(self, file: File) -> bool:
        """A file of that name may hold Flux's Kustomization instead."""
        return file.path.name in KUSTOMIZATIONS and not any(map(self.deployer, file.documents))

    def _inputs_of(self, path: Path) -> Iterator[Path]:
        file = self._files[path]
        if self.is_for_kustomize(file):
            yield from kustomizations.inputs_of(self._files, path, kustomizations.content_of(self._files, path))
        elif path.name == CHART:
            yield from charts.inputs_of(self._files, path.parent)
            yield from charts.other_values_files(path.parent)
        for deployer in filter(None, map(self.deployer, file.documents)):
            yield from deployer.inputs()

    def _holds_a_cluster(self, file: File) -> bool:
        if file.path.name == CHART:
            chart = file.path.parent
            return bool(charts.values_key(self._files, chart)) or any(chart.glob(f"charts/{PSMDB_DB}-*.tgz"))
        if file.template or file.fault or file.has_only_strays:
            return mentions_a_cluster(file.text)
        if self.is_for_kustomize(file):
            return file.named or _fetches_a_cluster(file, kustomizations.content_of(self._files, file.path))
        return any(self._deploys_a_cluster(file, document) for document in file.documents)

    def _deploys_a_cluster(self, file: File, document: Document) -> bool:
        if document.kind in (CLUSTER.name, RESTORE.name) or is_values(file, document) or is_everests(document):
            return True
        if deployer := self.deployer(document):
            if deployer.names_a_cluster():
                return True
        elif PSMDB_DB in file.text and names_psmdb_db(document):
            return True
        return CLUSTER.name in file.text and embeds_a_cluster(document)

    def _makes_a_deployer(self, file: File) -> bool:
        if file.template:
            return bool(_DEPLOYER_IN_A_TEMPLATE.search(file.text)) and bool(self._users[file.path])
        if self.is_for_kustomize(file):
            return bool(_PATCH_OF_A_DEPLOYERS_SOURCE.search(file.text))
        deployers = filter(self.deployer, file.documents)
        return any(
            "${" in value for one in deployers for key, value in keyed_strings(one.spec) if key in ("path", "chart")
        )

    def names_a_clusters_directory(self, paths: Iterable[Path]) -> bool:
        """For a maker that could not be rendered, this is the only sign of where it leads."""
        words = set[str]()
        for path in paths:
            with suppress(BadInput):
                words.update(re.findall(r"[-\w]+", self._files.read(path)))
        return any(path.parent.name in words for path in self.leading_to(self.cluster_files) if self._is_a_top(path))

    def parts_of_a_release(self, start: Path) -> set[Path]:
        """A cluster's file, kustomization or chart, with all that it takes in.

        It is empty for what deploys other directories with clusters, since such a root is often applied by hand.
        """
        parts = set(reach([start], lambda path: self.inputs[path]))
        if start not in self.cluster_files and start.name not in (CHART, *KUSTOMIZATIONS):
            return set()
        if parts.isdisjoint(self.cluster_files):
            return set()
        # Only a rendering would show what else a maker of deployers leads to.
        if not parts.isdisjoint(self.makers):
            return set()
        leading = self.leading_to(self.cluster_files)
        deployers = filter(None, (self.deployer(one) for path in parts for one in self._files[path].documents))
        is_a_root = any(not one.names_a_cluster() and not leading.isdisjoint(one.inputs()) for one in deployers)
        return set() if is_a_root else parts

    def _is_a_top(self, path: Path) -> bool:
        """Whether a deployer's path could name the directory of this file."""
        file = self._files[path]
        if path.name in (CHART, *KUSTOMIZATIONS):
            return True
        return not file.template and any(one.kind == CLUSTER.name or self.deployer(one) for one in file.documents)

    def _is_for_a_chart(self, file: File) -> bool:
        return any(self.chart_named_by(document) or self.charts_taking(document.obj) for document in file.documents)

    def _points_to_a_cluster(self, file: File) -> bool:
        return bool(self.chart_in_text_of(file)) or any(map(self.directory_named_by, file.documents))

    def chart_in_text_of(self, file: File) -> Path | None:
        """As `chart_named_by`, for a file that holds no object."""
        if not self._charts or file.documents or in_a_chart(file.path):
            return None
        ends = [f"/{end}" for end in pointers.charts_in_text(file.text)]
        return next((chart for chart in self._charts if str(chart).endswith(tuple(ends))), None)

    def directory_named_by(self, document: Document) -> Path | None:
        """A directory that leads to a cluster, and that is deployed through this document by some other tool."""
        if document.is_from_a_dump:
            return None
        if self.deployer(document) and (chart := self._published_chart_named_by(document)):
            return chart
        names = list(pointers.paths_moved_by(document))
        if self.deployer(document) is None:
            names += pointers.paths_in_values(document.obj)
        elif document.kind != ApplicationSet.kind:
            inline = (entry.get(key) for entry in mappings_in(document.spec) for key in ("values", "valuesObject"))
            names += pointers.paths_in_values(list(inline))
        located = [self._files.locate(name, document) for name in names if name.strip("./")]
        if not (directories := list(filter(None, located))):
            return None
        leading = self.leading_to(self.cluster_files) - {real(Path(document.place.file))}
        return next((one for one in directories if any(path.is_relative_to(one) for path in leading)), None)

    def _published_chart_named_by(self, deployer: Document) -> Path | None:
        """A chart of this repository that is fetched from a registry, going by its name and its version."""
        named = set(pointers.charts_with_versions(deployer.spec)) if self._charts else set()
        for chart in self._charts:
            if (charts.field_of(self._files, chart, "name"), charts.field_of(self._files, chart, "version")) in named:
                return chart
        return None

    def chart_named_by(self, document: Document) -> Path | None:
        """A chart of this repository with a cluster in it, which a tool that we do not run is to deploy."""
        if self.deployer(document) or document.is_from_a_dump or document.kind in ("ConfigMap", "Ingress"):
            return None
        if is_a_flux_source(document):
            return None
        # A path alone may be that of a cache or of a build, so it counts only in an object of some controller's.
        keys = ("chart", "path") if document.kind else ("chart",)
        names = (value.strip("./") for key, value in keyed_strings(document.obj) if key in keys)
        for name in filter(None, names):
            for chart in self._charts:
                if str(chart).endswith(f"/{name}") and chart != document.directory:
                    return chart
        return None

    def charts_taking(self, obj: Obj) -> list[Path]:
        """The umbrella charts that `obj` could be the values for."""
        if "kind" in obj or "apiVersion" in obj:
            return []
        return [chart for chart, key in self._charts.items() if key and charts.is_values(mapping(obj, key), named=True)]

    def own_psmdb_db(self) -> Path | None:
        """The repository's copy of that chart, if it has just one."""
        copies = [chart for chart in self._charts if charts.field_of(self._files, chart, "name") == PSMDB_DB]
        return copies[0] if len(copies) == 1 and not self._shop.chart else None


def _fetches_a_cluster(file: File, content: Obj) -> bool:
    if any(text(chart, "name") == PSMDB_DB for chart in items(content, "helmCharts")):
        return True
    remote = [entry for field in ("resources", "bases") for entry in strings_in(content, field) if "://" in entry]
    is_the_sample = any("mongodb-operator" in entry and _OPERATORS_OWN_SAMPLE.search(entry) for entry in remote)
    return is_the_sample or (bool(remote) and CLUSTER.name in file.text)
