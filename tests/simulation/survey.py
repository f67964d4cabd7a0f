"""Many runs that go on after a violation, and what they found."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.simulation import machine
from tests.simulation.traces import trace_of


class Found(NamedTuple):
    seed: int
    words: str
    trace: dict


@dataclass
class Survey:
    runs: int = 0
    steps: int = 0
    seconds: float = 0
    """Of processor time."""
    reached: Counter = field(default_factory=Counter)
    broken: Counter = field(default_factory=Counter)
    """The number of runs with each kind of violation."""
    examples: dict = field(default_factory=dict)
    """For each kind, the run that met it in the fewest steps."""

    def add(self, other):
        self.runs, self.steps, self.seconds = (
            self.runs + other.runs,
            self.steps + other.steps,
            self.seconds + other.seconds,
        )
        self.reached.update(other.reached)
        self.broken.update(other.broken)
        for kind, found in other.examples.items():
            self.examples[kind] = min(self.examples.get(kind, found), found, key=lambda it: len(it.trace["steps"]))


def survey(seeds):
    total, started = Survey(), time.process_time()

    class Surveying(machine.Machine):
        def __init__(self):
            super().__init__()
            self._examples = {}

        def take(self, name, **choices):
            self.simulation.take(name, **choices)
            for violation in self.simulation.violations:
                if violation.kind not in self._examples:
                    found = Found(machine.SeededChoices.seed, violation.words, trace_of(self.simulation))
                    self._examples[violation.kind] = found

        def teardown(self):
            super().teardown()
            if simulation := self.simulation:
                broken = Counter(self._examples.keys())
                total.add(Survey(1, len(simulation.trace), 0, simulation.reached, broken, self._examples))

    machine.run(Surveying, seeds)
    total.seconds = time.process_time() - started
    return total
