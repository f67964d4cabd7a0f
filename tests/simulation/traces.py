"""A run as plain data, which replays on any release and with any version of Hypothesis."""

import json

from tests.simulation.shape import Shape
from tests.simulation.simulation import Simulation
from tests.simulation.steps import STEPS


def trace_of(simulation):
    def unusual(step):
        defaults = STEPS[step["name"]].defaults | {"tenant": 0, "then": 0}
        return {key: value for key, value in step.items() if key == "name" or value != defaults[key]}

    shape = {name: value for name, value in simulation.shape.unusual().items() if name != "theme"}
    return {"shape": shape, "steps": list(map(unusual, simulation.trace))}


def to_text(trace):
    """JSON, with a step on each line."""
    head = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in trace.items() if key != "steps")
    steps = ",\n".join(f"  {json.dumps(step)}" for step in trace["steps"])
    return f'{{\n{head} "steps": [\n{steps}\n ]\n}}\n'


def replay(trace, **options):
    with Simulation(Shape(**trace["shape"]), **options) as simulation:
        for step in trace["steps"]:
            simulation.take(**step)
    return simulation


def _cut_at(trace, kind):
    """The trace up to its first violation of that kind, or None."""
    with Simulation(Shape(**trace["shape"])) as simulation:
        for step in (None, *trace["steps"]):
            if step:
                simulation.take(**step)
            if any(violation.kind == kind for violation in simulation.violations):
                return trace_of(simulation)
    return None


def shrunk(trace, kind):
    """Drops steps, then choices, while that kind of violation remains. It takes far fewer runs than Hypothesis."""
    trace = _cut_at(trace, kind) or trace
    size = len(trace["steps"])
    while size > 1:
        size = (size + 1) // 2
        for end in range(len(trace["steps"]), 0, -size):
            fewer = trace["steps"][: max(end - size, 0)] + trace["steps"][end:]
            trace = _cut_at(trace | {"steps": fewer}, kind) or trace
    for name in list(trace["shape"]):
        plainer = {key: value for key, value in trace["shape"].items() if key != name}
        trace = _cut_at(trace | {"shape": plainer}, kind) or trace
    for index in reversed(range(len(trace["steps"]))):
        trace = _cut_at(trace | {"steps": trace["steps"][:index] + trace["steps"][index + 1 :]}, kind) or trace
    return trace
