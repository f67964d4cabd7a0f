"""Controllers that copy a Secret from another namespace. Only reflector's and replicator's requests are read."""

import re
from contextlib import suppress

from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj, text
from ..psmdb.placeholders import has_placeholder
from ..psmdb.secret import Secret
from .supplier import Controller, Supplier

# No API serves this kind: it stands for a copy that manifests ask for.
MIRROR = Kind("Mirror", "mirrors")
_REFLECTOR, _REPLICATOR = "reflector.v1.k8s.emberstack.com/", "replicator.v1.mittwald.de/"
_PULLS = {"reflector": _REFLECTOR + "reflects", "replicator": _REPLICATOR + "replicate-from"}


class Mirror(Supplier):
    kind = MIRROR

    def __init__(self, obj: Obj, entry: Obj | None = None) -> None:
        super().__init__(obj, entry)
        self.ref = text(self.spec, "controller")


def mirror(name: str, controller: str, *, stub: bool) -> Obj:
    return {"metadata": {"name": name}, "spec": {"controller": controller, "stub": stub}}


def is_stub(supplier: Supplier) -> bool:
    return supplier.kind == MIRROR and supplier.spec["stub"] is True


def filler_of(secret: Secret) -> str:
    """The controller that is to fill this Secret, where it is still an empty stub; or ""."""
    asked = (controller for controller, annotation in _PULLS.items() if annotation in secret.annotations)
    return "" if any(secret.data.values()) else next(asked, "")


def pusher_to(annotations: Obj, namespace: str) -> str:
    """The controller that copies a Secret with these annotations to that namespace, or "". A selector may match."""
    if all(text(annotations, f"{_REFLECTOR}reflection-{switch}") == "true" for switch in ("allowed", "auto-enabled")):
        lists = (text(annotations, f"{_REFLECTOR}reflection-{scope}-namespaces") for scope in ("allowed", "auto"))
        selects = any(key.endswith("-namespaces-selector") for key in annotations)
        if selects or all(not patterns or _lists(patterns, namespace) for patterns in lists):
            return "reflector"
    pushes = _lists(text(annotations, _REPLICATOR + "replicate-to"), namespace)
    return "replicator" if pushes or _REPLICATOR + "replicate-to-matching" in annotations else ""


def _lists(patterns: str, namespace: str) -> bool:
    for pattern in map(str.strip, patterns.split(",")):
        # Such a pattern could take for ever to match, so it counts as a match.
        if has_placeholder(pattern) or re.search(r"\)[*+{]", pattern) or len(re.findall(r"[*+?{|]", pattern)) > 4:
            return True
        with suppress(re.error, OverflowError, RecursionError):
            if re.fullmatch(pattern, namespace):
                return True
    return False


REFLECTOR = Controller("reflector", annotations=(_PULLS["reflector"],))
REPLICATOR = Controller("replicator", annotations=(_PULLS["replicator"], _REPLICATOR + "replicated-from-version"))
KUBED = Controller("Config Syncer", annotations=("kubed.appscode.com/origin",))
KYVERNO = Controller("Kyverno", labels=("generate.kyverno.io/policy-name",))
CONTROLLERS = (REFLECTOR, REPLICATOR, KUBED, KYVERNO)
