"""Whether MongoDB allows the mechanism with which the sidecar logs in."""

from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.findings import Code, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.cluster import ReplicaSet
from psmdb_reconciler.psmdb.objects import mapping, text
from psmdb_reconciler.psmdb.versions import Feature


def login_mechanism_disabled(snapshot: Snapshot) -> Outcomes:
    """The operator names a mechanism only where TLS is on."""
    cluster, mechanism, otherwise = snapshot.cluster, "SCRAM-SHA-1", "raise crVersion to 1.23"
    if snapshot.versions.has(Feature.PMM_MECHANISM):
        mechanism = text(cluster.spec, "pmm", "authenticationMechanism") or "SCRAM-SHA-256"
        otherwise = "set pmm.authenticationMechanism"
    routers = [ReplicaSet("mongos", mapping(cluster.spec, "sharding", "mongos"))] if cluster.enabled("sharding") else []
    for each in (*cluster.replica_sets, *routers):
        allowed = str(mapping(each.configuration, "setParameter").get("authenticationMechanisms") or mechanism)
        if mechanism not in allowed and not (snapshot.unresolved(allowed) or snapshot.unresolved(mechanism)):
            message = f"The sidecar logs in with {mechanism}, which the configuration of {each.name} does not allow."
            advice = f"Add it to setParameter.authenticationMechanisms, or {otherwise}."
            yield warning(Code.PmmMechanismDisabled, cluster.ref, message, advice)
