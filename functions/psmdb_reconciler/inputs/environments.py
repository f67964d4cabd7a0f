"""Sorts objects into environments, so that two clusters of one name are each judged with their own Secrets."""

from collections import defaultdict
from typing import NamedTuple

from psmdb_reconciler.inputs.documents import Document
from psmdb_reconciler.inputs.manifests import CLUSTER_SCOPED, Manifests
from psmdb_reconciler.inputs.stages import Objects, stages
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER, RESTORE, SECRET, Kind
from psmdb_reconciler.psmdb.references import watched_secrets

Key = tuple[Kind, str, str]


class Environment(NamedTuple):
    manifests: Manifests
    documents: dict[Key, Document]
    namespaces: list[str]
    """Those that it is to be asked about."""


def environments(objects: Objects, default_namespace: str) -> list[Environment]:
    by_stage = [each for stage in stages(objects) for each in _of_one_stage(stage, default_namespace)]
    with_clusters = {each.namespace or default_namespace for kind, each in objects if kind == CLUSTER}
    asked: set[str] = set()
    # Where a namespace has no cluster in this stage, it is another stage's to report, or is reported once.
    for each in by_stage:
        own = {namespace for kind, namespace, _ in each.documents if kind == CLUSTER}
        each.namespaces[:] = [name for name in each.namespaces if name in own or name not in with_clusters | asked]
        asked.update(each.namespaces)
    return by_stage


def _of_one_stage(objects: Objects, default_namespace: str) -> list[Environment]:
    candidates: dict[Key, list[Document]] = defaultdict(list)
    by_namespace: dict[str, list[Key]] = defaultdict(list)
    for kind, document in objects:
        namespace = "" if kind in CLUSTER_SCOPED else document.namespace or default_namespace
        candidates[kind, namespace, document.name].append(document)
    for key in candidates:
        by_namespace[key[1]].append(key)

    def environment(chosen: dict[Key, Document], namespaces: list[str]) -> Environment:
        manifests = Manifests([(kind, each.obj) for (kind, _, _), each in chosen.items()], default_namespace)
        return Environment(manifests, chosen, namespaces)

    # As with kubectl apply, the last of two with one name stands.
    plain = {key: found[-1] for key, found in candidates.items()}
    plain_namespaces, result = [], []
    for namespace, keys in sorted(by_namespace.items()):
        groups = _groups([(key, candidates[key]) for key in keys])
        if len(groups) < 2 and all(len(candidates[key]) == 1 for key in keys):
            plain_namespaces += [namespace] * any(kind in (CLUSTER, RESTORE, SECRET) for kind, _, _ in keys)
            continue
        for group in groups:
            others = [each for other in groups if other is not group for each in other]
            chosen = {key: _nearest(found, group) for key, found in candidates.items()}
            mine = {key: each for key, each in chosen.items() if _belongs(key, each, group, others, namespace)}
            result.append(environment(mine, [namespace]))
        plain_namespaces += [namespace] * (not groups)
    return [environment(plain, plain_namespaces), *result]


def _nearest(found: list[Document], clusters: list[Document]) -> Document:
    if len(found) == 1:
        return found[0]
    return next((each for each in found if each in clusters), None) or max(reversed(found), key=clusters[0].nearness)


def _groups(named: list[tuple[Key, list[Document]]]) -> list[list[Document]]:
    """Clusters of one namespace are together where they would choose alike among objects of one name."""
    clusters = [each for (kind, _, _), found in named if kind == CLUSTER for each in _distinct(found)]
    used = {name for each in clusters for name in watched_secrets(Cluster(each.obj))}
    choices = [
        _distinct(found) if kind == CLUSTER else found
        for (kind, _, name), found in named
        if len(found) > 1 and (kind == CLUSTER or name in used)
    ]
    groups = defaultdict(list)
    for cluster in clusters:
        groups[tuple(_nearest(found, [cluster]) for found in choices)].append(cluster)
    return list(groups.values())


def _distinct(clusters: list[Document]) -> list[Document]:
    """One that a file repeats is the same cluster."""
    return [
        each
        for index, each in enumerate(clusters)
        if not any(each.via == later.via and each.obj == later.obj for later in clusters[index + 1 :])
    ]


def _belongs(key: Key, document: Document, group: list[Document], others: list[Document], namespace: str) -> bool:
    """What lies nearer to another environment's cluster is that environment's."""
    if key[1] != namespace or not others:
        return True
    if key[0] == CLUSTER:
        return document in group
    return max(map(document.nearness, group)) >= max(map(document.nearness, others))
