"""Runs pytest in a private network, mount and pid namespace. When pytest ends, so does every process in it."""

import os
import socket
import subprocess
import sys
from tempfile import NamedTemporaryFile

_INSIDE = "TEST_ENCLOSURE"
_UNSHARE = ["setpriv", "--pdeathsig=KILL", "unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
# Process 1 has to reap orphans, which a shell does and pytest does not.
_INIT = ["sh", "-c", '"$@"; exit $?', "sh"]


def is_inside(suite):
    return os.environ.get(_INSIDE) == suite


def use_resolver(address):
    with NamedTemporaryFile("w") as resolver:
        print("nameserver", address, file=resolver, flush=True)
        subprocess.run(["mount", "--no-mtab", "--bind", resolver.name, "/etc/resolv.conf"], check=True)


def run_pytest(suite, missing, install, furnish):
    """`install` runs before the namespace is entered, and `furnish` in it. With something missing, the tests skip."""
    if is_inside(suite):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a new network namespace"
        furnish()
    elif not missing:
        install()
        again = [*_UNSHARE, *_INIT, sys.executable, *sys.orig_argv[1:]]
        direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        os.execvpe(again[0], again, direct | {_INSIDE: suite})
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *sys.argv[1:]])
