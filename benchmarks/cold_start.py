"""From starting the interpreter to a new cluster's first state write being answered."""

import json
import time
from collections.abc import Callable, Iterator
from statistics import median

import urllib3

from benchmarks.rig import PRODUCT, Rig, Row, compared
from psmdb_reconciler.bus.events import to_structured
from psmdb_reconciler.model.hints import ObjectChanged
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.sandbox.processes import free_port, listens

_ROUNDS = 9
_DONE = "\nprint('done', flush=True)"
_CLIENT_SCRIPT = """
from kubernetes import client, config
config.load_kube_config()
client.CoreV1Api().read_namespaced_secret("mdb-users", "cold")"""
_LAMBDA_SCRIPT = """
import json, sys
from psmdb_reconciler.entrypoints import aws_lambda
handler = getattr(aws_lambda, sys.argv[1].replace("-", "_"))
handler({"source": "psmdb-reconciler", "detail": json.loads(sys.argv[2])}, None)"""


def measure(rig: Rig) -> Iterator[Row]:
    world = rig.namespace("cold")
    event = json.dumps(to_structured(ObjectChanged(CLUSTER.api_version, CLUSTER.name, world.name, "mdb")))

    def script(*arguments: str) -> Callable[[], None]:
        process = rig.python("-c", arguments[0] + _DONE, *arguments[1:])
        _spin(lambda: b"done\n" in process.log.read_bytes())
        return process.stop

    def served(function: str) -> Callable[[], None]:
        port = free_port()
        process = rig.python(*PRODUCT, "serve", function, f"--port={port}")
        _spin(lambda: listens(port))
        headers = {"Content-Type": "application/cloudevents+json"}
        urllib3.request("POST", f"http://127.0.0.1:{port}", body=event, headers=headers, timeout=30)
        return process.stop

    def milliseconds(begin: Callable[[str], Callable[[], None]], function: str = "") -> float:
        world.annotate({f"state.{name}": None for name in FUNCTION_NAMES})
        began = time.perf_counter()
        stop = begin(function)
        elapsed = time.perf_counter() - began
        stop()
        if function and world.status(function) != "Ready":
            raise RuntimeError(f"{function} did not handle the event: {world.state(function)}")
        return elapsed * 1000

    ways = {"Lambda handler": lambda function: script(_LAMBDA_SCRIPT, function, event), "`serve`": served}
    cases = [(way, function) for way in ways for function in FUNCTION_NAMES]
    rounds = [
        [milliseconds(lambda _: script(_CLIENT_SCRIPT)), *(milliseconds(ways[way], name) for way, name in cases)]
        for _ in range(_ROUNDS)
    ]
    reference, *results = map(median, zip(*rounds, strict=True))
    for (way, function), result in zip(cases, results, strict=True):
        yield compared(f"Cold start, {way} {function}", result, "`CoreV1Api` script", reference)


def _spin(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.003)
