"""The Doppler operator."""

from ..psmdb.kinds import Kind
from .supplier import Controller, Supplier

DOPPLER_SECRET = Kind("DopplerSecret", "dopplersecrets", "secrets.doppler.com", ("v1alpha1",))


class DopplerSecret(Supplier):
    kind = DOPPLER_SECRET
    target_field = ("managedSecret", "name")
    namespace_field = ("managedSecret", "namespace")
    conditions = ("secrets.doppler.com/SecretSyncReady",)

    @property
    def declared_keys(self) -> frozenset[str] | None:
        names = self.spec.get("secrets")
        renames = any(self.spec.get(field) for field in ("nameTransformer", "processors", "format"))
        return frozenset(map(str, names)) if names and isinstance(names, list) and not renames else None


CONTROLLER = Controller("the Doppler operator", (DopplerSecret,), annotations=("secrets.doppler.com/version",))
