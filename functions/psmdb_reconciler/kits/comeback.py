"""The manifests that bring a cluster back from a kit."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ..certificates.pki import load_certificates
from ..model.findings import listed
from ..psmdb.buckets import PROTOCOLS
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import RESTORE, SECRET
from ..psmdb.objects import MANAGED_BY, PREFIX, RECONCILER, Obj, dig, items, mapping, name_of, text, timestamp
from ..psmdb.secret import Data, encode
from ..psmdb.storage import AWS_KEYS, Storage
from .choice import Choice
from .format import Kit, decoded

# A label. The Restore must be created only once the cluster is ready, or the operator fails it for good.
STEP = PREFIX + "step"
# These would change the passwords before the restore has run.
_HELD_BACK = tuple(PREFIX + key for key in ("users-source", "rotate-every"))
_RESTORE_TAKES = timedelta(days=1)


class Source(NamedTuple):
    """The backup, as the new cluster is to reach it."""

    storage: Storage
    name: str
    kind: str
    until: datetime | None
    keys: Data
    """In place of those in the storage's Secret. Empty where the kit's own are right."""


@dataclass
class Comeback:
    cluster: Obj
    secrets: dict[str, Obj]
    restore: Obj
    resumption: list[Obj] = field(default_factory=list)
    """A JSON Patch that gives the cluster back what it must not have until the restore has ended."""
    notes: list[str] = field(default_factory=list)

    @property
    def manifests(self) -> list[Obj]:
        steps = {"cluster": [*self.secrets.values(), self.cluster], "restore": [self.restore]}
        namespace = text(self.cluster, "metadata", "namespace")
        return [_placed(obj, namespace, step) for step, objects in steps.items() for obj in objects]

    def put(self, secret_name: str, values: Data) -> None:
        secret = self.secrets.setdefault(secret_name, new_secret(secret_name, {}))
        secret["data"] = mapping(secret, "data") | encode(values)

    def drop(self, secret_name: str, keys: Iterable[str]) -> None:
        for key in keys:
            mapping(self.secrets.get(secret_name), "data").pop(key, None)

    def hold_back(self, *path: str | int, meanwhile: object = None) -> None:
        """Takes a field that is set out of the cluster, or replaces it, and notes how to put it back."""
        *parents, last = path
        holder: Any = self.cluster
        for key in parents:
            holder = holder[key] if isinstance(key, int) else mapping(holder).get(key)
        if not (value := mapping(holder).get(str(last))):
            return
        pointer = "".join(f"/{str(key).replace('/', '~1')}" for key in path)
        self.resumption.append({"op": "add", "path": pointer, "value": value})
        if meanwhile is None:
            del holder[str(last)]
        else:
            holder[str(last)] = meanwhile


def new_secret(name: str, data: Data) -> Obj:
    return {"apiVersion": SECRET.api_version, "kind": SECRET.name, "metadata": {"name": name}, "data": encode(data)}


def _placed(obj: Obj, namespace: str, step: str) -> Obj:
    labels = mapping(obj, "metadata", "labels") | {STEP: step}
    metadata = obj["metadata"] | {"namespace": namespace, "labels": labels}
    return obj | {"metadata": {key: value for key, value in metadata.items() if value}}


def restore_of(cluster_name: str, source: Source, settings: Obj) -> Obj:
    bucket, prefix = source.storage.place
    path = "/".join(filter(None, (bucket.rpartition("://")[2].strip("/"), prefix.strip("/"), source.name)))
    backup = {"type": source.kind, "destination": f"{PROTOCOLS[source.storage.provider]}://{path}"}
    spec: Obj = {"clusterName": cluster_name, "backupSource": backup | {source.storage.provider: settings}}
    if source.until:
        spec["pitr"] = {"type": "date", "date": f"{source.until:%Y-%m-%d %H:%M:%S}"}
    metadata = {"name": f"{cluster_name}-unsealed"}
    return {"apiVersion": RESTORE.api_version, "kind": RESTORE.name, "metadata": metadata, "spec": spec}


def comeback_of(
    kit: Kit, choice: Choice, source: Source, keys: dict[str, Data], namespace: str, now: datetime
) -> Comeback:
    """`keys` are by the name of their Secret."""
    original, cluster = kit.source, deepcopy(kit.cluster)
    cluster["metadata"]["namespace"] = namespace
    secrets = {name_of(obj): deepcopy(obj) for obj in kit.secrets}
    comeback = Comeback(cluster, secrets, restore_of(original.name, source, deepcopy(source.storage.settings)))
    comeback.put(original.users_secret, choice.logins)
    for user, password in choice.custom.items():
        comeback.put(user.secret, {user.key: password})
    for name, values in keys.items():
        comeback.put(name, values)
    if source.keys:
        # For GCS the operator would prefer a revoked HMAC key to the account that replaces it.
        comeback.drop(source.storage.secret, AWS_KEYS if source.storage.provider == "gcs" else ())
        comeback.put(source.storage.secret, source.keys)
    if declared := mapping(cluster, "spec", "backup", "storages", source.storage.name):
        declared[source.storage.provider] = deepcopy(source.storage.settings)
    if kit.kept.all:
        kept = new_secret(original.generations_secret, kit.kept.data)
        secrets[original.generations_secret] = kept | {
            "metadata": kept["metadata"] | {"labels": {MANAGED_BY: RECONCILER}}
        }
    _leave_out_certificates(comeback, kit, has_moved=namespace != original.namespace)
    _leave_out_expired_certificates(comeback, original, now)
    _make_harmless(comeback, original)
    return comeback


def _leave_out_certificates(comeback: Comeback, kit: Kit, *, has_moved: bool) -> None:
    """The operator takes a certificate that it finds for the user's own, and would never have it renewed."""
    original = kit.source
    issuers = (f"{original.name}-psmdb-issuer", text(original.spec, "tls", "issuerConf", "name"))
    for name in (*original.tls_secrets, original.pbm_secret):
        issuer = text(comeback.secrets.get(name), "metadata", "annotations", "cert-manager.io/issuer-name")
        if has_moved or (issuer and issuer in issuers):
            comeback.secrets.pop(name, None)
    if has_moved and original.tls_enabled:
        comeback.notes.append("The certificates name the old namespace and were left out, so new ones are made.")


