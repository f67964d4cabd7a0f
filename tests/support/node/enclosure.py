"""Runs pytest in a private network, mount and pid namespace. When pytest ends, so does every process in it."""

import os
import socket
import subprocess
import sys
from tempfile import NamedTemporaryFile

from tests.support.node import downloads, settings
from tests.support.node.network import NODE_ADDRESS, make_bridge

_INSIDE = "PODS_ENCLOSURE"
_UNSHARE = ["setpriv", "--pdeathsig=KILL", "unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
# Process 1 has to reap orphans, which a shell does and pytest does not.
_INIT = ["sh", "-c", '"$@"; exit $?', "sh"]


def why_not():
    """Why the suite cannot run in this process, or nothing."""
    return settings.missing() or (None if os.environ.get(_INSIDE) else "runs only through `make test-pods`")


def _furnish():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a new network namespace"
    make_bridge()
    with NamedTemporaryFile("w") as resolver:
        print("nameserver", NODE_ADDRESS, file=resolver, flush=True)
        subprocess.run(["mount", "--no-mtab", "--bind", resolver.name, "/etc/resolv.conf"], check=True)


def main(arguments):
    if os.environ.get(_INSIDE):
        _furnish()
    elif not settings.missing():
        downloads.install_all()
        again = [*_UNSHARE, *_INIT, sys.executable, "-m", __spec__.name, *arguments]
        direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        os.execvpe(again[0], again, direct | {_INSIDE: "1"})
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
