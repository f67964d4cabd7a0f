"""A container's small root directory, and what every container borrows from this machine."""

from pathlib import Path

from tests.support.node.network import NODE_ADDRESS

_SYSTEM = [Path(path) for path in ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")]
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_LINKS = {"dev/fd": "/proc/self/fd", "dev/stdout": "fd/1", "dev/stderr": "fd/2", "var/run": "../run"}


def lay_root(root, pod, user, group):
    """Returns its mounts, as (target, source, read-only)."""
    for name in ("dev", "etc", "home", "proc", "run", "sys", "tmp", "var"):
        (root / name).mkdir(parents=True)
    for name in ("home", "tmp"):
        (root / name).chmod(0o1777)
    for name, target in _LINKS.items():
        (root / name).symlink_to(target)
    search = f"{pod.namespace}.svc.cluster.local svc.cluster.local cluster.local"
    files = {
        "hosts": f"127.0.0.1 localhost\n{pod.network.address} {pod.full_name} {pod.hostname}\n",
        "resolv.conf": f"nameserver {NODE_ADDRESS}\nsearch {search}\noptions ndots:5\n",
        "nsswitch.conf": "hosts: files dns\n",
        "passwd": f"user:x:{user}:{group}::/home:/bin/sh\n",
        "group": f"user:x:{group}:\n",
    }
    for name, content in files.items():
        (root / "etc" / name).write_text(content)
    borrowed = [(str(path), str(path), True) for path in _SYSTEM if path.exists()]
    return borrowed + [(device, device, False) for device in _DEVICES]
