"""Other controllers that deliver Secrets, and would revert a write of ours. Each is one file and one line below."""

from ..psmdb.kinds import CLUSTER, Kind
from ..psmdb.objects import Obj, items, mapping, text
from ..psmdb.secret import Secret
from . import (
    cert_manager,
    csi_driver,
    doppler,
    external_secrets,
    infisical,
    mirrors,
    onepassword,
    sealed_secrets,
    sops,
    vault_config_operator,
    vault_secrets_operator,
)
from .supplier import Controller, Supplier

_WATCHED = [module.CONTROLLER for module in (external_secrets, sealed_secrets, vault_secrets_operator)]
_OPTIONAL = [module.CONTROLLER for module in (csi_driver, onepassword, infisical, doppler, sops, vault_config_operator)]
# The mirrors come first, since a copy may carry its source's marks.
_CONTROLLERS: tuple[Controller, ...] = (*mirrors.CONTROLLERS, *_WATCHED, *_OPTIONAL, cert_manager.CONTROLLER)
_OFFLINE: tuple[type[Supplier], ...] = (external_secrets.ClusterExternalSecret, mirrors.Mirror)
_LISTED = [supplier for controller in _CONTROLLERS for supplier in controller.suppliers]
_ALL: tuple[type[Supplier], ...] = (*_LISTED, *_OFFLINE, cert_manager.Certificate)
_BY_KIND = {supplier.kind: supplier for supplier in _ALL}

SUPPLIER_KINDS = tuple(supplier.kind for controller in _WATCHED for supplier in controller.suppliers)
"""Watched, and listed in each pass."""
OPTIONAL_SUPPLIER_KINDS = tuple(supplier.kind for controller in _OPTIONAL for supplier in controller.suppliers)
"""Not watched, and listed only where their API is served. Few people may list them, so a refusal stops nothing."""
OFFLINE_SUPPLIER_KINDS = tuple(supplier.kind for supplier in _OFFLINE)
"""Read from manifests only. In a live namespace, what they made speaks for them."""
REFRESHABLE_KINDS = tuple(supplier.kind for supplier in _LISTED if supplier.refreshable)


def parse_supplier(kind: Kind, obj: Obj) -> Supplier:
    """For a kind that asks for one Secret."""
    return _BY_KIND[kind](obj)


def parse_suppliers(kind: Kind, obj: Obj) -> list[Supplier]:
    """A supplier for each Secret that the object asks for."""
    suppliers = (_BY_KIND[kind](obj, entry) for entry in _BY_KIND[kind].entries(mapping(obj, "spec")))
    return [supplier for supplier in suppliers if supplier.target]


def marked_owner(secret: Secret) -> str:
    """The controller that has put its mark on this Secret, or ""."""
    if secret.controller and secret.controller.get("kind") != CLUSTER.name:
        return f"{secret.controller.get('kind')}/{secret.controller.get('name')}"
    return next((controller.name for controller in _CONTROLLERS if controller.has_marked(secret)), "")


def custom_owner(secret: Secret) -> str:
    """Another operator's object among the Secret's owners, or "". Not every operator calls itself the controller."""
    for owner in items(secret.raw, "metadata", "ownerReferences"):
        group = text(owner, "apiVersion").rpartition("/")[0]
        if "." in group and group != CLUSTER.group and not group.endswith(".k8s.io"):
            return f"{owner.get('kind')}/{owner.get('name')}"
    return ""
