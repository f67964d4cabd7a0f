"""The private network: one bridge, a namespace for each pod, and no route out."""

import itertools
import subprocess
from contextlib import contextmanager
from ipaddress import ip_address
from typing import NamedTuple

# From the range set aside for tests. The node's address is also that of the Service `kubernetes`.
NODE_ADDRESS, SERVICE_RANGE, _PREFIX = "198.18.0.1", "198.18.0.0/24", 16
_BRIDGE = "pods"
_numbers = itertools.count(256)


class PodNetwork(NamedTuple):
    address: str
    namespace_file: str


def _ip(*commands, enter=()):
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def make_bridge():
    _ip(
        "link set lo up",
        # A bridge with no address of its own takes a pod's, and changes it when that pod goes.
        f"link add {_BRIDGE} address 02:00:00:00:00:01 type bridge",
        f"address add {NODE_ADDRESS}/{_PREFIX} dev {_BRIDGE}",
        f"link set {_BRIDGE} up",
    )


@contextmanager
def pod_network():
    """The namespace and its link last as long as one process that waits on a pipe."""
    number = next(_numbers)
    address = str(ip_address(NODE_ADDRESS) + number)
    hold = ["unshare", "--net", "sh", "-c", "echo; read _"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "no network namespace was made"
        namespace_file = f"/proc/{holder.pid}/ns/net"
        _ip(f"link add pod{number} up master {_BRIDGE} type veth peer name eth0 netns {holder.pid}")
        inside = ["nsenter", f"--net={namespace_file}"]
        _ip("link set lo up", f"address add {address}/{_PREFIX} dev eth0", "link set eth0 up", enter=inside)
        yield PodNetwork(address, namespace_file)
