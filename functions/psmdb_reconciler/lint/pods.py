"""The settings from which the operator builds pods, volumes and Services."""

import re
from collections.abc import Iterator

from ..model.findings import Finding, listed
from ..psmdb.go_formats import quantity
from ..psmdb.objects import is_name
from ..psmdb.versions import Feature
from .fields import Field, groups_of_pods, groups_with_data, replica_sets, routers

_LEAST_GRACE_SECONDS = 30
_LEAST_MAX_SIZE = 1 << 30
_PULL_POLICIES = ("Always", "IfNotPresent", "Never")
_SERVICE_TYPES = ("ClusterIP", "NodePort", "LoadBalancer")
_ZONES = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")
_ZONES_BEFORE_1_16 = ("failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region")
_HOST = "kubernetes.io/hostname"
_PERCENTAGE = re.compile(r"[0-9]+%")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_SIDECARS = ("backup", "pmm", "logcollector")


def volume_refused(spec: Field) -> Iterator[Finding]:
    for replica_set in replica_sets(spec):
        volume = replica_set["volumeSpec"]
        if volume.is_absent and replica_set["instances"].is_empty:
            yield volume.refused(f"The operator refuses {replica_set} without a volumeSpec.", "Add one.")
        for volume in (group["volumeSpec"] for group in groups_with_data(replica_set)):
            size = volume["persistentVolumeClaim.resources.requests.storage"]
            if _is_a_claim(volume) and size.is_absent:
                yield size.refused(f"The operator refuses {volume} without a size.", f"Set {size}.")
    scaling = spec["storageScaling.autoscaling"]
    if scaling["enabled"].is_on and (most := quantity(scaling["maxSize"].value)) and most < _LEAST_MAX_SIZE:
        yield scaling["maxSize"].refused(f"The operator refuses {scaling['maxSize']} below 1Gi.", "Raise it.")


def _is_a_claim(volume: Field) -> bool:
    """Labels and annotations alone make no claim."""
    if not isinstance(volume.value, dict):
        return False
    claim = volume["persistentVolumeClaim"].value
    has_a_claim = isinstance(claim, dict) and bool(claim.keys() - {"labels", "annotations"})
    return has_a_claim or (volume["emptyDir"].is_absent and volume["hostPath"].is_absent)


def pod_refused(spec: Field) -> Iterator[Finding]:
    if (policy := spec["imagePullPolicy"]).is_none_of(*_PULL_POLICIES):
        yield policy.refused(f"Kubernetes refuses pods with this {policy}.", f"Use one of {listed(_PULL_POLICIES)}.")
    sidecars = [spec[name] for name in _SIDECARS if spec[name]["enabled"].is_on]
    for image in (part["image"] for part in (spec, *sidecars)):
        # The shape of a manifest needs all but the log collector's, so their absence is named there.
        if image.value == "" or (image.is_absent and image.path.startswith("logcollector")):
            yield image.refused(f"No pod can be made while {image} is empty.", "Name an image.")
    for part in (*groups_of_pods(spec), *sidecars):
        yield from _over_its_limit(part["resources"])
    for group in groups_of_pods(spec):
        grace, budget = group["terminationGracePeriodSeconds"], group["podDisruptionBudget"]
        is_too_short = grace.number is not None and grace.number < _LEAST_GRACE_SECONDS
        if is_too_short and spec.snapshot.versions.has(Feature.UNSAFE_FLAGS):
            why = f"it must be at least {_LEAST_GRACE_SECONDS}"
            yield from grace.refused_as_unsafe(why, "Raise it", "terminationGracePeriod")
        if not (budget["minAvailable"].is_absent or budget["maxUnavailable"].is_absent):
            message = f"Kubernetes refuses {budget} with both minAvailable and maxUnavailable."
            yield budget.refused(message, "Keep one. In a chart's values, set the other to null.")
        for amount in (budget["minAvailable"], budget["maxUnavailable"]):
            if amount.text and not _PERCENTAGE.fullmatch(amount.text):
                yield amount.refused(f"Kubernetes takes text in {amount} only as a percentage.", "Remove the quotes.")
        for label in (*group["labels"].entries, *group["nodeSelector"].entries):
            if label.text and not _LABEL_VALUE.fullmatch(label.text):
                advice = "Use at most 63 letters, digits, -, _ and ., with a letter or a digit at each end."
                yield label.refused(f"Kubernetes refuses the value of {label}.", advice)


def _over_its_limit(resources: Field) -> Iterator[Finding]:
    for name in ("cpu", "memory", "ephemeral-storage"):
        request, limit = resources[f"requests.{name}"], quantity(resources[f"limits.{name}"].value)
        if limit is not None and (quantity(request.value) or 0) > limit:
            yield request.refused(f"Kubernetes refuses {request}, which is over its limit.", "Raise the limit.")


def _exposures(spec: Field) -> list[Field]:
    return [group["expose"] for group in (*replica_sets(spec), *routers(spec))]


def exposure_refused(spec: Field) -> Iterator[Finding]:
    if not spec.snapshot.versions.has(Feature.EXTERNAL_DNS):
        return
    for domain in (exposure["externalDNS.domain"] for exposure in _exposures(spec)):
        if isinstance(domain.value, str) and not domain.is_unresolved and not is_name(domain.value):
            yield domain.refused(f"The operator refuses {domain}.", "Give a domain name, in lower case.")


def pod_overridden(spec: Field) -> Iterator[Finding]:
    keys = ("none", _HOST, *(_ZONES if spec.snapshot.versions.has(Feature.UNSAFE_FLAGS) else _ZONES_BEFORE_1_16))
    for group in groups_of_pods(spec):
        key = group["affinity.antiAffinityTopologyKey"]
        if key.is_none_of(*keys) and group["affinity.advanced"].is_absent:
            yield key.ignored(f"The operator replaces {key} with {_HOST}.", f"Use one of {listed(keys)}, or advanced.")
    for exposure in _exposures(spec):
        type_ = exposure["exposeType" if exposure["type"].is_empty else "type"]
        is_in_use = exposure["enabled"].is_on or exposure.path.startswith("sharding.mongos")
        if is_in_use and type_.is_none_of(*_SERVICE_TYPES):
            yield type_.ignored(f"The operator takes {type_} for ClusterIP.", f"Use one of {listed(_SERVICE_TYPES)}.")
    for group in (*replica_sets(spec), *routers(spec)):
        own = "mongos" if group.path.endswith("mongos") else "mongod"
        for name in (sidecar["name"] for sidecar in group["sidecars"].entries):
            if name.text == own:
                yield name.ignored(f"The operator skips a sidecar that is named {own}.", f"Change {name}.")
