"""Pods that read a copy which has fallen behind: the published bundle, or the Secret of a former application."""

from datetime import datetime

from cryptography import x509

from ..certificates import our_ca, pki
from ..model.checks import Outcomes
from ..model.findings import blocked
from ..model.snapshot import Snapshot
from ..psmdb.applications import binding_secret
from ..psmdb.custom_users import CustomUser, is_applied
from ..psmdb.kinds import CONFIG_MAP
from ..psmdb.objects import Obj, items, latest_time, text
from .binding import record_in
from .credentials import Part, Reader, readers_of
from .stale import code_for
from .trust import serving_authority
from .workloads import by_workload, what_it_reads


def _config_map(snapshot: Snapshot, reader: Reader) -> Obj | None:
    kind, _, name = reader.reading.source.partition("/")
    return (snapshot.source.get(CONFIG_MAP, name) or {}) if kind == CONFIG_MAP.name else None


def bundle_read_by(snapshot: Snapshot, reader: Reader) -> list[x509.Certificate]:
    """What the pod would get if it started now."""
    if (published := _config_map(snapshot, reader)) is not None:
        return pki.load_certificates(text(published, "data", "ca.crt").encode())
    return our_ca.cas_in(snapshot.secret(reader.credential.secret))


def published_at(snapshot: Snapshot, reader: Reader) -> datetime | None:
    """The ConfigMap follows the ssl Secret, and may do so late."""
    return latest_time(items(_config_map(snapshot, reader), "metadata", "managedFields"), "time")


def copy_outdated(snapshot: Snapshot) -> Outcomes:
    behind = (reader for reader in readers_of(snapshot) if not reader.pod.terminating and _is_behind(snapshot, reader))
    for workload, readers in by_workload(behind).items():
        message = f"{workload} reads {what_it_reads(readers[0])}, a copy that has not followed a change."
        advice = "Have it read a Secret that is kept up to date, or set again the annotation that kept this copy."
        yield blocked(code_for(readers[0].credential.part), workload, message, advice)


def _is_behind(snapshot: Snapshot, reader: Reader) -> bool:
    credential, (kind, _, name) = reader.credential, reader.reading.source.partition("/")
    may_be_a_binding = name.startswith(binding_secret(snapshot.cluster, "")) and not credential.application
    former = snapshot.secret(name) if may_be_a_binding and kind != CONFIG_MAP.name else None
    if not (kind == CONFIG_MAP.name or (former and record_in(former))):
        return False
    if credential.part is Part.CA:
        authority = serving_authority(snapshot)
        return authority is not None and authority not in bundle_read_by(snapshot, reader)
    user, source = credential.user, snapshot.secret(credential.secret)
    if not (former and source and isinstance(user, CustomUser) and is_applied(snapshot.cluster, user, source)):
        return False
    return former.data.get("password") != source.data.get(user.key)
