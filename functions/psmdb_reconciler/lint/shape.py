"""What the API server refuses in a manifest: a field that is missing, of the wrong type, or out of its range.

A field that is not listed here is not judged, and neither is the inside of Kubernetes' own types, but for resources.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..model.findings import Finding, listed
from ..psmdb.go_formats import quantity
from ..psmdb.objects import text
from ..psmdb.versions import Feature, Versions
from .fields import Field

_Shape = Any
"""A type, a tuple of choices, a range, a list of one shape, an _Each, or a mapping. "!" marks a required key."""
_AMOUNT, _NUMBER_OR_TEXT = "a quantity such as 10Gi", "a whole number or text"
_IN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a mapping",
}
_NOT_SERVED = re.compile(r".*/(?!v1$|v1-1[012]-0$).*")
_ANY_MORE = 1 << 62
# Fluent Bit fills in the variables of its own configuration.
_COLLECTORS_CONFIGURATION = "logcollector.configuration"
# A script or an annotation may keep its variables, and the checks that look for each Secret speak of its name.
_FREE_TEXT_AND_SECRETS = {
    *("hookScript", "annotations", "serviceAnnotations", "mongodParams", "mongosParams", "logrotate"),
    *("secrets", "passwordSecretRef", "credentialsSecret", "tlsSecret", "caBundle"),
}


class _Each(NamedTuple):
    """A mapping whose keys are the user's own."""

    shape: _Shape


def _all(shape: _Shape, keys: str) -> dict[str, _Shape]:
    return dict.fromkeys(keys.split(), shape)


_TEXTS = _Each(str)
_NAMED = {"name": str}
_RESOURCES = _all(_Each(_AMOUNT), "limits requests") | {"claims": [{"name!": str}]}
_HOOK = {"script": str, "configMapRef": _NAMED}
_ENVIRONMENT = _all([dict], "env envFrom")
_VOLUME = {
    "emptyDir": {"medium": str, "sizeLimit": _AMOUNT},
    "hostPath": {"path!": str, "type": str},
    "persistentVolumeClaim": {
        "resources": _RESOURCES,
        "accessModes": [str],
        **_all(str, "storageClassName volumeAttributesClassName volumeMode volumeName"),
        **_all(dict, "dataSource dataSourceRef selector"),
        **_all(_TEXTS, "labels annotations"),
    },
}
_PROBE = _all(
    int, "failureThreshold initialDelaySeconds periodSeconds successThreshold timeoutSeconds startupDelaySeconds"
)
_PODS = {
    **_all(_TEXTS, "labels annotations nodeSelector"),
    **_all(str, "priorityClassName serviceAccountName runtimeClassName"),
    **_all([dict], "tolerations topologySpreadConstraints sidecarPVCs"),
    "hookScript": _HOOK,
    **_all([{"name!": str}], "sidecars sidecarVolumes"),
    "affinity": {"antiAffinityTopologyKey": str, "advanced": dict},
    "podDisruptionBudget": _all(_NUMBER_OR_TEXT, "minAvailable maxUnavailable"),
    "resources": _RESOURCES,
    "terminationGracePeriodSeconds": int,
}
_SERVERS = _PODS | {
    "configuration": str,
    **_all(_PROBE, "livenessProbe readinessProbe"),
    **_all(dict, "podSecurityContext containerSecurityContext"),
}
_SEARCH = {
    **{key: _SERVERS[key] for key in ("labels", "annotations", "nodeSelector", "tolerations", "affinity", "resources")},
    **_all(dict, "podSecurityContext containerSecurityContext livenessProbe readinessProbe"),
    "size": int,
    "storage": _VOLUME,
    "jvmFlags": [str],
}
_EXPOSED = {
    **_all(str, "type exposeType externalTrafficPolicy internalTrafficPolicy loadBalancerClass"),
    **_all(_TEXTS, "labels annotations serviceLabels serviceAnnotations"),
    "loadBalancerSourceRanges": [str],
    "externalDNS": {"domain!": str, "prefix": str, "ttl": range(_ANY_MORE)},
}
_GROUP = {"enabled!": bool, "size!": int}
_ENGINES = {
    "engine": str,
    "directoryPerDB": bool,
    "syncPeriodSecs": int,
    "wiredTiger": {
        "engineConfig": {"cacheSizeRatio": float, "directoryForIndexes": bool, "journalCompressor": str},
        "collectionConfig": {"blockCompressor": str},
        "indexConfig": {"prefixCompression": bool},
    },
    "inMemory": {"engineConfig": {"inMemorySizeRatio": float}},
}
_IN_A_BUCKET = {
    **_all(str, "prefix region endpointUrl credentialsSecret"),
    **_all(bool, "insecureSkipTLSVerify forcePathStyle"),
}
_ROLE = {"role!": str, "db!": str}
_USERS = [
    {"name!": str, "db": str, "passwordSecretRef": {"name!": str, "key": str}, "roles!": [{"name!": str, "db!": str}]}
]
_PRIVILEGE = {"actions!": [str], "resource": {"db": str, "collection": str, "cluster": bool}}
_RESTRICTION = _all([str], "clientSource serverAddress")
_SCALING = {
    **_all(bool, "enableVolumeScaling enableExternalAutoscaling"),
    "autoscaling": {"enabled": bool, "triggerThresholdPercent": range(50, 96), **_all(_AMOUNT, "growthStep maxSize")},
}


