"""One run of a container's command, in namespaces of its own."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

import psutil

from psmdb_reconciler.psmdb.objects import mapping
from tests.support.node.images import BIN, name_in
from tests.support.node.references import NotYet, expand, variables_of
from tests.support.node.root import lay_root

_LAUNCH = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launch.py"))]
_NSENTER = shutil.which("nsenter")


class ContainerProcess:
    def __init__(self, pod, spec, log):
        if (image := pod.node.images.get(name_in(spec["image"]))) is None:
            raise NotYet(f"nothing stands in for the image {spec['image']}")
        security = mapping(pod.obj, "spec", "securityContext") | mapping(spec, "securityContext")
        user, group = security.get("runAsUser", image.user), security.get("runAsGroup", image.user)
        self._as_user = ["setpriv", f"--reuid={user}", f"--regid={group}", "--no-new-privs", "--bounding-set=-all"]
        self._as_user += [f"--groups={security.get('fsGroup', group)}", "--"]
        given = pod.node.variables | variables_of(pod.node.kube, pod.obj, spec)
        self.env = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": "/home", "HOSTNAME": pod.hostname, **image.env, **given}
        command = [expand(word, given) for word in (*spec.get("command", image.entrypoint), *spec.get("args", ()))]
        home = Path(mkdtemp(prefix=f"{spec['name']}-", dir=pod.directory))
        mounts = lay_root(home / "root", pod, user, group)
        mounts += [(target, str(source), True) for target, source in image.files.items()]
        for mount in sorted(spec.get("volumeMounts", ()), key=lambda mount: mount["mountPath"]):
            source = pod.volumes.paths[mount["name"]] / mount.get("subPath", "")
            mounts.append((mount["mountPath"], str(source), mount.get("readOnly", False)))
        plan = {
            "root": str(home / "root"),
            "mounts": mounts,
            "readOnly": security.get("readOnlyRootFilesystem", False),
            "hostname": pod.hostname,
            "command": [*self._as_user, *command],
            "env": self.env,
        }
        (home / "plan.json").write_text(json.dumps(plan))
        self._start(pod.network, home / "plan.json", log)

    def _start(self, network, plan, log):
        reader, writer = os.pipe()
        command = [_NSENTER, f"--net={network.namespace_file}", "unshare", "--mount", "--pid", "--uts", "--fork"]
        with log.open("ab") as output:
            self._parent = subprocess.Popen(
                [*command, *_LAUNCH, plan, str(writer)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[writer],
                start_new_session=True,
            )
        os.close(writer)
        with open(reader, "rb", buffering=0) as entered:
            if not entered.read(1):
                raise NotYet(f"it did not start, with code {self._parent.wait()}; see {log}")
        self._first = next(iter(psutil.Process(self._parent.pid).children()), None)

    def entering(self, command):
        """The command line that runs `command` inside, given `self.env`."""
        if not (self._first and self._first.is_running()):
            raise NotYet("the container has ended")
        namespaces = ["--mount", "--pid", "--uts", "--net", "--root", "--wd"]
        return [_NSENTER, f"--target={self._first.pid}", *namespaces, *self._as_user, *command]

    def succeeds(self, command, seconds):
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with suppress(NotYet):
            limited = self.entering(["timeout", "--signal=KILL", str(seconds), *command])
            return subprocess.run(limited, env=self.env, **quiet).returncode == 0
        return False

    def exit_code(self, wait=0):
        """None while it runs."""
        with suppress(subprocess.TimeoutExpired):
            code = self._parent.wait(wait)
            return code if code >= 0 else 128 - code
        return None

    @contextmanager
    def frozen(self):
        """As on a node that has no processor time for it."""
        processes = self._first.children(recursive=True)
        for process in processes:
            process.suspend()
        try:
            yield
        finally:
            for process in processes:
                process.resume()

    def stop(self, grace):
        if self._first:
            with suppress(psutil.NoSuchProcess):
                self._first.terminate()
                if self.exit_code(grace) is None:
                    self._first.kill()
        self._parent.wait()
