"""Why PMM does not start, and how its credential reaches the place where the operator looks."""
