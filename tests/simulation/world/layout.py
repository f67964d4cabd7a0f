"""The objects that the backup agent writes, by their paths: those of a backup, and the oplog's chunks."""

import base64
import gzip
import hashlib
import hmac
import json
from datetime import UTC, datetime

import bson
from bson import Int64, Timestamp
from fastcrc import crc64

AGENT_VERSION = "2.12.0"
DESCRIPTION = ".pbm.json"
# MongoDB's default is 15,000, which would take most of a run's time.
_ITERATIONS = 2
_ORDERS = b"".join(bson.encode({"_id": number, "item": f"item {number}"}) for number in range(20))


def _packed(content):
    return gzip.compress(content, compresslevel=1, mtime=0)


def _credentials(name, password):
    """RFC 7677."""
    salt = hashlib.sha224(name).digest()
    salted = hashlib.pbkdf2_hmac("sha256", password, salt, _ITERATIONS)
    client_key, server_key = (hmac.digest(salted, text, "sha256") for text in (b"Client Key", b"Server Key"))
    fields = {"salt": salt, "storedKey": hashlib.sha256(client_key).digest(), "serverKey": server_key}
    texts = {field: base64.b64encode(value).decode() for field, value in fields.items()}
    return {"SCRAM-SHA-256": {"iterationCount": _ITERATIONS, **texts}}


def _user(name, password):
    text = name.decode()
    return {"_id": f"admin.{text}", "user": text, "db": "admin", "credentials": _credentials(name, password)}


def _span(start, end):
    """A backup or a chunk ends at the first position of its last second, and that second's changes come after it."""
    return ".".join(f"{datetime.fromtimestamp(moment, UTC):%Y%m%d%H%M%S}-1" for moment in (start, end))


def _no_op(moment):
    return bson.encode({"ts": Timestamp(moment, 1), "op": "n", "ns": "", "o": {"msg": "periodic noop"}})


def _entry(change, position):
    user_id = {"_id": f"admin.{change.name.decode()}"}
    if change.password is None:
        operation = {"op": "d", "o": user_id}
    elif change.is_new:
        operation = {"op": "i", "o": _user(change.name, change.password)}
    else:
        diff = {"u": {"credentials": _credentials(change.name, change.password)}}
        operation = {"op": "u", "o2": user_id, "o": {"$v": 2, "diff": diff}}
    return bson.encode({"ts": Timestamp(change.at, position), "ns": "admin.system.users", **operation})


def chunk_object(replica_set, start, end, changes):
    """Its path and its content."""
    span, entries = _span(start, end), (_entry(change, position) for position, change in enumerate(changes, 2))
    return f"pbmPitr/{replica_set}/{span[:8]}/{span}.oplog.gz", _packed(b"".join((*entries, _no_op(end))))


def _signed_checksum(content):
    return int.from_bytes(crc64.xz(content).to_bytes(8), signed=True)


def _logical_part(backup, users):
    """The objects of one replica set, and their size as the agent counts it."""
    collections = {
        ("admin", "pbmRUsers"): b"".join(bson.encode(_user(*login)) for login in users.items()),
        ("shop", "orders"): _ORDERS,
    }
    listed, copied = [], []
    for (database, name), content in collections.items():
        figures = {"size": Int64(len(content)), "crc": Int64(_signed_checksum(content))}
        as_json = {key: {"$numberLong": str(int(value))} for key, value in figures.items()}
        listed.append({"db": database, "collection": name, "type": "collection", **as_json})
        copied.append({"db": database, "name": name, "type": "collection", **figures})
    objects = {f"{database}.{name}.gz": _packed(content) for (database, name), content in collections.items()}
    objects["meta.pbm"] = bson.encode({"specifications": copied})
    oplog = _no_op(backup.started_at) + _no_op(backup.last_write)
    size = sum(map(len, (oplog, *objects.values())))
    objects["metadata.json"] = json.dumps({"tool_version": AGENT_VERSION, "namespaces": listed}).encode()
    objects[f"oplog/{_span(backup.started_at, backup.last_write)}.gz"] = _packed(oplog)
    return objects, size


def _physical_part(backup, users):
    """The files are encrypted, and show no user."""
    files = {name: _packed(_ORDERS) for name in ("WiredTiger.wt", "collection-0.wt")}
    listed = ({"filename": name, "offset": 0, "length": 0, "stgSize": len(content)} for name, content in files.items())
    objects = {f"{name}.gz": content for name, content in files.items()}
    return objects | {"filelist.pbm": b"".join(map(bson.encode, listed))}, sum(map(len, files.values()))


def backup_objects(backup, namespace):
    objects, parts, total = {}, [], 0
    span = {"first_write_ts": {"T": backup.started_at, "I": 1}, "last_write_ts": {"T": backup.last_write, "I": 1}}
    for replica_set, users in backup.users.items():
        own, size = (_physical_part if backup.key else _logical_part)(backup, users)
        objects |= {f"{backup.name}/{replica_set}/{path}": content for path, content in own.items()}
        node = f"mdb-{replica_set}-0.mdb-{replica_set}.{namespace}.svc.cluster.local:27017"
        parts.append({"name": replica_set, "status": "done", "node": node, **span})
        total += size
    description = {"name": backup.name, "type": backup.kind, "status": "done", "size": total, "replsets": parts}
    description |= {"compression": "gzip", "pbm_version": AGENT_VERSION, **span}
    return {backup.name + DESCRIPTION: json.dumps(description).encode()} | objects
