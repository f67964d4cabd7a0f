"""The 1Password Connect operator."""

from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.suppliers.supplier import Controller, Supplier

ONEPASSWORD_ITEM = Kind("OnePasswordItem", "onepassworditems", "onepassword.com")


class OnePasswordItem(Supplier):
    kind = ONEPASSWORD_ITEM


CONTROLLER = Controller(
    "the 1Password operator", lambda secret: "operator.1password.io/item-path" in secret.annotations, (OnePasswordItem,)
)
