"""The StatefulSet controller and the kubelet: which pods exist, and what each container started with."""

from tests.simulation.world.api import BACKUPS, CLAIMS, RESTORES, controlled_by, labels_of, name_of
from tests.simulation.world.names import CLUSTER_MONITOR, INTERNAL, login_in
from tests.simulation.world.site import Member, Sidecar
from tests.simulation.world.workloads import COMPONENT, REPLICA_SET, SIDECAR_VARIABLES

_CONTROLLER = "kube-controller-manager"
_LIVENESS_SECONDS = 120
_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def claim_of(pod_name):
    return f"mongod-data-{pod_name}"


def is_outdated(site, member):
    owner = site.get("statefulsets", name_of(member.pod).rpartition("-")[0])
    if owner is None:
        return False
    template, pod = owner["spec"]["template"], member.pod
    return template["spec"] != pod["spec"] or template["metadata"]["annotations"] != pod["metadata"]["annotations"]


def forget_what_is_gone(site, write):
    """A deleted pod ends its containers, and a deleted job its hang. With a replica set's last volume go its users."""
    if write.plural == "pods":
        site.members.pop(write.name, None)
    elif write.plural == BACKUPS:
        site.hanging.discard(write.name)
    elif write.plural == RESTORES and write.name in site.hanging:
        site.hanging.remove(write.name)
        site.restore_runs = {name: run for name, run in site.restore_runs.items() if run.restore != write.name}
    elif write.plural == CLAIMS:
        site.volume_keys.pop(write.name, None)
        for replica_set in list(site.users):
            if not any(f"-{replica_set}-" in claim for claim in site.volume_keys):
                del site.users[replica_set]
                site.oplog.end()
        if not site.users:
            site.agents_storage = None


def stop_container(world, site, member, name):
    """It starts again in the kubelet's next round, with the Secrets as they are then."""
    if name.startswith("mongod"):
        member.started_at = None
    else:
        ended = member.sidecars.pop(name, None)
        if ended and ended.has_logged_in:
            site.last_reports[name_of(member.pod)] = world.clock.seconds
    _report(world, site, member)


def run_pods(world, site):
    for stateful_set in site.list("statefulsets"):
        names = [f"{name_of(stateful_set)}-{index}" for index in range(stateful_set["spec"]["replicas"])]
        for name in [name for name in site.members if name.rpartition("-")[0] == name_of(stateful_set)]:
            if name not in names:
                world.api.delete("pods", site.namespace, name, _CONTROLLER)
        for name in names:
            if name in site.members:
                _run(world, site, site.members[name])
            else:
                _create_pod(world, site, stateful_set, name)
        _count(world, site, stateful_set, [site.members[name] for name in names])
    site.let_agents_log_in()


def _create_pod(world, site, stateful_set, name):
    template = stateful_set["spec"]["template"]
    labels = template["metadata"]["labels"]
    if labels[COMPONENT] != "arbiter" and site.get(CLAIMS, claim_of(name)) is None:
        claim = {"metadata": {"name": claim_of(name), "labels": labels}, "spec": _CLAIM}
        world.api.create(CLAIMS, site.namespace, claim, _CONTROLLER)
    metadata = template["metadata"] | {"name": name, "ownerReferences": controlled_by(stateful_set)}
    pod = world.api.create("pods", site.namespace, {"metadata": metadata, "spec": template["spec"]}, _CONTROLLER)
    site.members[name] = Member(pod, labels[REPLICA_SET])


def _run(world, site, member):
    internal = site.data(INTERNAL)
    if internal is None:
        return
    started = (not member.runs or _fails_liveness(world, site, member)) and _start_mongod(world, site, member)
    for container in member.pod["spec"]["containers"][1:]:
        keys = SIDECAR_VARIABLES[container["name"]]
        if all(key in internal for key in keys.values()) and _reads_now(world, member, container["name"], internal):
            variables = {variable: internal[key] for variable, key in keys.items()}
            read = {key: internal[key] for key in keys.values()}
            started_at = world.clock.stamp_in(world.sidecar_start_takes)
            member.sidecars[container["name"]] = Sidecar(started_at, variables, read)
            started = True
    if started:
        _report(world, site, member)


def _reads_now(world, member, name, internal):
    """A real pod runs its init container first, so its sidecars get all that is written in the pod's first second."""
    if name not in member.sidecars:
        return True
    pod_is_new = member.pod["metadata"]["creationTimestamp"] == world.clock.stamp
    return pod_is_new and not member.sidecars[name].read.items() <= internal.items()


def _fails_liveness(world, site, member):
    login = login_in(site.data(INTERNAL), CLUSTER_MONITOR)
    if member.replica_set not in site.users or site.accepts(member.replica_set, login):
        member.probe_fails_since = None
    elif member.probe_fails_since is None:
        member.probe_fails_since = world.clock.seconds
    elif world.clock.since(member.probe_fails_since) >= _LIVENESS_SECONDS:
        member.probe_fails_since = None
        site.ended_by_the_probe += 1
        stop_container(world, site, member, "mongod")
    return not member.runs


def _start_mongod(world, site, member):
    """The first start encrypts the volume. Later ones need the same key."""
    if site.key is None or site.tls is None:
        return False
    has_volume = labels_of(member.pod)[COMPONENT] != "arbiter"
    if has_volume and site.volume_keys.setdefault(claim_of(name_of(member.pod)), site.key) != site.key:
        return False
    member.started_at, member.tls = world.clock.stamp, site.tls
    return True


def _report(world, site, member):
    mongod = member.pod["spec"]["containers"][0]["name"]
    times = {mongod: member.started_at} | {name: sidecar.started_at for name, sidecar in member.sidecars.items()}
    statuses = []
    for container in member.pod["spec"]["containers"]:
        started_at = times.get(container["name"])
        state = {"running": {"startedAt": started_at}} if started_at else {"waiting": {"reason": "CrashLoopBackOff"}}
        statuses.append({"name": container["name"], "ready": bool(started_at), "state": state})
    status = {"phase": "Running", "containerStatuses": statuses}
    world.api.patch("pods", site.namespace, name_of(member.pod), {"status": status}, "kubelet", "status")


def _count(world, site, stateful_set, members):
    status = {
        "observedGeneration": stateful_set["metadata"]["generation"],
        "replicas": len(members),
        "readyReplicas": sum(member.runs for member in members),
        "updatedReplicas": sum(not is_outdated(site, member) for member in members),
    }
    if status != stateful_set.get("status"):
        name = name_of(stateful_set)
        world.api.patch("statefulsets", site.namespace, name, {"status": status}, _CONTROLLER, "status")
