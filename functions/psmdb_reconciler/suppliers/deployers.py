"""Tools that apply a Secret from a repository. They keep a key that we add, but put back a value that we change."""

from ..psmdb.objects import FLUX_MANAGER, MANAGED_BY, Obj, managers_of, mapping
from ..psmdb.secret import Secret

_FLUX_LABEL = "kustomize.toolkit.fluxcd.io/name"
_MARKS = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    _FLUX_LABEL: "Flux",
    "meta.helm.sh/release-name": "Helm",
}
_MANAGERS = {
    "argocd-controller": "Argo CD",
    "argocd-application-controller": "Argo CD",
    FLUX_MANAGER: "Flux",
    "helm": "Helm",
    "helm-controller": "Helm",
    "HashiCorp": "Terraform",
    "Terraform": "Terraform",
}


def deployer_of(secret: Secret) -> str:
    for mark, deployer in _MARKS.items():
        if mark in secret.labels or mark in secret.annotations:
            return deployer
    for manager in secret.data_managers:
        if manager in _MANAGERS:
            return _MANAGERS[manager]
    return "Helm" if secret.labels.get(MANAGED_BY) == "Helm" else ""


def is_applied_by_flux(obj: Obj) -> bool:
    """`kubectl replace` removes Flux's label until its next run, but leaves Flux as the manager of unchanged fields."""
    return _FLUX_LABEL in mapping(obj, "metadata", "labels") or FLUX_MANAGER in managers_of(obj)


def is_set_by_flux(obj: Obj, annotation: str) -> bool:
    return FLUX_MANAGER in managers_of(obj, "f:metadata", "f:annotations", f"f:{annotation}")