def _replica_set(versions: Versions) -> _Shape:
    external = {"host!": str, "priority!": int, "votes!": int, "port": int, "arbiterOnly": bool}
    return _SERVERS | {
        "size" if versions.has(Feature.MEMBER_GROUPS) else "size!": int,
        **_all(str, "name clusterRole"),
        **_ENVIRONMENT,
        "hostAliases": [dict],
        "primaryPreferTagSelector": _TEXTS,
        "search": _SEARCH,
        "arbiter": _PODS | _GROUP,
        **_all(_SERVERS | _GROUP | {"volumeSpec": _VOLUME}, "nonvoting hidden"),
        "expose": _EXPOSED | {"enabled!": bool},
        "externalNodes": [external | _all(_TEXTS, "horizons tags")],
        "volumeSpec": _VOLUME,
        "storage": _ENGINES,
        "splitHorizons": _Each(_TEXTS),
        "replsetOverrides": _Each({"host": str, "priority": int, **_all(_TEXTS, "horizons tags")}),
    }


def _storage(versions: Versions) -> _Shape:
    s3 = {
        "bucket!": str,
        "serverSideEncryption": _TEXTS,
        "retryer": {"numMaxRetries": int, **_all(str, "minRetryDelay maxRetryDelay")},
        **_all(int, "uploadPartSize maxUploadParts"),
        **_all(str, "storageClass debugLogLevels"),
    }
    minio = {
        "bucket": str,
        "partSize": int,
        "caBundle": {"key!": str, "name": str, "optional": bool},
        "retryer": {"numMaxRetries!": int},
        **_all(bool, "secure debugTrace"),
    }
    gcs = {
        "bucket!": str,
        "credentialsSecret" if versions.has(Feature.GCS_IDENTITY) else "credentialsSecret!": str,
        "prefix": str,
        "chunkSize": int,
        "retryer": {"backoffMultiplier!": float, **_all(int, "backoffInitial! backoffMax!")},
    }
    oss = {
        "credentialsSecret!": str,
        "serverSideEncryption": _TEXTS,
        "retryer": {"maxAttempts!": int, **_all(str, "baseDelay! maxBackoff!")},
        **_all(str, "bucket prefix region endpointUrl connectTimeout"),
        **_all(int, "uploadPartSize maxUploadParts"),
    }
    return {
        "type!": str,
        "main": bool,
        "s3": _IN_A_BUCKET | s3,
        "minio": _IN_A_BUCKET | minio,
        "gcs": gcs,
        "azure": {"credentialsSecret!": str, **_all(str, "container prefix endpointUrl")},
        "oss": oss,
        "filesystem": {"path!": str},
    }


