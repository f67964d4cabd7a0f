"""One HTTP call to a server outside Kubernetes, which a tenant may have chosen, within a time and a size."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ssl import SSLCertVerificationError
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ..model.errors import Unreachable
from .trust import tls_context

_SECONDS = 4
_MAX_BYTES = 2 << 20


class Trust(NamedTuple):
    ca_file: str = ""
    insecure: bool = False


def call_json(trust: Trust, method: str, url: str, headers: dict[str, str], body: Any = None) -> tuple[int, Any]:
    """Follows no redirect, which could carry the credential to another host, and unpacks nothing.

    An answer that is too long, like one that is not JSON, has only its status.
    """
    try:
        parts = urlsplit(url)
        with closing(_connection(trust, parts.scheme, parts.netloc)) as connection:
            connection.connect()
            with _deadline(connection.sock):
                path = parts._replace(scheme="", netloc="").geturl()
                sent = None if body is None else json.dumps(body)
                connection.request(method, path, sent, headers | {"Content-Type": "application/json"})
                with connection.getresponse() as response:
                    status, data = response.status, response.read(_MAX_BYTES)
    except SSLCertVerificationError:
        raise Unreachable("its certificate could not be verified") from None
    except (HTTPException, OSError, ValueError):
        raise Unreachable("it did not answer") from None
    try:
        return status, json.loads(data)
    except (ValueError, RecursionError):
        return status, None


def _connection(trust: Trust, scheme: str, host: str) -> HTTPConnection:
    if scheme not in ("http", "https") or not host:
        raise Unreachable("its address is not http(s)://HOST")
    if scheme == "http":
        return HTTPConnection(host, timeout=_SECONDS)
    try:
        context = tls_context(trust.ca_file, insecure=trust.insecure)
    except OSError:
        raise Unreachable(f"the CA file {trust.ca_file} cannot be used") from None
    return HTTPSConnection(host, timeout=_SECONDS, context=context)


@contextmanager
def _deadline(connected: socket.socket) -> Iterator[None]:
    """A socket's timeout starts again with each byte, so it does not end an answer that trickles."""
    passed = threading.Event()

    def cut() -> None:
        passed.set()
        with suppress(OSError):
            duplicate.shutdown(socket.SHUT_RDWR)

    with socket.fromfd(connected.fileno(), connected.family, connected.type) as duplicate:
        timer = threading.Timer(_SECONDS, cut)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
    if passed.is_set():
        raise TimeoutError
