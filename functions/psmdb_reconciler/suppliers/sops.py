"""The two operators that decrypt a SopsSecret: isindir's and craftypath's. Both become the Secret's controller."""

from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj, items, text
from .supplier import ONLY_IF_ABSENT, Controller, Supplier, Takeover

SOPS_SECRET = Kind("SopsSecret", "sopssecrets", "isindir.github.com", ("v1alpha3",))
CRAFTYPATH_SECRET = Kind("SopsSecret", "sopssecrets", "craftypath.github.io", ("v1alpha1",))
_MANAGED = "sopssecret/managed"


class SopsSecret(Supplier):
    kind = SOPS_SECRET
    target_field = ("name",)
    key_fields = (("data",), ("stringData",))

    @staticmethod
    def entries(spec: Obj) -> list[Obj]:
        return items(spec, "secretTemplates")

    @property
    def error(self) -> str:
        message = text(self.obj, "status", "message")
        return message if message.lower().endswith("error") else ""

    @property
    def delivered(self) -> bool:
        return text(self.obj, "status", "message") == "Healthy"

    @property
    def takeover(self) -> Takeover | None:
        takeover = Takeover("Let it take over. The operator rotates to its values.", f"{_MANAGED}=true")
        return None if self.spec.get("enforceOwnership") is True else takeover


class CraftypathSecret(Supplier):
    kind = CRAFTYPATH_SECRET
    key_fields = (("stringData",),)
    takeover = ONLY_IF_ABSENT

    @property
    def error(self) -> str:
        return text(self.obj, "status", "reason") if text(self.obj, "status", "status") == "Failure" else ""

    @property
    def delivered(self) -> bool:
        return text(self.obj, "status", "status") == "Success"


CONTROLLER = Controller("a SOPS operator", (SopsSecret, CraftypathSecret), annotations=(f"{_MANAGED}=true",))
