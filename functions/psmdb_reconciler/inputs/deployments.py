"""Follows what deploys what, from the top, and renders only the branches that lead to a wanted file."""

import json
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import text
from . import charts, helm, kustomizations, kustomize, limits
from .branches import Branches, is_values
from .candidates import Candidates
from .documents import Document, Place
from .environments import stage_words
from .failures import NotRendered, for_another_tool
from .files import CHART, KUSTOMIZATIONS, File, label_of, reach
from .flux_kustomization import Kustomization
from .mentions import embeds_a_cluster, is_a_definition, is_everests, names_psmdb_db
from .rendering import Deployer, Workshop
from .value_sources import Question

_LONGEST_CHAIN = 12
_INSIDE = "it holds a cluster, for a tool that doctor does not run"
_SAMPLE = "a sample; name it with -f to check it"


class Unchecked(NamedTuple):
    place: Place
    subject: str
    error: NotRendered


class _Job(NamedTuple):
    key: tuple[str, ...]
    place: Place
    subject: str
    render: Callable[[], list[Document]]
    takes: Collection[Path] = ()
    """Files that are this job's, even if it fails before it reaches them."""
    names_a_cluster: bool = False
    may_lead_to_a_cluster: Callable[[], bool] = bool


class _Rendering(NamedTuple):
    result: list[Document] | NotRendered
    used: set[Path]
    notes: dict[str, None]
    answers: dict[Question, list[Document]]


def _as_text(document: Document) -> str:
    return json.dumps(document.obj, sort_keys=True)


def _deploying(directory: Path) -> str:
    return f"it has {label_of(directory)} deployed in a way that doctor does not follow"


