"""The few primitive writes that the executor knows. Every action is made of these."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..psmdb.buckets import Bucket
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj, dig
from ..psmdb.pods import Container
from ..psmdb.users import Login

if TYPE_CHECKING:
    from .actions import Action


class Put(NamedTuple):
    """Creates an object, or merges into the exact version that was read."""

    kind: Kind
    name: str
    base: Obj | None
    body: Obj
    namespace: str = ""
    """The cluster's, unless this names another."""


class Delete(NamedTuple):
    kind: Kind
    name: str
    version: str


class PatchCluster(NamedTuple):
    patch: Obj | list[Obj]
    subresource: str = ""


class PatchStatus(NamedTuple):
    kind: Kind
    name: str
    patch: list[Obj]


class PutKit(NamedTuple):
    """The executor encrypts it, to the installation's recipients."""

    bucket: Bucket
    path: str
    content: Callable[[], bytes]


class Wake(NamedTuple):
    """Any change to an annotation wakes a cluster's operator, and its functions."""

    namespace: str
    name: str
    uid: str


class Announce(NamedTuple):
    """An Event on the cluster. One that is lost fails nothing."""

    reason: str
    message: str
    type: str = "Normal"


class SetUser(NamedTuple):
    replica_set: str
    acting: Login | None
    target: Login
    roles: tuple[str, ...] | None = None
    """With these, a user who does not exist is created."""
    grants_roles: bool = False


class EndContainer(NamedTuple):
    container: Container


class PutInStore(NamedTuple):
    url: str
    value: Obj
    replaces: str
    """The version that must still be the current one."""


class PutPending(NamedTuple):
    """Gives Secrets Manager's pending version its value."""

    url: str
    version: str
    value: Obj
    rotation_token: str


class MakeCurrent(NamedTuple):
    url: str
    version: str
    replaces: str


class UnlabelPending(NamedTuple):
    url: str
    version: str


class WithPmmToken(NamedTuple):
    """Has PMM make a token for the action, and takes the token back if that fails."""

    host: str
    admin: str
    password: str
    action_for: "Callable[[bytes], Action]"


class IfPossible(NamedTuple):
    """For a write that only saves time, since a later pass would make it up."""

    write: "Write"


class OrWarn(NamedTuple):
    """For writes whose failure is a loss, but a smaller one than to stop. A conflict is still decided again."""

    writes: "tuple[Write, ...]"
    warning: Announce


StoreWrite = PutInStore | PutPending | MakeCurrent | UnlabelPending
KubernetesWrite = Put | Delete | PatchCluster | PatchStatus | Wake | Announce
Write = KubernetesWrite | SetUser | EndContainer | StoreWrite | PutKit | WithPmmToken | IfPossible | OrWarn


def annotate_as_read(cluster: Cluster, values: Mapping[str, str]) -> PatchCluster:
    """It tests only what it replaces: the operator's status writes would defeat a resourceVersion."""
    patch: list[Obj] = [
        {"op": "test", "path": "/metadata/uid", "value": cluster.uid},
        {"op": "test", "path": "/metadata/deletionTimestamp", "value": None},
    ]
    if dig(cluster.obj, "metadata", "annotations") is None:
        patch.append({"op": "test", "path": "/metadata/annotations", "value": None})
        return PatchCluster([*patch, {"op": "add", "path": "/metadata/annotations", "value": values}])
    for key, value in values.items():
        path = "/metadata/annotations/" + key.replace("/", "~1")
        patch.append({"op": "test", "path": path, "value": cluster.annotations.get(key)})
        patch.append({"op": "add", "path": path, "value": value})
    return PatchCluster(patch)


def annotate(cluster: Cluster, values: Mapping[str, str | None]) -> PatchCluster:
    """For annotations whose present values do not matter."""
    return PatchCluster({"metadata": {"uid": cluster.uid, "annotations": dict(values)}})
