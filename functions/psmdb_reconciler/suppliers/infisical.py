"""The Infisical operator."""

from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.psmdb.objects import Obj, items, mapping, text
from psmdb_reconciler.suppliers.supplier import Controller, Supplier

INFISICAL_SECRET = Kind("InfisicalSecret", "infisicalsecrets", "secrets.infisical.com", ("v1alpha1",))
INFISICAL_STATIC_SECRET = Kind("InfisicalStaticSecret", "infisicalstaticsecrets", "secrets.infisical.com", ("v1beta1",))


class InfisicalSecret(Supplier):
    kind = INFISICAL_SECRET
    conditions = ("secrets.infisical.com/ReadyToSyncSecrets",)

    @staticmethod
    def entries(spec: Obj) -> list[Obj]:
        return [mapping(spec, "managedSecretReference"), *items(spec, "managedKubeSecretReferences")]

    @property
    def target(self) -> str:
        return text(self.entry, "secretName")

    @property
    def target_namespace(self) -> str:
        return text(self.entry, "secretNamespace")

    @property
    def declared_keys(self) -> frozenset[str] | None:
        template = mapping(self.entry, "template")
        return None if template.get("includeAllSecrets") else frozenset(mapping(template, "data")) or None


class InfisicalStaticSecret(Supplier):
    kind = INFISICAL_STATIC_SECRET
    conditions = ("secrets.infisical.com/LastReconcileStatus",)

    @staticmethod
    def entries(spec: Obj) -> list[Obj]:
        return [target for target in items(spec, "targets") if target.get("kind") == "Secret"]

    @property
    def target(self) -> str:
        return text(self.entry, "name")

    @property
    def target_namespace(self) -> str:
        return text(self.entry, "namespace")


CONTROLLER = Controller(
    "the Infisical operator",
    lambda secret: "secrets.infisical.com/version" in secret.annotations,
    (InfisicalSecret, InfisicalStaticSecret),
)