def _backup(versions: Versions) -> _Shape:
    types = ["logical", "physical"]
    types += ["incremental", "incremental-base"] if versions.has(Feature.INCREMENTAL_BACKUPS) else []
    types += ["external"] if versions.has(Feature.SNAPSHOT_BACKUPS) else []
    backing_up = {
        "oplogSpanMin!": float,
        "numParallelCollections": int,
        "priority": _Each(float),
        "timeouts": _Each(int),
    }
    restoring = {
        **_all(int, "batchSize downloadChunkMb maxDownloadBufferMb"),
        **_all(int, "numDownloadWorkers numInsertionWorkers numParallelCollections"),
        "mongodLocation": str,
        "mongodLocationMap": _TEXTS,
    }
    task = {
        "name!": str,
        "enabled!": bool,
        "type": tuple(types),
        **_all(str, "schedule storageName compressionType volumeSnapshotClass"),
        **_all(int, "keep compressionLevel"),
        "retention": {"type!": ("count",), "deleteFromStorage": bool, "count": range(_ANY_MORE)},
    }
    return {
        "enabled!": bool,
        "image!": str,
        "resources": _RESOURCES,
        "startingDeadlineSeconds": range(1, _ANY_MORE),
        "storages": _Each(_storage(versions)),
        "hookScript": _HOOK,
        "volumeMounts": [dict],
        **_all(_TEXTS, "labels annotations"),
        **_all(str, "runtimeClassName serviceAccountName"),
        **_all(dict, "podSecurityContext containerSecurityContext livenessProbe readinessProbe"),
        "tasks": [task],
        "pitr": {
            "oplogSpanMin": float,
            "compressionType": str,
            "compressionLevel": int,
            **_all(bool, "enabled oplogOnly"),
        },
        "configuration": {"backupOptions": backing_up, "restoreOptions": restoring},
    }


def _spec(versions: Versions) -> _Shape:
    mongos = _SERVERS | {
        **_all(int, "size port hostPort"),
        **_ENVIRONMENT,
        "hostAliases": [dict],
        "setParameter": {"cursorTimeoutMillis": int},
        "expose": _EXPOSED | {"servicePerPod": bool, "nodePort": int},
    }
    collector = {
        **_all(str, "image imagePullPolicy configuration"),
        **_ENVIRONMENT,
        "enabled": bool,
        "resources": _RESOURCES,
        "containerSecurityContext": dict,
        "logrotate": {"extraConfig": _NAMED, **_all(str, "configuration schedule")},
    }
    sharding = {
        "enabled!": bool,
        "configsvrReplSet": _replica_set(versions),
        "mongos": mongos,
        "balancer": {"enabled": bool},
    }
    issuer = {"name" if versions.has(Feature.OWN_ISSUER) else "name!": str, "kind": str, "group": str}
    return {
        "image!": str,
        **_all(str, "crVersion imagePullPolicy initImage updateStrategy platform schedulerName"),
        **_all(str, "clusterServiceDNSSuffix clusterServiceDNSMode"),
        **_all(bool, "pause unmanaged allowUnsafeConfigurations enableVolumeExpansion enableExternalVolumeAutoscaling"),
        "initContainerSecurityContext": dict,
        "search": _SEARCH | {"enabled": bool, **_all(str, "image imagePullPolicy configuration")},
        "revisionHistoryLimit": int,
        **_all([str], "ignoreAnnotations ignoreLabels"),
        "imagePullSecrets": [_NAMED],
        "secrets": _all(str, "users ssl sslInternal keyFile encryptionKey vault ldapSecret sse"),
        "unsafeFlags": _all(bool, "tls replsetSize mongosSize terminationGracePeriod backupIfUnhealthy"),
        "upgradeOptions": {"setFCV": bool, **_all(str, "apply schedule versionServiceEndpoint")},
        "tls": {
            "mode": str,
            "certValidityDuration": str,
            "allowInvalidCertificates": bool,
            "issuerConf": issuer,
            "certManagementPolicy": ("auto", "userProvidedOnly"),
        },
        "pmm": {
            "image!": str,
            "enabled": bool,
            "resources": _RESOURCES,
            **_all(dict, "containerSecurityContext livenessProbe readinessProbe"),
            **_all(str, "serverHost mongodParams mongosParams customClusterName"),
            "authenticationMechanism": ("SCRAM-SHA-256", "SCRAM-SHA-1"),
            "querySource": ("profiler", "mongolog"),
        },
        "logcollector": collector,
        "multiCluster": {"enabled!": bool, "DNSSuffix": str},
        "defaultRWConcern": {
            "readConcern": ("local", "available", "majority", "linearizable", "snapshot"),
            "writeConcern": str,
        },
        "replsets": [_replica_set(versions)],
        "sharding": sharding,
        "backup": _backup(versions),
        "users": _USERS,
        "roles": [
            _ROLE | {"privileges!": [_PRIVILEGE], "roles": [_ROLE], "authenticationRestrictions": [_RESTRICTION]}
        ],
        "storageScaling": _SCALING,
        "vault": {"endpointURL!": str, "tlsSecret": str, "syncUsers": _TEXTS},
    }


