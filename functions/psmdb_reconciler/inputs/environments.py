"""Sorts objects into environments, so that two clusters of one name are each judged with their own Secrets.

The directories on the way to an object tell production from staging, since nothing in a manifest does.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ..model.installation import parse_operator
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, DEPLOYMENT, RESTORE, SECRET, Kind
from ..psmdb.objects import text
from ..psmdb.references import watched_secrets
from ..psmdb.versions import parse_version
from .documents import Document
from .manifests import CLUSTER_SCOPED, Key, Manifests

Objects = Sequence[tuple[Kind, Document]]
_Candidates = dict[Key, list[Document]]
_Group = list[Document]
_SPELLINGS = {
    **dict.fromkeys(("prod", "production", "prd"), "prod"),
    **dict.fromkeys(("staging", "stage", "stg"), "staging"),
    **dict.fromkeys(("dev", "development"), "dev"),
    **{word: word for word in ("test", "qa", "uat", "preprod", "sandbox")},
}


class Environment(NamedTuple):
    manifests: Manifests
    documents: dict[Key, Document]
    namespaces: list[str]
    """The namespaces to diagnose in this environment."""


class _Stage(NamedTuple):
    words: frozenset[str]
    flux_clusters: frozenset[str]
    """The NAME of Flux's clusters/NAME."""
    destinations: frozenset[str]

    def differs_from(self, other: "_Stage") -> bool:
        return any(mine and theirs and mine.isdisjoint(theirs) for mine, theirs in zip(self, other, strict=True))


def stage_words(path: str) -> frozenset[str]:
    return frozenset(_SPELLINGS[word] for word in re.split(r"[/._-]", path.lower()) if word in _SPELLINGS)


def are_for_different_clusters(fluxs: Document, other: Document) -> bool:
    """For an object of Flux's, and one that it may read."""
    return _stage_of(fluxs, by_flux=True).differs_from(_stage_of(other, by_flux=True))


def _stage_of(document: Document, *, by_flux: bool = False) -> _Stage:
    start = document.via[0]
    # A kustomization goes by its directory.
    directory = str(PurePosixPath(start).parent) if re.search(r"\.(ya?ml|json)$", start) else start
    by_flux = by_flux or any(step.startswith("Kustomization/") for step in document.via[1:])
    flux_clusters = re.findall(r"(?:^|/)clusters/([^/]+)", directory) if by_flux else []
    return _Stage(stage_words(directory), frozenset(flux_clusters), frozenset(filter(None, [document.destination])))


def environments(objects: Objects, default_namespace: str) -> list[Environment]:
    result = [environment for stage in _by_stage(objects) for environment in _of_one_stage(stage, default_namespace)]
    # Where a namespace has no cluster in this stage, it is another stage's to report, or is reported once.
    taken = {document.namespace or default_namespace for kind, document in objects if kind == CLUSTER}
    for environment in result:
        own = {namespace for kind, namespace, _ in environment.documents if kind == CLUSTER}
        environment.namespaces[:] = [name for name in environment.namespaces if name in own or name not in taken]
        taken.update(environment.namespaces)
    return result


def _by_stage(objects: Objects) -> list[Objects]:
    stage_of = {document: _stage_of(document) for _, document in objects}
    stages = list(dict.fromkeys(stage_of[document] for kind, document in objects if kind == CLUSTER))
    if not any(one.differs_from(other) for one in stages for other in stages):
        return [objects]
    return [list(_in_stage(stage, objects, stage_of)) for stage in stages]


def _in_stage(stage: _Stage, objects: Objects, stage_of: dict[Document, _Stage]) -> Iterator[tuple[Kind, Document]]:
    """The stage's clusters, and whatever is not another stage's."""
    clusters = [document for kind, document in objects if kind == CLUSTER]
    other_stages = {stage_of[cluster] for cluster in clusters if stage_of[cluster].differs_from(stage)}
    own_names = {cluster.name for cluster in clusters if stage_of[cluster] == stage}
    other_names = {cluster.name for cluster in clusters} - own_names
    for kind, document in objects:
        found_in = stage_of[document]
        if kind == CLUSTER:
            elsewhere = found_in != stage
        elif kind == RESTORE and text(document.spec, "clusterName") in other_names:
            elsewhere = True
        else:
            elsewhere = found_in.differs_from(stage) and not all(map(found_in.differs_from, other_stages))
        if not elsewhere:
            yield kind, document


