import pytest

from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.psmdb.unknown_fields import unknown_fields
from psmdb_reconciler.sandbox.control_plane import crds_in
from tests.support.memory import cluster, internal, report_of, secret, snapshot_of
from tests.support.samples import users

GROUPS = [{"name": "analytics", "replicas": 2}]
FROM_A_SECRET = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}


def replset(**fields):
    return {"replsets": [{"name": "rs0", **fields}]}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        (replset(instances=GROUPS), "replsets[0].instances"),
        (
            {"sharding": {"enabled": True, "configsvrReplSet": {"instances": GROUPS}}},
            "sharding.configsvrReplSet.instances",
        ),
        (replset(delayed={"enabled": True, "size": 1}), "replsets[0].delayed"),
        (replset(pools=GROUPS), "replsets[0].pools[0].replicas"),
        ({"secrets": {"users": "users", "kmip": "kmip"}}, "secrets.kmip"),
        ({"pmm": {"enabled": True, "tlsSecret": "pmm-ca"}}, "pmm.tlsSecret"),
        (
            {"backup": {"storages": {"far": {"tape": {"credentialsSecret": "s"}}}}},
            "backup.storages.far.tape.credentialsSecret",
        ),
        ({"backup": {"enabled": True, "env": [FROM_A_SECRET]}}, "backup.env[0].valueFrom.secretKeyRef"),
        (replset(instances=[]), None),
        (replset(delayed={"enabled": False, "size": 1}), None),
        (replset(oplog={"size": 5}, shinyNewFlag=True), None),
        (replset(env=[FROM_A_SECRET], annotations={"secret": "yes", "replicas": "3"}), None),
        ({"sharding": {"enabled": False, "configsvrReplSet": {"instances": GROUPS}}}, None),
        ({"backup": {"storages": {"top-secret": {"s3": {"credentialsSecret": "s"}}}}}, None),
        ({"vault": {"requestInterval": "1m", "rotateSecrets": True}}, None),
    ],
)
def test_only_a_field_that_may_add_members_or_name_a_secret_counts(spec, field):
    found = [unknown.name for unknown in unknown_fields(Cluster(cluster(spec)[1]))]
    assert found == ([f"spec.{field}"] if field else [])


def test_a_live_cluster_with_such_a_field_is_unknown():
    objects = cluster(replset(instances=GROUPS), state="ready"), secret("users", users()), internal(users())
    report = report_of(snapshot_of(*objects, caller=Caller.DOCTOR))
    assert report.status == "Unknown"
    assert [finding.code.name for _, finding in report.findings] == ["SpecNotUnderstood"]


def with_every_field(schema):
    if schema.get("type") == "array":
        return [with_every_field(schema["items"])]
    if "properties" in schema:
        return {name: with_every_field(part) for name, part in schema["properties"].items() if name != "optional"}
    if isinstance(schema.get("additionalProperties"), dict):
        return {"any": with_every_field(schema["additionalProperties"])}
    return {"boolean": True, "integer": 1}.get(schema.get("type"), "x")


def test_every_field_of_the_operators_own_definitions_is_known(upstream):
    crds = crds_in(*upstream.glob("crds/psmdb-*.yaml"))
    newest_versions = [crd["spec"]["versions"][-1] for crd in crds if name_of(crd).startswith(f"{CLUSTER.plural}.")]
    assert newest_versions
    for version in newest_versions:
        spec = with_every_field(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
        assert unknown_fields(Cluster({"spec": spec})) == []
