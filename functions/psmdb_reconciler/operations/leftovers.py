"""Secrets whose cluster is gone, and which a new cluster of that name would inherit."""

import re
from collections.abc import Iterator

from ..applications.binding import record_in
from ..model.findings import Code, Finding, listed, warning
from ..model.snapshot import NamespaceView
from ..passwords.entries import BACKUP_OF
from ..psmdb.kinds import SECRET
from ..psmdb.objects import INSTANCE, dig, name_of, text
from ..psmdb.references import watched_secrets
from ..psmdb.secret import Secret

_NAMED_FOR_A_CLUSTER = re.compile(
    r"internal-(.+)-users|(.+)-(?:mongodb-encryption-key|reconciler-(?:ca|key|rotation|generations)|recovery-[0-9a-f]{10})"
)
_MOST_NAMED = 30
_OPERATORS = ("mongodb-encryption-key", "mongodb-keyfile", "custom-user-secret", "ssl", "ssl-internal", "pbm")
_OURS = ("reconciler-ca", "reconciler-issuer", "reconciler-key", "reconciler-rotation", "reconciler-generations")


def _unused(view: NamespaceView) -> list[Secret]:
    in_use = {name for cluster in view.clusters.values() for name in watched_secrets(cluster)}
    # The garbage collector is about to delete one that has an owner.
    ownerless = (obj for obj in view.source.objects(SECRET) if not dig(obj, "metadata", "ownerReferences"))
    return [Secret(name_of(obj), {}, obj) for obj in ownerless if name_of(obj) not in in_use]


def leftovers(view: NamespaceView, wanted: str | None) -> Iterator[Finding]:
    unused = _unused(view)
    generated = {secret.name for secret in unused if secret.made_by_operator or secret.made_by_us}
    matches = filter(None, map(_NAMED_FOR_A_CLUSTER.fullmatch, generated))
    for gone in sorted({match[1] or match[2] for match in matches} - view.clusters.keys()):
        if wanted not in (None, gone):
            continue
        inherited = {f"internal-{gone}-users", *(f"{gone}-{suffix}" for suffix in _OPERATORS + _OURS)}
        labelled = (secret for secret in unused if text(secret.labels, INSTANCE) == gone)
        inherited |= {secret.name for secret in labelled if secret.made_by_operator}
        inherited |= {secret.name for secret in unused if secret.annotations.get(BACKUP_OF) == gone}
        inherited |= {secret.name for secret in unused if (record := record_in(secret)) and record.cluster == gone}
        names = sorted(secret.name for secret in unused if secret.name in inherited)
        message = f"There is no cluster {gone}, but its Secrets remain: {listed(names, _MOST_NAMED)}."
        advice = "Keep them while its volumes or backups exist, since those need them. Otherwise delete them."
        yield warning(Code.LeftoverSecrets, f"Secret/{names[0]}", message, advice)
