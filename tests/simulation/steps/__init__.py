"""What can happen. Importing a module enters its steps into STEPS."""

from tests.simulation.steps import annotations, backups, calm, commands, disaster, faults, gitops, kits, people  # noqa: F401
from tests.simulation.steps.registry import STEPS  # noqa: F401
