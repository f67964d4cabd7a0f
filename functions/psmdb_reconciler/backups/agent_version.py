"""Whether the backup agent is one that the operator was built for."""

from ..model.checks import Outcomes
from ..model.findings import Code, warning
from ..model.snapshot import Snapshot
from ..psmdb.objects import text
from ..psmdb.versions import BACKUP_AGENTS, Version, image_tag, parse_version, show_version


def agent_fault(snapshot: Snapshot) -> str:
    """An operator also runs a cluster of an older crVersion, with the agent of that version."""
    cluster, versions = snapshot.cluster, snapshot.versions
    agent = _agent_version(snapshot)
    if agent is None or not (versions.declared or versions.seen_binary) or not cluster.enabled("backup"):
        return ""
    oldest, newest = BACKUP_AGENTS.get(versions.cr), BACKUP_AGENTS.get(versions.binary)
    if oldest and agent < oldest:
        operator, suits = f"crVersion {show_version(versions.cr)}", oldest
    elif newest and agent > newest:
        operator, suits = versions.describe_binary(), newest
    else:
        return ""
    return f"The backup agent is {show_version(agent)}, and {operator} was built for {show_version(suits)}."


def _agent_version(snapshot: Snapshot) -> Version | None:
    """A mirror's tags may mean anything, so the operator's own reading of that image comes first."""
    cluster = snapshot.cluster
    image = text(cluster.spec, "backup", "image")
    if text(cluster.obj, "status", "backupImage") == image:
        return parse_version(text(cluster.obj, "status", "backupVersion"))
    tagged = parse_version(image_tag(image))
    return tagged if tagged and tagged[0] == 2 else None


def agent_unsuited(snapshot: Snapshot) -> Outcomes:
    if fault := agent_fault(snapshot):
        advice = "Use the agent of that release, from the operator's deploy/cr.yaml."
        yield warning(Code.BackupAgentMismatch, snapshot.cluster.ref, fault, advice).at("backup.image")
