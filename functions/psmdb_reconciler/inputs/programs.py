"""Runs helm or kustomize with no credentials, and ends it once it passes a limit."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ..model.errors import MAX_BYTES
from . import limits
from .failures import Failed, NotInstalled

_LOOK_EVERY_SECONDS = 0.05
_OUTPUTS = ("stdout", "stderr")
# What it takes to start a program, through a version manager too, and for git to fetch a remote base.
# Before version 5, kustomize fills a key that has no value in an env file from its environment.
_INHERITED = re.compile(
    r"PATH|HOME|USER|(XDG|ASDF|MISE|AQUA)_\w+|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)"
    r"|SSH_AUTH_SOCK|GIT_(SSH|SSL|CONFIG|ASKPASS|EXEC_PATH)\w*"
)


def installed(name: str) -> str:
    """The program's path. Raises NotInstalled."""
    if (program := shutil.which(name)) is None:
        raise NotInstalled(name)
    return program


def run(command: Sequence[str | Path], directory: Path, room: int, *, with_credentials: bool = False) -> str:
    """`directory` is empty, and takes whatever the program writes, up to `room` bytes.

    Only a program that renders nothing may run `with_credentials`, which is our whole environment.
    """
    name = str(command[0])
    program = installed(name)
    environment = _environment(directory, with_credentials=with_credentials)
    stdout, stderr = (directory / output for output in _OUTPUTS)
    with stdout.open("wb") as out, stderr.open("wb") as err:
        try:
            process = subprocess.Popen(
                [program, *command[1:]],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=environment,
                cwd=directory,
            )
        except (OSError, ValueError):
            raise Failed(f"{name} could not be started with these arguments") from None
    if excess := _await(process, directory, room):
        raise Failed(f"{name} {excess}")
    if process.returncode:
        raise Failed(f"{name} failed", stderr.read_bytes().decode(errors="replace"))
    return stdout.read_bytes().decode(errors="replace")


def _environment(directory: Path, *, with_credentials: bool) -> dict[str, str]:
    (nothing := directory / "no-plugins").mkdir()
    return {
        **{name: value for name, value in os.environ.items() if with_credentials or _INHERITED.fullmatch(name)},
        "TMPDIR": str(directory),
        "HELM_PLUGINS": str(nothing),
        "KUBECONFIG": os.devnull,
        "GIT_TERMINAL_PROMPT": "0",
        # A remote base is never another repository of this machine.
        "GIT_ALLOW_PROTOCOL": "https:http:ssh",
    }


def _await(process: "subprocess.Popen[bytes]", directory: Path, room: int) -> str:
    """Returns the limit that the program passed, or ""."""
    deadline = time.monotonic() + limits.MOST_PROGRAM_SECONDS
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_EVERY_SECONDS)
            has_ended = process.returncode is not None
            if any((directory / output).stat().st_size > MAX_BYTES for output in _OUTPUTS):
                return f"printed more than the limit of {MAX_BYTES // limits.MIB} MiB"
            if _size_of(directory) > room:
                return f"needed more than the limit of {limits.MOST_DISK // limits.MIB} MiB of disk"
            if has_ended:
                return ""
            if _memory_of(process.pid) > limits.MOST_MEMORY:
                return f"needed more than the limit of {limits.MOST_MEMORY // limits.MIB:,} MiB of memory"
            if time.monotonic() > deadline:
                return f"took over the limit of {limits.MOST_PROGRAM_SECONDS} seconds"
    finally:
        if process.returncode is None:
            _end(process)


def _with_children(pid: int) -> list[psutil.Process]:
    """kustomize starts git, and a version manager starts the real program."""
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


def _end(process: "subprocess.Popen[bytes]") -> None:
    for member in _with_children(process.pid):
        with suppress(psutil.Error):
            member.kill()
    process.wait()


def _memory_of(pid: int) -> int:
    total = 0
    for member in _with_children(pid):
        with suppress(psutil.Error):
            total += member.memory_info().rss
    return total


def _size_of(directory: Path) -> int:
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
