"""A real etcd and kube-apiserver on loopback, with RBAC and admission policies."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from ..clients.kube import Kube
from ..gate.policy import Gate
from ..model.errors import Failure
from ..psmdb.kinds import BACKUP, CERTIFICATE, CLUSTER, ISSUER, NAMESPACE, POLICY, POLICY_BINDING, RESTORE, Kind
from ..psmdb.objects import Obj, conditions_of, name_of
from ..suppliers import SUPPLIER_KINDS
from ..suppliers.external_secrets import SECRET_STORE
from .processes import free_port, listens, program, running

ACCOUNT = Kind("ServiceAccount", "serviceaccounts")
CRD = Kind("CustomResourceDefinition", "customresourcedefinitions", "apiextensions.k8s.io")
_SHORT_NAMES = {CLUSTER: ["psmdb"], BACKUP: ["psmdb-backup"], RESTORE: ["psmdb-restore"]}


class ControlPlane:
    def __init__(self, directory: Path, stack: ExitStack, flags: Sequence[str]) -> None:
        self.directory = directory
        self.port = free_port()
        token = secrets.token_hex(16)
        self._write_tokens(f"{token},user-0,0,system:masters\n")
        key = ec.generate_private_key(ec.SECP256R1())
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        (directory / "accounts.key").write_bytes(pem)
        etcd_port = free_port()
        etcd_command, server_command = self._etcd(etcd_port), self._server(etcd_port)
        self.etcd = stack.enter_context(running(etcd_command, directory / "etcd.log"))
        self.etcd.wait_until(lambda: listens(etcd_port))
        self.server = stack.enter_context(running([*server_command, *flags], directory / "kube-apiserver.log"))
        self.server.wait_until(lambda: listens(self.port) and (directory / "apiserver.crt").exists())
        self.kubeconfig = self.write_kubeconfig("admin", token)
        self.kube = Kube.from_kubeconfig(str(self.kubeconfig), manager="sandbox")
        self.server.wait_until(self.answers)

    def _write_tokens(self, users: str) -> None:
        (self.directory / "tokens.csv").write_text(users)

    def _etcd(self, port: int) -> list[str]:
        client, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        return [
            program("etcd"),
            f"--data-dir={self.directory}/etcd",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        ]

    def _server(self, etcd_port: int) -> list[str]:
        return [
            program("kube-apiserver"),
            f"--etcd-servers=http://127.0.0.1:{etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.directory}",
            f"--token-auth-file={self.directory}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer=https://127.0.0.1:{self.port}",
            f"--service-account-key-file={self.directory}/accounts.key",
            f"--service-account-signing-key-file={self.directory}/accounts.key",
            "--service-cluster-ip-range=10.0.0.0/16",
        ]

    def answers(self) -> bool:
        with suppress(Failure):
            # Both appear late in start-up.
            self.kube.request("GET", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/cluster-admin")
            return self.kube.get(NAMESPACE, None, "default") is not None
        return False

    def write_kubeconfig(self, name: str, token: str, server: str = "") -> Path:
        server = server or f"https://127.0.0.1:{self.port}"
        cluster = {"server": server, "certificate-authority": f"{self.directory}/apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
        }
        path = self.directory / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def apply(self, kind: Kind, namespace: str | None, obj: Obj) -> Obj:
        path = self.kube.path(kind, namespace, name_of(obj)) + "?fieldManager=sandbox&force=true"
        whole = {"apiVersion": kind.api_version, "kind": kind.name, **obj}
        return self.kube.request("PATCH", path, whole, content_type="application/apply-patch+yaml")

    def account_kubeconfig(self, namespace: str, name: str) -> Path:
        self.apply(NAMESPACE, None, {"metadata": {"name": namespace}})
        if self.kube.get(ACCOUNT, namespace, name) is None:
            self.apply(ACCOUNT, namespace, {"metadata": {"name": name}})
        request = {"spec": {"expirationSeconds": 86400}}
        answer = self.kube.request("POST", self.kube.path(ACCOUNT, namespace, name) + "/token", request)
        return self.write_kubeconfig(f"{namespace}.{name}", answer["status"]["token"])

    def install_crds(self, crds: Sequence[Obj]) -> None:
        for crd in crds:
            self.apply(CRD, None, crd)
        self.server.wait_until(lambda: all(map(is_established, self.kube.each(CRD, None))))

    def install_gate(self, gate: Gate) -> None:
        for kind, manifest in zip((POLICY, POLICY_BINDING), gate.manifests(), strict=True):
            self.apply(kind, None, manifest)


@contextmanager
def control_plane(upstream: Path | None = None, flags: Sequence[str] = ()) -> Iterator[ControlPlane]:
    with TemporaryDirectory(prefix="psmdb-sandbox-") as directory, ExitStack() as stack:
        plane = ControlPlane(Path(directory), stack, flags)
        plane.install_crds(definitions(upstream))
        yield plane


def open_crd(kind: Kind) -> Obj:
    version = {
        "name": kind.versions[0],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    if kind == CLUSTER:
        version["additionalPrinterColumns"] = [
            {"name": "Status", "type": "string", "jsonPath": ".status.state"},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ]
    names = {"kind": kind.name, "plural": kind.plural, "shortNames": _SHORT_NAMES.get(kind, [])}
    return {
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def is_established(crd: Obj) -> bool:
    return any(condition["status"] == "True" for condition in conditions_of(crd, "Established"))


def crds_in(*files: Path) -> list[Obj]:
    documents = (document for file in files for document in yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
    crds = [document for document in documents if document and document.get("kind") == CRD.name]
    for crd in crds:
        crd["spec"].pop("conversion", None)  # Conversion needs a webhook, which does not run here.
    return crds


def definitions(upstream: Path | None) -> list[Obj]:
    """Of two CRDs with one name, the later file's stands."""
    own = [open_crd(kind) for kind in (CLUSTER, BACKUP, RESTORE, CERTIFICATE, ISSUER, SECRET_STORE, *SUPPLIER_KINDS)]
    real = crds_in(*sorted(upstream.glob("crds/*.yaml"))) if upstream else []
    return list({name_of(crd): crd for crd in own + real}.values())
