"""The patches that replace or remove state annotations."""

from collections.abc import Mapping

from psmdb_reconciler.model.state import STATE_PREFIX, State, state_key
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import Obj, dig


def state_patch(cluster: Cluster, states: Mapping[str, State]) -> list[Obj]:
    return annotations_patch(cluster, {state_key(name): state.to_text() for name, state in states.items()})


def annotations_patch(cluster: Cluster, values: Mapping[str, str]) -> list[Obj]:
    """Tests only what it replaces: the operator's status writes would defeat a resourceVersion."""
    patch: list[Obj] = [
        {"op": "test", "path": "/metadata/uid", "value": cluster.uid},
        {"op": "test", "path": "/metadata/deletionTimestamp", "value": None},
    ]
    if dig(cluster.obj, "metadata", "annotations") is None:
        patch.append({"op": "test", "path": "/metadata/annotations", "value": None})
        return [*patch, {"op": "add", "path": "/metadata/annotations", "value": values}]
    for key, value in values.items():
        path = "/metadata/annotations/" + key.replace("/", "~1")
        patch.append({"op": "test", "path": path, "value": cluster.annotations.get(key)})
        patch.append({"op": "add", "path": path, "value": value})
    return patch


def state_keys(cluster: Cluster) -> list[str]:
    return [key for key in cluster.annotations if key.startswith(STATE_PREFIX)]


def forget_patch(cluster: Cluster) -> Obj:
    return {"metadata": {"uid": cluster.uid, "annotations": dict.fromkeys(state_keys(cluster))}}
