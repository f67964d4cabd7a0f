"""When each invariant is checked.

An invariant takes the simulation and its group's arguments. For each violation it yields a short case, which tells it
from other kinds, and a sentence.
"""


class Group(list):
    def __call__(self, invariant):
        self.append(invariant)
        return invariant


AFTER_STEP = Group()
"""The tenant."""
AFTER_PASS = Group()
"""The tenant, at whose cluster every function has just looked without meeting a fault."""
ON_COMMAND = Group()
"""The tenant, and a Ran."""
ON_ANY_WRITE = Group()
"""The process, the tenant or None, and the kind and name of what the product wrote."""
ON_API_WRITE = Group()
"""The tenant, a Write by anyone but the operator and the kubelet, and the object before and after."""
ON_CHANGE = Group()
"""A Change: a write of the product's that is more than a record."""
ON_OUTPUT = Group()
"""Where the product said something, and the text."""
ONCE_CALM = Group()
"""The tenant, and a Calm."""
AFTER_DAYS = Group()
"""The tenant, whose cluster has been left alone for days, and was sound all through the last."""
ON_ADVICE = Group()
"""The tenant, and a Followed."""
ON_COMEBACK = Group()
"""The tenant at a new site, and a Comeback."""
