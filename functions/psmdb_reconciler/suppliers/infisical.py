"""The Infisical operator."""

from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj, items, mapping
from .supplier import Controller, Supplier

INFISICAL_SECRET = Kind("InfisicalSecret", "infisicalsecrets", "secrets.infisical.com", ("v1alpha1",))
INFISICAL_STATIC_SECRET = Kind("InfisicalStaticSecret", "infisicalstaticsecrets", "secrets.infisical.com", ("v1beta1",))


class InfisicalSecret(Supplier):
    kind = INFISICAL_SECRET
    target_field = ("secretName",)
    namespace_field = ("secretNamespace",)
    conditions = ("secrets.infisical.com/ReadyToSyncSecrets",)

    @staticmethod
    def entries(spec: Obj) -> list[Obj]:
        return [mapping(spec, "managedSecretReference"), *items(spec, "managedKubeSecretReferences")]

    @property
    def declared_keys(self) -> frozenset[str] | None:
        template = mapping(self.entry, "template")
        return None if template.get("includeAllSecrets") else frozenset(mapping(template, "data")) or None


class InfisicalStaticSecret(Supplier):
    kind = INFISICAL_STATIC_SECRET
    target_field = ("name",)
    namespace_field = ("namespace",)
    conditions = ("secrets.infisical.com/LastReconcileStatus",)

    @staticmethod
    def entries(spec: Obj) -> list[Obj]:
        return [target for target in items(spec, "targets") if target.get("kind") == "Secret"]


CONTROLLER = Controller(
    "the Infisical operator", (InfisicalSecret, InfisicalStaticSecret), annotations=("secrets.infisical.com/version",)
)
