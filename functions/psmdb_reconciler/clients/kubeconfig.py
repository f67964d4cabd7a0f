"""Where the API server is and how to log in, found as kubectl finds it."""

import os
from pathlib import Path
from typing import Any

from ..model.errors import ConfigError
from ..model.spelling import did_you_mean

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def kubeconfig_path(path: str | None, context: str | None) -> str | None:
    """None means the pod's own service account."""
    path = path or os.environ.get("KUBECONFIG")
    if not path and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return None
    return path or "~/.kube/config"


def load_configuration(path: str | None, context: str | None) -> Any:
    from kubernetes.client import Configuration
    from kubernetes.config import incluster_config, kube_config

    configuration = Configuration()
    source = kubeconfig_path(path, context)
    try:
        if source is None:
            incluster_config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        else:
            kube_config.load_kube_config(source, context, configuration, persist_config=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        if context and source and (known := _context_names(source)) and context not in known:
            raise ConfigError(f"{source} has no context {context}{did_you_mean(context, known)}") from None
        # The library's own messages can quote the file, tokens included.
        wanted = f"context {context}" if context else "a current context"
        where = f"{wanted} from {source}" if source else "the pod's service account"
        raise ConfigError(f"cannot load {where} ({type(error).__name__})") from None
    return configuration


def _context_names(source: str) -> list[str]:
    """Empty where the file cannot be read, which the caller then reports."""
    from kubernetes.config import kube_config

    try:
        contexts, _ = kube_config.list_kube_config_contexts(source)  # type: ignore[no-untyped-call]
        return [str(entry["name"]) for entry in contexts]
    except Exception:
        return []


def current_context(path: str | None) -> str | None:
    """None for the pod's own service account."""
    from kubernetes.config import kube_config

    if (source := kubeconfig_path(path, None)) is None:
        return None
    return str(kube_config.list_kube_config_contexts(source)[1]["name"])  # type: ignore[no-untyped-call]


def default_namespace(path: str | None, context: str | None) -> str:
    from kubernetes.config import kube_config

    source = kubeconfig_path(path, context)
    if source is None:
        return _POD_NAMESPACE.read_text().strip()
    contexts, current = kube_config.list_kube_config_contexts(source)  # type: ignore[no-untyped-call]
    chosen = next((entry for entry in contexts if entry["name"] == context), current)
    return str(chosen["context"].get("namespace") or "default")
