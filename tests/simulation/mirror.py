"""The model's API server, with each write also sent to a real one, whose answer must be the same."""

import json
import uuid
from datetime import UTC, datetime
from urllib.parse import urlencode

import urllib3

from tests.simulation.world.api import CLAIMS, CLUSTERS, KINDS, ApiServer, Refused, annotations_of, dig, labels_of
from tests.simulation.world.patches import merged

_METHODS = {"create": "POST", "replace": "PUT", "patch": "PATCH", "apply": "PATCH", "delete": "DELETE"}
_MERGE = "application/merge-patch+json"


def _visible(plural, obj):
    """What the model must have as the real server has it. The server adds defaults to the built-in kinds' specs."""
    seen = {"annotations": annotations_of(obj), "data": obj.get("data") or {}}
    if plural == "secrets":
        owners = {key: _managers_of(obj, key) for key in seen["data"]}
        seen |= {"type": obj["type"], "labels": labels_of(obj), "managers": owners}
    elif plural == CLUSTERS:
        seen |= {"generation": obj["metadata"]["generation"], "state": dig(obj, "status", "state")}
    return seen


def _managers_of(secret, key):
    entries = secret["metadata"]["managedFields"]
    return sorted(entry["manager"] for entry in entries if dig(entry, "fieldsV1", "f:data", f"f:{key}") is not None)


def _times(obj):
    entries = dig(obj, "metadata", "managedFields") or ()
    return {(entry["manager"], entry["operation"]): entry.get("time") for entry in entries}


