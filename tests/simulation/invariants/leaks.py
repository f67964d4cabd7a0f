"""No secret value shows anywhere but in a Secret's data, and the product does not crash."""

import base64
import json
import re
from functools import lru_cache

from tests.simulation.invariants.groups import ON_API_WRITE, ON_OUTPUT
from tests.simulation.world.api import annotations_of, labels_of

_CRASH = re.compile(r'an internal fault[^\n]*|"InternalError"|InternalError |"crash": [^]]*')
_SHORTEST = 12


@lru_cache(4096)
def _forms(value):
    """A part of the value is enough. For a PEM it is a line from the middle."""
    part = value.splitlines()[3] if value.startswith(b"-----") else value[:40]
    forms = (part.decode("ascii", errors="replace"), base64.b64encode(value[:39]).decode(), value[:20].hex())
    return forms if len(value) >= _SHORTEST else ()


def leaks(simulation, text):
    return any(form in text for value in simulation.world.secret_values for form in _forms(value))


@ON_OUTPUT
def says_no_secret(simulation, where, text):
    if leaks(simulation, text):
        yield "output", f"{where} holds a secret value: {text[:600]}"


@ON_OUTPUT
def does_not_crash(simulation, where, text):
    if crash := _CRASH.search(text):
        yield "crash", f"{where}: {text[max(crash.start() - 100, 0) : crash.end() + 400]}"


@ON_API_WRITE
def writes_no_secret(simulation, tenant, write, before, after):
    if write.manager != "psmdb-reconciler" or after is None:
        return
    old = annotations_of(before)
    written = [value for key, value in annotations_of(after).items() if old.get(key) != value]
    body = (
        after.get("message") if write.plural == "events" else after.get("data") if write.plural == "configmaps" else ""
    )
    if leaks(simulation, text := json.dumps([written, labels_of(after), body])):
        yield write.plural, f"{write.name} holds a secret value: {text[:600]}"
