"""One namespace's trouble must not become another's."""

import itertools
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from werkzeug.test import Client

from psmdb_reconciler.clients import mongodb, outside
from psmdb_reconciler.engine import prober
from psmdb_reconciler.entrypoints import aws_lambda
from psmdb_reconciler.entrypoints.embedded import Embedded
from psmdb_reconciler.entrypoints.web import App
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.hints import WATCHED_KINDS
from psmdb_reconciler.sandbox.tenant import VOLUME
from psmdb_reconciler.watch import work_queue
from tests.support.http import server_tls, serving
from tests.support.lambdas import SERVERLESS, LambdaStandIn, cold_start
from tests.support.mongodb import attach
from tests.support.pmm import PmmStandIn
from tests.support.programs import shut_down
from tests.support.samples import PMM2, tls_data, users
from tests.support.services import call, metric
from tests.support.waiting import eventually


def monitored(world, operator, name, host):
    world.put_secret(name, users() | {"PMM_SERVER_API_KEY": b"admin-key"})
    spec = PMM2 | {"secrets": {"users": name}, "pmm": PMM2["pmm"] | {"serverHost": host}}
    operator.reconcile(world.create_cluster(spec, name=name))


def test_pmm_servers_that_never_answer_hold_up_neither_passes_nor_probes_of_another_namespace(
    new_world, operator, tmp_path, monkeypatch, request
):
    slow, other, release, asked = new_world(), new_world(), threading.Event(), []
    monkeypatch.setattr(outside, "_SECONDS", 600)
    (tmp_path / "slow").mkdir()
    with (
        serving(lambda *_: asked.append(1) or release.wait(600), server_tls(tmp_path / "slow")) as port,
        PmmStandIn(2, tmp_path) as good,
    ):
        for number in range(22):
            monitored(slow, operator, f"c{number}", f"localhost:{port}")
        service = Embedded(
            slow.reconciler(namespaces=(slow.name, other.name), probes=("pmm",), pmm_insecure_tls=True), 0
        )
        request.addfinalizer(service.stop)
        request.addfinalizer(release.set)
        service.start()
        eventually(lambda: len(asked) >= 4)
        monitored(other, operator, "mdb", good.host)
        assert eventually(lambda: other.status("pmm-enable") and good.requests)
        slow.create_cluster({"secrets": {"users": "unmonitored"}})
        assert eventually(lambda: slow.status("tls"))
        assert len(asked) == 4

        health = Client(App(stalled=service.stalled))
        assert health.get("/healthz").status_code == 200
        monkeypatch.setattr(work_queue, "_STALLED_AFTER_SECONDS", 0.5)
        assert eventually(lambda: health.get("/healthz").status_code == 503)


def test_a_namespace_that_refuses_us_leaves_the_process_ready_unless_all_do(new_world, proxy, start):
    lost, kept = new_world(), new_world()
    proxy.forbid(f"/{lost.name}/")
    run = start("run", "--kubeconfig", proxy.kubeconfig, "-n", f"{lost.name},{kept.name}")
    assert eventually(lambda: metric(run, "namespace_unreadable", cr_namespace=lost.name) == [1])
    proxy.await_watches(len(WATCHED_KINDS))
    proxy.forbid()
    proxy.cut_watches()
    assert eventually(lambda: call(run, "GET", "/readyz").status == 503)


def test_nor_does_it_stop_the_sweep_lambda(new_world, proxy, aws, monkeypatch):
    lost, kept = new_world(), new_world()
    kept.create_cluster()
    sink = f"eventbridge://{LambdaStandIn(kept, aws, monkeypatch).bus}"
    cold_start(monkeypatch, kubeconfig=proxy.kubeconfig, namespace=f"{lost.name},{kept.name}", sink=sink)
    proxy.forbid(f"/{lost.name}/")
    assert aws_lambda.sweep({}, None) == {"sweeps": 1}
    proxy.forbid()
    with pytest.raises(Forbidden):
        aws_lambda.sweep({}, None)