class MirroredApi(ApiServer):
    def __init__(self, kube, clock, random):
        super().__init__(clock, random)
        self._host, self._headers = kube.configuration.host, kube.authorization()
        self._http = urllib3.PoolManager(ca_certs=kube.configuration.ssl_ca_cert, retries=False)
        self._suffix = uuid.uuid4().hex[:6]
        self._real_values = {}
        """The real server's uid or resourceVersion, for each of the model's."""
        self._real_times, self._sent_at = {}, ""
        self.compared, self.refusals, self.differences = 0, 0, []

    def write(self, write, dry_run=False):
        if dry_run or write.plural.startswith("validating"):
            return super().write(write, dry_run)
        before, observers = self.get(write.plural, write.namespace, write.name), self.observers
        self._sent_at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        code, real = self._send(write)
        self.compared += 1
        # An observer may write in its turn, and must find this write compared.
        self.observers = [lambda *_: self._compare(write, before, real), *observers] if code < 300 else observers
        try:
            result = super().write(write)
        except Refused as refusal:
            self.refusals += 1
            self._expect(write, "the refusal", refusal.code, code)
            raise
        finally:
            self.observers = observers
        self._expect(write, f"success ({real.get('message')})", True, code < 300)
        if code < 300 and result is not None and result == before and write.verb != "delete":
            self._compare(write, before, real)
        return result

    def hand_over_fields(self, obj, prefix, heir):
        super().hand_over_fields(obj, prefix, heir)
        plural = "secrets" if obj["kind"] == "Secret" else CLUSTERS
        path = self._path(plural, obj["metadata"]["namespace"], obj["metadata"]["name"])
        entries = self._request("GET", path)[1]["metadata"]["managedFields"]
        taken = [entry for entry in entries if entry["manager"].startswith(prefix) or entry["manager"] == heir]
        if not any(entry["manager"] != heir for entry in taken):
            return
        fields = {}
        for entry in taken:
            fields = merged(fields, entry["fieldsV1"])
        own = next((entry for entry in taken if entry["manager"] == heir), taken[0])
        combined = own | {"manager": heir, "operation": "Apply", "fieldsV1": fields}
        self._set_entries(path, obj, [entry for entry in entries if entry not in taken] + [combined])

    def _expect(self, write, what, model, real):
        if model != real:
            self.differences.append(
                f"{write.verb} {write.plural} {write.name} by {write.manager}: {what}: {model} != {real}"
            )

    def _compare(self, write, before, real):
        model = self.get(write.plural, write.namespace, write.name)
        if model is None:
            return
        for field in ("uid", "resourceVersion"):
            self._real_values[model["metadata"][field]] = real["metadata"][field]
        seen = _visible(write.plural, real)
        for part, value in _visible(write.plural, model).items():
            self._expect(write, part, value, seen[part])
        if write.plural == "secrets":
            self._compare_times(write, before, model, real)

    def _compare_times(self, write, before, model, real):
        """Each manager's time moves on both servers or on neither, as far as whole seconds can show."""
        earlier, real_earlier = _times(before), self._real_times.get(real["metadata"]["uid"], {})
        self._real_times[real["metadata"]["uid"]] = real_times = _times(real)
        for manager, time in _times(model).items():
            if manager not in earlier or manager not in real_earlier or manager not in real_times:
                continue
            if real_times[manager] != real_earlier[manager]:
                self._expect(write, f"the moved time of {manager}", time, self._clock.stamp)
            elif (real_times[manager] or "") < self._sent_at:
                self._expect(write, f"the unmoved time of {manager}", time, earlier[manager])

    def _set_entries(self, path, model, entries):
        real = self._request("PATCH", path, {"metadata": {"managedFields": entries}}, _MERGE)[1]
        self._real_values[model["metadata"]["resourceVersion"]] = real["metadata"]["resourceVersion"]

    def _path(self, plural, namespace, name=""):
        version = KINDS[plural][0] if plural in KINDS else "v1"
        scope = f"/namespaces/{namespace}-{self._suffix}" if namespace else ""
        return f"/{'api' if version == 'v1' else 'apis'}/{version}{scope}/{plural}/{name}".rstrip("/")

    def _send(self, write):
        name = f"{write.name}-{self._suffix}" if write.plural == "namespaces" else write.name
        path = self._path(write.plural, write.namespace, "" if write.verb == "create" else name)
        query = {"fieldManager": write.manager} | ({"force": "true"} if write.verb == "apply" else {})
        patch = "application/json-patch+json" if isinstance(write.body, list) else _MERGE
        type_ = {"patch": patch, "apply": "application/apply-patch+yaml"}.get(write.verb, "application/json")
        url = f"{path}/{write.subresource}".rstrip("/") + f"?{urlencode(query)}"
        answer = self._request(_METHODS[write.verb], url, self._body(write, name, path), type_)
        if (write.plural, write.verb) == ("namespaces", "create"):
            self._request("POST", self._path("serviceaccounts", write.name), {"metadata": {"name": "default"}})
        elif (write.plural, write.verb) == (CLAIMS, "delete"):
            # No controller runs that would remove it.
            self._request("PATCH", path, {"metadata": {"finalizers": None}}, _MERGE)
        return answer

    def _body(self, write, name, path):
        body, real = write.body, self._real_values
        if isinstance(body, list):
            return [
                step | {"value": real.get(step["value"])} if step["path"] == "/metadata/uid" else step for step in body
            ]
        if body is None:
            return None
        part = "preconditions" if write.verb == "delete" else "metadata"
        conditions = {field: real[value] for field in ("uid", "resourceVersion") if (value := dig(body, part, field))}
        body = body | {part: body.get(part, {}) | conditions}
        if write.verb in ("delete", "patch"):
            return body
        if write.verb == "replace":
            # As kubectl does, since a custom resource takes no replacement without it.
            version = dig(self._request("GET", path)[1], "metadata", "resourceVersion")
            body = merged(body, {"metadata": {"resourceVersion": version}})
        if write.plural == "events":
            body = merged(body, {"involvedObject": {"namespace": f"{write.namespace}-{self._suffix}"}})
        api_version, kind = KINDS[write.plural]
        return merged({}, merged(body, {"apiVersion": api_version, "kind": kind, "metadata": {"name": name or None}}))

    def _request(self, method, path, body=None, type_="application/json"):
        headers = self._headers | {"Content-Type": type_}
        encoded = None if body is None else json.dumps(body, separators=(",", ":"))
        response = self._http.request(method, self._host + path, body=encoded, headers=headers)
        return response.status, response.json()
