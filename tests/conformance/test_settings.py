"""The real operator and doctor judge the same specs. docs/reference/spec-checks.md lists where they may differ."""

import json
import os
import time
from collections import Counter

import pytest

from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CLUSTER, STATEFUL_SET, Kind
from psmdb_reconciler.psmdb.objects import dig, name_of
from tests.conformance.spec_changes import changes
from tests.support.manifests import as_yaml, cluster_manifest, doctor_on
from tests.support.paths import ROOT
from tests.support.real_operator import source_of
from tests.support.samples import users

SERVICE = Kind("Service", "services")
COUNT = int(os.environ.get("PSMDB_RECONCILER_SPECS", "300"))
SEED = int(os.environ.get("PSMDB_RECONCILER_SPECS_SEED", "1"))
REFUSALS = ("SettingRefused", "NameInvalid", "CustomUserNameInvalid")
# The words in docs/reference/spec-checks.md for each kind of difference, and how to tell one.
LISTED = {
    "`multiCluster.enabled`": lambda change, said, errors: "MCS is not available" in said,
    "only once a container runs": lambda change, said, errors: not said and all(map(is_about_a_container, errors)),
    "the pods of mongos": lambda change, said, errors: not said and all(map(is_about_mongos_pods, errors)),
    "`tls.issuerConf`": lambda change, said, errors: not errors and change.field == "tls.issuerConf.name",
    "a mount has its volume": lambda change, said, errors: "volumeMounts" in said and "Not found" in said,
    "`upgradeOptions.schedule`": lambda change, said, errors: not said and change.field == "upgradeOptions.schedule",
}


def is_about_a_container(error):
    return any(
        words in error["message"] for words in ("does not start", "No backup can", "knows no such", "cannot register")
    )


def is_about_mongos_pods(error):
    return error["message"].startswith("Kubernetes") and "sharding.mongos" in error["message"]


def doctors_errors(spec, version):
    result = doctor_on(as_yaml(cluster_manifest() | {"spec": spec}), "--operator-version", version)
    if not result.stdout:
        return [{"code": "SettingRefused", "message": result.stderr}]
    findings = (finding for report in json.loads(result.stdout)["clusters"] for finding in report["findings"])
    return [finding for finding in findings if finding["severity"] == "error"]


def give_load_balancers_an_address(world):
    """A stand-in for a cloud's controller. The operator waits for that address before it writes a status."""
    for service in world.kube.each(SERVICE, world.name):
        if dig(service, "spec", "type") == "LoadBalancer" and not dig(service, "status", "loadBalancer", "ingress"):
            status = {"status": {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}}
            world.kube.patch(SERVICE, world.name, name_of(service), status, "status")


def operators_refusal(world, operator, spec):
    """What the API server or the operator says against the spec, or "" once a whole pass has gone through."""
    world.put_secret(
        dig(spec, "secrets", "users")
        if isinstance(dig(spec, "secrets", "users"), str)
        else "percona-server-mongodb-users",
        users(),
    )
    logged = operator.log.stat().st_size
    try:
        world.kube.create(CLUSTER, world.name, cluster_manifest() | {"spec": spec})
    except Failure as error:
        return f"API server: {error}"
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        status = world.kube.get(CLUSTER, world.name, "mdb").get("status", {})
        if status.get("state") == "error":
            return f"operator: {status.get('message')}"
        # A pass that crashes writes a status too, and makes no StatefulSet.
        if status.get("state") and any(world.kube.each(STATEFUL_SET, world.name)):
            return ""
        lines = operator.log.read_bytes()[logged:].decode().splitlines()
        if crashes := [line for line in lines if "panic" in line and world.name in line]:
            return f"operator: {crashes[0][:300]}"
        give_load_balancers_an_address(world)
        time.sleep(0.1)
    pytest.fail(f"the operator wrote no status for {spec}")


def test_doctor_names_what_the_operator_refuses_and_nothing_that_it_accepts(rig, new_world, request):
    name = request.node.callspec.params["rig"]
    if name not in ("1.22.0", "main") or (source := source_of(name)) is None:
        pytest.skip("needs the source of 1.22.0 or main")
    manual = (ROOT / "docs" / "reference" / "spec-checks.md").read_text()
    assert [words for words in LISTED if words not in manual] == []
    counts, unlisted = Counter(), []
    for change in changes(source, COUNT, SEED):
        # Nothing may ask Percona's version service.
        options = change.spec.get("upgradeOptions")
        if isinstance(options, dict | None):
            change.spec["upgradeOptions"] = (options or {}) | {"versionServiceEndpoint": "http://127.0.0.1:1"}
        world = new_world()
        said, errors = operators_refusal(world, rig.operator, change.spec), doctors_errors(change.spec, rig.version)
        world.remove_clusters()
        if any(error["code"] in REFUSALS for error in errors) if said else not errors:
            counts[f"agreed: {said.partition(':')[0] or 'nobody'} refuses"] += 1
        elif words := next((words for words, fits in LISTED.items() if fits(change, said, errors)), ""):
            counts[f"listed: {words}"] += 1
        else:
            unlisted.append(f"{change}\n    {said[:300] or 'accepted'}\n    {[error['message'] for error in errors]}")
            print(unlisted[-1], flush=True)
    print(f"\n{name}: {dict(sorted(counts.items()))}, and {len(unlisted)} not listed")
    assert unlisted == []
    assert counts["agreed: operator refuses"] > COUNT // 10
    assert counts["agreed: nobody refuses"] > COUNT // 10
