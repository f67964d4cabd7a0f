"""What can happen. Importing a module enters its steps into STEPS."""

from tests.simulation.steps import (  # noqa: F401
    annotations,
    applications,
    backups,
    calm,
    commands,
    disaster,
    faults,
    gitops,
    kits,
    people,
)
from tests.simulation.steps.registry import STEPS  # noqa: F401
