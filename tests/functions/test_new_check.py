"""A new check either works as docs/contributing/architecture.md says, or fails aloud."""

import pytest
import yaml

from psmdb_reconciler.catalog import load_functions, pmm_enable
from psmdb_reconciler.model.checks import Check
from psmdb_reconciler.model.findings import Code, warning
from psmdb_reconciler.model.state import Note
from psmdb_reconciler.psmdb.kinds import NAMESPACE, POLICY, POLICY_BINDING, Kind
from psmdb_reconciler.psmdb.objects import name_of
from tests.support.chart import CHART
from tests.support.manifests import as_yaml, cluster_manifest
from tests.support.world import cli, findings_of

QUOTA = Kind("ResourceQuota", "resourcequotas")
MANIFEST = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": {}}
COUNT = Note("count", int)


def quota_is_set(snapshot):
    for quota in snapshot.source.objects(QUOTA):
        yield warning(Code.SharedUsersSecret, f"ResourceQuota/{name_of(quota)}", "There is a quota.")


def count_is_noted(snapshot):
    yield COUNT.set_to(7)


@pytest.fixture
def add(monkeypatch):
    return lambda check: monkeypatch.setattr(pmm_enable, "CHECKS", (*pmm_enable.CHECKS, check))


def found_in_manifests():
    return findings_of(cli("doctor", "-f", "-", "-o", "json", stdin=as_yaml(cluster_manifest(), MANIFEST)))


def test_a_kind_that_the_check_names_is_loaded_from_manifests(add):
    add(Check("quota_is_set", quota_is_set, also_reads=(QUOTA,)))
    assert found_in_manifests()["SharedUsersSecret"]["object"] == "ResourceQuota/tight"


def test_a_kind_that_it_does_not_name_fails_the_check_and_does_not_pass_for_absent(add):
    add(Check("quota_is_set", quota_is_set))
    assert "InternalError" in found_in_manifests()


@pytest.mark.parametrize(("also_reads", "status"), [((QUOTA,), "Ready"), ((), "Unknown")])
def test_a_refused_read_is_shown_and_makes_the_status_unknown_unless_the_check_names_the_kind(
    add, world, proxy, also_reads, status
):
    add(Check("quota_is_set", quota_is_set, also_reads=also_reads))
    world.create_cluster()
    proxy.forbid(QUOTA.plural)

    world.reconciler("pmm-enable", kubeconfig=proxy.kubeconfig).reconcile(world.name, "mdb")

    assert QUOTA.plural in world.found()["ReadFailed"]
    assert world.status("pmm-enable") == status


def test_a_note_is_stored_only_by_the_check_that_names_it_and_any_other_fails(add, world):
    world.create_cluster()
    add(Check("count_is_noted", count_is_noted, note=COUNT))
    world.reconcile()
    assert world.state("pmm-enable")["count"] == 7
    assert "InternalError" not in world.found()

    add(Check("count_is_noted_again", count_is_noted))
    world.reconcile()
    assert "InternalError" in world.found()


@pytest.mark.parametrize("function", load_functions(), ids=lambda function: function.name)
def test_the_role_of_a_function_grants_each_kind_that_its_checks_name(function):
    roles = yaml.safe_load((CHART / "files" / "roles.yaml").read_text())
    rules = [*roles["shared"]["read"], *roles[function.name]["read"]]
    granted = {(group, plural) for rule in rules for group in rule["apiGroups"] for plural in rule["resources"]}
    # The gate lies in no namespace, so rbac.yaml grants it by itself.
    named = {kind for check in function.checks for kind in check.also_reads} - {POLICY, POLICY_BINDING}

    assert {(kind.group, kind.plural) for kind in named} - granted == set()


def test_each_kind_that_a_check_names_can_be_listed_in_a_namespace_wherever_its_api_is_served(world):
    """A wrong plural or version, or a kind that has no namespace, would otherwise pass for one that is absent."""
    named = {kind for function in load_functions() for check in function.checks for kind in check.also_reads}
    served = [
        kind for kind in named - {POLICY, POLICY_BINDING, NAMESPACE} if not kind.group or world.kube.serves(kind.group)
    ]

    assert [kind.name for kind in served if next(world.kube.pages(kind, world.name), None) is None] == []
