"""What a Helm release of cert-manager or of the operator says about its Deployment. Neither chart is fetched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ..psmdb.kinds import DEPLOYMENT
from ..psmdb.objects import Obj, mapping, text
from .argo_application import Application, sources_of
from .documents import Document, strings_in
from .failures import Failed
from .flux_release import HelmRelease, release_name
from .rendering import objects_in

_OPERATOR_CHART = "psmdb-operator"


def deployments_of(release: Document) -> Iterator[Document]:
    namespace = text(release.spec, "targetNamespace") or text(release.spec, "destination", "namespace")
    for chart, version, name, values in _charts(release):
        if chart == "cert-manager":
            pod = _cert_manager(values)
        elif chart == _OPERATOR_CHART:
            pod = _operator(name, version, values)
        else:
            continue
        metadata = {"name": name, "namespace": namespace or release.namespace}
        head = {"apiVersion": DEPLOYMENT.api_version, "kind": DEPLOYMENT.name, "metadata": metadata}
        yield replace(release, obj=head | {"spec": {"template": {"spec": pod}}})


def _charts(release: Document) -> Iterator[tuple[str, str, str, Obj]]:
    """Each chart's name and version, the release's name, and its inline values."""
    spec = release.spec
    if release.is_a(HelmRelease.kind, HelmRelease.group):
        chart = text(spec, "chart", "spec", "chart") or text(spec, "chartRef", "name")
        yield chart, text(spec, "chart", "spec", "version"), release_name(release), mapping(spec, "values")
    elif release.is_a(Application.kind, Application.group):
        for source in sources_of(spec):
            name = text(source, "helm", "releaseName") or release.name
            yield text(source, "chart"), text(source, "targetRevision"), name, _argo_values(mapping(source, "helm"))


def _argo_values(options: Obj) -> Obj:
    with suppress(Failed):
        return mapping(options, "valuesObject") or next(iter(objects_in(text(options, "values"))), {})
    return {}


def _cert_manager(values: Obj) -> Obj:
    flags = ["--enable-certificate-owner-ref"] if values.get("enableCertificateOwnerRef") is True else []
    flags += strings_in(values, "extraArgs")
    return {"containers": [{"name": "cert-manager-controller", "image": "cert-manager-controller", "args": flags}]}


def _operator(name: str, version: str, values: Obj) -> Obj:
    # The chart and the operator share only the first two numbers of their versions.
    minor = re.fullmatch(r"[~v]?(\d+\.\d+)(\.[\dx*]+)?", version)
    tag = text(values, "image", "tag") or (minor[1] if minor else "")
    watched: Obj = {"valueFrom": {"fieldRef": "metadata.namespace"}}
    if values.get("watchAllNamespaces") is True:
        watched = {"value": ""}
    elif namespace := text(values, "watchNamespace"):
        watched = {"value": namespace}
    account = text(values, "fullnameOverride") or (name if _OPERATOR_CHART in name else f"{name}-{_OPERATOR_CHART}")
    container = {"image": f"{_OPERATOR_CHART}:{tag}", "env": [{"name": "WATCH_NAMESPACE", **watched}]}
    return {"serviceAccountName": text(values, "serviceAccount", "name") or account, "containers": [container]}
