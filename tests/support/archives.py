"""A stand-in for the backup agent: it writes backups in the agent's layout. tests/pods uses the real one."""

import base64
import gzip
import hashlib
import hmac
import json
import sys
from datetime import UTC, datetime, timedelta

import bson
import lz4.frame
from bson import Timestamp
from fastcrc import crc32, crc64

from psmdb_reconciler.psmdb.kinds import BACKUP
from psmdb_reconciler.psmdb.objects import timestamp
from psmdb_reconciler.psmdb.users import SYSTEM_USERS

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ORDERS = [{"_id": number, "text": f"order {number * number}" * 5} for number in range(3000)]


def s2_frame(block, plain):
    value = crc32.iscsi(plain)
    checksum = ((value >> 15 | value << 17) + 0xA282EAD8) & 0xFFFFFFFF
    kind = b"\x01" if block is plain else b"\x00"
    return kind + (len(block) + 4).to_bytes(3, "little") + checksum.to_bytes(4, "little") + block


def _s2(data):
    """Frames that are not compressed, as the agent writes at its lowest level."""
    blocks = (data[start : start + 50_000] for start in range(0, len(data), 50_000))
    return b"\xff\x06\x00\x00S2sTwO" + b"".join(s2_frame(block, block) for block in blocks)


PACKERS = {
    "gzip": (".gz", lambda data: gzip.compress(data, 1)),
    "lz4": (".lz4", lambda data: lz4.frame.compress(data, content_checksum=True)),
    "zstd": (".zst", lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})),
    "s2": (".s2", _s2),
    "none": ("", bytes),
}


def minutes_ago(minutes):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=minutes)


def _credentials(password):
    salt = hashlib.sha256(password[::-1]).digest()[:28]
    client_key = hmac.digest(hashlib.pbkdf2_hmac("sha256", password, salt, 20), b"Client Key", "sha256")
    encoded = (base64.b64encode(value).decode() for value in (salt, hashlib.sha256(client_key).digest()))
    return {"SCRAM-SHA-256": {"iterationCount": 20, **dict(zip(("salt", "storedKey"), encoded, strict=True))}}


def passwords_of(logins, **custom):
    return {logins[user.user_key].decode(): logins[user.password_key] for user in SYSTEM_USERS} | custom


def user_documents(passwords):
    return [{"_id": f"admin.{name}", "credentials": _credentials(word)} for name, word in passwords.items()]


def password_changes(moment, passwords):
    """Oplog entries."""
    return [
        {
            "ts": Timestamp(moment, 1 + index),
            "op": "u",
            "ns": "admin.system.users",
            "o2": {"_id": f"admin.{name}"},
            "o": {"$v": 2, "diff": {"u": {"credentials": _credentials(password)}}},
        }
        for index, (name, password) in enumerate(passwords.items())
    ]


def _joined(documents):
    return b"".join(map(bson.encode, documents))


def _span(start, end):
    return f"{start:%Y%m%d%H%M%S}-1.{end:%Y%m%d%H%M%S}-1"


def _noise(moment):
    return [{"ts": Timestamp(moment, 1), "op": "i", "ns": "shop.orders", "o": order} for order in ORDERS[:50]]


def write_chunk(place, start, end, entries=(), compression="s2", replica_set="rs0"):
    suffix, pack = PACKERS[compression]
    path = f"pbmPitr/{replica_set}/{start:%Y%m%d}/{_span(start, end)}.oplog{suffix}"
    place.store.put(path, pack(_joined([*_noise(start), *entries])))
    return path


def describe(place, name, began, size, **fields):
    position = {"first_write_ts": {"T": int(began.timestamp()), "I": 1}}
    position["last_write_ts"] = {"T": int(began.timestamp()) + 2, "I": 1}
    node = fields.pop("node", "mdb-rs0-0.mdb-rs0.db.svc.cluster.local:27017")
    description = {"type": "logical", "name": name, "status": "done", "compression": "gzip", "pbm_version": "2.12.0"}
    description |= {"size": size, "replsets": [{"name": "rs0", "node": node, **position}], **position, **fields}
    place.store.put(f"{name}.pbm.json", json.dumps(description).encode())


def write_logical(place, began, users, compression="gzip", oplog=(), collections=None, **fields):
    """Returns its name. Its last write is two seconds after it began."""
    name, (suffix, pack) = timestamp(began), PACKERS[compression]
    contents = {"admin.pbmRUsers": users, "shop.empty": []} | (collections or {"shop.orders": ORDERS})
    objects, listed = {}, []
    for namespace, documents in contents.items():
        data = _joined(documents)
        database, _, collection = namespace.partition(".")
        signed = int.from_bytes(crc64.xz(data).to_bytes(8), signed=True)
        listed.append({"db": database, "name": collection, "size": bson.Int64(len(data)), "crc": bson.Int64(signed)})
        objects |= {namespace + suffix: pack(data)} if data else {}
    objects["meta.pbm"] = bson.encode({"specifications": listed})
    own_oplog = _joined([*_noise(began), *oplog])
    size = sum(map(len, objects.values())) + len(own_oplog)
    numbers = ({key: {"$numberLong": str(int(entry[key]))} for key in ("size", "crc")} for entry in listed)
    namespaces = [{"db": it["db"], "collection": it["name"], **own} for it, own in zip(listed, numbers, strict=True)]
    objects["metadata.json"] = json.dumps({"namespaces": namespaces}).encode()
    objects[f"oplog/{_span(began, began + timedelta(seconds=2))}{suffix}"] = pack(own_oplog)
    for path, content in objects.items():
        place.store.put(f"{name}/rs0/{path}", content)
    describe(place, name, began, size, compression=compression, **fields)
    return name


def write_physical(place, began, **fields):
    name, content = timestamp(began), gzip.compress(_joined(ORDERS))
    files = [{"filename": "collection-0.wt", "offset": 0, "length": 0, "stgSize": len(content)}]
    files.append({"filename": "index-1.wt", "offset": 4096, "length": 8192, "stgSize": len(content)})
    files.append({"filename": "unchanged.wt", "offset": -1, "length": -1})
    for path in ("collection-0.wt.gz", "index-1.wt.gz.4096-8192"):
        place.store.put(f"{name}/rs0/{path}", content)
    place.store.put(f"{name}/rs0/filelist.pbm", _joined(files))
    describe(place, name, began, 2 * len(content), **{"type": "physical", **fields})
    return name


def add_backup(world, place, name, in_storage, kind="logical", **status):
    """The Backup object for what one of the writers above has returned."""
    began = datetime.fromisoformat(in_storage)
    times = {
        "start": in_storage,
        **dict.fromkeys(("lastWriteAt", "completed"), timestamp(began + timedelta(seconds=2))),
    }
    status = {"state": "ready", "type": kind, "pbmName": in_storage, place.provider: place.settings, **times, **status}
    status["destination"] = f"{place.url}/{in_storage}"
    return world.create(BACKUP, name, {"clusterName": "mdb", "storageName": "main", "type": kind}, status)


def cut(place, path):
    content = place.read(path)
    place.store.put(path, content[: len(content) * 6 // 10])


def flip(place, path):
    content = bytearray(place.read(path))
    content[len(content) // 2] ^= 1
    place.store.put(path, bytes(content))


def delete(place, path):
    place.store.delete(path)
