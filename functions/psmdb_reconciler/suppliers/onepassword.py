"""The 1Password Connect operator."""

from ..psmdb.kinds import Kind
from .supplier import Controller, Supplier

ONEPASSWORD_ITEM = Kind("OnePasswordItem", "onepassworditems", "onepassword.com")


class OnePasswordItem(Supplier):
    kind = ONEPASSWORD_ITEM


CONTROLLER = Controller("the 1Password operator", (OnePasswordItem,), annotations=("operator.1password.io/item-path",))
