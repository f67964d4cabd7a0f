"""Which clusters of one namespace name which Secrets, and so which of them a changed object concerns."""

from collections.abc import Collection, Iterable, Sequence
from sys import intern

from ..psmdb.kinds import BACKUP, RESTORE, SECRET, STATEFUL_SET, VOLUME_CLAIM, Kind
from ..psmdb.objects import Obj, text
from ..suppliers import parse_supplier


class SecretIndex:
    """One thread at a time may write. Readers need no lock."""

    def __init__(self, named: Iterable[tuple[str, Collection[str]]] = ()) -> None:
        self.secrets_of: dict[str, tuple[str, ...]] = {}
        self._clusters_naming: dict[str, tuple[str, ...]] = {}
        for cluster, secrets in named:
            self.put(cluster, secrets)

    def put(self, cluster: str, secrets: Collection[str]) -> None:
        """With no Secrets, it removes the cluster."""
        after = tuple(map(intern, secrets))
        for secret in set(self.secrets_of.get(cluster, ())).symmetric_difference(after):
            if clusters := set(self.naming(secret)) ^ {cluster}:
                self._clusters_naming[secret] = tuple(sorted(clusters))
            else:
                del self._clusters_naming[secret]
        if after:
            self.secrets_of[cluster] = after
        else:
            self.secrets_of.pop(cluster, None)

    def naming(self, secret: str) -> tuple[str, ...]:
        return self._clusters_naming.get(secret, ())

    def concerned(self, kind: Kind, name: str, obj: Obj | None = None) -> Sequence[str]:
        """An event from a bus has only the name, which does not say whom a supplier, a backup or a restore serves."""
        if kind == SECRET:
            return self.naming(name)
        clusters = list(self.secrets_of)
        if kind == STATEFUL_SET:
            return [cluster for cluster in clusters if name.startswith(cluster + "-")]
        if kind == VOLUME_CLAIM:
            return [cluster for cluster in clusters if f"-{cluster}-" in name]
        if obj is None:
            return clusters
        if kind in (BACKUP, RESTORE):
            return [cluster for cluster in clusters if cluster == text(obj, "spec", "clusterName")]
        return self.naming(parse_supplier(kind, obj).target)
