"""What can happen. Importing a module enters its steps into STEPS."""

from tests.simulation.steps import annotations, calm, commands, faults, gitops, people  # noqa: F401
from tests.simulation.steps.registry import STEPS  # noqa: F401
