"""An application's Secret: its entries, and the record of what it has held."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple
from urllib.parse import quote, urlencode

from pydantic import Field, ValidationError

from ..model.findings import Finding
from ..model.proofs import Record, Time
from ..model.snapshot import Snapshot
from ..psmdb.applications import binding_secret, seed_hosts
from ..psmdb.objects import PREFIX, text
from ..psmdb.secret import Secret
from ..psmdb.users import Login
from .pairs import Pair, database_of

RECORD_KEY = PREFIX + "binding"
SECRET_TYPE = "servicebinding.io/mongodb"
LOGIN_ENTRIES = ("uri", "uri-without-files", "password")
CERTIFICATE_ENTRIES = ("tls.crt", "tls.key", "tls.pem")
OPTIONAL_ENTRIES = ("database", "replica-set", "ca.crt", *CERTIFICATE_ENTRIES)
MOST_REVISIONS = 20


class Revision(Record):
    number: int = Field(ge=0, lt=10**12)
    since: Time | None = None
    """The latest has none, since only the API server knows when it was written."""
    user: str
    login: int
    """The number of the revision that first had this user with this password."""
    authorities: tuple[str, ...] = ()
    issuer: str | None = None
    """Of the client certificate."""
    expires: Time | None = None


class BindingRecord(Record):
    v: Literal[1] = 1
    cluster: str
    password_since: Time
    """What rotate-every counts from."""
    revisions: tuple[Revision, ...] = Field(min_length=1)


class Binding(NamedTuple):
    secret: Secret
    record: BindingRecord
    written_at: datetime

    @property
    def latest(self) -> Revision:
        return self.record.revisions[-1]

    @property
    def starts(self) -> list[datetime]:
        return [revision.since or self.written_at for revision in self.record.revisions]

    def revision_named_by(self, client_name: str) -> int | None:
        """Each URI names its revision as the appName, so that a connection shows which one its client has read."""
        found = re.fullmatch(rf"{re.escape(self.secret.name)}\.([0-9]{{1,12}})", client_name)
        return int(found[1]) if found else None


def record_in(secret: Secret) -> BindingRecord | None:
    try:
        return BindingRecord.model_validate_json(text(secret.annotations, RECORD_KEY))
    except ValidationError:
        return None


def binding_of(snapshot: Snapshot, application: str | None) -> Binding | None:
    secret = snapshot.secret(binding_secret(snapshot.cluster, application)) if application else None
    record = record_in(secret) if secret else None
    if secret is None or record is None or record.cluster != snapshot.cluster.name:
        return None
    return Binding(secret, record, secret.write_of("uri").at or snapshot.now)


class ClientCertificate(NamedTuple):
    chain: bytes
    key: bytes
    issuer: str
    expires: datetime


@dataclass(frozen=True)
class Transport:
    """What an application needs for TLS."""

    bundle: bytes = b""
    authorities: tuple[str, ...] = ()
    certificate: ClientCertificate | None = field(default=None, repr=False)
    make_certificate: Callable[[datetime], ClientCertificate] | None = None
    """In place of `certificate`, where a new one is needed."""
    remark: Finding | None = None
    """Why the certificate is lacking, or soon will be."""
    look_again_at: datetime | None = None


def entries_of(snapshot: Snapshot, pair: Pair, login: Login, transport: Transport, number: int) -> dict[str, bytes]:
    cluster, certificate = snapshot.cluster, transport.certificate
    hosts, database = seed_hosts(cluster), database_of(snapshot, pair)
    replica_set = "" if cluster.enabled("sharding") else cluster.shards[0].name_in_mongodb
    name = binding_secret(cluster, pair.name)
    options = {
        "authSource": login.database,
        "replicaSet": replica_set,
        "appName": f"{name}.{number}",
        "tls": "true" if cluster.tls_enabled else "false",
    }
    files = {
        "tlsCAFile": f"/bindings/{name}/ca.crt" if transport.bundle else "",
        "tlsCertificateKeyFile": f"/bindings/{name}/tls.pem" if certificate else "",
    }
    place = f"mongodb://{quote(login.username, '')}:{quote(login.password, '')}@{','.join(hosts)}/{quote(database, '')}"
    host, _, port = hosts[0].rpartition(":")
    texts = {
        "type": "mongodb",
        "provider": "percona",
        "uri": f"{place}?{_query(options | files)}",
        "uri-without-files": f"{place}?{_query(options)}",
        "host": host,
        "port": port,
        "database": database,
        "authentication-database": login.database,
        "replica-set": replica_set,
    }
    entries = {key: value.encode(errors="replace") for key, value in texts.items()}
    entries |= {"username": login.username, "password": login.password, "ca.crt": transport.bundle}
    if certificate:
        entries |= {"tls.crt": certificate.chain, "tls.key": certificate.key}
        entries["tls.pem"] = certificate.chain + certificate.key
    return {key: value for key, value in entries.items() if value}


def _query(options: dict[str, str]) -> str:
    return urlencode({key: value for key, value in options.items() if value}, quote_via=quote, safe="/")
