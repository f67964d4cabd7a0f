"""The Kubernetes API as raw JSON. The generated models would triple our start-up time."""

import json
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.client import responses
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from .. import __version__
from ..model.errors import ConfigError, Failure, Forbidden, GiveUp, Reread, Retry, TooLarge
from ..psmdb.kinds import CLUSTER, CONFIG_MAP, RESTORE, SECRET, Kind
from ..psmdb.objects import FLUX_MANAGER, RECONCILER, Obj, is_name, items, mapping, text
from .kubeconfig import load_configuration
from .trust import tls_context

JSON = "application/json"
_PAGE_SIZE = 250
_PAGE_BYTES = 8 << 20
_WATCH_SECONDS = 300
_AUTHORIZATION_MAX_AGE = 1
_GROUPS_MAX_AGE = 60
_REASONS = ("NotFound", "AlreadyExists", "Invalid", "BadRequest", "Expired", "Timeout", "InternalError")
_OUR_DENIAL = re.compile(
    rf"\S+ \S+ is forbidden: ValidatingAdmissionPolicy '({RECONCILER}-gate|\S+\.own-writes)'"
    rf" with binding '\1' denied request: (?P<text>{RECONCILER} .*)"
)
_TIMEOUT = urllib3.Timeout(connect=5, read=20)
# Every write is conditional, so any request may be repeated.
_RETRIES = urllib3.Retry(
    connect=1, read=1, other=0, status=3, status_forcelist=[429], allowed_methods=None, backoff_factor=0.2,
    raise_on_status=False, redirect=False,
)  # fmt: skip
# As Go encodes JSON: the server compares the bytes of a patch's "test" value.
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


class NotFound(GiveUp):
    pass


class NoAnswer(Retry):
    pass


class CutOff(NoAnswer):
    """A watch that was up has ended early."""


class Expired(Retry):
    """The version that a watch or a listing was to go on from is too old."""


def _metadata_only(suffix: str = "") -> str:
    return f"{JSON};as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1"


def _received(kind: Kind, obj: Obj) -> Obj:
    metadata = mapping(obj, "metadata")
    # Client-side apply copies a Secret's values into this annotation.
    mapping(metadata, "annotations").pop("kubectl.kubernetes.io/last-applied-configuration", None)
    if kind in (CLUSTER, RESTORE):
        for entry in metadata.get("managedFields") or ():
            _shorten_fields(entry)
    elif kind not in (SECRET, CONFIG_MAP):
        metadata.pop("managedFields", None)
    return obj


def _shorten_fields(entry: Obj) -> None:
    """Of these large lists, all that is read is which annotations Flux sets, and who wrote the backup tasks."""
    fields, kept = entry.pop("fieldsV1", {}), {}
    if entry.get("manager") == FLUX_MANAGER:
        kept["f:metadata"] = mapping(fields, "f:metadata")
    if "f:tasks" in mapping(fields, "f:spec", "f:backup"):
        kept["f:spec"] = {"f:backup": {"f:tasks": {}}}
    if kept:
        entry["fieldsV1"] = kept


