"""Process 1 of a container, in new mount and pid namespaces: it mounts, changes root and becomes the command.

Its arguments are a JSON plan and a descriptor, on which it says that the container may now be entered.
"""

import ctypes
import json
import os
import signal
import socket
import sys
from pathlib import Path

_READ_ONLY, _REMOUNT, _BIND = 1, 32, 4096
_libc = ctypes.CDLL(None, use_errno=True)


def _mount(source, target, kind="", flags=0):
    if _libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(source), None, str(target))


def _bind(source, target, read_only):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir() if source.is_dir() else target.touch()
    _mount(source, target, flags=_BIND)
    if read_only:
        _mount("", target, flags=_BIND | _REMOUNT | _READ_ONLY)


def main(plan, entered):
    root = Path(plan["root"])
    os.umask(0o022)
    _bind(root, root, read_only=False)
    for target, source, read_only in plan["mounts"]:
        _bind(Path(source), root / target.lstrip("/"), read_only)
    _mount("proc", root / "proc", "proc")
    _mount("sysfs", root / "sys", "sysfs", _READ_ONLY)
    if plan["readOnly"]:
        _mount("", root, flags=_BIND | _REMOUNT | _READ_ONLY)
    socket.sethostname(plan["hostname"])
    os.chroot(root)
    os.chdir("/")
    os.write(entered, b".")
    os.close(entered)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvpe(plan["command"][0], plan["command"], plan["env"])


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]))
