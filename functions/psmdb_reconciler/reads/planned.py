"""A live source as it would be after some writes, for showing a plan."""

from collections import defaultdict
from collections.abc import Sequence

from ..model.source import Source
from ..model.writes import Delete, Put
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import SECRET, Kind
from ..psmdb.objects import Obj, merge_patched, name_of
from ..psmdb.readers import ClientPod
from ..psmdb.secret import Secret


class PlannedSource(Source):
    live = complete = True

    def __init__(self, real: Source) -> None:
        self.namespace, self._real = real.namespace, real
        self._planned: dict[Kind, dict[str, Obj | None]] = defaultdict(dict)

    def assume(self, write: object) -> bool:
        """Returns False for a write whose result only another program brings about."""
        if isinstance(write, Delete):
            self._planned[write.kind][write.name] = None
        elif isinstance(write, Put):
            base = write.base or {"metadata": {"name": write.name}}
            self._planned[write.kind][write.name] = merge_patched(base, write.body)
        return isinstance(write, Delete | Put)

    def secret(self, name: str) -> Secret | None:
        real = self._real.secret(name)
        if name not in self._planned[SECRET]:
            return real
        obj = self._planned[SECRET][name]
        return Secret.from_api(obj, real.data.__getitem__ if real else None) if obj else None

    def objects(self, kind: Kind) -> list[Obj]:
        by_name = {name_of(obj): obj for obj in self._real.objects(kind)} | self._planned[kind]
        return list(filter(None, by_name.values()))

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self._planned[kind][name] if name in self._planned[kind] else self._real.get(kind, name)

    def cluster(self, name: str) -> Cluster | None:
        return self._real.cluster(name)

    def naming(self, secret_name: str) -> Sequence[str]:
        return self._real.naming(secret_name)

    def labelled(self, kind: Kind, key: str, value: str | None = None) -> list[Obj]:
        return self._real.labelled(kind, key, value)

    def client_pods(self) -> list[ClientPod]:
        return self._real.client_pods()
