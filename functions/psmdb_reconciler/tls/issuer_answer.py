"""Notes that change-issuer was acted on, so that it does not replace a certificate that is applied later."""

from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.guards.issuer_change import not_changed
from psmdb_reconciler.model.issuer_change import ANSWER_KEY, has_the_asked_issuer, is_answered, stage_of
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.tls.leaf import our_labels


def change_of_issuer_unrecorded(snapshot: Snapshot) -> Outcomes:
    """The note has a Secret to itself: anyone may replace the cluster, the ssl Secret or a Certificate."""
    cluster = snapshot.cluster
    ssl = snapshot.secret(cluster.ssl_secret)
    if ssl is None or is_answered(snapshot) or not (stage_of(snapshot, ssl) or has_the_asked_issuer(snapshot, ssl)):
        return
    name = cluster.issuer_answer_secret
    base = snapshot.secret(name)
    if base and not base.made_by_us:
        yield not_changed(snapshot, f"Secret {name}, in which the change is to be noted, is not ours", "Rename it.")
        return
    yield WriteSecret(
        Use.UNCLAIMED,
        name,
        base,
        {},
        "note that change-issuer was acted on",
        undo="none needed",
        labels=our_labels(snapshot),
        annotations={ANSWER_KEY: snapshot.asked.tls_issuer},
    )
