"""Which PMM credential the operator picks from a Secret."""

import re

from .cluster import Cluster
from .objects import text
from .secret import Data, text_fault

TOKEN = "PMM_SERVER_TOKEN"
API_KEY = "PMM_SERVER_API_KEY"
USER = "PMM_SERVER_USER"
PASSWORD = "PMM_SERVER_PASSWORD"
PMM2_KEYS = (API_KEY, USER, PASSWORD)
PMM_KEYS = (TOKEN, *PMM2_KEYS)


def pmm_entries(data: Data) -> dict[str, bytes]:
    return {key: data[key] for key in PMM_KEYS if key in data}


def selected_keys(data: Data, *, pmm3_supported: bool) -> tuple[str, ...]:
    """The keys that the sidecar would log in with; none means no sidecar."""
    if pmm3_supported and data.get(TOKEN):
        return (TOKEN,)
    if API_KEY in data:
        return (API_KEY,)
    return (USER, PASSWORD) if USER in data and PASSWORD in data else ()


def credential_fault(key: str, value: bytes) -> str:
    if fault := text_fault(value):
        return fault
    if key not in (TOKEN, API_KEY):
        return ""
    if value[:1] in (b'"', b"'") and value[-1:] == value[:1]:
        return "is wrapped in quotes (use jq -r)"
    if value == b"null":
        return "is what jq prints for a missing field"
    return "holds a space or a non-ASCII character" if b" " in value or not value.isascii() else ""


def server_host(cluster: Cluster) -> str:
    """The PMM server as seen from outside the cluster's namespace, or "" where serverHost is no host[:port]."""
    match = re.fullmatch(r"([-\w.]+|\[[0-9a-fA-F:]+\])(:\d+)?", text(cluster.spec, "pmm", "serverHost"), re.ASCII)
    if match is None:
        return ""
    is_service = re.fullmatch(r"[-\w]+", match[1]) and match[1] != "localhost"
    return f"{match[1]}.{cluster.namespace}.svc{match[2] or ''}" if is_service else match[0]


def key_that_aborts_rotations(data: Data) -> str:
    """The first key of the selected PMM2 credential whose value is empty, or ""."""
    return next((key for key in selected_keys(data, pmm3_supported=False) if not data[key]), "")