@contextmanager
def stalled_uploads(service, path):
    with ExitStack() as stack:
        for _ in range(100):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", int(service.url.rpartition(":")[2]))))
            stalled.sendall(f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n{{".encode())
        yield


def test_uploads_that_stall_do_not_block_the_webhook_receiver(start):
    receiver = start("serve", "webhooks", "--sink=http://127.0.0.1:1", env={"PSMDB_RECONCILER_DOPPLER_SECRET": "s"})
    with stalled_uploads(receiver, "/hooks/doppler"):
        assert call(receiver, "POST", "/hooks/doppler", body=b"{}").status == 401
        assert call(receiver, "POST", "/hooks/doppler", body=b" " * (2**20 + 1)).status == 413
    shut_down(receiver)
    assert receiver.child.returncode == 0


def test_nor_the_health_check_of_a_function(world, start):
    function = start("serve", "tls", "--kubeconfig", world.plane.kubeconfig, "-n", world.name)
    with stalled_uploads(function, "/"):
        assert call(function, "GET", "/healthz").status == 200


def test_the_stacks_metric_filters_match_what_is_logged():
    resources, source = SERVERLESS["resources"]["Resources"].values(), Path(aws_lambda.__file__).read_text()
    patterns = [
        resource["Properties"]["FilterPattern"] for resource in resources if resource["Type"].endswith("MetricFilter")
    ]
    assert len(patterns) == 2
    for pattern in patterns:
        assert re.search(rf"logs\.(warning|error)\({re.escape(pattern)}", source)


def test_a_namespace_whose_reads_fail_stops_neither_the_sweeps_nor_readiness(new_world, proxy, start):
    lost, kept = new_world(), new_world()
    for world in (lost, kept):
        world.create_cluster()
    proxy.intercept = lambda method, path: (500, {}) if f"/{lost.name}/secrets" in path else None
    run = start("run", "--kubeconfig", proxy.kubeconfig, "-n", f"{lost.name},{kept.name}", "--sweep-seconds=0.3")
    seen = set()
    assert eventually(lambda: seen.update(metric(run, "last_sweep_timestamp_seconds")) or len(seen) > 8)
    assert metric(run, "namespace_unreadable", cr_namespace=lost.name) == [1]


def test_a_namespace_that_may_be_listed_but_not_watched_does_not_start_sweep_after_sweep(world, proxy, start):
    refused, other = [], f"/namespaces/{world.name}/secrets?"
    proxy.intercept = lambda method, path: (
        refused.append(1) or (403, {}) if other in path and "watch=1" in path else None
    )
    run = start("run", "--kubeconfig", proxy.kubeconfig, "-n", f"{world.name},default", "--sweep-seconds=0.2")
    eventually(lambda: refused)
    seen = set()
    eventually(lambda: seen.update(metric(run, "last_sweep_timestamp_seconds")) or len(seen) > 8)
    assert refused == [1]


def test_a_flood_of_status_changes_starves_neither_another_namespace_nor_the_sweep(new_world, start):
    loud, quiet, done = new_world(), new_world(), threading.Event()
    names = [loud.create_cluster(name=f"c{number}").name for number in range(40)]
    scope = ("-n", f"{loud.name},{quiet.name}", "--sweep-seconds=0.5")
    run = start("run", "--kubeconfig", loud.plane.kubeconfig, *scope)

    def flood():
        for count, name in enumerate(itertools.cycle(names)):
            loud.set_state("initializing", name, f"change {count}")
            if done.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        flooding = pool.submit(flood)
        try:
            eventually(lambda: loud.status("tls", names[-1]))
            swept = metric(run, "last_sweep_timestamp_seconds")
            quiet.create_cluster()
            assert eventually(lambda: quiet.status("tls") and metric(run, "last_sweep_timestamp_seconds") > swept)
        finally:
            done.set()
    flooding.result()


def test_a_pass_gives_up_on_a_database_that_never_answers(world, monkeypatch):
    monkeypatch.setattr(mongodb, "_TIMEOUT_MS", 300)
    monkeypatch.setattr(prober, "_SLOW_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0), backlog=200) as silent:
        host = {"host": f"127.0.0.1:{silent.getsockname()[1]}"}
        shards = [
            {"name": f"rs{n}", "size": 1, "volumeSpec": VOLUME, "replsetOverrides": {f"mdb-rs{n}-0": host}}
            for n in range(8)
        ]
        attach(world, {"replsets": shards}, tls_data(), users(), users(), "ready").reconcile(probes=("login",))
    said = world.found()["LoginUnverified"]
    assert said.count("no member answered") == 3
    assert said.count("too slow") == 5
    assert world.status("internal-sync") == "Unknown"
