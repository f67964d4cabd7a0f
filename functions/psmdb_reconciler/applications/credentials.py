"""Which of a cluster's passwords, CAs and client certificates a pod's variable or file is."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

from ..model.connections import Account
from ..model.snapshot import Snapshot
from ..psmdb.applications import MOST_APPLICATIONS, binding_secret
from ..psmdb.cluster import ROUTERS, Cluster
from ..psmdb.custom_users import CustomUser, custom_users
from ..psmdb.objects import items, mapping, text
from ..psmdb.readers import EVERY_KEY, ClientPod, Reading, added_sidecar
from ..psmdb.secret import data_of
from ..psmdb.users import DATABASE_ADMIN, ESCAPED_SUFFIX, SYSTEM_USERS, SystemUser
from .binding import CERTIFICATE_ENTRIES, LOGIN_ENTRIES, binding_of


class Part(StrEnum):
    PASSWORD = "password"
    CA = "CA"
    CERTIFICATE = "client certificate"


class Credential(NamedTuple):
    part: Part
    secret: str
    key: str
    user: SystemUser | CustomUser | None = None
    application: str = ""
    """Set where the Secret is that application's own."""

    @property
    def id(self) -> str:
        return f"{self.secret}/{self.key}"

    @property
    def title(self) -> str:
        if isinstance(self.user, SystemUser):
            return self.user.password_key
        return f"the password of {self.user.name}" if self.user else f"the {self.part}"


class Reader(NamedTuple):
    pod: ClientPod
    reading: Reading
    credential: Credential


def of_system_user(user: SystemUser, secret_name: str) -> Credential:
    return Credential(Part.PASSWORD, secret_name, user.password_key, user)


def of_custom_user(user: CustomUser) -> Credential:
    return Credential(Part.PASSWORD, user.secret, user.key, user)


def name_of_user(user: SystemUser | CustomUser) -> str:
    """For a message. A system user's real name is a value of the users Secret."""
    return user.default_name if isinstance(user, SystemUser) else user.name


def account_of(snapshot: Snapshot, user: SystemUser | CustomUser) -> Account:
    if isinstance(user, CustomUser):
        return Account(user.database, user.name)
    return Account("admin", data_of(snapshot.internal).get(user.user_key, b"").decode(errors="replace"))


def readers_of(snapshot: Snapshot) -> list[Reader]:
    """A cluster with no application costs one listing of pods, and no read of a Secret."""
    return snapshot.once(_readers)


def _readers(snapshot: Snapshot) -> list[Reader]:
    pods = [pod for pod in (*snapshot.source.client_pods(), *_added_sidecars(snapshot)) if pod.readings]
    entries = defaultdict(list)
    read = {reading.source for pod in pods for reading in pod.readings}
    for source, has_key, credential in (*_entries(snapshot), *_former_bindings(snapshot, read)) if pods else ():
        entries[source].append((has_key, credential))
    return [
        Reader(pod, reading, credential)
        for pod in pods
        for reading in pod.readings
        for has_key, credential in entries.get(reading.source, ())
        if reading.key == EVERY_KEY or has_key(reading.key)
    ]


def _added_sidecars(snapshot: Snapshot) -> Iterator[ClientPod]:
    specs = [mapping(snapshot.cluster.spec, "sharding", ROUTERS)]
    for replica_set in snapshot.cluster.replica_sets:
        specs += [replica_set.spec, *replica_set.extra_members.values()]
    for name in sorted({text(sidecar, "name") for spec in specs for sidecar in items(spec, "sidecars")} - {""}):
        yield from (added_sidecar(pod, name) for pod in snapshot.pods)


_Entry = tuple[str, Callable[[str], bool], Credential]
"""The Secret or ConfigMap, which of its keys hold the credential, and the credential."""


def _among(*keys: str) -> Callable[[str], bool]:
    return keys.__contains__


def _entries(snapshot: Snapshot) -> Iterator[_Entry]:
    cluster = snapshot.cluster
    yield from _passwords(cluster)
    if cluster.tls_enabled:
        for name in (*cluster.tls_secrets, cluster.operator_ca_secret):
            yield f"Secret/{name}", _among("ca.crt"), Credential(Part.CA, name, "ca.crt")
        bundle = Credential(Part.CA, cluster.ssl_secret, "ca.crt")
        yield f"ConfigMap/{cluster.bundle_config_map}", _among("ca.crt"), bundle
    for application in snapshot.asked.applications:
        name = binding_secret(cluster, application.name)
        parts = {Part.PASSWORD: LOGIN_ENTRIES, Part.CA: ("ca.crt",), Part.CERTIFICATE: CERTIFICATE_ENTRIES}
        for part, keys in parts.items():
            yield f"Secret/{name}", _among(*keys), Credential(part, name, keys[0], application=application.name)


def _former_bindings(snapshot: Snapshot, read: set[str]) -> Iterator[_Entry]:
    """The Secret of an application that was renamed or removed stays, and is a copy that nothing keeps true."""
    prefix, declared = f"Secret/{binding_secret(snapshot.cluster, '')}", snapshot.asked.applications
    names = {source.removeprefix(prefix) for source in read if source.startswith(prefix)}
    for name in sorted(names - {application.name for application in declared})[:MOST_APPLICATIONS]:
        if binding := binding_of(snapshot, name):
            users = (user for user in custom_users(snapshot.cluster) if user.name == binding.latest.user)
            yield from ((binding.secret.ref, _among(*LOGIN_ENTRIES), of_custom_user(user)) for user in users)
            yield binding.secret.ref, _among("ca.crt"), Credential(Part.CA, binding.secret.name, "ca.crt")


def _passwords(cluster: Cluster) -> Iterator[_Entry]:
    """From 1.23 the operator also writes each password into connection strings."""
    for user in SYSTEM_USERS:
        keys = _among(user.password_key, user.password_key + ESCAPED_SUFFIX)
        for name in dict.fromkeys((cluster.users_secret, cluster.internal_secret)):
            yield f"Secret/{name}", keys, of_system_user(user, name)
    yield f"Secret/{cluster.name}-databaseadmin-conn-str", bool, of_system_user(DATABASE_ADMIN, cluster.users_secret)
    for custom in custom_users(cluster):
        yield f"Secret/{custom.secret}", _among(custom.key), of_custom_user(custom)
        stems = tuple(f"{custom.name}_{part}_" for part in (*cluster.replica_set_names, ROUTERS))
        yield f"Secret/{custom.secret}-conn-str", _starting_with(stems), of_custom_user(custom)


def _starting_with(stems: tuple[str, ...]) -> Callable[[str], bool]:
    return lambda key: key.startswith(stems)
