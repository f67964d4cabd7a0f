"""What must hold. Importing a module enters its invariants into their groups."""

from tests.simulation.invariants import advice, harm, leaks, liveness, reports, rotations, trust  # noqa: F401
from tests.simulation.invariants.groups import AFTER_PASS, AFTER_STEP, ON_ANY_WRITE, ON_API_WRITE, ON_CHANGE, ON_OUTPUT  # noqa: F401