def _of_one_stage(objects: Objects, default_namespace: str) -> list[Environment]:
    candidates: _Candidates = defaultdict(list)
    by_namespace: dict[str, _Candidates] = defaultdict(dict)
    for kind, document in objects:
        namespace = "" if kind in CLUSTER_SCOPED else document.namespace or default_namespace
        key = kind, namespace, document.name
        candidates[key].append(document)
        by_namespace[namespace][key] = candidates[key]
    # As with kubectl apply, the last of two with one name stands.
    latest = {key: namesakes[-1] for key, namesakes in candidates.items()}
    shared = Environment(Manifests(latest), latest, [])
    result, operators = [shared], Operators(objects)
    for namespace, local in sorted(by_namespace.items()):
        clusters = [one for (kind, _, _), namesakes in local.items() if kind == CLUSTER for one in namesakes]
        has_a_choice = any(len(namesakes) > 1 for namesakes in local.values())
        if clusters and (has_a_choice or any(map(operators.foreign_to, clusters))):
            groups = _groups(local, operators)
            for group in groups:
                result.append(_of_group(group, groups, _without(candidates, operators.foreign_to(group[0])), namespace))
        elif has_a_choice or any(kind in (CLUSTER, RESTORE, SECRET) for kind, _, _ in local):
            shared.namespaces.append(namespace)
    return result


class Operators:
    """A repository may hold several installations, each with its own operator."""

    def __init__(self, objects: Objects) -> None:
        self._clusters = [document for kind, document in objects if kind == CLUSTER]
        deployments = (document for kind, document in objects if kind == DEPLOYMENT)
        self._versions = {one: operator.version for one in deployments if (operator := parse_operator(one.obj))}
        self._nearest = {one: max(map(one.nearness, self._clusters), default=(0, 0)) for one in self._versions}

    def foreign_to(self, cluster: Document) -> frozenset[Document]:
        """Those with a nearer namesake, and those that lie nearer to another cluster and are too old for this one."""
        declared = parse_version(text(cluster.spec, "crVersion"))
        foreign = set()
        for operator, version in self._versions.items():
            is_too_old = bool(version and declared and version < declared)
            namesakes = [
                one for one in self._versions if (one.name, one.namespace) == (operator.name, operator.namespace)
            ]
            is_anothers = operator.nearness(cluster) < self._nearest[operator]
            if (is_too_old and is_anothers) or _nearest(namesakes, [cluster]) is not operator:
                foreign.add(operator)
        return frozenset(foreign)


def _without(candidates: _Candidates, unwanted: frozenset[Document]) -> _Candidates:
    left = {key: [one for one in namesakes if one not in unwanted] for key, namesakes in candidates.items()}
    return {key: namesakes for key, namesakes in left.items() if namesakes}


def _groups(candidates: _Candidates, operators: Operators) -> list[_Group]:
    """Clusters of one namespace are together where they would choose alike among objects of one name."""
    choices = [_distinct(namesakes) for (kind, _, _), namesakes in candidates.items() if kind == CLUSTER]
    clusters = [cluster for namesakes in choices for cluster in namesakes]
    used = {name for cluster in clusters for name in watched_secrets(Cluster(cluster.obj))}
    choices += [namesakes for (kind, _, name), namesakes in candidates.items() if kind != CLUSTER and name in used]
    choices = [namesakes for namesakes in choices if len(namesakes) > 1]
    groups = defaultdict(list)
    for cluster in clusters:
        groups[(operators.foreign_to(cluster), *(_nearest(namesakes, [cluster]) for namesakes in choices))].append(
            cluster
        )
    return list(groups.values())


def _distinct(clusters: list[Document]) -> list[Document]:
    """A cluster that a file repeats counts once."""
    return [
        cluster
        for index, cluster in enumerate(clusters)
        if not any(cluster.via == later.via and cluster.obj == later.obj for later in clusters[index + 1 :])
    ]


def _nearest(namesakes: list[Document], group: _Group) -> Document:
    if len(namesakes) == 1:
        return namesakes[0]
    own = next((document for document in namesakes if document in group), None)
    return own or max(reversed(namesakes), key=group[0].nearness)


def _of_group(group: _Group, groups: list[_Group], candidates: _Candidates, namespace: str) -> Environment:
    others = [cluster for other in groups if other is not group for cluster in other]

    def belongs(key: Key, document: Document) -> bool:
        """What lies nearer to another environment's cluster is that environment's."""
        if key[1] != namespace or key[0] == DEPLOYMENT or not others:
            return True
        if key[0] == CLUSTER:
            return document in group
        return max(map(document.nearness, group)) >= max(map(document.nearness, others))

    nearest = {key: _nearest(namesakes, group) for key, namesakes in candidates.items()}
    documents = {key: document for key, document in nearest.items() if belongs(key, document)}
    return Environment(Manifests(documents), documents, [namespace])
