"""A namespace in the sandbox, and what its user would put there."""

from ..clients.kube import Kube
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, NAMESPACE, SECRET, VOLUME_CLAIM
from ..psmdb.objects import PREFIX, Obj
from ..psmdb.secret import Data, Secret, encode

VOLUME = {"persistentVolumeClaim": {"resources": {"requests": {"storage": "1Gi"}}}}


def cluster_spec(overrides: Obj | None = None) -> Obj:
    return {
        "crVersion": "1.19.1",
        "image": "percona/percona-server-mongodb:7.0.15-9",
        "upgradeOptions": {"apply": "disabled", "versionServiceEndpoint": "http://127.0.0.1:1"},
        "replsets": [{"name": "rs0", "size": 3, "volumeSpec": VOLUME}],
        **(overrides or {}),
    }


def volume_claim(name: str) -> Obj:
    spec = VOLUME["persistentVolumeClaim"] | {"accessModes": ["ReadWriteOnce"]}
    return {"metadata": {"name": name}, "spec": spec}


def status_fields(state: str, message: str = "") -> Obj:
    return {"state": state, "message": message or None, "ready": 0, "size": 3}


class Tenant:
    def __init__(self, kube: Kube, name: str, labels: Obj | None = None) -> None:
        self.kube, self.name = kube, name
        kube.create(NAMESPACE, None, {"metadata": {"name": name, "labels": labels or {}}})

    def create_cluster(self, spec: Obj | None = None, **metadata: object) -> Cluster:
        obj = {"metadata": {"name": "mdb", **metadata}, "spec": cluster_spec(spec)}
        return Cluster(self.kube.create(CLUSTER, self.name, obj))

    def cluster(self, name: str = "mdb") -> Cluster:
        return Cluster(self.kube.get(CLUSTER, self.name, name) or {})

    def annotate(self, asks: Obj, name: str = "mdb") -> None:
        annotations = {PREFIX + key: value for key, value in asks.items()}
        self.kube.patch(CLUSTER, self.name, name, {"metadata": {"annotations": annotations}})

    def set_state(self, state: str, name: str = "mdb", message: str = "") -> None:
        self.kube.patch(CLUSTER, self.name, name, {"status": status_fields(state, message)}, "status")

    def add_volume_claim(self, name: str = "mongod-data-mdb-rs0-0") -> None:
        self.kube.create(VOLUME_CLAIM, self.name, volume_claim(name))

    def secret(self, name: str) -> Secret | None:
        obj = self.kube.get(SECRET, self.name, name)
        return Secret.from_api(obj) if obj else None

    def put_secret(self, name: str, data: Data, fields: Obj | None = None, **metadata: object) -> None:
        """Creates the Secret, or merges into it."""
        obj = {"metadata": {"name": name, **metadata}, "data": encode(data), **(fields or {})}
        if self.secret(name):
            self.kube.patch(SECRET, self.name, name, obj)
        else:
            self.kube.create(SECRET, self.name, obj)
