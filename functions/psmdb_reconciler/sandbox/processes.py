"""Child processes that end with this one, however it ends."""

import random
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from psmdb_reconciler.model.errors import ConfigError


class Process:
    def __init__(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command, self.log, self._env = command, log, env
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._env,
                start_new_session=True,
            )
        # The pipe closes even when we are killed outright; the watchdog then ends the child's group.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"', str(self.child.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def stop(self, patience: float = 0) -> None:
        if patience and self.child.poll() is None:
            self.child.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.child.wait(patience)
        if self._watchdog.returncode is None:
            self._watchdog.communicate()
        self.child.wait()

    def wait_until(self, ready: Callable[[], object], seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if self.child.poll() is not None or time.monotonic() > deadline:
                last_lines = " | ".join(self.log.read_text(errors="replace").splitlines()[-5:])
                raise ConfigError(f"{Path(self.command[0]).name} did not come up: {last_lines}")
            time.sleep(0.05)


@contextmanager
def running(command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> Iterator[Process]:
    process = Process(command, log, env)
    try:
        yield process
    finally:
        process.stop()


def free_port() -> int:
    """A port from below the ephemeral range, where no outgoing connection can take it before the server does."""
    while True:
        port = random.SystemRandom().randrange(10000, 32000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
