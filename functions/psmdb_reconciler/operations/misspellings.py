"""Where a name is not found and a similar one is there, the answer says so."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from ..model.errors import Failure
from ..model.findings import Code, Finding
from ..model.snapshot import Snapshot
from ..model.spelling import ONE_SLIP, did_you_mean, nearest
from ..pmm.credential import expected_key
from ..psmdb.kinds import CLUSTER, SECRET
from ..psmdb.objects import is_name, name_of
from ..psmdb.references import references
from .live import LiveContext


def no_such_cluster(live: LiveContext, name: str, namespaces: Iterable[str], scope: str) -> str:
    """`scope` names the namespaces in words."""
    names: list[str] = []
    with suppress(Failure):
        for namespace in namespaces:
            names += map(name_of, live.kube.each(CLUSTER, namespace, metadata_only=True))
    return f"there is no {CLUSTER.name} {name} in {scope}{did_you_mean(name, names)}"


def with_likely_spelling(snapshot: Snapshot, finding: Finding) -> Finding:
    """Only a person's own run pays for the listing of Secrets that this may take."""
    hint = ""
    with suppress(Failure):
        if finding.code == Code.SecretMissing:
            hint = _similar_secret(snapshot, finding.object.removeprefix("Secret/"))
        elif finding.code == Code.SecretKeyMissing:
            hint = _similar_key(snapshot, finding, [path[0] for path in finding.fields])
        elif finding.code == Code.PmmCredentialMissing:
            hint = _similar_key(snapshot, finding, [expected_key(snapshot)])
    return replace(finding, advice=f"{hint} {finding.advice}".strip()) if hint else finding


def _similar_secret(snapshot: Snapshot, name: str) -> str:
    if not is_name(name) or snapshot.supplier(name):
        return ""
    # A cluster that has run has lost its own Secret, and one with a similar name holds other values.
    if snapshot.source.live and snapshot.data_evidence and snapshot.view.claims_on(name):
        return ""
    others = (other for other in map(name_of, snapshot.source.objects(SECRET)) if other != name)
    for similar in nearest(name, others, most=3, likeness=ONE_SLIP):
        if not snapshot.view.claims_on(similar):
            return f"Secret {similar} exists and no cluster uses it: if you meant that one, correct the name. If not:"
    return ""


def _similar_key(snapshot: Snapshot, finding: Finding, lacking_keys: Iterable[str]) -> str:
    name = finding.object.removeprefix("Secret/")
    if not is_name(name) or (secret := snapshot.secret(name)) is None:
        return ""
    uses = (reference for reference in references(snapshot.cluster, snapshot.versions) if reference.name == name)
    unused = secret.data.keys() - {key for reference in uses for keys in reference.key_sets for key in keys}
    for lacking in lacking_keys:
        for similar in nearest(lacking, unused, likeness=ONE_SLIP):
            return f"The Secret has {similar}: if that is meant as {lacking}, correct the spelling. If not:"
    return ""
