"""A stand-in for the operator: it makes the requests of one pass, under the operator's service account.

tests/conformance holds it against the real one. It has no database, so only its caller makes a cluster ready.
"""

import base64
import secrets
from datetime import UTC, datetime, timedelta

from ..certificates import pki
from ..clients.kube import Kube
from ..model.errors import Forbidden
from ..psmdb.cluster import Cluster
from ..psmdb.keys import ENCRYPTION_KEY
from ..psmdb.kinds import CERTIFICATE, CLUSTER, ISSUER, SECRET, STATEFUL_SET, Kind
from ..psmdb.objects import INSTANCE, MANAGED_BY, OPERATOR, Obj, text
from ..psmdb.pmm import selected_keys
from ..psmdb.secret import Data, Secret, data_of, encode
from ..psmdb.tls import SSL_HASH, operator_names, ssl_hash
from ..psmdb.users import internal_data, random_users
from ..psmdb.versions import Feature, Versions, parse_version
from ..suppliers.cert_manager import CERT_MANAGER_NAME
from .control_plane import ControlPlane
from .tenant import status_fields

OPERATOR_NAMESPACE = "psmdb-operator"
_BINDING = Kind("ClusterRoleBinding", "clusterrolebindings", "rbac.authorization.k8s.io")


class PassFailed(Exception):
    pass


def owner_conflict_message(cluster: Cluster) -> str:
    name = cluster.operator_ca_secret
    return (
        'TLS secrets handler: "create ssl by cert-manager: update cert mangager certs: failed to apply cert-manager'
        " certificates: failed to wait for ca cert: set controller reference:"
        f' Object {cluster.namespace}/{name} is already owned by another Certificate controller {name}".'
        f" Please create your TLS secret {cluster.ssl_secret} manually or setup cert-manager correctly"
    )


def _controlled_by(kind: Kind, name: str, uid: str) -> Obj:
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": True}
    return {"ownerReferences": [owner]}


