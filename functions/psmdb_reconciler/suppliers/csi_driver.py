"""The Secrets Store CSI driver."""

from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj, items, text
from .supplier import ONLY_IF_ABSENT, Controller, Supplier

PROVIDER_CLASS = Kind("SecretProviderClass", "secretproviderclasses", "secrets-store.csi.x-k8s.io")


class SecretProviderClass(Supplier):
    kind = PROVIDER_CLASS
    target_field = ("secretName",)
    takeover = ONLY_IF_ABSENT
    precondition = "The driver writes it only while a pod mounts that class, and the cluster's own pods start too late."

    @staticmethod
    def entries(spec: Obj) -> list[Obj]:
        return items(spec, "secretObjects")

    @property
    def declared_keys(self) -> frozenset[str]:
        return frozenset(text(item, "key") for item in items(self.entry, "data"))


CONTROLLER = Controller(
    "the Secrets Store CSI driver", (SecretProviderClass,), labels=("secrets-store.csi.k8s.io/managed",)
)
