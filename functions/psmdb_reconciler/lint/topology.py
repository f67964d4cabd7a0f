"""Replica sets, their sizes and sharding: what the operator refuses, and what it changes by itself."""

from collections.abc import Iterator

from ..model.findings import Finding
from ..psmdb.cluster import MEMBER_INFIXES
from ..psmdb.versions import Feature
from .fields import Field, extra_members, is_config_servers, replica_sets, routers

_LONGEST_NAMES = 50
# A pod's label holds the StatefulSet's name, a dash and a hash of ten characters, in 63 characters at most.
_LONGEST_STATEFUL_SET = 52
_LEAST_BESIDE_AN_ARBITER = 4
_HIGHEST_PRIORITY = 1000


def _named(spec: Field) -> Iterator[tuple[str, Field]]:
    for index, replica_set in enumerate(replica_sets(spec)):
        name = replica_set["name"]
        if is_config_servers(replica_set):
            yield "cfg", replica_set
        elif not name.is_unresolved:
            yield name.text or f"rs{index}", replica_set


def layout_refused(spec: Field) -> Iterator[Finding]:
    shards, sharded = spec["replsets"], spec["sharding.enabled"]
    if shards.is_empty:
        yield shards.refused("The operator refuses a cluster with no replsets.", "Add a replica set.")
    if sharded.is_off and len(shards.entries) > 1:
        message = "The operator refuses several replica sets without sharding."
        yield shards.entries[1].refused(message, "Enable sharding, or give each replica set a cluster of its own.")
    if not sharded.is_on:
        return
    for part in (spec["sharding.configsvrReplSet"], spec["sharding.mongos"]):
        if part.is_absent:
            yield part.refused(f"The operator refuses sharding without {part}.", "Add it, or turn sharding off.")
    config_nodes = spec["sharding.configsvrReplSet.externalNodes"]
    for shard in shards.entries:
        if shard["name"].text == "cfg":
            yield shard["name"].refused("The operator keeps the name cfg for the config servers.", f"Rename {shard}.")
        if not spec["sharding.configsvrReplSet"].is_absent and shard["externalNodes"].is_empty != config_nodes.is_empty:
            message = f"The operator refuses externalNodes in only one of {shard} and the config servers."
            yield shard["externalNodes"].refused(message, "List the other site's members in each replica set.")


def names_too_long(spec: Field) -> Iterator[Finding]:
    cluster = spec.snapshot.cluster.name
    advice = "Shorten the name of the cluster or of the replica set."
    for name, replica_set in () if spec.snapshot.unresolved(cluster) else _named(spec):
        if len(cluster + name) > _LONGEST_NAMES:
            message = (
                f"The operator allows the names of the cluster and {replica_set} {_LONGEST_NAMES} characters in all."
            )
            yield replica_set["name"].refused(message, advice)


def pod_names_too_long(spec: Field) -> Iterator[Finding]:
    cluster = spec.snapshot.cluster.name
    named = [
        (f"{name}-{MEMBER_INFIXES[key]}", group)
        for name, one in _named(spec)
        for key, group in extra_members(one).items()
    ]
    named += [("mongos", mongos) for mongos in routers(spec)]
    for name, group in () if spec.snapshot.unresolved(cluster) else named:
        if len(f"{cluster}-{name}") > _LONGEST_STATEFUL_SET:
            message = f"No pod is made for {group}: its StatefulSet's name has over {_LONGEST_STATEFUL_SET} characters."
            yield group.refused(message, "Shorten the name of the cluster.")


def _unsafe_size(replica_set: Field) -> tuple[Field, str, str] | None:
    """The field, its fault and the remedy."""
    size, arbiter = replica_set["size"], replica_set["arbiter"]
    if size.number is None:
        return None
    if "arbiter" in extra_members(replica_set):
        if arbiter["size"].number not in (None, 1):
            return arbiter["size"], "there can be only one arbiter", "Make it 1"
        if size.number < _LEAST_BESIDE_AN_ARBITER or size.number % 2:
            return size, "beside an arbiter it must be even, and at least 4", "Make it 4, or drop the arbiter"
    elif (arbiter["enabled"].is_off or is_config_servers(replica_set)) and (size.number < 3 or size.number % 2 == 0):
        return size, "it must be odd, and at least 3", "Make it 3 or 5"
    return None


def size_unsafe(spec: Field) -> Iterator[Finding]:
    if spec["pause"].is_off and spec.snapshot.versions.has(Feature.UNSAFE_FLAGS):
        for field, fault, remedy in filter(None, map(_unsafe_size, replica_sets(spec))):
            yield from field.refused_as_unsafe(fault, remedy, "replsetSize")


def external_member_refused(spec: Field) -> Iterator[Finding]:
    for node in (node for replica_set in replica_sets(spec) for node in replica_set["externalNodes"].entries):
        votes, priority = node["votes"], node["priority"]
        if votes.number not in (None, 0, 1):
            yield votes.refused(f"The operator refuses {votes}.", "Make it 0 or 1.")
        if not 0 <= (priority.number or 0) <= _HIGHEST_PRIORITY:
            yield priority.refused(f"The operator refuses {priority}.", f"Keep it from 0 to {_HIGHEST_PRIORITY}.")
        elif votes.number == 0 and priority.number:
            yield priority.refused(f"The operator refuses {priority} for a member with no vote.", "Make it 0.")


def layout_overridden(spec: Field) -> Iterator[Finding]:
    seen = set[str]()
    for name, replica_set in _named(spec):
        if name in seen and name != "cfg":
            message = f"{replica_set} has an earlier replica set's name, so the two share one StatefulSet."
            yield replica_set["name"].ignored(message, "Give each a name of its own.")
        seen.add(name)
        if is_config_servers(replica_set) and (arbiter := replica_set["arbiter.enabled"]).is_on:
            yield arbiter.ignored("The operator gives the config servers no arbiter.", f"Remove {arbiter}.")
    if spec.snapshot.versions.has(Feature.UNSAFE_FLAGS) or not spec["allowUnsafeConfigurations"].is_off:
        return
    unsafe = [field for field, _, _ in filter(None, map(_unsafe_size, replica_sets(spec)))]
    unsafe += [mongos["size"] for mongos in routers(spec) if mongos["size"].number in (0, 1)]
    for field in unsafe if spec["pause"].is_off else ():
        message = f"Before crVersion 1.16, the operator changes {field} to what it takes for safe."
        yield field.ignored(message, "Give each replica set 3 or 5 members, and mongos at least 2.")
