"""All that is known of how earlier releases stored things. What is read passes through here once."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from ..psmdb.backups import Backup
from ..psmdb.kinds import SECRET
from ..psmdb.objects import PREFIX, Obj, items, latest_time, mapping, name_of, text
from ..psmdb.secret import Secret
from .findings import Link, Severity, Status
from .proofs import OVERDUE, Verdict

if TYPE_CHECKING:
    from .source import Source

# The first release did not note which check made a finding. These came from its probes.
_PROBE_OF = {
    **dict.fromkeys(("LoginRejected", "LoginUnverified"), ("login_rejected", Link.MONGODB)),
    **dict.fromkeys(
        ("PmmCredentialRejected", "PmmUnverified", "PmmVersionMismatch"), ("credential_rejected", Link.PMM)
    ),
    **dict.fromkeys(("StoreNotAllowed", "StoreUnavailable", "StoreValueInvalid"), ("store_differs", Link.SUPPLIER)),
}
_UNKNOWN_CODES = ("LoginUnverified", "PmmUnverified", "StoreUnavailable", "ReadFailed", "InternalError")
# More than a new CA's validity is dated back.
_BACKDATING = timedelta(hours=1)
# A label on release 0.1.0's copy for one backup, whose value is the cluster's name.
KEPT_FOR = PREFIX + "kept-for"


def migrate_state(stored: Obj) -> Obj:
    probed = [text(finding, "message") for finding in items(stored.pop("probed", None), "findings")]
    for finding in items(stored, "findings"):
        if "check" not in finding:
            _attribute_to_its_probe(stored, finding, probed)
        if "status" not in finding:
            finding["status"] = _likely_status(stored, finding)
    if not stored.get("validUntil"):
        # Before states expired, only a proof that was not renewed showed that a function had stopped.
        passed = [proof for proof in items(stored, "proofs") if proof.get("verdict") == Verdict.PASSED]
        ends = filter(None, (latest_time([proof], "expires") for proof in passed))
        stored["validUntil"] = min((end + OVERDUE for end in ends), default=None)
    return stored


def _attribute_to_its_probe(stored: Obj, finding: Obj, probed: list[str]) -> None:
    """The finding gets its check, and an expired proof to stand on."""
    code = text(finding, "code")
    if code not in _PROBE_OF:
        return
    if code == "PmmVersionMismatch" and text(finding, "message") not in probed:
        return
    finding["check"], link = _PROBE_OF[code]
    if code != "StoreNotAllowed":
        times = dict.fromkeys(("at", "expires"), stored.get("since"))
        stored["proofs"] = [{"check": finding["check"], "link": link, "verdict": Verdict.UNTRIED, **times}]


def _likely_status(stored: Obj, finding: Obj) -> Status:
    """The first release stored only the status of the whole."""
    whole = stored.get("status")
    if finding.get("severity") == Severity.ERROR:
        return Status.BLOCKED if whole == Status.BLOCKED else Status.WAITING
    if finding.get("code") in _UNKNOWN_CODES and whole in (Status.UNKNOWN, Status.BLOCKED):
        return Status.UNKNOWN
    return Status.READY


def migrate_rotations(stored: Obj) -> Obj:
    """Release 0.1.0 had no phase for these two endings, and told them apart by these exact words."""
    rotation = mapping(stored, "current")
    detail = rotation.get("detail")
    if detail == "it was undone" and "failedAt" in rotation and "undoneAt" not in rotation:
        rotation |= {"undoneAt": rotation["failedAt"], "provenAt": None}
        stored["provenAt"] = None
    elif detail == "the Secrets agree; logins were not tried" and "provenAt" in rotation:
        rotation |= {"unverifiedAt": rotation["provenAt"], "provenAt": None}
        stored["provenAt"] = None
    return stored


def implies_consent(ca_annotations: Obj, successor_made_at: datetime, due_at: datetime) -> bool:
    """Release 0.1.0 noted no consent to a CA's rotation. It made a successor ahead of time only when it was asked."""
    return PREFIX + "rotated-for" in ca_annotations and successor_made_at + _BACKDATING < due_at


def may_lack_member_hosts(ours: Obj) -> bool:
    """Whether a TLS Secret or a Certificate of ours is from the first release, which left out replsetOverrides."""
    annotations = mapping(ours, "metadata", "annotations")
    return annotations.keys().isdisjoint((PREFIX + "authorities", PREFIX + "has-member-hosts"))


class CopiesByBackup:
    """Release 0.1.0 kept a Secret for each backup, which the Backup owns. They are listed only when asked about."""

    def __init__(self, source: "Source") -> None:
        self._source = source

    @cached_property
    def _newest_first(self) -> list[Obj]:
        copies = self._source.labelled(SECRET, KEPT_FOR)
        return sorted(copies, key=lambda obj: (text(obj, "metadata", "creationTimestamp"), name_of(obj)), reverse=True)

    @cached_property
    def _index(self) -> dict[str, list[Obj]]:
        """By the Backup's uid, and by its destination, which finds a copy from another Kubernetes cluster."""
        index = defaultdict(list)
        for obj in self._newest_first:
            owners = (text(owner, "uid") for owner in items(obj, "metadata", "ownerReferences"))
            for key in filter(None, (*owners, text(obj, "metadata", "annotations", PREFIX + "backup-destination"))):
                index[key].append(obj)
        return dict(index)

    def names_holding(self, part: str, backup: Backup | None, destination: str = "") -> list[str]:
        keys = (backup.uid, backup.destination) if backup else (destination,)
        copies = (obj for key in keys for obj in self._index.get(key, ()))
        holding = (obj for obj in copies if part in text(obj, "metadata", "annotations", PREFIX + "holds").split(","))
        return list(dict.fromkeys(map(name_of, holding)))

    def holding(self, part: str, backup: Backup | None, destination: str = "") -> list[Secret]:
        return list(filter(None, map(self._source.secret, self.names_holding(part, backup, destination))))

    def names_for(self, cluster_name: str) -> list[str]:
        """A copy with no owner was brought here by a person."""
        return [
            name_of(obj)
            for obj in self._newest_first
            if text(obj, "metadata", "labels", KEPT_FOR) == cluster_name
            or not items(obj, "metadata", "ownerReferences")
        ]
