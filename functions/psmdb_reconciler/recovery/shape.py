"""What makes the agents refuse a whole backup for a cluster."""

from collections.abc import Iterator
from typing import NamedTuple

from ..model.buckets import Contents
from ..model.findings import listed
from ..psmdb.cluster import Cluster
from ..psmdb.objects import text
from ..psmdb.versions import Version, parse_version


class Unfit(NamedTuple):
    clause: str
    """It follows the backup's name."""
    advice: str


def running_release(cluster: Cluster) -> Version | None:
    return parse_version(text(cluster.obj, "status", "mongoVersion"))


def unfit_shapes(cluster: Cluster, contents: Contents) -> Iterator[Unfit]:
    ours = [replica_set.name_in_mongodb for replica_set in cluster.replica_sets]
    if strangers := [name for name in contents.replica_sets if name not in ours]:
        clause = f"has replica set {listed(strangers)}, which {cluster.name} lacks"
        yield Unfit(clause, "Add it, or set replsetRemapping in the Restore.")
    elif cluster.enabled("sharding") and contents.replica_sets and ours[-1] not in contents.replica_sets:
        yield Unfit(f"has no config servers, and {cluster.name} is sharded", "Restore it into a cluster that is not.")
    taken_with, running = contents.mongodb_version, running_release(cluster)
    if contents.physical and taken_with and running and taken_with != running:
        release = f"{taken_with[0]}.{taken_with[1]}"
        clause = f"holds the files of MongoDB {release}, and {cluster.name} runs {running[0]}.{running[1]}"
        yield Unfit(clause, f"Restore it into a cluster that runs {release}.")
