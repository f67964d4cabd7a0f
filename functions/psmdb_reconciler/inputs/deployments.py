"""Follows what deploys what, from the top, and renders only the branches that lead to a wanted file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..psmdb.kinds import CLUSTER, RESTORE
from ..psmdb.objects import Obj, mapping, text
from . import argo_cd, flux, helm, kustomize
from .documents import Document, Place, keyed_strings
from .environments import stage_words
from .files import CHART, KUSTOMIZATIONS, File, label_of, reach
from .mentions import embeds_a_cluster, mentions_a_cluster, names_psmdb_db
from .rendering import Deployer, NotRendered, Workshop

_DEPLOYERS: tuple[type[Deployer], ...] = (flux.Kustomization, flux.HelmRelease, argo_cd.Application)
_MAX_CHAIN = 12
_INSIDE = "it holds a cluster, for a tool that doctor does not run"
_PIPE_IT = "Pipe what your tool makes of it into doctor -f -, and leave the file out with --exclude."


class Unchecked(NamedTuple):
    place: Place
    subject: str
    error: NotRendered


def _is_values(file: File, document: Document) -> bool:
    return helm.is_values(document.obj, named=file.named) and file.path.name not in (CHART, *KUSTOMIZATIONS)


def _key_of(document: Document) -> tuple[str, ...]:
    return (*document.via, document.ref, document.namespace, str(document.place))


class Deployments:
    def __init__(self, shop: Workshop) -> None:
        self._shop, self._files = shop, shop.files
        self.documents: list[Document] = []
        self.unchecked: list[Unchecked] = []
        # Renderings that failed, and hold no cluster themselves.
        self.skipped: dict[str, str] = {}
        # The files of the objects that deploy others.
        self.followed: set[str] = set()
        self._renderings: dict[tuple[str, ...], tuple[list[Document] | NotRendered, set[Path]]] = {}
        self._wanted: set[Path] = set()
        self._inputs = reach(self._files.found, self._inputs_of)
        self._cluster_files = {path for path in self._inputs if self._holds_a_cluster(self._files[path])}
        # The charts with a cluster in them, each with its key for psmdb-db's values.
        self._charts = {
            path.parent: helm.values_key(self._files, path.parent)
            for path in self._inputs
            if path.name == CHART and path.parent != shop.chart and self._chart_files(path) & self._cluster_files
        }
        if self._charts:
            self._cluster_files |= {path for path in self._inputs if self._is_for_a_chart(self._files[path])}

    def _inputs_of(self, path: Path) -> Iterator[Path]:
        file = self._files[path]
        if self._is_for_kustomize(file):
            yield from kustomize.inputs_of(self._files, path)
        elif path.name == CHART:
            yield from helm.inputs_of(self._files, path.parent)
            yield from helm.other_values_files(path.parent)
        for deployer in filter(None, map(self._deployer, file.documents)):
            yield from deployer.inputs()

    def _deployer(self, document: Document) -> Deployer | None:
        for deployer in _DEPLOYERS:
            if document.is_a(deployer.kind, deployer.group) and not document.is_from_a_dump:
                return deployer(self._shop, document)
        return None

    def _is_for_kustomize(self, file: File) -> bool:
        """A file of that name may hold Flux's Kustomization instead."""
        return file.path.name in KUSTOMIZATIONS and not any(map(self._deployer, file.documents))

    def _holds_a_cluster(self, file: File) -> bool:
        if file.path.name == CHART:
            chart = file.path.parent
            return bool(helm.values_key(self._files, chart)) or any(chart.glob(f"charts/{helm.PSMDB_DB}-*.tgz"))
        if file.path.name in KUSTOMIZATIONS:
            return file.named or mentions_a_cluster(file.text)
        if file.template or file.fault or file.has_only_strays:
            return mentions_a_cluster(file.text)
        return any(self._leads_to_a_cluster(file, document) for document in file.documents)

    def _leads_to_a_cluster(self, file: File, document: Document) -> bool:
        deployer = self._deployer(document)
        return (
            document.kind in (CLUSTER.name, RESTORE.name)
            or _is_values(file, document)
            or (deployer is not None and deployer.names_a_cluster())
            or (helm.PSMDB_DB in file.text and names_psmdb_db(document))
            or (CLUSTER.name in file.text and embeds_a_cluster(document))
        )

    def _chart_files(self, chart_yaml: Path) -> set[Path]:
        return set(reach([chart_yaml], lambda path: self._inputs[path] if path.name == CHART else []))

    def _is_for_a_chart(self, file: File) -> bool:
        return any(self._chart_named_by(document) or self._charts_taking(document.obj) for document in file.documents)

    def _chart_named_by(self, document: Document) -> Path | None:
        """A chart of this repository with a cluster in it, which a tool that we do not run is to deploy."""
        if self._deployer(document) or document.is_from_a_dump:
            return None
        names = (value.strip("./") for key, value in keyed_strings(document.obj) if key in ("chart", "path"))
        for name in filter(None, names):
            for chart in self._charts:
                if str(chart).endswith(f"/{name}") and chart != document.directory:
                    return chart
        return None

    def _charts_taking(self, obj: Obj) -> list[Path]:
        """The umbrella charts that `obj` could be the values for."""
        if "kind" in obj or "apiVersion" in obj:
            return []
        return [chart for chart, key in self._charts.items() if key and helm.is_values(mapping(obj, key), named=True)]

    def follow(self, also_wanted: Callable[[File], bool] = lambda file: False) -> None:
        """Begins anew, and renders nothing twice."""
        shop, files = self._shop, self._files
        targets = self._cluster_files | {path for path in self._inputs if also_wanted(files[path])}
        self._wanted = self._files_leading_to(targets)
        self.documents, self.unchecked, self.skipped, shop.used = [], [], {}, set()
        for path in sorted((path for path in files.found if path in self._wanted), key=self._rank):
            if path not in shop.used or (path.name in KUSTOMIZATIONS and self._is_deployed_by_itself(path)):
                self._start_at(files[path])
        # The rest counts as it is written: Secrets, namespaces, the operator.
        for path, file in files.found.items():
            if path not in shop.used and path not in self._wanted:
                self.documents += file.documents
        self.unchecked = [entry for entry in self.unchecked if not files.excludes(Path(entry.place.file))]

    def forget_renderings(self) -> None:
        self._renderings.clear()

    def _files_leading_to(self, targets: set[Path]) -> set[Path]:
        users = defaultdict(list)
        for user, inputs in self._inputs.items():
            for path in inputs:
                users[path].append(user)
        return set(reach(targets, lambda path: users[path]))

    def _rank(self, start: Path) -> tuple[bool, int, bool]:
        below = reach([start], lambda path: self._wanted.intersection(self._inputs[path]))
        # A values file comes last, since a release may yet take it.
        file = self._files[start]
        is_values = any(_is_values(file, document) or self._charts_taking(document.obj) for document in file.documents)
        return is_values, -len(below), start.name not in (CHART, *KUSTOMIZATIONS)

    def _is_deployed_by_itself(self, kustomization: Path) -> bool:
        """As prod is, though dev builds on it."""
        if self._files[kustomization].named:
            return True
        if not (own := stage_words(kustomization.parent.name)):
            return False
        if (label_of(kustomization.parent),) in self._renderings:
            return True
        users = (stage_words("/".join(key)) for key, (_, used) in self._renderings.items() if kustomization in used)
        return all(words and words.isdisjoint(own) for words in users)

    def _start_at(self, file: File) -> None:
        if file.path.name == CHART:
            self._start_at_chart(file)
        elif self._is_for_kustomize(file):
            self._start_at_kustomization(file)
        elif file.template and file.path in self._cluster_files:
            self._cannot_render(file.place, file.label, "it is a template")
        elif file.has_only_strays and file.path in self._cluster_files:
            self._cannot_render(file.place, file.label, _INSIDE)
        elif len(charts := self._charts_taking(file.obj)) == 1:
            render = partial(helm.render_alone, self._shop, charts[0], file.path)
            self._attempt((file.label,), file.place, file.label, render)
        elif not file.fault:
            for document in file.documents:
                if _is_values(file, document):
                    render = partial(helm.render_values, self._shop, document)
                    self._attempt(_key_of(document), document.place, file.label, render, names_a_cluster=True)
                else:
                    self._take(document)

    def _start_at_kustomization(self, file: File) -> None:
        # A component is only ever a part.
        if not any(document.kind == "Component" for document in file.documents):
            label = "." if file.path.parent == Path.cwd() else label_of(file.path.parent)
            render = partial(kustomize.build, self._shop, [file.path], (label,), overlay={})
            self._attempt((label,), file.place, label, render)

    def _start_at_chart(self, file: File) -> None:
        """Renders the chart once with each values file beside it, or else as it is."""
        shop, chart, inputs = self._shop, file.path.parent, self._chart_files(file.path)
        if chart == shop.chart and not file.named:
            shop.used |= inputs
            return
        choices = [path for path in helm.other_values_files(chart) if not self._files.excludes(path)]
        for values in choices or (None,):
            label = label_of(values or chart)
            place = Place(label) if values else file.place
            self._attempt((label,), place, label, partial(helm.render_alone, shop, chart, values), inputs=inputs)

    def _take(self, document: Document) -> None:
        if deployer := self._deployer(document):
            self._take_deployer(deployer, document)
        elif cause := self._for_another_tool(document):
            self._cannot_render(document.place, document.ref, cause)
        else:
            self.documents.append(document)

    def _take_deployer(self, deployer: Deployer, document: Document) -> None:
        inputs, names_a_cluster = set(deployer.inputs()), deployer.names_a_cluster()
        # Flux's own Kustomization deploys itself.
        repeats_allowed = 0 if document.name == "flux-system" else 1
        endless = document.via[1:].count(document.ref) > repeats_allowed or len(document.via) >= _MAX_CHAIN
        if (names_a_cluster or inputs & self._wanted) and not endless:
            charts = {path for path in inputs if path.name == CHART}
            taken = set(reach(charts, lambda path: self._inputs.get(path, [])))
            # A values file that this release does not take may be another environment's.
            taken -= {values for path in charts for values in helm.other_values_files(path.parent)}
            self.followed.add(document.place.file)
            key, place = _key_of(document), document.place
            self._attempt(key, place, document.ref, deployer.render, inputs=taken, names_a_cluster=names_a_cluster)
        elif not isinstance(deployer, flux.Kustomization) and embeds_a_cluster(document):
            self._cannot_render(document.place, document.ref, _INSIDE)
        else:
            self.documents.append(document)

    def _for_another_tool(self, document: Document) -> str:
        if text(document.obj, "apiVersion").startswith(CLUSTER.group):
            return ""
        chart = helm.PSMDB_DB if names_psmdb_db(document) else self._chart_named_by(document)
        if chart:
            return f"it names chart {label_of(Path(chart))}, for a tool that doctor does not run"
        if self._charts_taking(document.obj):
            return "several charts could take these values"
        return _INSIDE if embeds_a_cluster(document) else ""

    def _cannot_render(self, place: Place, subject: str, cause: str) -> None:
        self.unchecked.append(Unchecked(place, subject, NotRendered(cause, advice=_PIPE_IT)))

    def _attempt(
        self,
        key: tuple[str, ...],
        place: Place,
        subject: str,
        render: Callable[[], list[Document]],
        inputs: Iterable[Path] = (),
        names_a_cluster: bool = False,
    ) -> None:
        shop = self._shop
        if key not in self._renderings:
            self._files.progress(subject)
            before, shop.used = shop.used, set(inputs)
            try:
                rendered = render()
                self._renderings[key] = rendered, shop.used
                shop.rendered += rendered
            except NotRendered as error:
                self._renderings[key] = error, shop.used
            shop.used = before
        result, used = self._renderings[key]
        if not isinstance(result, NotRendered):
            shop.used |= used
            for document in result:
                self._take(document)
        elif names_a_cluster or used & self._cluster_files:
            shop.used |= used
            self.unchecked.append(Unchecked(place, subject, result))
        else:
            # The rendering's files stay unused, so each gets a start of its own.
            self.skipped[place.file] = f"{subject} was not rendered: {result}"
