"""Follows what deploys what, from the top, and renders only the branches that lead to a wanted file."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from psmdb_reconciler.inputs import argo_cd, flux, helm, kustomize
from psmdb_reconciler.inputs.documents import Document, Place, keyed_strings
from psmdb_reconciler.inputs.files import CHART, KUSTOMIZATIONS, File, label_of
from psmdb_reconciler.inputs.mentions import embeds_a_cluster, mentions_a_cluster, names_psmdb_db
from psmdb_reconciler.inputs.rendering import Deployer, NotRendered, Workshop
from psmdb_reconciler.inputs.stages import stage_words
from psmdb_reconciler.psmdb.kinds import CLUSTER, RESTORE
from psmdb_reconciler.psmdb.objects import dig, mapping, text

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


@dataclass
class Deployments:
    shop: Workshop
    documents: list[Document] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Renderings that failed, and hold no cluster themselves."""
    followed: set[str] = field(default_factory=set)
    """The files of the objects that deploy others."""
    _edges: dict[Path, list[Path]] = field(default_factory=dict)
    _done: dict[tuple[str, ...], tuple[list[Document] | NotRendered, set[Path]]] = field(default_factory=dict)
    _wanted: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        waiting = list(self.shop.files.found)
        while waiting:
            if (path := waiting.pop()) not in self._edges:
                self._edges[path] = list(self._inputs_of(self.shop.files[path]))
                waiting += self._edges[path]
        files = self.shop.files
        self._clusters = {path for path in self._edges if self._holds_a_cluster(files[path])}
        reached = (
            (path.parent, _reach({path}, lambda each: self._edges[each] if each.name == CHART else []))
            for path in self._edges
            if path.name == CHART and path.parent != self.shop.chart
        )
        # Each with its key for psmdb-db's values.
        self._charts = {chart: helm.values_key(files, chart) for chart, inputs in reached if inputs & self._clusters}
        self._clusters |= {
            path
            for path in (self._edges if self._charts else ())
            if any(self._chart_named_by(each) or self._charts_taking(each) for each in files[path].documents)
        }

    def _chart_named_by(self, document: Document) -> Path | None:
        """A chart of this repository with a cluster in it, which a tool that we do not run is to deploy."""
        if self._deployer(document) or dig(document.obj, "metadata", "uid"):
            return None
        for name in (
            name for key, name in keyed_strings(document.obj) if key in ("chart", "path") and name.strip("./")
        ):
            for chart in self._charts:
                if str(chart).endswith("/" + name.strip("./")) and chart != document.directory:
                    return chart
        return None

    def _charts_taking(self, document: Document) -> list[Path]:
        """The umbrella charts that this could be a values file for."""
        if "kind" in document.obj or "apiVersion" in document.obj:
            return []
        taking = (chart for chart, key in self._charts.items() if key and key in document.obj)
        return [each for each in taking if helm.is_values(mapping(document.obj, self._charts[each]), named=True)]

    def _deployer(self, document: Document) -> Deployer | None:
        kinds = (each for each in _DEPLOYERS if document.is_a(each.kind, each.group))
        # In a dump, what it deploys is there already.
        return (
            None if dig(document.obj, "metadata", "uid") else next((each(self.shop, document) for each in kinds), None)
        )

    def _inputs_of(self, file: File) -> Iterator[Path]:
        if file.path.name in KUSTOMIZATIONS and not any(map(self._deployer, file.documents)):
            yield from kustomize.inputs_of(self.shop.files, file.path)
        elif file.path.name == CHART:
            yield from helm.inputs_of(self.shop.files, file.path.parent)
            yield from helm.other_values_files(file.path.parent)
        for deployer in filter(None, map(self._deployer, file.documents)):
            yield from deployer.inputs()

    def _holds_a_cluster(self, file: File) -> bool:
        if file.path.name == CHART:
            names = (text(each, "name") for each in helm.dependencies(self.shop.files, file.path.parent))
            return helm.PSMDB_DB in names or any(file.path.parent.glob(f"charts/{helm.PSMDB_DB}-*.tgz"))
        if file.path.name in KUSTOMIZATIONS and file.named:
            return True
        if file.template or file.fault or file.path.name in KUSTOMIZATIONS or (file.strays and not file.documents):
            return mentions_a_cluster(file.text)
        return any(
            each.obj.get("kind") in (CLUSTER.name, RESTORE.name)
            or _is_values(file, each)
            or ((deployer := self._deployer(each)) and deployer.names_a_cluster())
            or (helm.PSMDB_DB in file.text and names_psmdb_db(each))
            or (CLUSTER.name in file.text and embeds_a_cluster(each))
            for each in file.documents
        )

    def follow(self, also_wanted: Callable[[File], bool] = lambda file: False) -> None:
        """Begins anew, and renders nothing twice."""
        shop, parents = self.shop, defaultdict(list)
        for path, inputs in self._edges.items():
            for each in inputs:
                parents[each].append(path)
        seeds = self._clusters | {path for path in self._edges if also_wanted(shop.files[path])}
        self._wanted = _reach(seeds, lambda path: parents[path])
        self.documents, self.unchecked, self.skipped, shop.used = [], [], {}, set()

        def rank(path: Path) -> tuple[bool, int, bool]:
            reach = _reach({path}, lambda each: [child for child in self._edges[each] if child in self._wanted])
            # A values file comes last, since a release may yet take it.
            file = shop.files[path]
            is_values = any(_is_values(file, each) or self._charts_taking(each) for each in file.documents)
            return is_values, -len(reach), path.name not in (CHART, *KUSTOMIZATIONS)

        for path in sorted((each for each in shop.files.found if each in self._wanted), key=rank):
            if path not in shop.used or (path.name in KUSTOMIZATIONS and self._is_deployed_by_itself(path)):
                self._start_at(shop.files[path])
        # The rest counts as it is written: Secrets, namespaces, the operator.
        for path, file in shop.files.found.items():
            if path not in shop.used and path not in self._wanted:
                self.documents += file.documents
        self.unchecked = [each for each in self.unchecked if not shop.files.excludes(Path(each.place.file))]

    def _is_deployed_by_itself(self, kustomization: Path) -> bool:
        """As prod is, though dev builds on it."""
        own = stage_words(kustomization.parent.name)
        users = (stage_words("/".join(key)) for key, (_, used) in self._done.items() if kustomization in used)
        mine = (label_of(kustomization.parent),) in self._done
        return self.shop.files[kustomization].named or (bool(own) and (mine or all(e and not e & own for e in users)))

    def forget_renderings(self) -> None:
        self._done.clear()

    def _start_at(self, file: File) -> None:
        shop, directory = self.shop, file.path.parent
        if file.path.name == CHART:
            self._start_at_chart(file)
        elif file.path.name in KUSTOMIZATIONS and not any(map(self._deployer, file.documents)):
            label = label_of(directory) if directory != Path.cwd() else "."
            # A component is only ever a part.
            if not any(each.obj.get("kind") == "Component" for each in file.documents):
                self._attempt(
                    (label,), file.place, label, lambda: kustomize.build(shop, [file.path], (label,), overlay={})
                )
        elif file.template and file.path in self._clusters:
            self.unchecked.append(Unchecked(file.place, file.label, NotRendered("it is a template", advice=_PIPE_IT)))
        elif file.strays and not file.documents and file.path in self._clusters:
            self.unchecked.append(Unchecked(file.place, file.label, NotRendered(_INSIDE, advice=_PIPE_IT)))
        elif len(charts := [chart for each in file.documents[:1] for chart in self._charts_taking(each)]) == 1:
            self._attempt((file.label,), file.place, file.label, partial(helm.render_alone, shop, charts[0], file.path))
        elif not file.fault:
            for document in file.documents:
                self._take(document, values=_is_values(file, document))

    def _start_at_chart(self, file: File) -> None:
        """Once with each values file beside it, or else as it is."""
        shop, chart = self.shop, file.path.parent
        inputs = _reach({file.path}, lambda path: self._edges[path] if path.name == CHART else [])
        if chart == shop.chart and not file.named:
            shop.used |= inputs
            return
        choices = [each for each in helm.other_values_files(chart) if not shop.files.excludes(each)]
        for values in choices or (None,):
            label = label_of(values or chart)
            place = Place(label) if values else file.place
            self._attempt((label,), place, label, partial(helm.render_alone, shop, chart, values), inputs)

    def _take(self, document: Document, *, values: bool = False) -> None:
        shop, key = self.shop, (*document.via, document.ref, document.namespace, str(document.place))
        if deployer := self._deployer(document):
            inputs = set(deployer.inputs())
            # Flux's own Kustomization deploys itself.
            again = document.via[1:].count(document.ref) > (document.name != "flux-system")
            if (deployer.names_a_cluster() or inputs & self._wanted) and not again and len(document.via) < _MAX_CHAIN:
                charts = _reach({each for each in inputs if each.name == CHART}, lambda path: self._edges.get(path, []))
                # A values file that this release does not take may be another environment's.
                charts -= {
                    each for path in inputs if path.name == CHART for each in helm.other_values_files(path.parent)
                }
                self.followed.add(document.place.file)
                self._attempt(key, document.place, document.ref, deployer.render, charts, deployer.names_a_cluster())
            elif isinstance(deployer, flux.Kustomization) or not embeds_a_cluster(document):
                self.documents.append(document)
            else:
                self.unchecked.append(Unchecked(document.place, document.ref, NotRendered(_INSIDE, advice=_PIPE_IT)))
        elif values:
            release = helm.Release(helm.PSMDB_DB, "", helm.Remote("", ""), Document({}, document.places, document.via))
            release.values.append(helm.Values(document.place.text, document.place, file=document.place.file))
            self._attempt(key, document.place, document.place.file, lambda: helm.render(shop, release), names_one=True)
        elif cause := self._for_another_tool(document):
            self.unchecked.append(Unchecked(document.place, document.ref, NotRendered(cause, advice=_PIPE_IT)))
        else:
            self.documents.append(document)

    def _for_another_tool(self, document: Document) -> str:
        if text(document.obj, "apiVersion").startswith(CLUSTER.group):
            return ""
        chart = helm.PSMDB_DB if names_psmdb_db(document) else self._chart_named_by(document)
        if chart:
            return f"it names chart {label_of(Path(chart))}, for a tool that doctor does not run"
        if self._charts_taking(document):
            return "several charts could take these values"
        return _INSIDE if embeds_a_cluster(document) else ""

    def _attempt(
        self,
        key: tuple[str, ...],
        place: Place,
        subject: str,
        render: Callable[[], list[Document]],
        inputs: set[Path] | None = None,
        names_one: bool = False,
    ) -> None:
        shop = self.shop
        if key not in self._done:
            shop.files.progress(subject)
            before, shop.used = shop.used, set(inputs or ())
            try:
                self._done[key] = (rendered := render()), shop.used
                shop.rendered += rendered
            except NotRendered as error:
                self._done[key] = error, shop.used
            shop.used = before
        result, used = self._done[key]
        if not isinstance(result, NotRendered):
            shop.used |= used
            for document in result:
                self._take(document)
        elif names_one or used & self._clusters:
            shop.used |= used
            self.unchecked.append(Unchecked(place, subject, result))
        else:
            # What lies below it gets a start of its own.
            self.skipped[place.file] = f"{subject} was not rendered: {result}"


def _reach(starts: set[Path], onward: Callable[[Path], list[Path]]) -> set[Path]:
    found, waiting = set(starts), list(starts)
    while waiting:
        new = set(onward(waiting.pop())) - found
        found |= new
        waiting += new
    return found
