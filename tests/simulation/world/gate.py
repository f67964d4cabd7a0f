"""What the gate's admission policy refuses. tests/gate holds the policy itself against a real API server."""

from tests.simulation.world.api import PREFIX, Refused, annotations_of, dig, labels_of
from tests.simulation.world.names import ENCRYPTION_KEY, INTERNAL, OPERATOR, SYSTEM_KEYS


def admit(api, write, before, after):
    if write.plural != "secrets" or not api.list("validatingadmissionpolicybindings"):
        return
    labels = labels_of(api.get("namespaces", "", write.namespace))
    if labels.get(PREFIX + "protect-keys") == "true" and _drops_a_key(before, after):
        _refuse(write, "protects the encryption key in Secret")
    if write.manager == OPERATOR and after and labels.get(f"{PREFIX}wait-for-{_part(write, before, after)}") == "true":
        _refuse(write, "is waiting for Secret")


def _drops_a_key(before, after):
    key = dig(before, "data", ENCRYPTION_KEY)
    allowed = annotations_of(before).get(PREFIX + "allow-removal") == "true"
    return key and not allowed and dig(after, "data", ENCRYPTION_KEY) != key


def _part(write, before, after):
    added = after.get("data", {}).keys() - (dig(before, "data") or {}).keys()
    if write.name != INTERNAL and not added.isdisjoint(SYSTEM_KEYS):
        return "users"
    if before is None and after["type"] == "kubernetes.io/tls" and after["metadata"].get("ownerReferences"):
        return "tls"
    return "keys" if before is None and added == {ENCRYPTION_KEY} else "nothing"


def _refuse(write, words):
    policy = "ValidatingAdmissionPolicy 'psmdb-reconciler-gate' with binding 'psmdb-reconciler-gate'"
    message = f'secrets "{write.name}" is forbidden: {policy} denied request: psmdb-reconciler {words} {write.name}'
    raise Refused(403, "Forbidden", message)