def misshapen(spec: Field) -> Iterator[Finding]:
    yield from _faults(spec, _spec(spec.snapshot.versions))
    if _NOT_SERVED.fullmatch(text(spec.snapshot.cluster.obj, "apiVersion")):
        yield spec.refused("The API server does not serve this apiVersion.", "Use psmdb.percona.com/v1.")
    scaling = spec["storageScaling"]
    if (automatic := scaling["autoscaling.enabled"]).is_on:
        if scaling["enableVolumeScaling"].is_off:
            yield _refused(automatic, "needs enableVolumeScaling", "Set that to true too.")
        if scaling["enableExternalAutoscaling"].is_on:
            yield _refused(automatic, "is set beside enableExternalAutoscaling", "Keep one of the two.")
    if (address := spec["vault.endpointURL"]).text and "://" not in address.text:
        yield _refused(address, "is no URL", "Begin it with https://.")


def unresolved(spec: Field) -> Iterator[Field]:
    """The settings that would be judged, but for a placeholder."""
    return _unresolved(spec, _spec(spec.snapshot.versions))


def _unresolved(field: Field, shape: _Shape) -> Iterator[Field]:
    if field.is_unresolved:
        yield field
    elif isinstance(shape, dict) and not field.is_absent:
        for key, inner in shape.items():
            name = key.removesuffix("!")
            if name not in _FREE_TEXT_AND_SECRETS and field[name].path != _COLLECTORS_CONFIGURATION:
                yield from _unresolved(field[name], inner)
    elif isinstance(shape, list | _Each):
        for entry in field.entries:
            yield from _unresolved(entry, shape[0])


def _refused(field: Field, fault: str, advice: str) -> Finding:
    return field.refused(f"The API server refuses the cluster: spec.{field} {fault}.", advice)


def _faults(field: Field, shape: _Shape) -> Iterator[Finding]:
    if field.is_absent or field.is_unresolved:
        return
    if wanted := _wanted_instead(field.value, shape):
        is_unquoted = wanted == _IN_WORDS[str] and not isinstance(field.value, dict | list)
        yield _refused(field, f"is not {wanted}", "Put it in quotes." if is_unquoted else "Correct it.")
    elif isinstance(shape, dict):
        for key, inner in shape.items():
            child = field[key.removesuffix("!")]
            if child.is_absent and key.endswith("!"):
                yield _refused(child, "is missing", "Add it.")
            yield from _faults(child, inner)
    elif isinstance(shape, list | _Each):
        for entry in field.entries:
            yield from _faults(entry, shape[0])


def _wanted_instead(value: Any, shape: _Shape) -> str:
    """What the value should be, in words. It is empty for a value that fits."""
    if isinstance(shape, dict | _Each | list):
        return _wanted_instead(value, list if isinstance(shape, list) else dict)
    if isinstance(shape, tuple):
        return "" if value in shape else f"one of {listed(shape)}"
    # The parser leaves a large whole number a float.
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    if isinstance(shape, range):
        bounds = f"to {shape[-1]}" if shape.stop < _ANY_MORE else "on"
        is_within = is_whole and shape.start <= value < shape.stop
        return "" if is_within else f"a whole number from {shape.start} {bounds}"
    fits = {
        int: is_whole,
        float: type(value) in (int, float),
        _NUMBER_OR_TEXT: is_whole or type(value) is str,
        _AMOUNT: (is_whole or type(value) is str) and quantity(value) is not None,
    }
    return "" if fits.get(shape, type(value) is shape) else str(_IN_WORDS.get(shape, shape))
