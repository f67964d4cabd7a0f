"""The real operator, as a local process against a sandbox."""

import os
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import DEPLOYMENT, STATEFUL_SET, Kind
from psmdb_reconciler.psmdb.objects import OPERATOR
from psmdb_reconciler.sandbox.control_plane import crds_in
from psmdb_reconciler.sandbox.operator import OPERATOR_NAMESPACE, OperatorStandIn
from psmdb_reconciler.sandbox.processes import running
from tests.support.node.settings import paths_in, version_in
from tests.support.programs import program

POD = Kind("Pod", "pods")
# The operator reads its namespace from a fixed path, so it gets a mount namespace of its own.
# There its resolver is loopback, so that it cannot look up a cluster host name elsewhere.
_AS_IN_A_POD = """
mount --bind "$1" /etc/resolv.conf && mount -t tmpfs none /var/run &&
mkdir -p /var/run/secrets/kubernetes.io/serviceaccount &&
echo "$2" > /var/run/secrets/kubernetes.io/serviceaccount/namespace && shift 2 && exec "$@"
"""


def operator_binaries():
    return paths_in("PSMDB_RECONCILER_OPERATORS")


def source_of(name):
    return paths_in("PSMDB_RECONCILER_OPERATOR_SOURCES").get(name)


def version_of(name):
    return version_in(source) if (source := source_of(name)) else name


def crds_of(name, upstream):
    return source / "deploy" / "crd.yaml" if (source := source_of(name)) else upstream / "crds" / f"psmdb-v{name}.yaml"


def assert_on_loopback(process):
    listening = [c.laddr.ip for c in psutil.Process(process.child.pid).net_connections() if c.status == "LISTEN"]
    assert set(listening) <= {"127.0.0.1"}


@contextmanager
def real_operator(plane, name, binary, upstream, namespace=""):
    plane.install_crds(crds_in(crds_of(name, upstream)))
    account = OperatorStandIn(plane)
    container = {"name": OPERATOR, "image": f"percona/{OPERATOR}:{version_of(name)}"}
    pod = {"serviceAccountName": OPERATOR, "containers": [container]}
    labels = {"name": OPERATOR}
    plane.apply(POD, OPERATOR_NAMESPACE, {"metadata": {"name": f"{OPERATOR}-0-0"}, "spec": pod})
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    plane.apply(DEPLOYMENT, OPERATOR_NAMESPACE, {"metadata": {"name": OPERATOR}, "spec": spec})
    # Its file name becomes its name in managedFields.
    named = plane.directory / OPERATOR
    named.symlink_to(Path(binary).resolve())
    resolver = plane.directory / "resolv.conf"
    resolver.write_text("nameserver 127.0.0.1\n")
    command = [shutil.which("unshare"), "-rm", "sh", "-c", _AS_IN_A_POD, "sh", str(resolver), OPERATOR_NAMESPACE]
    command += [str(named), "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0"]
    env = {
        "PATH": os.environ["PATH"],
        "KUBECONFIG": str(account.kubeconfig),
        "WATCH_NAMESPACE": namespace,
        "HOSTNAME": f"{OPERATOR}-0-0",
        "DISABLE_TELEMETRY": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with running(command, plane.directory / "operator.log", env) as process:
        process.wait_until(lambda: b"Starting workers" in process.log.read_bytes())
        assert_on_loopback(process)
        process.account = account
        yield process


def controller_manager(plane):
    """Makes StatefulSets' pods, and collects garbage."""
    controllers = "statefulset-controller,garbage-collector-controller,serviceaccount-controller"
    controllers += ",persistentvolumeclaim-protection-controller"
    command = [program("kube-controller-manager"), f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false"]
    return running([*command, "--secure-port=0", f"--controllers={controllers}"], plane.directory / "controllers.log")


def report_pods_ready(world):
    """Stands in for the kubelet."""
    for pod in world.kube.each(POD, world.name):
        conditions = [{"type": type_, "status": "True"} for type_ in ("Ready", "ContainersReady")]
        if pod["status"]["phase"] != "Running":
            with suppress(Failure):  # It may be rolling.
                status = {"phase": "Running", "conditions": conditions}
                world.kube.patch(POD, world.name, pod["metadata"]["name"], {"status": status}, "status")


def containers(world, name="mdb-rs0"):
    stateful_set = world.kube.get(STATEFUL_SET, world.name, name)
    return [c["name"] for c in stateful_set["spec"]["template"]["spec"]["containers"]] if stateful_set else []
