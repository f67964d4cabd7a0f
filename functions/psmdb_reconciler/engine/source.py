"""Where a snapshot's objects come from. Each is read when first needed, and once."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.objects import (
    CLUSTER,
    MANAGED_BY,
    NAMESPACE,
    OPERATOR,
    POD,
    SECRET,
    VOLUME_CLAIM,
    Kind,
    Obj,
    name_of,
    text,
)
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import OPTIONAL_SUPPLIER_KINDS

# Helm's release records are large, many, and never a cluster's.
NOT_HELM_RELEASES = "type!=helm.sh/release.v1"
_PARALLEL_READS = 4
_LISTED_WITH: dict[Kind, Obj] = {
    SECRET: {"metadata_only": True},
    VOLUME_CLAIM: {"metadata_only": True},
    POD: {"labelSelector": f"{MANAGED_BY}={OPERATOR}"},
}


def namespaces_with_clusters(kube: Kube) -> list[str]:
    return sorted({text(obj, "metadata", "namespace") for obj in kube.each(CLUSTER, None, metadata_only=True)})


class Memo:
    """Remembers failures too, so that the functions do not each wait for the same one."""

    def __init__(self) -> None:
        self.results: dict[object, Any] = {}

    def once(self, key: object, read: Callable[[], Any]) -> Any:
        if key not in self.results:
            try:
                self.results[key] = read()
            except Failure as error:
                self.results[key] = error
        if isinstance(result := self.results[key], Failure):
            raise result.with_traceback(None)
        return result


class LiveSource:
    live = True
    complete = True

    def __init__(self, kube: Kube, namespace: str) -> None:
        self.namespace = namespace
        self._kube = kube
        self._memo = Memo()

    def secret(self, name: str) -> Secret | None:
        def read() -> Secret | None:
            obj = self._kube.get(SECRET, self.namespace, name)
            return Secret.from_api(obj) if obj else None

        secret: Secret | None = self._memo.once((SECRET, name), read)
        return secret

    def objects(self, kind: Kind) -> list[Obj]:
        if kind in OPTIONAL_SUPPLIER_KINDS and not self._kube.serves(kind.group):
            return []
        options = _LISTED_WITH.get(kind, {})
        found: list[Obj] = self._memo.once(kind, lambda: list(self._kube.each(kind, self.namespace, **options)))
        return found

    def get(self, kind: Kind, name: str) -> Obj | None:
        namespace = None if kind == NAMESPACE else self.namespace
        found: Obj | None = self._memo.once((kind, name), lambda: self._kube.get(kind, namespace, name))
        return found

    def read_ahead(self, secrets: Iterable[str], kinds: Iterable[Kind]) -> None:
        """Reads side by side. A failure is remembered, and raised where the object is needed."""
        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            pool.submit(self.get, NAMESPACE, self.namespace)
            for kind in kinds:
                pool.submit(self.objects, kind)
            for name in secrets:
                pool.submit(self.secret, name)

    def list_secrets(self, wanted: Collection[str]) -> None:
        """One listing in place of a request for each name. Other Secrets are dropped page by page."""
        found: dict[str, Secret | None] = dict.fromkeys(wanted)
        for obj in self._kube.each(SECRET, self.namespace, fieldSelector=NOT_HELM_RELEASES):
            if name_of(obj) in found:
                found[name_of(obj)] = Secret.from_api(obj)
        for name, secret in found.items():
            self.assume(name, secret)

    def assume(self, name: str, secret: Secret | None) -> None:
        self._memo.results[SECRET, name] = secret
