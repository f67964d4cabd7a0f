"""A control plane, the node, and the operator installed from its own manifests and run as a pod."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import yaml

from psmdb_reconciler.gate.policy import Gate
from psmdb_reconciler.psmdb.kinds import DEPLOYMENT, NAMESPACE, Kind
from psmdb_reconciler.psmdb.objects import OPERATOR, dig, name_of
from psmdb_reconciler.sandbox.control_plane import CRD, control_plane, crds_in
from psmdb_reconciler.sandbox.processes import running
from tests.support.cert_manager import real_cert_manager
from tests.support.node.images import images_of
from tests.support.node.network import SERVICE_RANGE
from tests.support.node.node import node_stand_in
from tests.support.node.settings import CERT_MANAGER
from tests.support.paths import UPSTREAM
from tests.support.programs import program
from tests.support.waiting import eventually

OPERATOR_NAMESPACE = "psmdb-operator"
# Pods must reach the API server. Every address here belongs to the private network.
_SERVER_FLAGS = ["--bind-address=0.0.0.0", f"--service-cluster-ip-range={SERVICE_RANGE}"]
_CONTROLLERS = (
    "deployment-controller,replicaset-controller,statefulset-controller,garbage-collector-controller,"
    "serviceaccount-controller,persistentvolumeclaim-protection-controller,root-ca-certificate-publisher-controller"
)


def _controller_manager(plane, logs):
    command = [program("kube-controller-manager"), f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false"]
    command += ["--secure-port=0", f"--controllers={_CONTROLLERS}", f"--root-ca-file={plane.directory}/apiserver.crt"]
    return running(command, logs / "controllers.log")


def _remove_cert_manager(plane):
    """The operator would take its CRDs for an installation."""
    for crd in plane.kube.each(CRD, None, metadata_only=True):
        if name_of(crd).endswith(".cert-manager.io"):
            plane.kube.delete(CRD, None, name_of(crd))


def _install_operator(plane, release):
    deploy = release.source / "deploy"
    plane.install_crds(crds_in(deploy / "crd.yaml"))
    plane.apply(NAMESPACE, None, {"metadata": {"name": OPERATOR_NAMESPACE}})
    for obj in yaml.safe_load_all((deploy / "cw-rbac.yaml").read_bytes()):
        kind = Kind(obj["kind"], obj["kind"].lower() + "s", obj["apiVersion"].rpartition("/")[0])
        plane.apply(kind, None if kind.name.startswith("Cluster") else OPERATOR_NAMESPACE, obj)
    deployment = yaml.safe_load((deploy / "cw-operator.yaml").read_bytes())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    container["image"] = f"percona/{OPERATOR}:{release.version}"
    next(entry for entry in container["env"] if entry["name"] == "DISABLE_TELEMETRY")["value"] = "true"
    plane.apply(DEPLOYMENT, OPERATOR_NAMESPACE, deployment)
    eventually(lambda: dig(plane.kube.get(DEPLOYMENT, OPERATOR_NAMESPACE, OPERATOR), "status", "readyReplicas"), 180)


@contextmanager
def rig_of(release, directory, timing, cert_manager_flags=None):
    with ExitStack() as stack:
        plane = stack.enter_context(control_plane(UPSTREAM, _SERVER_FLAGS))
        plane.install_gate(Gate())
        if cert_manager_flags is None:
            _remove_cert_manager(plane)
        else:
            stack.enter_context(real_cert_manager(plane, CERT_MANAGER, cert_manager_flags))
        node = stack.enter_context(node_stand_in(plane, images_of(release), directory, timing))
        stack.enter_context(_controller_manager(plane, node.logs))
        _install_operator(plane, release)
        yield SimpleNamespace(plane=plane, node=node, release=release, directory=directory)