class Kube:
    def __init__(self, load: Callable[[], Any], manager: str = RECONCILER) -> None:
        """`load` returns a kubernetes.client.Configuration, and is called again after a 401."""
        self._load = load
        self._user_agent = f"{manager}/{__version__}"
        self._served: dict[Kind, str] = {}
        self._groups: tuple[float, set[str]] = (0, set())
        self._crowded: set[tuple[Kind, str]] = set()
        self._login_lock, self._groups_lock = threading.Lock(), threading.Lock()
        self._connect()

    @classmethod
    def from_kubeconfig(cls, path: str | None = None, context: str | None = None, manager: str = RECONCILER) -> "Kube":
        return cls(lambda: load_configuration(path, context), manager)

    def _connect(self) -> None:
        from kubernetes.client.rest import RESTClientObject

        configuration = self._load()
        configuration.connection_pool_maxsize = 64
        pool = RESTClientObject(configuration).pool_manager
        if configuration.host.startswith("https:"):
            # The files are loaded once, since loading them into a context that is in use is not safe.
            pool.connection_pool_kw |= dict.fromkeys(("ca_certs", "cert_file", "key_file"))
            pool.connection_pool_kw["ssl_context"] = _tls_context(configuration)
        self.configuration, self._pool = configuration, pool
        self._authorization: tuple[float, dict[str, str]] = (0, {})

    def authorization(self) -> dict[str, str]:
        # Asking the library costs a third as much as the request, and may run a login plugin.
        with self._login_lock:
            if abs(time.time() - self._authorization[0]) >= _AUTHORIZATION_MAX_AGE:
                ways = self.configuration.auth_settings().values()
                self._authorization = time.time(), {way["key"]: way["value"] for way in ways if way["value"]}
            return self._authorization[1]

    def _open(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], **options: Any
    ) -> urllib3.BaseHTTPResponse:
        options = {"timeout": _TIMEOUT, "retries": _RETRIES, "body": body, **options}
        for may_reload in (True, False):
            sent = {"User-Agent": self._user_agent, **headers, **self.authorization()}
            try:
                response = self._pool.urlopen(method, self.configuration.host + path, headers=sent, **options)
            except urllib3.exceptions.HTTPError as error:
                cause = type(getattr(error, "reason", None) or error).__name__
                raise NoAnswer(f"the API server at {self.configuration.host} did not answer ({cause})") from None
            if response.status != 401 or not may_reload:
                break
            response.drain_conn()
            self._connect()
        if response.status >= 300:
            raise _error(response, method, path)
        return response

    def request(self, method: str, path: str, body: Any = None, *, content_type: str = JSON) -> Obj:
        encoded = None
        if body is not None:
            encoded = json.dumps(body, ensure_ascii=False, separators=(",", ":")).translate(_GO_ESCAPES).encode()
        response = self._open(method, path, encoded, {"Accept": JSON, "Content-Type": content_type})
        return _parsed(response.data, method, path)

    def _page(self, path: str, query: Obj, accept: str) -> Obj:
        """Sets the limit in `query` so that pages of large objects take little memory."""
        while True:
            response = self._open("GET", f"{path}?{urlencode(query)}", None, {"Accept": accept}, preload_content=False)
            try:
                data = response.read(_PAGE_BYTES if query["limit"] > 1 else None)
            except urllib3.exceptions.HTTPError:
                raise NoAnswer(f"the answer to GET {path} was cut off") from None
            if len(data) < _PAGE_BYTES or query["limit"] == 1:
                if len(data) < _PAGE_BYTES // 16:
                    query["limit"] = min(query["limit"] * 4, _PAGE_SIZE)
                return _parsed(data, "GET", path)
            response.close()
            query["limit"] = max(query["limit"] // 8, 1)

    def path(self, kind: Kind, namespace: str | None, name: str = "", version: str = "") -> str:
        version = version or self._served.get(kind, kind.versions[0])
        parts = ["apis", kind.group, version] if kind.group else ["api", version]
        parts += ["namespaces", namespace] if namespace else []
        return "/" + "/".join(quote(part, safe="") for part in (*parts, kind.plural, name) if part)

    def serves(self, group: str) -> bool:
        """One request a minute, which needs no right, saves a listing of each kind that is not installed."""
        with self._groups_lock:
            if abs(time.time() - self._groups[0]) >= _GROUPS_MAX_AGE:
                self._groups = time.time(), {text(api, "name") for api in items(self.request("GET", "/apis"), "groups")}
            return group in self._groups[1]

    def forget_groups(self) -> None:
        with self._groups_lock:
            self._groups = 0, set()

    def get(self, kind: Kind, namespace: str | None, name: str) -> Obj | None:
        if not is_name(name):
            return None
        try:
            return _received(kind, self.request("GET", self.path(kind, namespace, name)))
        except NotFound:
            return None
        except Forbidden as error:
            error.kind = kind
            raise

    def pages(self, kind: Kind, namespace: str | None, *, metadata_only: bool = False, **query: Any) -> Iterator[Obj]:
        """Yields no page at all for a kind that is not installed."""
        accept = _metadata_only("List") if metadata_only else JSON
        query = {"limit": _PAGE_SIZE, **query}
        for version in kind.versions:
            path = self.path(kind, namespace, version=version)
            try:
                page = self._page(path, query, accept)
            except NotFound:
                continue
            except Forbidden as error:
                error.kind = kind
                raise
            self._served[kind] = version
            while True:
                page["items"] = [_received(kind, item) for item in page.get("items") or ()]
                yield page
                if not (token := text(page, "metadata", "continue")):
                    return
                query["continue"] = token
                page = self._page(path, query, accept)

    def each(self, kind: Kind, namespace: str | None, **options: Any) -> Iterator[Obj]:
        for page in self.pages(kind, namespace, **options):
            # Taken out, so that they are freed before the next page is read.
            yield from page.pop("items")

    def all_if_few(self, kind: Kind, namespace: str, few: int, **query: Any) -> list[Obj] | None:
        """One listing in place of a request for each. Where there are more, or it is refused, it is not tried again."""
        if (kind, namespace) not in self._crowded:
            with suppress(Forbidden):
                page = next(self.pages(kind, namespace, limit=few, **query), None)
                if not text(page, "metadata", "continue"):
                    return items(page, "items")
            self._crowded.add((kind, namespace))
        return None

    def watch(
        self, kind: Kind, namespace: str | None, version: str, *, metadata_only: bool, **query: Any
    ) -> Iterator[tuple[str, Obj]]:
        """Yields (change, object) until the server ends the watch."""
        query |= {"watch": 1, "allowWatchBookmarks": 1, "resourceVersion": version, "timeoutSeconds": _WATCH_SECONDS}
        path = f"{self.path(kind, namespace)}?{urlencode(query)}"
        headers = {"Accept": _metadata_only() if metadata_only else JSON}
        timeout = urllib3.Timeout(connect=5, read=_WATCH_SECONDS + 30)
        response = self._open("GET", path, None, headers, preload_content=False, timeout=timeout)
        try:
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise _failure(event["object"].get("code", 500))(f"the watch of {kind.plural} ended")
                yield event["type"], _received(kind, event["object"])
        except (urllib3.exceptions.HTTPError, ValueError):
            raise CutOff(f"the watch of {kind.plural} was cut off") from None
        finally:
            response.close()

    def create(self, kind: Kind, namespace: str | None, obj: Obj, *, dry_run: bool = False) -> Obj:
        path = self.path(kind, namespace) + ("?dryRun=All" if dry_run else "")
        return _received(kind, self.request("POST", path, {"apiVersion": kind.api_version, "kind": kind.name, **obj}))

    def patch(self, kind: Kind, namespace: str | None, name: str, patch: Obj | list[Obj], subresource: str = "") -> Obj:
        """A mapping is a merge patch, a list a JSON Patch."""
        style = "json-patch" if isinstance(patch, list) else "merge-patch"
        path = self.path(kind, namespace, name) + (f"/{subresource}" if subresource else "")
        return _received(kind, self.request("PATCH", path, patch, content_type=f"application/{style}+json"))

    def write(self, kind: Kind, namespace: str, name: str, base: Obj | None, body: Obj) -> None:
        """Creates the object, or merges into the exact version that was read."""
        if base is None:
            self.create(kind, namespace, {**body, "metadata": {**body["metadata"], "name": name}})
        else:
            condition = {"resourceVersion": base["metadata"]["resourceVersion"]}
            self.patch(kind, namespace, name, {**body, "metadata": body["metadata"] | condition})

    def delete(self, kind: Kind, namespace: str | None, name: str, version: str = "") -> None:
        condition = {"preconditions": {"resourceVersion": version}} if version else None
        try:
            self.request("DELETE", self.path(kind, namespace, name), condition)
        except NotFound as error:
            raise Reread(str(error)) if version else error from None


def _parsed(data: bytes, method: str, path: str) -> Obj:
    try:
        return mapping(json.loads(data))
    except ValueError:
        raise Retry(f"the answer to {method} {path.partition('?')[0]} is not JSON") from None


def _tls_context(configuration: Any) -> ssl.SSLContext:
    try:
        context = tls_context(configuration.ssl_ca_cert, insecure=not configuration.verify_ssl)
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
    except OSError:
        raise ConfigError(f"the CA or the client certificate for {configuration.host} cannot be used") from None
    return context


def _error(response: urllib3.BaseHTTPResponse, method: str, path: str) -> Failure:
    try:
        status = json.loads(response.data)
    except (ValueError, urllib3.exceptions.HTTPError):
        status = {}
    # An admission webhook writes both the reason and the message, and may quote the object in either.
    typed = text(status, "reason") if text(status, "reason") in _REASONS else responses.get(response.status, "")
    reason = f"{method} {path.partition('?')[0]}: {response.status} {typed}"
    if refusal := _OUR_DENIAL.fullmatch(text(status, "message")):
        reason = refusal["text"]
    causes = {text(cause, "reason") for cause in items(status, "details", "causes")}
    if response.status == 413 or "FieldValueTooLong" in causes:
        return TooLarge(reason)
    failed_test = response.status == 422 and not mapping(status, "details")
    gone = response.status == 404 and method == "PATCH"
    return (Reread if failed_test or gone else _failure(response.status))(reason)


def _failure(status: int) -> type[Failure]:
    known: dict[int, type[Failure]] = {403: Forbidden, 404: NotFound, 409: Reread, 410: Expired}
    return known.get(status) or (Retry if status in (401, 408, 429) or status >= 500 else GiveUp)
