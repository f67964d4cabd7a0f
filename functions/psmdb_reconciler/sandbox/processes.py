"""Real servers: installed from conda-forge on first use, and run as children that end with this process."""

import asyncio
import fcntl
import itertools
import os
import random
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from ..model.errors import ConfigError

_CONTROL_PLANE = ("kubernetes-server 1.34.*", "etcd")
KUBECTL = ("kubernetes-client 1.34.*",)
MONGODB = ("mongodb 8.0.*",)
# They lie below the ephemeral range, so no outgoing connection can take one before the server does.
_PORTS = range(10000, 32000)
_port_indexes = itertools.count(random.Random().randrange(len(_PORTS)))


class Process:
    def __init__(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command, self.log, self._env = command, log, env
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.child = Popen(
                self.command, stdin=DEVNULL, stdout=output, stderr=output, env=self._env, start_new_session=True
            )
        # The pipe closes even when we are killed outright; the watchdog then ends the child's group.
        watch = ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"', str(self.child.pid)]
        self._watchdog = Popen(watch, stdin=PIPE, stderr=DEVNULL, start_new_session=True)

    def stop(self) -> None:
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
    """No port comes twice in a long while, here or in another sandbox, since a server takes time to bind its own."""
    while True:
        port = _PORTS[next(_port_indexes) % len(_PORTS)]
        if not _claim(port):
            continue
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def _claim(port: int) -> bool:
    """Locks the port's byte in a file that all of this user's sandboxes share, until this process ends."""
    claims = _claims_file()
    try:
        fcntl.lockf(claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
    except (BlockingIOError, PermissionError):
        return False
    return True


@cache
def _claims_file() -> int:
    directory = cache_directory()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        return os.open(directory / "ports", os.O_WRONLY | os.O_CREAT, 0o600)
    except OSError as error:
        raise ConfigError(f"cannot write in {directory}: {error.strerror}; set XDG_CACHE_HOME elsewhere") from None


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "psmdb-reconciler")


def program(name: str, specs: tuple[str, ...] = _CONTROL_PLANE) -> str:
    if (assets := os.environ.get("KUBEBUILDER_ASSETS")) and (found := shutil.which(name, path=assets)):
        return found
    prefix = cache_directory() / specs[0].replace(" ", "-").rstrip(".*")
    prefix.mkdir(parents=True, exist_ok=True)
    finished = prefix / ".installed"
    if not finished.exists():
        with (cache_directory() / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                asyncio.run(_install(specs, prefix))
                finished.touch()
    return str(prefix / "bin" / name)


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    try:
        from rattler import Gateway, VirtualPackage, install, solve
    except ImportError:
        raise ConfigError("the sandbox needs the sandbox extra (py-rattler), or KUBEBUILDER_ASSETS") from None
    print(f"Installing {', '.join(specs)} from conda-forge into {prefix}", file=sys.stderr)
    try:
        gateway = Gateway(cache_directory() / "index")
        records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=cache_directory() / "packages", show_progress=True)
    except Exception as error:
        raise ConfigError(f"could not install {specs[0]} from conda-forge: {error}") from None
