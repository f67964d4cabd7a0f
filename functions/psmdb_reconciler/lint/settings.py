"""The settings that stop the operator, that keep a container from starting, and that the operator overrides."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from ..model.checks import Outcomes
from ..model.findings import Finding, listed
from ..model.snapshot import Snapshot
from ..psmdb.go_formats import is_schedule
from ..psmdb.objects import dig
from . import backup, pods, servers, shape, topology
from .fields import Field, Rule, spec_of

_VERSION = re.compile(r"v?\d++(\.\d++)*+(-?[-\w~.]++)?(\+[-\w~.]++)?", re.ASCII)
_STRATEGIES = ("SmartUpdate", "RollingUpdate", "OnDelete")
_DNS_MODES = ("Internal", "ServiceMesh", "External")
_MOST_FINDINGS = 20


def _cluster_refused(spec: Field) -> Iterator[Finding]:
    version, strategy, schedule = spec["crVersion"], spec["updateStrategy"], spec["upgradeOptions.schedule"]
    if version.text and not _VERSION.fullmatch(version.text):
        yield version.refused("The operator crashes on a crVersion that is no version.", "Write it as in 1.22.0.")
    if spec["unmanaged"].is_on and (strategy.is_empty or strategy.text == "SmartUpdate"):
        message = "The operator refuses SmartUpdate, which is its default, on an unmanaged site."
        yield strategy.refused(message, "Set updateStrategy to RollingUpdate or OnDelete.").at("unmanaged")
    # With upgrades off the schedule still serves the operator's telemetry, unless that is off too.
    if schedule.text and (not is_schedule(schedule.text) or "@every" in schedule.text):
        yield schedule.refused(f"The operator cannot use {schedule}.", backup.SCHEDULE_ADVICE)


def _pmm_fails(spec: Field) -> Iterator[Finding]:
    host = spec["pmm.serverHost"]
    if spec["pmm.enabled"].is_on and (host.is_empty or "/" in host.text):
        message = f"PMM's client cannot register: {host} is not a HOST or HOST:PORT."
        yield host.refused(message, "Name the PMM server there, with no scheme and no path.")


def _cluster_overridden(spec: Field) -> Iterator[Finding]:
    if (strategy := spec["updateStrategy"]).is_none_of(*_STRATEGIES):
        yield strategy.ignored(
            f"The operator takes {strategy} for RollingUpdate.", f"Use one of {listed(_STRATEGIES)}."
        )
    if (mode := spec["clusterServiceDNSMode"]).is_none_of(*_DNS_MODES):
        yield mode.ignored(f"The operator knows no such {mode}.", f"Use one of {listed(_DNS_MODES)}.")
    for role in spec["roles"].entries:
        for resource in (privilege["resource"] for privilege in role["privileges"].entries):
            if not resource["cluster"].is_absent and not (resource["db"].is_empty and resource["collection"].is_empty):
                message = f"The operator skips {role}: {resource} has both cluster and a db or a collection."
                yield resource.ignored(message, "Make two privileges of it.")


_STOP_THE_OPERATOR: tuple[Rule, ...] = (
    _cluster_refused,
    topology.layout_refused,
    topology.names_too_long,
    topology.size_unsafe,
    topology.external_member_refused,
    pods.volume_refused,
    pods.pod_refused,
    pods.exposure_refused,
    servers.server_refused,
    backup.backup_refused,
)
_STOP_A_CONTAINER: tuple[Rule, ...] = (
    topology.pod_names_too_long,
    servers.server_fails,
    backup.agent_fails,
    _pmm_fails,
)
_OVERRIDDEN: tuple[Rule, ...] = (
    _cluster_overridden,
    topology.layout_overridden,
    pods.pod_overridden,
    backup.backup_overridden,
)


def _by(rules: tuple[Rule, ...], snapshot: Snapshot) -> list[Finding]:
    spec = spec_of(snapshot)
    return list(islice(chain.from_iterable(rule(spec) for rule in rules), _MOST_FINDINGS))


def _is_accepted(snapshot: Snapshot) -> bool:
    """The operator's own word on this very spec goes before our reading of its source."""
    cluster = snapshot.cluster
    observed = dig(cluster.obj, "status", "observedGeneration")
    return not snapshot.before_apply and cluster.state not in ("", "error") and observed in (None, cluster.generation)


def setting_refused(snapshot: Snapshot) -> Outcomes:
    """What the API server refuses never reaches the operator, and would confuse the other rules."""
    if snapshot.before_apply and (misshapen := _by((shape.misshapen,), snapshot)):
        return misshapen
    return () if _is_accepted(snapshot) else _by(_STOP_THE_OPERATOR, snapshot)


def setting_fails_later(snapshot: Snapshot) -> Outcomes:
    if _is_accepted(snapshot) and snapshot.cluster.ready:
        return ()
    return () if snapshot.before_apply and _by((shape.misshapen,), snapshot) else _by(_STOP_A_CONTAINER, snapshot)


def setting_overridden(snapshot: Snapshot) -> Outcomes:
    return _by(_OVERRIDDEN, snapshot)
