"""Other controllers that deliver Secrets, and would revert a write of ours. Each is one file and one line below."""

from psmdb_reconciler.psmdb.objects import CERTIFICATE, CLUSTER, Kind, Obj
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import (
    cert_manager,
    csi_driver,
    external_secrets,
    sealed_secrets,
    vault_secrets_operator,
)
from psmdb_reconciler.suppliers.supplier import Supplier

_CONTROLLERS = (
    external_secrets.CONTROLLER,
    sealed_secrets.CONTROLLER,
    vault_secrets_operator.CONTROLLER,
    csi_driver.CONTROLLER,
    cert_manager.CONTROLLER,
)
_LISTED = [controller.supplier for controller in _CONTROLLERS if controller.supplier]
_BY_KIND: dict[Kind, type[Supplier]] = {supplier.kind: supplier for supplier in _LISTED} | {
    CERTIFICATE: cert_manager.Certificate
}
SUPPLIER_KINDS = tuple(supplier.kind for supplier in _LISTED)
REFRESHABLE_KINDS = tuple(supplier.kind for supplier in _LISTED if supplier.refreshable)


def parse_supplier(kind: Kind, obj: Obj) -> Supplier:
    return _BY_KIND[kind](obj)


def marked_owner(secret: Secret) -> str:
    """The controller that has put its mark on this Secret, or ""."""
    if secret.controller and secret.controller.get("kind") != CLUSTER.name:
        return f"{secret.controller.get('kind')}/{secret.controller.get('name')}"
    return next((controller.name for controller in _CONTROLLERS if controller.marks(secret)), "")
