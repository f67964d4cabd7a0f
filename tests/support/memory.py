"""Snapshots of objects in memory, for tables of decisions and guards. No client is involved."""

from datetime import UTC, datetime, timedelta

from psmdb_reconciler.catalog import load_functions
from psmdb_reconciler.engine.decide import decide
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.engine.prober import Prober, WayToMongoDb
from psmdb_reconciler.engine.recorder import next_state
from psmdb_reconciler.gate.policy import Gate
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.installation import GateState
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.model.source import Source
from psmdb_reconciler.model.state import state_key
from psmdb_reconciler.operations.diagnose import diagnose
from psmdb_reconciler.psmdb.kinds import CLUSTER, POD, SECRET, STATEFUL_SET, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import INSTANCE, PREFIX, name_of, timestamp
from psmdb_reconciler.psmdb.secret import Secret, encode
from psmdb_reconciler.psmdb.tls import SSL_HASH, ssl_hash
from psmdb_reconciler.psmdb.users import internal_data
from psmdb_reconciler.psmdb.versions import Versions
from psmdb_reconciler.sandbox.tenant import cluster_spec
from tests.support.samples import INTERNAL, OWN_USERS

NOW = datetime.now(UTC).replace(microsecond=0)
VOLUME_LEFT = (VOLUME_CLAIM, {"metadata": {"name": "mongod-data-mdb-rs0-0"}})


def cluster(spec=None, asks=None, state="", name="mdb", message="", **metadata):
    annotations = {PREFIX + key: value for key, value in (asks or {}).items()}
    metadata = {"name": name, "namespace": "db", "uid": f"uid-{name}", "generation": 1, **metadata}
    obj = {"metadata": metadata | {"annotations": annotations}, "spec": cluster_spec(OWN_USERS | (spec or {}))}
    return CLUSTER, obj | {"status": {"state": state, "message": message}}


def secret(name, data, version="1", immutable=False, **metadata):
    metadata = {"name": name, "uid": f"uid-{name}", "resourceVersion": version, **metadata}
    return SECRET, {"metadata": metadata, "data": encode(data), "immutable": immutable}


def internal(data, name=INTERNAL, **options):
    return secret(name, internal_data(data, Versions((1, 19))), **options)


def other(kind, spec, status=None, name="it", **metadata):
    return kind, {"metadata": {"name": name, **metadata}, "spec": spec, "status": status or {}}


def pods(ssl, generation=1, replicas=3, annotations=None, **status):
    """The StatefulSet mdb-rs0, rolled to this TLS Secret's data unless `status` says otherwise."""
    template = {"metadata": {"annotations": {SSL_HASH: ssl_hash(ssl), **(annotations or {})}}}
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas"), replicas)
    status = counts | {"observedGeneration": generation} | status
    return other(STATEFUL_SET, {"replicas": replicas, "template": template}, status, "mdb-rs0", generation=generation)


def ago(minutes):
    return timestamp(NOW - timedelta(minutes=minutes))


def written(data, minutes, manager="kubectl"):
    """The metadata of a Secret whose keys were written that long ago."""
    fields = {"f:data": {f"f:{key}": {} for key in data}}
    return {"managedFields": [{"manager": manager, "time": ago(minutes), "fieldsV1": fields}]}


def pod(name, started, created=600, mounts=""):
    """`started` says how many minutes ago each container did."""
    keys = {"backup-agent": "MONGODB_BACKUP_PASSWORD", "pmm-client": "MONGODB_CLUSTER_MONITOR_PASSWORD"}
    containers = [
        {
            "name": container,
            "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": INTERNAL, "key": key}}}],
        }
        for container, key in keys.items()
    ]
    spec = {"containers": containers, "volumes": [{"secret": {"secretName": mounts}}]}
    statuses = [
        {"name": container, "ready": True, "state": {"running": {"startedAt": ago(minutes)}}}
        for container, minutes in started.items()
    ]
    metadata = {"labels": {INSTANCE: "mdb"}, "creationTimestamp": ago(created)}
    return other(POD, spec, {"containerStatuses": statuses}, name, **metadata)


class Objects(Source):
    """Of two objects with one name, the later stands. Reading a kind in `forbidden` fails."""

    namespace, live, complete = "db", True, True

    def __init__(self, objects, forbidden):
        self._objects = {(kind, name_of(obj)): obj for kind, obj in objects}
        self._forbidden = forbidden

    def objects(self, kind):
        if kind in self._forbidden:
            error = Forbidden(f"GET {kind.plural}: 403 Forbidden")
            error.kind = kind
            raise error
        return [obj for (its_kind, _), obj in self._objects.items() if its_kind == kind]

    def get(self, kind, name):
        return next((obj for obj in self.objects(kind) if name_of(obj) == name), None)

    def secret(self, name):
        return Secret.from_api(obj) if (obj := self.get(SECRET, name)) else None

    def gate(self):
        return GateState(Gate(namespaces=("db",)))

    def operator(self, namespace):
        return None


def snapshot_of(*objects, forbidden=(), now=NOW, settings=None, answers=None, **options):
    source = Objects(objects, forbidden)
    view = NamespaceView(source, source, Settings(**{"probes": (), **(settings or {})}), now, refusal)
    snapshot = Snapshot(view, view.clusters["mdb"], **options)
    for request, answer in (answers or {}).items():
        snapshot.answers.put(request, answer)
    return snapshot


def decision_of(function, snapshot, answer=None, without=()):
    """`answer(request)` stands in for the probes. `without` has the ids of checks to leave out."""
    (loaded,) = load_functions(function)
    loaded = loaded._replace(checks=tuple(check for check in loaded.checks if check.id not in without))
    while (decision := decide(loaded, snapshot)).requests and answer:
        for request in decision.requests:
            snapshot.answers.put(request, answer(request))
    return decision


def guard_decision(snapshot, answer=None):
    """restore-guard's, but for the write with which it keeps any cluster's first generation."""
    return decision_of("restore-guard", snapshot, answer, without=("credentials_not_kept",))


def with_state(function, snapshot, decision):
    """The cluster, with the annotation that this decision leaves."""
    obj, text = snapshot.cluster.obj, next_state(snapshot, function, decision, ()).to_text()
    annotations = snapshot.cluster.annotations | {state_key(function): text}
    return CLUSTER, obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def codes(decision):
    return sorted({finding.code.name for finding in decision.findings})


def secret_writes(decision):
    """Such as "create Secret/users (KEY, KEY)", built from the fields of each write and not from its description."""
    return [
        f"{'update' if write.base else 'create'} {write.ref} ({', '.join(write.keys)})" for write in decision.actions
    ]


def assert_refused(finding, code, *names):
    """A `code` of None means that nothing refuses. `names` are data that the message must carry, never its wording."""
    if code is None:
        assert finding is None, finding
        return
    assert finding is not None, f"allowed, where {code.name} was expected"
    assert finding.code == code, finding
    assert_names(finding.message, names)


def assert_names(text, names):
    for name in names:
        assert name in text, f"{name} is not in: {text}"


def report_of(snapshot):
    return diagnose(snapshot, Prober(snapshot, WayToMongoDb()))
