"""Real servers as fixtures: the product's own commands, Vault and moto."""

import os
import sys
from contextlib import ExitStack

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from psmdb_reconciler.sandbox.processes import free_port, listens, running
from tests.support.programs import program


def call(service, method, path, **options):
    return urllib3.request(method, service.url + path, retries=False, timeout=60, **options)


def metric(service, name, **labels):
    """The values of the series that have these labels."""
    families = text_string_to_metric_families(call(service, "GET", "/metrics").data.decode())
    samples = (sample for family in families for sample in family.samples if sample.name == f"psmdb_reconciler_{name}")
    return [sample.value for sample in samples if labels.items() <= sample.labels.items()]


@pytest.fixture
def start(tmp_path):
    """Starts a long-running command of the product, and waits until it is ready."""
    with ExitStack() as stack:

        def start_command(*arguments, env=None, port=None):
            port = port or free_port()
            command = [sys.executable, "-m", "psmdb_reconciler", *map(str, arguments), f"--port={port}"]
            process = stack.enter_context(running(command, tmp_path / f"{port}.log", os.environ | (env or {})))
            process.url = f"http://127.0.0.1:{port}"
            process.wait_until(lambda: listens(port) and call(process, "GET", "/readyz").status == 200)
            return process

        yield start_command


@pytest.fixture(scope="session")
def _moto(tmp_path_factory):
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with running(command, tmp_path_factory.mktemp("moto") / "log") as process:
        process.wait_until(lambda: listens(port))
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def aws(_moto, monkeypatch):
    """A boto3 session on moto, which stands in for AWS."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", _moto)
    return boto3.Session()


@pytest.fixture(scope="session")
def _vault(tmp_path_factory):
    port = free_port()
    flags = ["-dev", "-dev-no-store-token", "-dev-root-token-id=root", f"-dev-listen-address=127.0.0.1:{port}"]
    with running([program("vault"), "server", *flags], tmp_path_factory.mktemp("vault") / "log") as process:
        process.url = f"http://127.0.0.1:{port}"
        process.wait_until(lambda: b"Root Token" in process.log.read_bytes())
        yield process


@pytest.fixture
def vault(_vault, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "root")
    return _vault
