"""What a step is."""

from collections.abc import Callable
from typing import NamedTuple

STEPS = {}


class Step(NamedTuple):
    take: Callable
    themes: tuple
    applies: Callable
    choices: dict
    weight: int
    disturbs: bool

    @property
    def defaults(self):
        return {name: values[0] for name, values in self.choices.items()}

    def fits(self, theme):
        return theme == "all" or not self.themes or theme in self.themes


def has_cluster(simulation, tenant):
    return tenant.site.cluster is not None


def has_database(simulation, tenant):
    return has_cluster(simulation, tenant) and bool(tenant.site.users)


def always(simulation, tenant):
    return True


def step(*themes, when=has_cluster, weight=1, disturbs=True, **choices):
    """Enters a function as a step. It gets the simulation, a tenant, and one value of each of `choices`.

    A step with no theme may be taken in any run. One that only looks or waits does not disturb.
    """

    def enter(take):
        STEPS[take.__name__] = Step(take, themes, when, choices, weight, disturbs)
        return take

    return enter
