"""The API server's storage, in memory. A stored object is never changed in place."""

import base64
import uuid
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from tests.simulation.world import field_managers
from tests.simulation.world.field_managers import Manager, Owned
from tests.simulation.world.patches import PatchFailed, dig, json_patched, merged

PREFIX = "psmdb-reconciler/"
CLUSTERS = "perconaservermongodbs"
BACKUPS = "perconaservermongodbbackups"
RESTORES = "perconaservermongodbrestores"
CLAIMS = "persistentvolumeclaims"
KINDS = {
    "secrets": ("v1", "Secret"),
    "configmaps": ("v1", "ConfigMap"),
    "events": ("v1", "Event"),
    "namespaces": ("v1", "Namespace"),
    "pods": ("v1", "Pod"),
    CLAIMS: ("v1", "PersistentVolumeClaim"),
    "statefulsets": ("apps/v1", "StatefulSet"),
    "deployments": ("apps/v1", "Deployment"),
    "leases": ("coordination.k8s.io/v1", "Lease"),
    CLUSTERS: ("psmdb.percona.com/v1", "PerconaServerMongoDB"),
    BACKUPS: ("psmdb.percona.com/v1", "PerconaServerMongoDBBackup"),
    RESTORES: ("psmdb.percona.com/v1", "PerconaServerMongoDBRestore"),
    "certificates": ("cert-manager.io/v1", "Certificate"),
    "issuers": ("cert-manager.io/v1", "Issuer"),
    "clusterissuers": ("cert-manager.io/v1", "ClusterIssuer"),
    "externalsecrets": ("external-secrets.io/v1", "ExternalSecret"),
    "validatingadmissionpolicies": ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"),
    "validatingadmissionpolicybindings": ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding"),
}
PLURALS = {kind: plural for plural, (_, kind) in KINDS.items()}
ANNOTATION_BYTES = 256 << 10
WITH_FIELD_MANAGERS = ("secrets", "configmaps", CLUSTERS, RESTORES)
_SERVER_METADATA = ("name", "namespace", "uid", "creationTimestamp", "resourceVersion", "generation", "managedFields")


class Refused(Exception):
    def __init__(self, code, reason, message="", details=None):
        super().__init__(f"{code} {reason} {message}")
        self.status = {"kind": "Status", "code": code, "reason": reason, "message": message, "details": details or {}}
        self.code = code


class Write(NamedTuple):
    verb: str
    """create, replace, patch (a mapping merges, a list is a JSON Patch), apply or delete."""
    plural: str
    namespace: str
    name: str
    body: object
    manager: str
    subresource: str = ""


def encoded(data):
    return {key: None if value is None else base64.b64encode(value).decode() for key, value in data.items()}


def decoded(secret):
    return {key: base64.b64decode(value) for key, value in (dig(secret, "data") or {}).items()}


def annotations_of(obj):
    return dig(obj, "metadata", "annotations") or {}


def labels_of(obj):
    return dig(obj, "metadata", "labels") or {}


def name_of(obj):
    return obj["metadata"]["name"]


def controlled_by(owner):
    identity = {"name": name_of(owner), "uid": owner["metadata"]["uid"], "controller": True}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity}]


