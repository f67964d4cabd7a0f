"""HashiCorp's Vault Secrets Operator."""

from ..psmdb.kinds import Kind
from ..psmdb.objects import MANAGED_BY, dig
from ..psmdb.secret import Secret
from .supplier import Controller, Supplier, Takeover

VAULT_SECRET = Kind("VaultStaticSecret", "vaultstaticsecrets", "secrets.hashicorp.com", ("v1beta1",))


class VaultStaticSecret(Supplier):
    kind = VAULT_SECRET
    target_field = ("destination", "name")
    conditions = ("Ready", "SecretSynced")

    @property
    def creates(self) -> bool:
        return dig(self.spec, "destination", "create") is True

    def keeps_other_keys(self, secret: Secret | None) -> bool:
        return False

    @property
    def takeover(self) -> Takeover:
        return Takeover(f"Set spec.destination.overwrite: true in {self.ref}. The operator then rotates to its values.")


CONTROLLER = Controller("Vault Secrets Operator", (VaultStaticSecret,), labels=(f"{MANAGED_BY}=hashicorp-vso",))
