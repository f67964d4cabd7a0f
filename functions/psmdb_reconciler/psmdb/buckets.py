"""How a backup storage's settings and Secrets become the address and the key of a bucket."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from .objects import mapping, text
from .secret import Data, text_fault
from .storage import AWS_KEYS, AZURE_KEYS, GCS_KEYS, KMS_KEY_ID, SSE_CUSTOMER_KEY, Storage

Protocol = Literal["s3", "gs", "azure"]
GOOGLE = "https://storage.googleapis.com"
PROTOCOLS: dict[str, Protocol] = {"s3": "s3", "minio": "s3", "gcs": "gs", "azure": "azure"}
# These become part of a host name or a path, so none may hold a character that would end one.
_BUCKET = re.compile(r"[A-Za-z0-9][-\w.]{0,254}", re.ASCII)
_HOST_PART = re.compile(r"[-A-Za-z0-9]{1,63}")
_ENDPOINT = re.compile(r"https?://(?:[-\w.]{1,253}|\[[0-9a-fA-F:]+\])(?::(?P<port>\d{1,5}))?(?:/[-\w./]*)?", re.ASCII)


class NoAccess(Exception):
    """Its text says why a storage cannot be read, and quotes no value."""


def is_endpoint(url: str) -> bool:
    found = _ENDPOINT.fullmatch(url)
    return found is not None and int(found["port"] or 0) < 1 << 16


@dataclass(frozen=True)
class Bucket:
    protocol: Protocol
    name: str
    prefix: str = ""
    endpoint: str = ""
    """Empty for the provider's own."""
    region: str = ""
    keys: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """By their names in a storage's Secret. With none, the cloud identity of the process is used."""
    name_in_host: bool = False
    insecure: bool = False
    authorities: bytes = field(default=b"", repr=False)
    customer_key: str = field(default="", repr=False)
    kms_key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not _BUCKET.fullmatch(self.name) or {".", ".."} & set(self.prefix.split("/")):
            raise NoAccess("its bucket or prefix is not a plain name")
        if self.endpoint and not is_endpoint(self.endpoint):
            raise NoAccess("its endpoint is not http(s)://HOST[:PORT]")
        if self.protocol == "azure" and not self.endpoint and not _HOST_PART.fullmatch(self.key(AZURE_KEYS[0])):
            raise NoAccess(f"{AZURE_KEYS[0]} is not the name of an account")
        if self.region and not _HOST_PART.fullmatch(self.region):
            raise NoAccess("its region is not a plain name")

    def key(self, name: str) -> str:
        return dict(self.keys).get(name, "")

    @property
    def url(self) -> str:
        return f"{self.protocol}://{self.name}/{self.prefix}".rstrip("/")

    @property
    def server(self) -> str:
        """The URL that requests go to."""
        if self.protocol == "azure":
            return self.endpoint or f"https://{self.key(AZURE_KEYS[0])}.blob.core.windows.net"
        if self.protocol == "gs":
            return self.endpoint or GOOGLE
        region = self.region or "us-east-1"
        suffix = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        server = self.endpoint or f"https://s3.{region}.{suffix}"
        return server.replace("://", f"://{self.name}.", 1) if self.name_in_host else server

    @property
    def for_kits(self) -> "Bucket":
        """A kit holds the customer key, so it must open without it."""
        return replace(self, customer_key="")


def location_of(storage: Storage) -> tuple[str, str]:
    """The bucket and the prefix. The operator lets a bucket's name begin with its scheme, and go on with a path."""
    bucket, prefix = storage.place
    name, *path = filter(None, f"{bucket.rpartition('://')[2]}/{prefix}".split("/")) if bucket.strip("/") else ("",)
    return name, "/".join(path)


def endpoint_of(storage: Storage) -> str:
    endpoint = text(storage.settings, "endpointUrl").rstrip("/")
    if not endpoint or "://" in endpoint:
        return endpoint
    is_plain = storage.provider == "minio" and storage.settings.get("secure") is not True
    return f"{'http' if is_plain else 'https'}://{endpoint}"


def host_of(storage: Storage) -> str:
    """Empty for a cloud's own service, where a bucket's name is enough to tell it from others."""
    try:
        host = urlsplit(endpoint_of(storage)).netloc.rpartition("@")[2].lower()
    except ValueError:
        return "?"
    return "" if host.endswith((".amazonaws.com", "storage.googleapis.com")) else host


def address_of(storage: Storage) -> str:
    """The same for two storages that hold the same objects. It shows no value of a Secret."""
    name, prefix = location_of(storage)
    protocol = "gs" if endpoint_of(storage) == GOOGLE else PROTOCOLS.get(storage.provider, storage.provider)
    return f"{protocol}://{host_of(storage)}/{name}/{prefix}{text(storage.settings, 'path')}"


def bucket_of(storage: Storage, data_of: Callable[[str], Data | None], sse_secret: str) -> Bucket:
    """`data_of` gives a Secret's data by its name. Raises NoAccess."""
    if (protocol := PROTOCOLS.get(storage.provider)) is None:
        raise NoAccess("its type of storage cannot be read from here")
    data = data_of(storage.secret) if storage.secret else {}
    if data is None:
        raise NoAccess("its Secret is absent")
    settings, (name, prefix) = storage.settings, location_of(storage)
    bundle = mapping(settings, "caBundle")
    authorities = (data_of(text(bundle, "name")) or {}).get(text(bundle, "key") or "ca.crt", b"") if bundle else b""
    sse = (data_of(sse_secret) or {}) if storage.sse_keys else {}
    return Bucket(
        protocol,
        name,
        prefix,
        endpoint=endpoint_of(storage),
        region=text(settings, "region"),
        keys=keys_in(protocol, data),
        name_in_host=protocol == "s3" and settings.get("forcePathStyle") is False and bool(endpoint_of(storage)),
        insecure=settings.get("insecureSkipTLSVerify") is True,
        authorities=authorities,
        customer_key=_sse_value(storage, sse, "sseCustomerAlgorithm", "sseCustomerKey", SSE_CUSTOMER_KEY),
        kms_key=_sse_value(storage, sse, "sseAlgorithm", "kmsKeyID", KMS_KEY_ID),
    )


def _sse_value(storage: Storage, sse: Data, algorithm: str, inline: str, key: str) -> str:
    """The operator ignores these settings in a storage that has no Secret."""
    if not (storage.secret and text(storage.encryption, algorithm)):
        return ""
    return text(storage.encryption, inline) or sse.get(key, b"").decode(errors="replace")


def keys_in(protocol: Protocol, data: Data) -> tuple[tuple[str, str], ...]:
    """For GCS the operator prefers an HMAC key to a service account's."""
    choices = {"s3": (AWS_KEYS,), "gs": (AWS_KEYS, GCS_KEYS), "azure": (AZURE_KEYS,)}[protocol]
    names = next((names for names in choices if all(data.get(name) for name in names)), ())
    if not names and protocol == "azure":
        raise NoAccess(f"it has no {' and '.join(AZURE_KEYS)}")
    if faulty := [name for name in names if name != GCS_KEYS[1] and text_fault(data[name])]:
        raise NoAccess(f"{faulty[0]} is not a valid value")
    return tuple((name, data[name].decode(errors="replace")) for name in names)
