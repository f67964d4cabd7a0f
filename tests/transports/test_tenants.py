"""One namespace's trouble must not become another's."""

import socket
import threading
from contextlib import ExitStack

import pytest

from psmdb_reconciler.clients import outside
from psmdb_reconciler.entrypoints import aws_lambda
from psmdb_reconciler.entrypoints.embedded import Embedded
from psmdb_reconciler.entrypoints.web import base_app
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.watch import work_queue
from tests.support.http import server_tls, serving
from tests.support.lambdas import LambdaStandIn, cold_start
from tests.support.pmm import PmmStandIn
from tests.support.samples import PMM2, users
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

        health = base_app(None, stalled=service.stalled).test_client()
        assert health.get("/healthz").status_code == 200
        monkeypatch.setattr(work_queue, "_STALLED_AFTER_SECONDS", 0.5)
        assert eventually(lambda: health.get("/healthz").status_code == 503)


def test_a_namespace_that_refuses_us_leaves_the_process_ready_unless_all_do(new_world, proxy, start):
    lost, kept = new_world(), new_world()
    proxy.forbid(f"/{lost.name}/")
    run = start("run", "--kubeconfig", proxy.kubeconfig, "-n", f"{lost.name},{kept.name}")
    assert eventually(lambda: metric(run, "namespace_unreadable", cr_namespace=lost.name) == [1])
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


def test_uploads_that_stall_do_not_block_the_webhook_receiver(start):
    receiver = start("serve", "webhooks", "--sink=http://127.0.0.1:1", env={"PSMDB_RECONCILER_DOPPLER_SECRET": "s"})
    with ExitStack() as stack:
        for _ in range(100):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", int(receiver.url.rpartition(":")[2]))))
            stalled.sendall(b"POST /hooks/doppler HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n{")
        assert call(receiver, "POST", "/hooks/doppler", body=b"{}").status == 401
        assert call(receiver, "POST", "/hooks/doppler", body=b" " * (2**20 + 1)).status == 413
    receiver.stop(patience=60)
    assert receiver.child.returncode == 0
