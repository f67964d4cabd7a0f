"""Values and objects as users would supply them."""

import base64
from datetime import UTC, datetime, timedelta

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.users import SYSTEM_USERS, Login
from psmdb_reconciler.sandbox.tenant import VOLUME

OWN_USERS = {"secrets": {"users": "users"}}
_PMM = {"enabled": True, "serverHost": "127.0.0.1:1"}
PMM2 = {"pmm": _PMM | {"image": "percona/pmm-client:2.44.0"}}
PMM3 = {"crVersion": "1.22.0", "pmm": _PMM | {"image": "percona/pmm-client:3.5.0"}}
BACKUPS = {"backup": {"enabled": True, "image": "percona/percona-backup-mongodb"}}
DEFAULT_USERS = "percona-server-mongodb-users"
INTERNAL = "internal-mdb-users"
KEY_SECRET = "mdb-mongodb-encryption-key"
KEY, OTHER_KEY = ({"encryption-key": base64.b64encode(letter * 32)} for letter in (b"a", b"b"))
S3_KEYS = {"AWS_ACCESS_KEY_ID": b"first-id", "AWS_SECRET_ACCESS_KEY": b"first-secret"}
S3 = {"bucket": "backups", "credentialsSecret": "s3", "endpointUrl": "http://127.0.0.1:1"}
TO_S3 = {"crVersion": "1.22.0", "backup": BACKUPS["backup"] | {"storages": {"main": {"type": "s3", "s3": S3}}}}


def replica_set(**more):
    """One that the operator accepts."""
    return {"name": "rs0", "size": 3, "volumeSpec": VOLUME, **more}


def sharding(**parts):
    """Each of `parts` adds to the config servers or to mongos."""
    config_servers = replica_set(name="cfg") | parts.get("configsvrReplSet", {})
    return {"enabled": True, "configsvrReplSet": config_servers, "mongos": {"size": 2} | parts.get("mongos", {})}


def users(tag="first", **overrides):
    data = {}
    for user in SYSTEM_USERS:
        data |= user.entries(Login(user.default_name.encode(), f"{tag}-{user.default_name}".encode()))
    return data | overrides


def helm_users():
    """As in the PMM report: one name for all five users, and a PMM key."""
    data = {key: b"admin" if key.endswith("_USER") else value for key, value in users("helm").items()}
    return data | {"PMM_SERVER_API_KEY": b"an-api-key"}


def mongodb_keys(data):
    return {key: value for key, value in data.items() if key.startswith("MONGODB_")}


def external_secret(target="users", keys=(), remote="db/users", **spec):
    entries = [{"secretKey": key, "remoteRef": {"key": remote, "property": key}} for key in keys]
    source = {"data": entries} if keys else {"dataFrom": [{"extract": {"key": remote}}]}
    return {"secretStoreRef": {"name": "store"}, "target": {"name": target}, **source, **spec}


def tls_data(names=("localhost",), age=timedelta(0), life=timedelta(days=365), authority=None):
    issued = datetime.now(UTC) - age
    authority = authority or pki.new_authority("test", issued)
    leaf = pki.new_leaf(authority, "mdb", names, issued, life)
    return {"ca.crt": authority.certificate_pem, "tls.crt": leaf.certificate_pem, "tls.key": leaf.key_pem}


def leaf_of(secret):
    return pki.load_certificates(secret.data["tls.crt"])[0]


def custom_users(count):
    """A spec in which each user has a Secret of its own name."""
    role = {"name": "read", "db": "shop"}
    names = (f"application-number-{number}" for number in range(count))
    return {"users": [{"name": name, "roles": [role], "passwordSecretRef": {"name": name}} for name in names]}
