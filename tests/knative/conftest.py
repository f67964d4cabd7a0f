"""The chart on Knative Eventing's own programs. Skipped unless `make test-knative` runs it."""

import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from psmdb_reconciler.psmdb.objects import name_of
from tests.support.chart import install_roles, start_pod
from tests.support.http import serving
from tests.support.knative import enclosure
from tests.support.knative.eventing import Eventing
from tests.support.waiting import eventually

RELEASE = "psmdb-reconciler"


@pytest.fixture(scope="session")
def eventing(request, tmp_path_factory):
    if reason := enclosure.why_not():
        pytest.skip(reason)
    with Eventing(request.getfixturevalue("plane"), tmp_path_factory.mktemp("knative")) as started:
        yield started


@pytest.fixture
def world(new_world):
    return new_world("users")


@pytest.fixture
def installed(eventing, world, start):
    """The chart's Services as local processes, its Broker, Triggers and source, and a Trigger that listens in."""
    manifests, heard = install_roles(world, transport="knative", probes=[]), []

    def of_kind(kind):
        return [obj for obj in manifests if obj["kind"] == kind and "knative.dev" in obj["apiVersion"]]

    def listen(handler, body):
        heard.append(f"{handler.headers}{body.decode()}")
        handler.reply(204)

    def is_heard(text):
        return any(text in event for event in heard)

    services = {name: start_pod(start, world, manifests, "Service", name) for name in map(name_of, of_kind("Service"))}
    (broker,), (source,) = of_kind("Broker"), of_kind("ApiServerSource")
    listener = {
        "metadata": {"name": "listener"},
        "spec": {"broker": RELEASE, "subscriber": {"ref": {"name": "listener"}}},
    }
    with ExitStack() as stack:
        urls = {name: service.url for name, service in services.items()}
        urls["listener"] = f"http://127.0.0.1:{stack.enter_context(serving(listen))}"
        eventing.set_up(world.name, broker, [*of_kind("Trigger"), listener], urls.get)
        eventually(lambda: eventing.send(world.name, RELEASE, "test.hello") and is_heard("test.hello"))

        def touch_and_listen():
            world.put_secret("mark", {"time": b"%d" % time.time_ns()})
            world.annotate({"woken-at": str(time.time_ns())}, "mark")
            return is_heard('"kind":"Secret"') and is_heard('"kind":"PerconaServerMongoDB"')

        def start_source():
            """It sends nothing for what happened before its watches, so this waits until they are seen to work."""
            world.create_cluster({"secrets": {"users": "mark"}}, {"mode": "disabled"}, "mark")
            stack.enter_context(eventing.adapter(world.name, source)).wait_until(touch_and_listen)

        yield SimpleNamespace(
            services={name.removeprefix(f"{RELEASE}-"): service for name, service in services.items()},
            start_source=start_source,
            is_heard=is_heard,
            ping=lambda: eventing.send(world.name, RELEASE, "dev.knative.sources.ping"),
        )
