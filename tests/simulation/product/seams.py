"""Replaces what the product takes from outside: clock, chance, threads and client libraries. Nothing else."""

import datetime
import logging
import os
import secrets
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from random import Random
from types import SimpleNamespace
from unittest import mock

import pymongo

from tests.simulation.product import buckets, kubernetes, servers
from tests.simulation.product.lookup import find, modules
from tests.simulation.world.certificates import private_key

KUBECONFIG, CONTEXT = "/simulated/kubeconfig", "simulated"
_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "COLUMNS": "100",
    "PSMDB_RECONCILER_PMM_ADMIN_PASSWORD": servers.PMM_ADMIN_PASSWORD,
}


class _InTurn(Executor):
    """Threads would make a run depend on the scheduler."""

    def __init__(self, *_, **__):
        pass

    def submit(self, function, /, *arguments, **keywords):
        future = Future()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future


class _AnyDatetime(type):
    def __instancecheck__(cls, value):
        return isinstance(value, datetime.datetime)


def _datetime_on(clock):
    class VirtualDatetime(datetime.datetime, metaclass=_AnyDatetime):
        fromisoformat = datetime.datetime.fromisoformat
        fromtimestamp = datetime.datetime.fromtimestamp

        @staticmethod
        def now(zone):
            return clock.now.astimezone(zone)

    return VirtualDatetime


def _secrets_from(random):
    return SimpleNamespace(
        choice=random.choice, token_bytes=random.randbytes, token_hex=lambda size: random.randbytes(size).hex()
    )


class _Log(logging.Handler):
    def __init__(self, simulation):
        super().__init__()
        self._simulation, self._formatter = simulation, find("JsonFormatter")()

    def emit(self, record):
        self._simulation.said("a log", self._formatter.format(record))


def _replacements(simulation):
    """By the identity of what a module of the product has imported."""
    clock = simulation.world.clock
    configuration = SimpleNamespace(host="http://simulated", auth_settings=dict)

    def seconds():
        return float(clock.seconds)

    return {
        id(time): SimpleNamespace(time=seconds, monotonic=seconds, sleep=simulation.sleep),
        id(datetime.datetime): _datetime_on(clock),
        id(secrets): _secrets_from(Random(1)),
        id(ThreadPoolExecutor): _InTurn,
        id(pymongo.MongoClient): partial(servers.MongoClient, simulation),
        id(find("load_configuration")): lambda *_: configuration,
        id(find("port_forward")): lambda kube, namespace, pod, port: nullcontext(f"{pod}.tunnel.{namespace}:{port}"),
        id(find("open_store")): partial(buckets.open_store, simulation),
        id(find("call_json")): partial(servers.call_pmm, simulation),
    }


def _libraries(simulation):
    mint, pool = simulation.world.mint, SimpleNamespace(pool_manager=kubernetes.Pool(simulation))
    aws = SimpleNamespace(client=lambda *_, **__: servers.SecretsManager(simulation))
    return {
        "kubernetes.client.rest.RESTClientObject": lambda configuration: pool,
        "kubernetes.stream.ws_client.create_websocket": lambda _, url, headers: kubernetes.Exec(simulation, url),
        "kubernetes.config.kube_config.list_kube_config_contexts": lambda _: ([], {"name": CONTEXT, "context": {}}),
        "boto3.Session": lambda: aws,
        "cryptography.hazmat.primitives.asymmetric.rsa.generate_private_key": lambda *_, **__: mint.key(),
        "cryptography.hazmat.primitives.serialization.load_pem_private_key": lambda pem, *_, **__: private_key(pem),
        "cryptography.x509.random_serial_number": mint.serial,
        "logging.basicConfig": lambda **_: None,
    }


def forget_caches():
    """Some hold a client or settings, which belong to one run."""
    for module in modules():
        for value in vars(module).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()


def _count_actions(simulation):
    """Only for the figures of what a run has reached. No invariant looks at an action."""
    executor = find("Executor", "executor")
    apply = executor.apply

    def counting(self, snapshot, action, *arguments, **keywords):
        result = apply(self, snapshot, action, *arguments, **keywords)
        simulation.reached[f"action {type(action).__name__}"] += 1
        return result

    return mock.patch.object(executor, "apply", counting)


@contextmanager
def joined(simulation):
    replacements, logger = _replacements(simulation), logging.getLogger("psmdb_reconciler")
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PSMDB_RECONCILER_")}
    with ExitStack() as stack:
        for module in modules():
            for name, value in list(vars(module).items()):
                if id(value) in replacements:
                    stack.callback(setattr, module, name, value)
                    setattr(module, name, replacements[id(value)])
        for target, replacement in _libraries(simulation).items():
            stack.enter_context(mock.patch(target, replacement))
        stack.enter_context(mock.patch.dict(os.environ, environment | _ENVIRONMENT, clear=True))
        stack.enter_context(_count_actions(simulation))
        stack.enter_context(mock.patch.multiple(logger, handlers=[_Log(simulation)], propagate=False))
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.DEBUG)
        forget_caches()
        stack.callback(forget_caches)
        yield
