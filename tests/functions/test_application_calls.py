"""What following credentials to applications costs a cluster that has none."""

from collections import Counter

import pytest

from psmdb_reconciler.catalog import load_functions
from psmdb_reconciler.model.checks import Function
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from tests.support.proxy import ApiProxy
from tests.support.rotation import Fleet


def is_about_applications(check):
    module = getattr(check.run, "func", check.run).__module__
    return any(part in module for part in (".applications.", ".rotation.pair_", ".rotation.holders"))


def without_applications(*names):
    return [
        Function(function.name, tuple(check for check in function.checks if not is_about_applications(check)))
        for function in load_functions(*names)
    ]


def calls_beside_pods(world, fleet, function, name):
    """Of a cluster's first pass, and of a quiet one."""
    with ApiProxy(world.plane) as proxy:
        for _ in range(2):
            fleet.reconciler(function, kubeconfig=proxy.kubeconfig).reconcile(world.name, name, poll=True)
    return Counter(method for method, path in proxy.requests if "/pods" not in path)


@pytest.mark.parametrize("function", FUNCTION_NAMES)
def test_a_cluster_with_no_application_costs_no_call_but_for_pods(world, operator, function, monkeypatch):
    fleet = Fleet(world, operator)
    fleet.add("one")
    fleet.add("two")
    followed = calls_beside_pods(world, fleet, function, "one")
    monkeypatch.setattr("tests.support.world.load_functions", without_applications)

    assert followed == calls_beside_pods(world, fleet, function, "two")
