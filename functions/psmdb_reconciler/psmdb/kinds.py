"""The kinds of object that we read or write."""

from typing import NamedTuple


class Kind(NamedTuple):
    name: str
    plural: str
    group: str = ""
    versions: tuple[str, ...] = ("v1",)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}".lstrip("/")


CLUSTER = Kind("PerconaServerMongoDB", "perconaservermongodbs", "psmdb.percona.com")
RESTORE = Kind("PerconaServerMongoDBRestore", "perconaservermongodbrestores", "psmdb.percona.com")
BACKUP = Kind("PerconaServerMongoDBBackup", "perconaservermongodbbackups", "psmdb.percona.com")
SECRET = Kind("Secret", "secrets")
EVENT = Kind("Event", "events")
CONFIG_MAP = Kind("ConfigMap", "configmaps")
LEASE = Kind("Lease", "leases", "coordination.k8s.io")
POD = Kind("Pod", "pods")
NAMESPACE = Kind("Namespace", "namespaces")
VOLUME_CLAIM = Kind("PersistentVolumeClaim", "persistentvolumeclaims")
STATEFUL_SET = Kind("StatefulSet", "statefulsets", "apps")
DEPLOYMENT = Kind("Deployment", "deployments", "apps")
CERTIFICATE = Kind("Certificate", "certificates", "cert-manager.io")
ISSUER = Kind("Issuer", "issuers", "cert-manager.io")
CLUSTER_ISSUER = Kind("ClusterIssuer", "clusterissuers", "cert-manager.io")
POLICY = Kind("ValidatingAdmissionPolicy", "validatingadmissionpolicies", "admissionregistration.k8s.io")
POLICY_BINDING = POLICY._replace(name="ValidatingAdmissionPolicyBinding", plural="validatingadmissionpolicybindings")
