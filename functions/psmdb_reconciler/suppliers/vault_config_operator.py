"""Red Hat's Vault Config Operator. It becomes the Secret's controller, and needs no other mark."""

from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.psmdb.objects import Obj, items, latest_time, mapping, text
from psmdb_reconciler.suppliers.supplier import ONLY_IF_ABSENT, Controller, Supplier, Takeover

RED_HAT_VAULT_SECRET = Kind("VaultSecret", "vaultsecrets", "redhatcop.redhat.io", ("v1alpha1",))


class VaultSecret(Supplier):
    kind = RED_HAT_VAULT_SECRET
    conditions = ("ReconcileSuccessful", "ReconcileFailed")

    @property
    def _failures(self) -> list[Obj]:
        return [each for each in items(self.obj, "status", "conditions") if each.get("type") == "ReconcileFailed"]

    @property
    def target(self) -> str:
        return text(self.spec, "output", "name")

    @property
    def declared_keys(self) -> frozenset[str]:
        return frozenset(mapping(self.spec, "output", "stringData"))

    @property
    def error(self) -> str:
        # It clears neither condition, so only a later delivery shows that a failure is over.
        failed = latest_time(self._failures, "lastTransitionTime")
        delivered = latest_time([mapping(self.obj, "status")], "lastVaultSecretUpdate")
        return "" if failed and delivered and delivered >= failed else super().error

    @property
    def delivered(self) -> bool:
        return super().delivered and not self._failures

    @property
    def takeover(self) -> Takeover:
        return ONLY_IF_ABSENT


CONTROLLER = Controller("the Vault Config Operator", lambda secret: False, (VaultSecret,))
