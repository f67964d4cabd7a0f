"""The installed functions, and the bus and timers that call them."""

import os
from types import SimpleNamespace
from unittest import mock

from tests.simulation.product.buckets import RECIPIENT
from tests.simulation.product.lookup import find
from tests.simulation.product.process import FUNCTIONS, LAMBDA, Process
from tests.simulation.product.seams import CONTEXT, KUBECONFIG
from tests.simulation.world.api import BACKUPS, CLUSTERS, PREFIX, RESTORES, annotations_of
from tests.simulation.world.clock import MINUTE
from tests.simulation.world.names import CLUSTER

NAMES = ("secret-wait", "internal-sync", "pmm-enable", "tls", "restore-guard")
NAMESPACE = "psmdb-reconciler"
RECHECK_SECONDS = 15 * MINUTE
STORE_PATHS = "aws-secretsmanager://psmdb/{namespace}/*"
GROUP_LABEL = "team"
_WATCHED = (CLUSTERS, "secrets", "statefulsets", BACKUPS, RESTORES, "certificates", "externalsecrets")
_POLL_SECONDS, _SWEEP_SECONDS = MINUTE, 10 * MINUTE
_LAMBDA_SECONDS = 3 * MINUTE


def _settings(shape):
    probes = {"login": shape.login_probe, "pmm": shape.login_probe, "store": True, "bucket": shape.bucket_probe}
    wanted = {
        "default_mode": shape.default_mode,
        "read_only": shape.read_only,
        "probes": tuple(probe for probe, is_on in probes.items() if is_on),
        "seal_to": (RECIPIENT,) if shape.seals else (),
        "allowed_store_paths": (STORE_PATHS,),
        "allowed_store_writes": (STORE_PATHS,),
        "rotation_namespace": NAMESPACE,
        "rotation_group_label": GROUP_LABEL if shape.rotation_groups else "",
        "restart_sidecars": shape.restarts_sidecars,
        "delete_recovery_secrets": True,
        "refresh_storage_credentials": shape.restarts_sidecars,
    }
    return find("Settings")(**{name: value for name, value in wanted.items() if name in find("Settings").model_fields})


def _without_states(cluster):
    notes = {key: value for key, value in annotations_of(cluster).items() if not key.startswith(PREFIX + "state.")}
    return cluster and (notes, cluster["spec"], cluster.get("status"))


class Functions:
    def __init__(self, simulation):
        self._simulation, self._clock = simulation, simulation.world.clock
        self.settings = _settings(simulation.shape)
        self.stopped = {simulation.shape.stopped_function} - {None}
        self._processes = {}
        self._due = {}
        self._swept_at = {}
        simulation.world.api.observers.append(self._hint)

    def _hint(self, write, before, after):
        only_states = write.plural == CLUSTERS and _without_states(before) == _without_states(after)
        if write.plural in _WATCHED and not (only_states and self._simulation.processes):
            self._due[write.namespace] = self._clock.seconds

    def _call_at(self, namespace, name, moment):
        self._due[namespace] = min(self._due.get(namespace, moment.timestamp()), moment.timestamp())

    def _groups(self):
        running = tuple(name for name in NAMES if name not in self.stopped)
        if self._simulation.shape.one_process:
            return [running] if running else []
        return [(name,) for name in running]

    def _reconciler(self, replica, names):
        if (replica, names) not in self._processes:
            kube = find("Kube").from_kubeconfig(KUBECONFIG, CONTEXT)
            reconciler = find("Reconciler")(kube, self.settings, find("load_functions")(*names))
            reconciler.call_at = self._call_at
            self._processes[replica, names] = reconciler
        return self._processes[replica, names]

    def _run(self, replica, names, work):
        process = Process(FUNCTIONS, may_write=not self.settings.read_only)
        with self._simulation.running(process):
            work(self._reconciler(replica, names))
        if process.killed:
            del self._processes[replica, names]
        return process

    def run_those_due(self):
        """A sweep over a cluster at rest finds nothing and takes time, so most of those are left out."""
        for namespace, tenant in self._simulation.tenants.items():
            unswept = self._clock.since(self._swept_at.get(namespace, 0))
            if unswept >= _SWEEP_SECONDS or self._due.get(namespace, float("inf")) <= self._clock.seconds:
                if poll := unswept >= _POLL_SECONDS:
                    self._swept_at[namespace] = self._clock.seconds
                self.look_at(tenant, poll=poll)

    def sweep_soon(self):
        """For a change that sends no event."""
        self._swept_at.clear()

    def look_at(self, tenant, *, poll, replica=0):
        namespace, groups = tenant.site.namespace, self._groups()
        self._due.pop(namespace, None)
        if tenant.site.cluster is None or not groups:
            return
        changes = self._simulation.world.changes
        passes = [self._run(replica, names, lambda it: it.reconcile(namespace, CLUSTER, poll=poll)) for names in groups]
        undisturbed = not any(process.disturbed for process in passes)
        # With a process for each function, those that ran first have yet to see what the others wrote.
        settled = len(groups) == 1 or self._simulation.world.changes == changes
        if not undisturbed:
            self._due[namespace] = self._clock.seconds
        elif settled and not (self.stopped or self.settings.read_only or self._simulation.processes):
            self._simulation.functions_have_looked(tenant)

    def notify(self, store_path):
        """As a store's webhook does."""
        hint = find("StoreChanged")("aws", str(self._clock.seconds), (store_path,))
        if groups := self._groups():
            self._run(0, groups[0], lambda reconciler: find("handle", "router")(reconciler, hint))

    def rotation_step(self, store_path, version, step):
        """Calls Secrets Manager's rotation function. Returns whether the step succeeded."""
        settings, deadline = self.settings, self._clock.seconds + _LAMBDA_SECONDS
        variables = {
            "KUBECONFIG": KUBECONFIG,
            "READ_ONLY": str(settings.read_only),
            "PROBES": ",".join(settings.probes),
            "ALLOW_STORE_PATH": STORE_PATHS,
            "ALLOW_STORE_WRITE": STORE_PATHS,
            "RESTART_SIDECARS": str(settings.restart_sidecars),
            "ROTATION_NAMESPACE": NAMESPACE,
            "LOG_LEVEL": "debug",
        }
        event = {"Step": step, "SecretId": store_path, "ClientRequestToken": version}
        context = SimpleNamespace(get_remaining_time_in_millis=lambda: (deadline - self._clock.seconds) * 1000)
        environment = mock.patch.dict(
            os.environ, {f"PSMDB_RECONCILER_{key}": value for key, value in variables.items()}
        )
        with environment, self._simulation.running(Process(LAMBDA, (step,), may_write=not settings.read_only)):
            find("rotation", "aws_lambda")(event, context)
            self._simulation.reached[f"rotation function {step}"] += 1
            return True
        return False
