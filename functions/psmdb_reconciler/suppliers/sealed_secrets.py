"""Sealed Secrets."""

from collections.abc import Sequence

from psmdb_reconciler.psmdb.objects import Kind, Obj, mapping
from psmdb_reconciler.suppliers.supplier import Controller, Supplier, Takeover

SEALED_SECRET = Kind("SealedSecret", "sealedsecrets", "bitnami.com", ("v1alpha1",))
_MANAGED = "sealedsecrets.bitnami.com/managed"


class SealedSecret(Supplier):
    kind = SEALED_SECRET
    conditions = ("Synced",)

    @property
    def target(self) -> str:
        return self.name

    @property
    def declared_keys(self) -> frozenset[str]:
        return frozenset({*mapping(self.spec, "encryptedData"), *mapping(self.spec, "template", "data")})

    @property
    def takeover(self) -> Takeover:
        advice = "Let it take over, then restart its controller. The operator rotates to its values."
        return Takeover(advice, f"{_MANAGED}=true")

    def spec_adding(self, keys: Sequence[str]) -> Obj:
        return {"encryptedData": dict.fromkeys(keys, "<output of kubeseal --raw>")}


CONTROLLER = Controller("Sealed Secrets", lambda secret: secret.annotations.get(_MANAGED) == "true", SealedSecret)
