"""What must hold. Importing a module enters its invariants into their groups."""

from tests.simulation.invariants import (  # noqa: F401
    advice,
    applications,
    comeback,
    harm,
    keeping,
    kits,
    leaks,
    liveness,
    reports,
    restores,
    rotations,
    schedule,
    timeline,
    trust,
)
from tests.simulation.invariants.groups import AFTER_PASS, AFTER_STEP, ON_ANY_WRITE, ON_API_WRITE, ON_CHANGE, ON_OUTPUT  # noqa: F401
