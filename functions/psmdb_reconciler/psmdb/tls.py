"""The names in the operator's certificates, and how the operator notices a new certificate."""

import hashlib
from collections.abc import Collection

from .cluster import Cluster
from .objects import Obj, dig, text
from .pods import is_rolling
from .secret import Data
from .versions import Feature, Versions

SSL_HASH = "percona.com/ssl-hash"
SSL_INTERNAL_HASH = "percona.com/ssl-internal-hash"


def operator_names(cluster: Cluster, versions: Versions) -> list[str]:
    """The subject alternative names that the operator asks for, in its order."""

    def local(part: str) -> list[str]:
        service = f"{cluster.name}-{part}"
        plain = [service, f"{service}.{cluster.namespace}", cluster.host_of(service)]
        return plain + [f"*.{name}" for name in plain]

    def exported(part: str) -> list[str]:
        name = cluster.multi_cluster_host_of(f"{cluster.name}-{part}")
        return [name, f"*.{name}"]

    names = ["localhost"]
    for shard in cluster.shards:
        names += local(shard.name) + exported(shard.name)
        if versions.has(Feature.HORIZON_NAMES):
            names += shard.horizon_hosts
        if versions.has(Feature.SEARCH) and cluster.enabled("search"):
            names += local(f"{shard.name}-search") + exported(f"{shard.name}-search")
    names.append(cluster.multi_cluster_host_of("*"))
    return names + local("mongos") + local("cfg") + exported("mongos") + exported("cfg")


def ssl_hash(data: Data) -> str:
    """MD5 of the map as Go prints it. The result is a hash of a private key: compare it, never show it."""
    entries = " ".join(f"{key}:[{' '.join(map(str, data[key]))}]" for key in sorted(data))
    return hashlib.md5(f"map[{entries}]\n".encode(), usedforsecurity=False).hexdigest()


def ca_hashes(data: Data) -> list[str]:
    """What an operator that looks at ca.crt alone may note."""
    bundle = data.get("ca.crt", b"")
    digests = (hashlib.md5(bundle, usedforsecurity=False), hashlib.sha256(bundle))
    return [ssl_hash({"ca.crt": bundle}), *(digest.hexdigest() for digest in digests)]


def pod_annotation(stateful_set: Obj, key: str) -> str:
    return text(stateful_set, "spec", "template", "metadata", "annotations", key)


def has_rolled(stateful_set: Obj, expected_hashes: Collection[str]) -> bool:
    """Whether every pod runs, ready, with the TLS Secret that has one of these hashes."""
    reported = dig(stateful_set, "status", "observedGeneration") is not None
    return pod_annotation(stateful_set, SSL_HASH) in expected_hashes and reported and not is_rolling(stateful_set)