class ApiServer:
    def __init__(self, clock, random):
        self._clock, self._random = clock, random
        self._objects = defaultdict(dict)
        self._owners = {}
        self._decoded = {}
        self.version = 0
        self.earlier = {}
        """The version of each object before its last write, and when that write was. None stands for absent."""
        self.admission = []
        """Each is called with the write, the old and the new object, and may raise Refused."""
        self.observers = []
        """Each is called with the same, once the write is stored."""

    def get(self, plural, namespace, name):
        return self._objects[plural].get((namespace, name))

    def list(self, plural, namespace=""):
        stored = self._objects[plural]
        return [stored[key] for key in sorted(stored) if namespace in ("", key[0])]

    def data(self, namespace, name):
        """A Secret's values, or None."""
        return self._decoded.get((namespace, name))

    def create(self, plural, namespace, obj, manager):
        return self.write(Write("create", plural, namespace, obj["metadata"].get("name", ""), obj, manager))

    def patch(self, plural, namespace, name, patch, manager, subresource=""):
        return self.write(Write("patch", plural, namespace, name, patch, manager, subresource))

    def delete(self, plural, namespace, name, manager):
        if self.get(plural, namespace, name):
            self.write(Write("delete", plural, namespace, name, None, manager))

    def hand_over_fields(self, obj, prefix, heir):
        """As Flux rewrites managedFields, to take the fields of every manager whose name has this prefix."""
        owners, heir = self._owners[obj["metadata"]["uid"]], Manager(heir, "Apply")
        for manager in [manager for manager in owners if manager.name.startswith(prefix)]:
            taken = owners.pop(manager)
            own = owners.get(heir, taken)
            owners[heir] = Owned(own.paths | taken.paths, own.time)

    def write(self, write, dry_run=False):
        before = self.get(write.plural, write.namespace, write.name)
        after = self._proposed(write, before)
        if after is not None:
            after = self._normalized(write, before, after)
            _validate(write, before, after)
        for admit in self.admission:
            admit(write, before, after)
        if dry_run or after == before:
            return after
        self._store(write, before, after)
        for observe in self.observers:
            observe(write, before, after)
        return after or before

    def collect_garbage(self):
        """Deletes each object whose owners are all gone, and then what that one owned."""
        version = self.version
        uids = {obj["metadata"]["uid"] for stored in self._objects.values() for obj in stored.values()}
        for plural, stored in list(self._objects.items()):
            for (namespace, name), obj in list(stored.items()):
                owners = obj["metadata"].get("ownerReferences")
                if owners and all(owner["uid"] not in uids for owner in owners):
                    with suppress(Refused):
                        self.delete(plural, namespace, name, "kube-controller-manager")
        if self.version != version:
            self.collect_garbage()

    def _proposed(self, write, before):
        if write.verb == "create" or (write.verb == "apply" and before is None):
            if before:
                raise Refused(409, "AlreadyExists")
            return merged({}, write.body)
        if before is None:
            raise Refused(404, "NotFound")
        if write.verb == "delete":
            conditions = dig(write.body, "preconditions") or {}
            if any(before["metadata"][field] != value for field, value in conditions.items()):
                raise Refused(409, "Conflict")
            return None
        if write.verb == "replace":
            return merged({}, write.body)
        if write.verb == "apply":
            owners = self._owners.get(before["metadata"]["uid"], {})
            return field_managers.applied_over(before, write.body, owners, Manager(write.manager, "Apply"))
        try:
            return json_patched(before, write.body) if isinstance(write.body, list) else merged(before, write.body)
        except PatchFailed:
            raise Refused(422, "Invalid") from None

    def _normalized(self, write, before, after):
        metadata = {key: value for key, value in after["metadata"].items() if value}
        if before is None:
            return self._new(write, after, metadata)
        known = before["metadata"]
        if metadata.get("resourceVersion", known["resourceVersion"]) != known["resourceVersion"]:
            raise Refused(409, "Conflict")
        if metadata.get("uid", known["uid"]) != known["uid"]:
            raise Refused(422, "Invalid", "metadata.uid is immutable", {"name": write.name})
        if write.subresource:
            return before | {"status": after.get("status", {})}
        metadata |= {key: known[key] for key in _SERVER_METADATA if key in known}
        if after.get("spec") != before.get("spec"):
            metadata["generation"] = known["generation"] + 1
        kept = {key: before[key] for key in ("apiVersion", "kind", "status") if key in before}
        defaults = {"type": "Opaque"} if write.plural == "secrets" else {}
        return defaults | after | kept | {"metadata": metadata}

    def _new(self, write, obj, metadata):
        api_version, kind = KINDS[write.plural]
        metadata["uid"] = str(uuid.UUID(int=self._random.getrandbits(128), version=4))
        metadata["name"] = write.name or f"{metadata['generateName']}{self.version}"
        metadata["creationTimestamp"] = self._clock.stamp
        if write.namespace:
            metadata["namespace"] = write.namespace
        if "spec" in obj:
            metadata["generation"] = 1
        body = {key: value for key, value in obj.items() if key != "status"}
        defaults = {"type": "Opaque"} if write.plural == "secrets" else {}
        return defaults | body | {"apiVersion": api_version, "kind": kind, "metadata": metadata}

    def _store(self, write, before, after):
        self.version += 1
        key = write.namespace, name_of(after or before)
        self.earlier[write.plural, *key] = before, self._clock.seconds
        if write.plural == "secrets":
            self._decoded[key] = after and decoded(after)
        if after is None:
            del self._objects[write.plural][key]
            return
        metadata = after["metadata"] = after["metadata"] | {"resourceVersion": str(self.version)}
        if write.plural in WITH_FIELD_MANAGERS:
            applied = write.body if write.verb == "apply" else None
            manager = Manager(write.manager, "Apply" if applied else "Update", write.subresource)
            owners = self._owners.get(metadata["uid"], {})
            owners = field_managers.after_write(owners, manager, before or {}, after, self._clock.stamp, applied)
            self._owners[metadata["uid"]] = owners
            metadata["managedFields"] = field_managers.rendered(owners, after["apiVersion"])
        self._objects[write.plural][key] = after


def annotation_bytes(obj):
    return sum(len(key) + len(value.encode()) for key, value in annotations_of(obj).items())


def _validate(write, before, after):
    details = {"name": write.name}
    if annotation_bytes(after) > ANNOTATION_BYTES:
        cause = {"reason": "FieldValueTooLong", "field": "metadata.annotations"}
        message = f"metadata.annotations: Too long: may not be more than {ANNOTATION_BYTES} bytes"
        raise Refused(422, "Invalid", message, details | {"causes": [cause]})
    if write.plural != "secrets" or before is None:
        return
    if before["type"] != after["type"]:
        raise Refused(422, "Invalid", "type is immutable", details)
    if before.get("immutable") and (before.get("data") != after.get("data") or not after.get("immutable")):
        raise Refused(422, "Invalid", "data is immutable", details)
