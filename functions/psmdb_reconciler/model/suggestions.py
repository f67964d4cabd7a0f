"""What a finding suggests: a command, whose type says what it does, or a patch for Git. Neither holds a value."""

from collections.abc import Iterable

import yaml

from psmdb_reconciler.model.findings import one_line
from psmdb_reconciler.psmdb.objects import PREFIX, Obj
from psmdb_reconciler.suppliers.supplier import Supplier


class Command(str):
    pass


class OurCommand(Command):
    """A command of ours, on the finding's own cluster."""

    verb: str
    arguments: tuple[str, ...]


class Annotate(Command):
    """It sets one of our annotations on the cluster, or with no value removes it."""

    key: str
    value: str | None


def is_plain_fix(command: str) -> bool:
    return isinstance(command, OurCommand) and command.verb == "fix" and not command.arguments


def yaml_patch(target: str, body: Obj) -> str:
    return f"# {one_line(target)}\n{yaml.safe_dump(body, sort_keys=False)}"


def annotation_patch(cluster_ref: str, key: str, value: str) -> str:
    return yaml_patch(cluster_ref, {"metadata": {"annotations": {PREFIX + key: value}}})


def supplier_patch(supplier: Supplier | None, keys: Iterable[str]) -> str:
    """How to have a supplier deliver these keys too."""
    spec = supplier.spec_adding(list(keys)) if supplier else {}
    return yaml_patch(f"add to {supplier.ref}", {"spec": spec}) if supplier and spec else ""