class Deployments:
    def __init__(self, shop: Workshop) -> None:
        self._shop, self._files = shop, shop.files
        self._branches = Branches(shop)
        self._renderings: dict[tuple[str, ...], _Rendering] = {}
        self._candidates = Candidates(self._files, self._branches, set(), set())
        self._wanted, self._to_clusters = set[Path](), set[Path]()
        self.followed: set[str] = set()
        """The files of the objects that deploy others."""
        self._begin()

    def _begin(self) -> None:
        self.documents: list[Document] = []
        self.unchecked: list[Unchecked] = []
        self.skipped: dict[str, str] = {}
        """Why a file was not rendered, where no cluster is lost by that."""
        self._seen: set[tuple[str, ...]] = set()
        self._shop.used, self._shop.notes = set(), {}

    def forget_outdated(self) -> bool:
        """Drops the renderings that would now get other values. Returns whether there was one."""
        outdated = [key for key, one in self._renderings.items() if not self._shop.still_holds(one.answers)]
        for key in outdated:
            del self._renderings[key]
        return bool(outdated)

    def follow(self, secrets: Collection[str] = (), config_maps: Collection[str] = ()) -> None:
        """Renders what leads to a cluster, or to an object with one of these names. Nothing is rendered twice."""
        self._candidates = Candidates(self._files, self._branches, set(secrets), set(config_maps))
        self._choose_wanted()
        # A rendering may show that what was taken for a top is deployed by something else. That top then goes last.
        late = set[Path]()
        while superseded := self._follow_from_the_tops(late) - late:
            late |= superseded
        self.unchecked = [entry for entry in self.unchecked if not self._files.excludes(Path(entry.place.file))]

    def _choose_wanted(self) -> None:
        branches = self._branches
        self._to_clusters = branches.leading_to(branches.cluster_files)
        targets = {path for path in branches.inputs if self._candidates.include(self._files[path])}
        if branches.cluster_files or any(charts.PSMDB_DB in file.text for file in self._files.found.values()):
            targets |= branches.makers
        self._wanted = self._to_clusters | branches.leading_to(targets)

    def _follow_from_the_tops(self, late: set[Path]) -> set[Path]:
        """Returns the tops that a later one turned out to deploy."""
        shop, found = self._shop, self._files.found
        self._begin()
        started, superseded, excluded = set[Path](), set[Path](), set[Path]()
        has_a_real_cluster = False
        for path in sorted((path for path in found if path in self._wanted), key=lambda path: self._rank(path, late)):
            if path in shop.used and not (path.name in KUSTOMIZATIONS and self._is_deployed_by_itself(path)):
                continue
            if found[path].sample and has_a_real_cluster:
                self.skipped[found[path].label] = _SAMPLE
                continue
            if path in shop.excluded and path not in shop.used and not found[path].named:
                excluded |= self._branches.parts_of_a_release(path)
            if path in excluded and not found[path].named:
                continue
            before, shop.used = shop.used, set()
            self._start_at(found[path])
            superseded |= shop.used & started
            shop.used |= before
            started.add(path)
            if not (has_a_real_cluster or found[path].sample):
                has_a_real_cluster = bool(self.unchecked) or any(one.kind == CLUSTER.name for one in self.documents)
        # The rest counts as it is written: Secrets, namespaces, the operator.
        for file in (file for path, file in found.items() if path not in shop.used and path not in self._wanted):
            if not (file.sample and has_a_real_cluster):
                self.documents += file.documents
            elif file.documents:
                self.skipped[file.label] = _SAMPLE
        self._note_samples()
        self._note_excluded(excluded - started - shop.used)
        return superseded

    def _note_excluded(self, paths: set[Path]) -> None:
        for path in sorted(paths):
            self.skipped[label_of(path)] = "what deploys its directory excludes it"
            if path in self._branches.cluster_files:
                self._shop.note(f"Not checked, since what deploys its directory excludes it: {label_of(path)}.")

    def _note_samples(self) -> None:
        files = (self._files[path] for path in self._branches.cluster_files)
        if samples := sorted(file.label for file in files if self.skipped.get(file.label) == _SAMPLE):
            more = f" and {len(samples) - 1} more" if samples[1:] else ""
            self._shop.note(f"Taken for a sample, and not checked: {samples[0]}{more}. Name one with -f to check it.")

    def _rank(self, start: Path, late: set[Path]) -> tuple[int, ...]:
        file, branches = self._files[start], self._branches
        below = reach([start], lambda path: self._wanted.intersection(branches.inputs[path]))
        # A values file comes last, since a release may yet take it.
        is_loose = any(is_values(file, one) or branches.charts_taking(one.obj) for one in file.documents)
        is_a_part = start.name not in (CHART, *KUSTOMIZATIONS)
        return file.sample, start in late, is_loose, branches.makers.isdisjoint(below), -len(below), is_a_part

    def _is_deployed_by_itself(self, kustomization: Path) -> bool:
        """As prod is, though dev builds on it."""
        if self._files[kustomization].named:
            return True
        if not (own := stage_words(kustomization.parent.name)):
            return False
        itself = (label_of(kustomization.parent),)
        users = [key for key, rendering in self._renderings.items() if kustomization in rendering.used]
        # A deployer's key ends with its own text.
        words = (stage_words("/".join(key[:-1] or key)) for key in users if key != itself)
        return all(theirs and theirs.isdisjoint(own) for theirs in words)

    def _start_at(self, file: File) -> None:
        holds_a_cluster = file.path in self._branches.cluster_files
        if file.path.name == CHART:
            self._start_at_chart(file)
        elif self._branches.is_for_kustomize(file):
            self._start_at_kustomization(file)
        elif file.template and holds_a_cluster:
            self._cannot_render(file.place, file.label, "it is a template or a program")
        elif file.has_only_strays and (chart := self._branches.chart_in_text_of(file)):
            self._cannot_render(file.place, file.label, _deploying(chart))
        elif file.has_only_strays and holds_a_cluster:
            self._cannot_render(file.place, file.label, _INSIDE)
        elif len(taking := self._branches.charts_taking(file.obj)) == 1:
            render = partial(helm.render_alone, self._shop, taking[0], file.path)
            self._attempt(_Job((file.label,), file.place, file.label, render, names_a_cluster=True))
        elif not file.fault:
            for document in file.documents:
                if is_values(file, document):
                    render = partial(helm.render_values, self._shop, document, self._branches.own_psmdb_db())
                    key = (file.label, str(document.place))
                    self._attempt(_Job(key, document.place, file.label, render, names_a_cluster=True))
                else:
                    self._take(document)

    def _start_at_kustomization(self, file: File) -> None:
        # A component is only ever a part.
        if any(document.kind == "Component" for document in file.documents):
            return
        label = "." if file.path.parent == Path.cwd() else label_of(file.path.parent)
        top = kustomizations.Top(file.path, kustomizations.content_of(self._files, file.path))
        render = partial(kustomize.build, self._shop, top, (label,))
        may_lead = partial(self._may_lead_to_a_cluster, [file.path])
        self._attempt(_Job((label,), file.place, label, render, may_lead_to_a_cluster=may_lead))

    def _start_at_chart(self, file: File) -> None:
        """Renders the chart once with each values file beside it, or else as it is."""
        shop, chart, inputs = self._shop, file.path.parent, self._branches.chart_files(file.path)
        if chart == shop.chart and not file.named:
            shop.used |= inputs
            return
        choices = [path for path in charts.other_values_files(chart) if not self._files.excludes(path)]
        may_lead = partial(self._may_lead_to_a_cluster, inputs)
        for values in choices or (None,):
            label = label_of(values or chart)
            place, render = Place(label) if values else file.place, partial(helm.render_alone, shop, chart, values)
            self._attempt(_Job((label,), place, label, render, inputs, may_lead_to_a_cluster=may_lead))

    def _may_lead_to_a_cluster(self, inputs: Collection[Path]) -> bool:
        if not self._to_clusters.isdisjoint(inputs):
            return True
        below = reach(inputs, lambda path: self._branches.inputs.get(path, []))
        return not self._branches.makers.isdisjoint(below) and self._branches.names_a_clusters_directory(below)

    def _take(self, document: Document) -> None:
        deployer = self._branches.deployer(document)
        if (deployer or document.kind == CLUSTER.name) and self._is_a_repeat(document):
            return
        if deployer:
            self._take_deployer(deployer, document)
        elif is_everests(document):
            cause = "Everest makes the cluster from it, and doctor does not run Everest"
            error = NotRendered(cause, advice="Run doctor on the live cluster, and leave this out with --exclude.")
            self.unchecked.append(Unchecked(document.place, document.ref, error))
        elif not (cause := self._for_another_tool(document)):
            self.documents.append(document)
        elif is_a_definition(document):
            self._shop.note(f"{document.place} defines a kind that makes clusters. Objects of that kind are not seen.")
        else:
            self._cannot_render(document.place, document.ref, cause)

    def _is_a_repeat(self, document: Document) -> bool:
        """Several deployers under one top may apply the same object, and a deployer may apply itself."""
        key = (document.via[0], document.destination, str(document.place), _as_text(document))
        is_a_repeat = key in self._seen
        self._seen.add(key)
        return is_a_repeat

    def _take_deployer(self, deployer: Deployer, document: Document) -> None:
        inputs, names_a_cluster = set(deployer.inputs()), deployer.names_a_cluster()
        if self._branches.learn(inputs):
            self._choose_wanted()
        if names_a_cluster or inputs & self._wanted:
            self._follow_deployer(deployer, inputs)
        elif not isinstance(deployer, Kustomization) and embeds_a_cluster(document):
            self._cannot_render(document.place, document.ref, _INSIDE)
        elif directory := self._branches.directory_named_by(document):
            self._cannot_render(document.place, document.ref, _deploying(directory))
        else:
            self.documents.append(document)

    def _follow_deployer(self, deployer: Deployer, inputs: set[Path]) -> None:
        by, chart_files = deployer.by, {path for path in inputs if path.name == CHART}
        takes = set(reach(chart_files, lambda path: self._branches.inputs[path]))
        # A values file that this release does not take may be another environment's.
        takes -= {values for path in chart_files for values in charts.other_values_files(path.parent)}

        def render() -> list[Document]:
            if len(by.via) >= _LONGEST_CHAIN:
                cause = f"it comes after the limit of {_LONGEST_CHAIN} deployers in a row"
                raise NotRendered(cause, advice="Look for deployers that deploy each other under new names.")
            destination = deployer.destination() or by.destination
            return [replace(document, destination=destination) for document in deployer.render()]

        self.followed.add(by.place.file)
        may_lead = partial(self._may_lead_to_a_cluster, inputs)
        key = (*deployer.via, _as_text(by))
        self._attempt(_Job(key, by.place, by.ref, render, takes, deployer.names_a_cluster(), may_lead))

    def _for_another_tool(self, document: Document) -> str:
        if text(document.obj, "apiVersion").startswith(CLUSTER.group):
            return ""
        chart = charts.PSMDB_DB if names_psmdb_db(document) else self._branches.chart_named_by(document)
        if chart:
            return f"it names chart {label_of(Path(chart))}, for a tool that doctor does not run"
        if directory := self._branches.directory_named_by(document):
            return _deploying(directory)
        if self._branches.charts_taking(document.obj):
            return "several charts could take these values"
        return _INSIDE if embeds_a_cluster(document) else ""

    def _cannot_render(self, place: Place, subject: str, cause: str) -> None:
        self.unchecked.append(Unchecked(place, subject, for_another_tool(cause)))

    def _attempt(self, job: _Job) -> None:
        if job.key not in self._renderings:
            self._renderings[job.key] = self._render(job)
        result, used, notes, _ = self._renderings[job.key]
        if not isinstance(result, NotRendered):
            self._shop.used |= used
            self._shop.notes |= notes
            for document in result:
                self._take(document)
        elif job.names_a_cluster or used & self._branches.cluster_files:
            self._shop.used |= used
            self.unchecked.append(Unchecked(job.place, job.subject, result))
        # In the two cases below the rendering's files stay unused, so each gets a start of its own.
        elif not result.only_lists and job.may_lead_to_a_cluster():
            self.unchecked.append(Unchecked(job.place, job.subject, result))
        else:
            self.skipped[job.place.file] = f"{job.subject} was not rendered: {result}"

    def _render(self, job: _Job) -> _Rendering:
        shop = self._shop
        if len(self._renderings) >= limits.MOST_RENDERINGS:
            raise limits.PastLimit(f"the limit of {limits.MOST_RENDERINGS:,} renderings")
        self._files.progress(job.subject)
        before = shop.used, shop.notes
        shop.used, shop.notes, shop.answers = set(job.takes), {}, {}
        try:
            with shop.scratch.for_one_job():
                documents = job.render()
            shop.remember(documents)
            return _Rendering(documents, shop.used, shop.notes, shop.answers)
        except NotRendered as error:
            return _Rendering(error, shop.used, shop.notes, shop.answers)
        finally:
            shop.used, shop.notes = before
