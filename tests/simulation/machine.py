"""The steps as the rules of a Hypothesis state machine, and runs of it from seeds."""

from itertools import chain, count
from random import Random

from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from tests.simulation.shape import CHOICES, Shape
from tests.simulation.simulation import Simulation
from tests.simulation.steps import STEPS

STEPS_IN_A_RUN = 60
_THEME_WEIGHT = 2
_SPARE_SEEDS = 10**10
# The seconds that pass after a step. Most steps follow each other before any controller has reacted.
_THEN = st.sampled_from((*[0] * 12, 5, 5, 30, 90))


class Broken(AssertionError):
    pass


class Machine(RuleBasedStateMachine):
    """Hypothesis switches a random part of the rules off in each run. The shape's theme narrows them further."""

    stops_at_a_violation = True
    simulation = None

    @initialize(shape=st.builds(Shape, **{name: st.sampled_from(choices) for name, choices in CHOICES.items()}))
    def begin(self, shape):
        self.simulation = Simulation(shape.suited_to_its_theme())

    def offers(self, step):
        simulation = self.simulation
        return step.fits(simulation.shape.theme) and any(
            step.applies(simulation, it) for it in simulation.tenants.values()
        )

    def take(self, name, **choices):
        self.simulation.take(name, **choices)
        if self.stops_at_a_violation and self.simulation.violations:
            raise Broken(*self.simulation.violations[0])

    def teardown(self):
        if self.simulation:
            self.simulation.close()


def _add_rule(rule_name, name, step):
    def take(self, **choices):
        self.take(name, **choices)

    take.__name__ = rule_name
    choices = {choice: st.sampled_from(values) for choice, values in step.choices.items()}
    as_rule = rule(tenant=st.sampled_from((0, 1)), then=_THEN, **choices)(take)
    setattr(Machine, rule_name, precondition(lambda self: self.offers(step))(as_rule))


for _name, _step in STEPS.items():
    for _copy in range(_step.weight * (_THEME_WEIGHT if _step.themes else 1)):
        _add_rule(_name + "_" * _copy, _name, _step)


class SeededChoices(PrimitiveProvider):
    """A backend that draws each run from a seed of its own.

    Hypothesis's own mixes in constants from the source, and mutates earlier runs, so no seed would name one run.
    """

    lifetime = "test_case"
    seeds = iter(())
    seed = None

    def __init__(self, data, /):
        super().__init__(data)
        SeededChoices.seed = next(self.seeds)
        self._random = Random(self.seed)

    def draw_boolean(self, p=0.5):
        return self._random.random() < p

    def draw_integer(self, min_value=None, max_value=None, **_):
        return self._random.randint(min_value, max_value)

    def draw_float(self, **_):
        raise NotImplementedError

    draw_string = draw_bytes = draw_float


AVAILABLE_PROVIDERS["seeded"] = SeededChoices


def run(machine, seeds, *, shrink=False):
    """One run for each seed."""
    # Hypothesis asks for another run in place of one that it had to end early.
    SeededChoices.seeds = chain(seeds, count(seeds[0] + _SPARE_SEEDS))
    limits = settings(
        backend="seeded",
        max_examples=len(seeds),
        stateful_step_count=STEPS_IN_A_RUN,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        suppress_health_check=list(HealthCheck),
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        verbosity=Verbosity.normal,
    )
    run_state_machine_as_test(machine, settings=limits)