class OperatorPass:
    """As before operator 1.23, which began to keep its CA."""

    def __init__(self, kube: Kube, cert_manager: Kube | None, cluster: Cluster) -> None:
        self._kube, self._cert_manager, self._cluster = kube, cert_manager, cluster
        self._versions = Versions(parse_version(text(cluster.spec, "crVersion")))
        self._labels = {MANAGED_BY: OPERATOR, INSTANCE: cluster.name}
        self._owned = _controlled_by(CLUSTER, cluster.name, cluster.uid)

    def run(self) -> None:
        internal = self._copy_to_internal(self._fill_users())
        self._certify()
        if self._secret(self._cluster.encryption_key_secret) is None:
            key = base64.b64encode(secrets.token_bytes(32))
            self._write(SECRET, self._cluster.encryption_key_secret, {"data": encode({ENCRYPTION_KEY: key})})
        self._stateful_sets(internal)

    def _fill_users(self) -> Data:
        users = self._secret(self._cluster.users_secret)
        filled = random_users() | dict(data_of(users))
        if users is None or filled != users.data:
            self._write(SECRET, self._cluster.users_secret, {"data": encode(filled)}, exists=users is not None)
        return filled

    def _copy_to_internal(self, users: Data) -> Data:
        """Returns what the internal Secret then holds."""
        cluster = self._cluster
        internal, wanted = self._secret(cluster.internal_secret), internal_data(users, self._versions)
        if internal and (cluster.unmanaged or not cluster.ready):
            return internal.data
        if internal:
            self._before_recording(internal.data, users)
        dropped = dict.fromkeys(internal.data if internal else ())
        self._write(SECRET, cluster.internal_secret, {"data": dropped | encode(wanted)}, exists=internal is not None)
        return wanted

    def _before_recording(self, internal: Data, users: Data) -> None:
        """Here the operator changes the users in MongoDB, so a pass that has a database overrides this."""

    def _secret(self, name: str) -> Secret | None:
        obj = self._kube.get(SECRET, self._cluster.namespace, name)
        return Secret.from_api(obj) if obj else None

    def _write(self, kind: Kind, name: str, body: Obj, *, exists: bool = False, owned: bool = False) -> Obj:
        try:
            if exists:
                return self._kube.patch(kind, self._cluster.namespace, name, body)
            metadata = {"name": name, "labels": self._labels, **(self._owned if owned else {})}
            return self._kube.create(kind, self._cluster.namespace, {"metadata": metadata, **body})
        except Forbidden as error:
            raise PassFailed(f"{kind.name} {name} is forbidden: {error}") from None

    def _certify(self) -> None:
        cluster, now = self._cluster, datetime.now(UTC)
        if not cluster.tls_enabled or self._secret(cluster.ssl_secret):
            return
        if self._cert_manager:
            self._fail_on_ca(self._cert_manager, pki.new_authority(cluster.name, now))
        authority = self._authority(now)
        leaf = pki.new_leaf(authority, cluster.name, operator_names(cluster, self._versions), now, timedelta(days=3000))
        data = {"ca.crt": authority.certificate_pem, "tls.crt": leaf.certificate_pem, "tls.key": leaf.key_pem}
        for name in (cluster.ssl_secret, cluster.ssl_internal_secret):
            if self._secret(name) is None:
                self._write(SECRET, name, {"type": "kubernetes.io/tls", "data": encode(data)}, owned=True)

    def _authority(self, now: datetime) -> pki.KeyPair:
        return pki.new_authority(self._cluster.name, now)

    def _fail_on_ca(self, cert_manager: Kube, authority: pki.KeyPair) -> None:
        cluster = self._cluster
        name, issuer = cluster.operator_ca_secret, f"{cluster.name}-psmdb-ca-issuer"
        if self._secret(name) is None:
            spec = {"secretName": name, "isCA": True, "commonName": f"{cluster.name}-ca", "issuerRef": {"name": issuer}}
            if self._kube.get(ISSUER, cluster.namespace, issuer) is None:
                self._write(ISSUER, issuer, {"spec": {"selfSigned": {}}}, owned=True)
            certificate = self._write(CERTIFICATE, name, {"spec": spec}, owned=True)
            metadata = {"name": name, "annotations": {CERT_MANAGER_NAME: name}}
            metadata |= _controlled_by(CERTIFICATE, name, certificate["metadata"]["uid"])
            pem = authority.certificate_pem
            data = encode({"ca.crt": pem, "tls.crt": pem, "tls.key": authority.key_pem})
            cert_manager.create(
                SECRET, cluster.namespace, {"metadata": metadata, "type": "kubernetes.io/tls", "data": data}
            )
        raise PassFailed(owner_conflict_message(cluster))

    def _stateful_sets(self, internal: Data) -> None:
        cluster, ssl = self._cluster, self._secret(self._cluster.ssl_secret)
        monitored = cluster.enabled("pmm") and selected_keys(internal, pmm3_supported=self._versions.has(Feature.PMM3))
        names = ("mongod", "pmm-client") if monitored else ("mongod",)
        containers = [{"name": name, "image": name} for name in names]
        metadata = {"labels": self._labels, "annotations": {SSL_HASH: ssl_hash(ssl.data)} if ssl else {}}
        template = {"metadata": metadata, "spec": {"containers": containers}}
        for replica_set in cluster.replica_sets:
            name = f"{cluster.name}-{replica_set.name}"
            spec = {"replicas": replica_set.size, "selector": {"matchLabels": self._labels}, "template": template}
            exists = self._kube.get(STATEFUL_SET, cluster.namespace, name) is not None
            self._write(STATEFUL_SET, name, {"spec": spec}, exists=exists, owned=True)


class OperatorStandIn:
    pass_type = OperatorPass

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self.kubeconfig = plane.account_kubeconfig(OPERATOR_NAMESPACE, OPERATOR)
        self.kube = Kube.from_kubeconfig(str(self.kubeconfig), manager=OPERATOR)
        binding = {
            "metadata": {"name": OPERATOR},
            "roleRef": {"apiGroup": _BINDING.group, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": OPERATOR_NAMESPACE, "name": OPERATOR}],
        }
        plane.apply(_BINDING, None, binding)
        plane.server.wait_until(lambda: not self.is_refused("default", {"metadata": {"name": "probe"}}))

    def is_refused(self, namespace: str, obj: Obj, kind: Kind = SECRET) -> bool:
        try:
            self.kube.create(kind, namespace, obj, dry_run=True)
        except Forbidden:
            return True
        return False

    def await_gate(self, namespace: str) -> None:
        """A new policy or label takes a moment to be in force. Waits until the users part is."""
        probe = {"metadata": {"name": "probe"}, "data": encode(random_users())}
        self._plane.server.wait_until(lambda: self.is_refused(namespace, probe))

    def reconcile(self, cluster: Cluster, *, cert_manager: bool = False) -> None:
        """With `cert_manager`, this also stands in for a cert-manager that runs with --enable-certificate-owner-ref."""
        status = status_fields("ready" if cluster.ready else "initializing")
        try:
            self.pass_type(self.kube, self._plane.kube if cert_manager else None, cluster).run()
        except PassFailed as failure:
            status = status_fields("error", str(failure))
        self.kube.patch(CLUSTER, cluster.namespace, cluster.name, {"status": status}, "status")
