"""The model's API server, as the product's HTTP pool and its exec connections see it."""

import json
import re
from functools import lru_cache
from urllib.parse import parse_qs, unquote, urlsplit

from websocket import ABNF, WebSocketBadStatusException

from tests.simulation.world.api import CLUSTERS, KINDS, Refused, Write, labels_of
from tests.simulation.world.kubelet import run_pods, stop_container

_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")
_GROUPS = sorted({version.rpartition("/")[0] for version, _ in KINDS.values()} - {""})
_VERBS = {"POST": "create", "PUT": "replace", "PATCH": "patch", "DELETE": "delete"}
_STALE_SECONDS = 10


class Response:
    reason = ""

    def __init__(self, status, body):
        self.status, self.data = status, body if isinstance(body, bytes) else json.dumps(body).encode()

    def read(self, limit=None):
        return self.data

    def close(self):
        pass


@lru_cache(1024)
def _parsed(url):
    parts = urlsplit(url)
    match = _PATH.fullmatch(parts.path)
    target = match and [unquote(part or "") for part in match.groups()]
    return parts.path, target, {key: values[0] for key, values in parse_qs(parts.query).items()}


def _selects(selector, obj):
    labels = labels_of(obj)
    return all(_holds(labels, *term.partition("=")) for term in selector.split(",") if term)


def _holds(labels, key, equals, value):
    if equals:
        return (labels.get(key.rstrip("!")) == value) != key.endswith("!")
    return (key.lstrip("!") in labels) != key.startswith("!")


class Pool:
    def __init__(self, simulation):
        self._simulation, self._api = simulation, simulation.world.api
        self._encodings = {}

    def urlopen(self, method, url, body=None, headers=None, **_):
        process, (path, target, query) = self._simulation.caller(), _parsed(url)
        try:
            if target is None:
                return Response(200, _discovery(path))
            namespace, plural, name, subresource = target
            if plural not in KINDS:
                raise Refused(404, "NotFound")
            access = "read" if method == "GET" else "write"
            if self._simulation.interference.forbids(process, namespace, plural, access):
                raise Refused(403, "Forbidden")
            if method != "GET":
                sent = json.loads(body or "null")
                name = name or sent["metadata"].get("name", "")
                manager = query.get("fieldManager") or headers["User-Agent"].partition("/")[0]
                write = Write(_VERBS[method], plural, namespace, name, sent, manager, subresource)
                return Response(200, self._write(process, write, dry_run="dryRun" in query))
            if name:
                return Response(200, self._encoded(self._get(process, plural, namespace, name)))
            return Response(200, self._list(plural, namespace, query, "PartialObjectMetadata" in headers["Accept"]))
        except Refused as refusal:
            return Response(refusal.code, refusal.status)

    def _get(self, process, plural, namespace, name):
        """A watch lags a little. Only a process's first read of an object could come from one."""
        key, found = (plural, namespace, name), self._api.get(plural, namespace, name)
        if self._simulation.interference.stale_reads and key not in process.has_read and key in self._api.earlier:
            earlier, written_at = self._api.earlier[key]
            if not process.arguments and self._simulation.world.clock.since(written_at) <= _STALE_SECONDS:
                found, process.disturbed = earlier, True
        process.has_read.add(key)
        if found is None:
            raise Refused(404, "NotFound")
        return found

    def _list(self, plural, namespace, query, metadata_only):
        found = [obj for obj in self._api.list(plural, namespace) if _selects(query.get("labelSelector", ""), obj)]
        items = b",".join(self._encoded(obj, metadata_only) for obj in found)
        return b'{"metadata": {"resourceVersion": "%d"}, "items": [%s]}' % (self._api.version, items)

    def _encoded(self, obj, metadata_only=False):
        key = obj["metadata"]["resourceVersion"], metadata_only
        if key not in self._encodings:
            self._encodings[key] = json.dumps({"metadata": obj["metadata"]} if metadata_only else obj).encode()
        return self._encodings[key]

    def _write(self, process, write, dry_run):
        if dry_run:
            return self._api.write(write, dry_run=True)
        process.has_read.add((write.plural, write.namespace, write.name))
        record = write.plural in (CLUSTERS, "events")
        with self._simulation.writing(write.namespace, write.plural, write.name, record=record):
            return self._api.write(write)


def _discovery(path):
    if path == "/apis":
        return {"groups": [{"name": group} for group in _GROUPS]}
    served = [{"name": plural} for plural, (version, _) in KINDS.items() if path.endswith(f"/{version}")]
    if not served:
        raise Refused(404, "NotFound")
    return {"resources": served}


class Exec:
    """A websocket to a shell that can print its variables, or end the container."""

    def __init__(self, simulation, url):
        parts = urlsplit(url)
        namespace, _, pod, _ = _PATH.fullmatch(parts.path).groups()
        query, site = parse_qs(parts.query), simulation.world.sites[namespace]
        (container,), script = query["container"], query["command"][-1]
        if simulation.interference.forbids(simulation.caller(), namespace, "pods", "write"):
            raise WebSocketBadStatusException("Forbidden", 403)
        if pod not in site.members or container not in site.members[pod].sidecars:
            raise WebSocketBadStatusException("Bad Request", 400)
        member, output = site.members[pod], b""
        if script.startswith("kill"):
            with simulation.writing(namespace, "containers", container):
                stop_container(simulation.world, site, member, container)
            if simulation.world.kubelet_is_quick:
                run_pods(simulation.world, site)
        else:
            variables = member.sidecars[container].variables
            output = b"".join(variables.get(name, b"") + b"\0" for name in re.findall(r"\$(\w+)", script))
        self._frames = [b"\x01" + output, b'\x03{"status": "Success"}']

    def recv_data(self):
        return ABNF.OPCODE_BINARY, self._frames.pop(0)

    def settimeout(self, seconds):
        pass

    def close(self):
        pass
