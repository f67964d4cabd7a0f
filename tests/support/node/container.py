"""A container's life: it starts, is probed, and starts again when it ends."""

import threading
from datetime import UTC, datetime

from psmdb_reconciler.psmdb.objects import dig, timestamp
from tests.support.node.probes import verdicts
from tests.support.node.process import ContainerProcess
from tests.support.node.references import NotYet


def now():
    return timestamp(datetime.now(UTC))


def in_thread(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


class Container:
    def __init__(self, pod, spec):
        self._pod, self._spec, self._timing = pod, spec, pod.node.timing
        self.name, self.process, self.ready = spec["name"], None, False
        self._runs, self._state = 0, {"waiting": {"reason": "PodInitializing"}}

    def status(self):
        return {
            "name": self.name,
            "image": self._spec["image"],
            "imageID": self._spec["image"],
            "ready": self.ready,
            "started": "running" in self._state,
            "restartCount": max(self._runs - 1, 0),
            "state": self._state,
        }

    def run(self, until_success=False):
        """Until the pod ends; an init container, until it succeeds."""
        delay = self._timing.first_restart
        while not self._pod.ending.is_set():
            try:
                code = self._run_once()
            except NotYet as absent:
                self._state = {"waiting": {"reason": "CreateContainerConfigError", "message": str(absent)}}
                self._pod.ending.wait(1)
                continue
            if until_success and code == 0:
                self.ready = True
                return
            self._pod.ending.wait(delay)
            delay = min(max(delay * 2, self._timing.back_off), 300)

    def _run_once(self):
        log = self._pod.node.logs / f"{self._pod.namespace}_{self._pod.name}_{self.name}.log"
        process = self.process = ContainerProcess(self._pod, self._spec, log)
        self._runs += 1
        self._state, self.ready = {"running": {"startedAt": now()}}, "readinessProbe" not in self._spec
        watchers = {"readinessProbe": self._follow_readiness, "livenessProbe": self._follow_liveness}
        threads = [
            in_thread(follow, verdicts(self._spec[probe], self._spec, process, self._pod.network.address, self._timing))
            for probe, follow in watchers.items()
            if probe in self._spec
        ]
        while (code := process.exit_code()) is None:
            if self._pod.ending.wait(0.2):
                self._stop()
        for thread in threads:
            thread.join()
        reason = "Error" if code else "Completed"
        self._state, self.ready = {"terminated": {"exitCode": code, "reason": reason, "finishedAt": now()}}, False
        return code

    def _follow_readiness(self, verdicts):
        for passed in verdicts:
            self.ready = passed

    def _follow_liveness(self, verdicts):
        if not all(verdicts):
            self._stop()

    def _stop(self):
        if self._pod.grace and (hook := dig(self._spec, "lifecycle", "preStop", "exec", "command")):
            self.process.succeeds(hook, self._pod.grace)
        self.process.stop(self._pod.grace)