def _leave_out_expired_certificates(comeback: Comeback, original: Cluster, now: datetime) -> None:
    """A kit may be older than a certificate's life. The members' two must come from one CA, so they go together."""
    for names in (original.tls_secrets, (original.pbm_secret,)):
        held = [decoded(mapping(comeback.secrets.get(name), "data")).get("tls.crt", b"") for name in names]
        ends = [certificate.not_valid_after_utc for pem in held for certificate in load_certificates(pem)[:1]]
        if not ends or min(ends) > now + _RESTORE_TAKES:
            continue
        left_out = [name for name in names if comeback.secrets.pop(name, None)]
        comeback.notes.append(
            f"The kit's certificate ends at {timestamp(min(ends))}, so Secret {listed(left_out)} was left out."
            " Apply your own before the cluster, or else a new one is made, whose CA your clients may not trust."
        )


def _make_harmless(comeback: Comeback, original: Cluster) -> None:
    """Until the restore has ended the cluster is empty. It must neither back that up, nor delete from the bucket."""
    spec = comeback.cluster["spec"]
    spec.pop("pause", None)
    comeback.hold_back("metadata", "finalizers")
    comeback.hold_back("spec", "vault")
    comeback.hold_back("spec", "backup", "pitr", "enabled", meanwhile=False)
    for index, _ in enumerate(items(spec, "backup", "tasks")):
        comeback.hold_back("spec", "backup", "tasks", index, "enabled", meanwhile=False)
    for index, _ in enumerate(items(spec, "replsets")):
        comeback.hold_back("spec", "replsets", index, "externalNodes")
    comeback.hold_back("spec", "sharding", "configsvrReplSet", "externalNodes")
    for key in _HELD_BACK:
        comeback.hold_back("metadata", "annotations", key)
    # recover refuses a cluster that is disabled.
    if original.annotations.get(PREFIX + "mode") == "disabled":
        comeback.hold_back("metadata", "annotations", PREFIX + "mode")
    # The patch needs the mapping to add to.
    comeback.cluster["metadata"].setdefault("annotations", {})[PREFIX + "after-restore"] = "recover"
    if dig(original.spec, "secrets", "vault"):
        comeback.notes.append("The master key of the data is in Vault, and not in the kit. Vault must still have it.")
