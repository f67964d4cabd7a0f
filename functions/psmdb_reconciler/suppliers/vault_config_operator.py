"""Red Hat's Vault Config Operator. It becomes the Secret's controller, and needs no other mark."""

from ..psmdb.kinds import Kind
from ..psmdb.objects import conditions_of, latest_time, mapping
from .supplier import ONLY_IF_ABSENT, Controller, Supplier

RED_HAT_VAULT_SECRET = Kind("VaultSecret", "vaultsecrets", "redhatcop.redhat.io", ("v1alpha1",))


class VaultSecret(Supplier):
    kind = RED_HAT_VAULT_SECRET
    target_field = ("output", "name")
    key_fields = (("output", "stringData"),)
    takeover = ONLY_IF_ABSENT
    conditions = ("ReconcileSuccessful", "ReconcileFailed")

    @property
    def error(self) -> str:
        # The controller clears neither condition, so only a later delivery shows that a failure is over.
        failed = latest_time(conditions_of(self.obj, "ReconcileFailed"), "lastTransitionTime")
        delivered = latest_time([mapping(self.obj, "status")], "lastVaultSecretUpdate")
        return "" if failed and delivered and delivered >= failed else super().error

    @property
    def delivered(self) -> bool:
        return super().delivered and not conditions_of(self.obj, "ReconcileFailed")


CONTROLLER = Controller("the Vault Config Operator", (VaultSecret,))
