"""Sealed Secrets."""

from collections.abc import Sequence

from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj, text
from ..psmdb.secret import Secret
from .supplier import Controller, Supplier, Takeover

SEALED_SECRET = Kind("SealedSecret", "sealedsecrets", "bitnami.com", ("v1alpha1",))
_MANAGED = "sealedsecrets.bitnami.com/managed"
_PATCH = "sealedsecrets.bitnami.com/patch"


class SealedSecret(Supplier):
    kind = SEALED_SECRET
    key_fields = (("encryptedData",), ("template", "data"))
    conditions = ("Synced",)

    def keeps_other_keys(self, secret: Secret | None) -> bool:
        # The controller looks at the Secret's annotation, and a Secret that it makes gets that from the template.
        asked = text(self.spec, "template", "metadata", "annotations", _PATCH)
        return "true" in (asked, secret and secret.annotations.get(_PATCH))

    @property
    def takeover(self) -> Takeover:
        # Taking over would remove every password that the SealedSecret does not hold.
        if self.keeps_other_keys(None) or not any(key.startswith("MONGODB_") for key in self.declared_keys or ()):
            return Takeover("Let it add its keys to the others, then restart its controller.", f"{_PATCH}=true")
        advice = "Let it take over, then restart its controller. The operator rotates to its values."
        return Takeover(advice, f"{_MANAGED}=true")

    def spec_adding(self, keys: Sequence[str]) -> Obj:
        return {"encryptedData": dict.fromkeys(keys, "<output of kubeseal --raw>")}


CONTROLLER = Controller("Sealed Secrets", (SealedSecret,), annotations=(f"{_MANAGED}=true", f"{_PATCH}=true"))
