"""HashiCorp's Vault Secrets Operator."""

from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.psmdb.objects import MANAGED_BY, dig
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers.supplier import Controller, Supplier, Takeover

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


CONTROLLER = Controller(
    "Vault Secrets Operator", lambda secret: secret.labels.get(MANAGED_BY) == "hashicorp-vso", (VaultStaticSecret,)
)
