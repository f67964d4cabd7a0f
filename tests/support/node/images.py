"""Stand-ins for images: real programs, laid over this machine's /usr at the paths where a pod expects them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from psmdb_reconciler.psmdb.objects import OPERATOR
from tests.support.node.downloads import MONGOSH, PRODUCT, prefix_of

BIN = "/image/bin"
_SCRIPTS = Path(__file__).parent / "bin"


class Image(NamedTuple):
    user: int
    files: Mapping[str, Path]
    entrypoint: Sequence[str] = ()
    env: Mapping[str, str] = {}


def _in_place(*directories):
    """For programs that know where they were installed."""
    return {str(directory): directory for directory in directories}


def _operator(release):
    scripts = {f"/{path.name}": path for path in (release.source / "build").iterdir()}
    return Image(2, scripts | {f"{BIN}/{OPERATOR}": release.operator, "/mongodb-healthcheck": release.health_check})


def _mongodb():
    server, node = prefix_of("mongod"), prefix_of("node")
    files = {f"{BIN}/{name}": _SCRIPTS / "community-server" for name in ("mongod", "mongos")}
    files |= {f"{BIN}/mongosh": _SCRIPTS / "mongosh"} | _in_place(server, node, MONGOSH)
    return Image(1001, files, env={"IMAGE_SERVER": str(server), "IMAGE_NODE": str(node), "IMAGE_SHELL": str(MONGOSH)})


def _pmm_client_stand_in():
    files = {f"{BIN}/pmm-stand-in.js": _SCRIPTS / "pmm-stand-in.js"} | _in_place(node := prefix_of("node"))
    return Image(1002, files, [f"{node}/bin/node", f"{BIN}/pmm-stand-in.js"])


def _product():
    env = {"PYTHONDONTWRITEBYTECODE": "1", "PSMDB_RECONCILER_HOST": "0.0.0.0"}
    # The real image has the system's CAs, without which the storage library makes no request at all.
    files = _in_place(PRODUCT, prefix_of("python3.13"), Path("/etc/ssl/certs"))
    return Image(65532, files, [f"{PRODUCT}/bin/psmdb-reconciler"], env)


def images_of(release):
    """By the last part of the repository's name. The tag is ignored."""
    images = {
        OPERATOR: _operator(release),
        "percona-server-mongodb": _mongodb(),
        "pmm-client": _pmm_client_stand_in(),
        "psmdb-reconciler": _product(),
    }
    if release.backup_agent:
        images["percona-backup-mongodb"] = Image(1001, {BIN: release.backup_agent})
    return images


def name_in(reference):
    return reference.rpartition("/")[2].partition(":")[0]
