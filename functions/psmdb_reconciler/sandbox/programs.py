"""Real servers from conda-forge, installed into the user's cache on first use."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

from psmdb_reconciler.model.errors import ConfigError

_CONTROL_PLANE = ("kubernetes-server 1.34.*", "etcd")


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
