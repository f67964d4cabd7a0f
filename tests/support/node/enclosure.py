"""The private namespace of `make test-pods`."""

from tests.support.enclosure import is_inside, run_pytest, use_resolver
from tests.support.node import downloads, settings
from tests.support.node.network import NODE_ADDRESS, make_bridge


def why_not():
    """Why the suite cannot run in this process, or nothing."""
    return settings.missing() or (None if is_inside("pods") else "runs only through `make test-pods`")


def _furnish():
    make_bridge()
    use_resolver(NODE_ADDRESS)


if __name__ == "__main__":
    run_pytest("pods", settings.missing(), downloads.install_all, _furnish)
