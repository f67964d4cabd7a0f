import json
import re

import pytest
from werkzeug.test import Client

from psmdb_reconciler.bus.events import to_binary, to_structured
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.entrypoints.web import App
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.model.hints import ObjectChanged, Sweep
from tests.support.programs import shut_down
from tests.support.samples import OWN_USERS, users
from tests.support.services import call

HEADERS = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "test", "content-type": "application/json"}
CHANGED = HEADERS | {"ce-type": "psmdb-reconciler.object.changed"}
STRUCTURED = {"content-type": "application/cloudevents+json; charset=utf-8"}


def test_the_server_takes_every_form_of_event_and_stops_cleanly(world, proxy, start):
    server = start("serve", "secret-wait", "--kubeconfig", proxy.kubeconfig, "-n", world.name)
    world.create_cluster(OWN_USERS)
    hint = ObjectChanged("v1", "Secret", world.name, "users")
    reference = json.dumps({"apiVersion": "v1", "kind": "Secret", "namespace": world.name, "name": "users"})
    for headers, body in (
        (to_binary(hint).headers, to_binary(hint).body),
        (STRUCTURED | {"ce-stray": "x"}, json.dumps(to_structured(hint))),
        (HEADERS | {"ce-type": "dev.knative.apiserver.ref.delete", "ce-namespace": world.name}, reference),
        ({"ce-type": "dev.knative.sources.ping", "ce-specversion": "1.0", "ce-id": "1", "ce-source": "ping"}, b""),
    ):
        world.annotate({"state.secret-wait": None})
        answer = call(server, "POST", "/", headers=headers, body=body)
        assert answer.status == 204
        assert answer.data == b""
        assert world.status("secret-wait") == "Waiting"
        assert world.status("tls") is None

    metrics = call(server, "GET", "/metrics").data.decode()
    assert f'psmdb_reconciler_finding{{code="SecretMissing",cr_name="mdb",cr_namespace="{world.name}"' in metrics
    for oversized in (b" " * (2**20 + 1), iter([b" " * 2**19] * 2 + [b" "])):
        assert call(server, "POST", "/", headers=CHANGED, body=oversized).status == 413
    proxy.intercept = lambda method, path: (500, {})
    assert call(server, "POST", "/", headers=CHANGED, body=reference).status == 503

    shut_down(server)
    assert server.child.returncode == 0
    assert "state changed" in [json.loads(line)["message"] for line in server.log.read_text().splitlines()]


@pytest.mark.parametrize(
    ("headers", "body", "cause"),
    [
        ({}, "{}", "no specversion, id, source, type"),
        (CHANGED | {"ce-specversion": "0.3"}, "{}", "specversion"),
        (CHANGED | {"ce-time": "canary"}, "{}", "time"),
        (CHANGED, "{canary", "not JSON"),
        (CHANGED, b"\xff\xfe\xfd", "not JSON"),
        (CHANGED, "[" * 100_000, "JSON|invalid"),
        (CHANGED, '["canary"]', "not a JSON object"),
        (CHANGED, '{"kind":"Secret","apiVersion":"v1","name":"a","namespace":"../canary"}', "namespace"),
        (CHANGED, '{"kind":"Secret","apiVersion":"v1","name":"a","namespace":"a","clusters":"canary"}', "clusters"),
        (HEADERS | {"ce-type": "canary"}, "{}", "unknown type"),
        (HEADERS | {"ce-type": "dev.knative.apiserver.resource.add"}, '{"data":"canary"}', "Reference"),
        (STRUCTURED, '[{"id":"canary"}]', "batches"),
        (STRUCTURED, '{"specversion":"1.0","id":7,"source":"s","type":"canary"}', "id"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_malformed_event_is_a_400_that_names_the_cause_and_quotes_nothing(headers, body, cause):
    handled = []
    answer = Client(App(on_event=lambda hint, _: handled.append(hint))).post("/", headers=headers, data=body)
    assert answer.status_code == 400
    assert handled == []
    assert re.search(cause, answer.text)
    assert "canary" not in answer.text


def test_an_event_for_a_namespace_that_is_not_served_causes_no_api_call(world, proxy):
    reconciler = world.reconciler(kubeconfig=proxy.kubeconfig)
    for hint in (ObjectChanged("v1", "Secret", "other", "users", ("mdb",)), Sweep("other")):
        handle(reconciler, hint)
    assert proxy.requests == []


def test_one_broken_cluster_does_not_stop_a_sweep(world, proxy):
    world.put_secret("users", users())
    for name in ("a", "b", "c"):
        world.create_cluster(OWN_USERS, name=name)
    proxy.intercept = lambda method, path: (500, {}) if path.endswith("/a") else None
    with pytest.raises(Failure):
        handle(world.reconciler(kubeconfig=proxy.kubeconfig), Sweep())
    assert [world.status("tls", name) for name in "abc"] == [None, "Ready", "Ready"]


def test_nor_does_one_that_crashes_outside_its_checks(world, monkeypatch):
    def finding(snapshot, findings):
        assert snapshot.cluster.name != "a"

    for name in "abc":
        world.create_cluster({"secrets": {"users": name}}, name=name)
        world.reconcile(name)
    monkeypatch.setattr("psmdb_reconciler.engine.results.operator_finding", finding)
    reconciler = world.reconciler()
    with pytest.raises(AssertionError):
        handle(reconciler, Sweep())
    assert {name: result.status for _, name, result in reconciler.results.rows()} == {
        "a": "Unknown",
        "b": "Waiting",
        "c": "Waiting",
    }


@pytest.mark.parametrize(("refusals", "status"), [({"a": 403}, 422), ({"a": 403, "b": 500}, 503)])
def test_an_event_is_asked_for_again_only_if_that_can_help(world, proxy, refusals, status):
    for name in "abc":
        world.create_cluster({"secrets": {"users": name}}, name=name)
    proxy.intercept = lambda method, path: (
        (refusals[path[-1]], {}) if path[-2:-1] == "/" and path[-1] in refusals else None
    )
    app = App(on_event=lambda hint, _: handle(world.reconciler(kubeconfig=proxy.kubeconfig), hint))
    event = to_binary(Sweep())
    assert Client(app).post("/", headers=event.headers, data=event.body).status_code == status
    assert world.status("tls", "c")


@pytest.mark.parametrize(
    "destination",
    [
        "http://psmdb-reconciler-restore-guard.no-tls.svc.cluster.local",
        "http://broker-filter.knative-eventing.svc.cluster.local/triggers/db/psmdb-reconciler-restore-guard/1",
    ],
)
def test_a_dead_letter_names_its_function_and_the_answer(start, destination):
    server, event = start("serve", "dead-letters"), to_binary(Sweep("db"))
    headers = event.headers | {"ce-knativeerrordest": destination, "ce-knativeerrorcode": "422"}
    assert call(server, "POST", "/", headers=headers, body=event.body).status == 204
    entries = map(json.loads, server.log.read_text().splitlines())
    (logged,) = (entry for entry in entries if entry["message"] == "undelivered")
    assert logged["function"] == "restore-guard"
    assert logged["status"] == "422"
