"""Text in a manifest that a tool replaces on the way to the API server."""

import re

_FORMS = (
    r"\$?\{\{.{1,200}?\}\}",  # Helm, Jinja, GitHub Actions
    r"\$\{[A-Za-z_][^}\n]{0,200}\}",  # Flux, envsubst, Terraform
    r"\$\([A-Za-z_][^)\n]{0,200}\)",  # kustomize, Azure Pipelines
    r"(?<![^-./])\$[A-Z][A-Z0-9_]{1,200}(?![^-./])",
    r"#\{[\w.:-]{1,200}\}#?",  # Octopus Deploy
    r"\A(__|%|@@)[A-Z][A-Z0-9_]{1,200}\1\Z",
    r"<path:[^>]{1,500}>|\A<[A-Za-z][-\w| ]{0,200}>\Z",  # argocd-vault-plugin
    r"\AENC\[.*|ENC\[AES256_GCM,.*",  # SOPS, for one value or a whole file
    r"\A(?:ref\+\w+://|secretref\+\w+://|op://|(?:>>)?vault:(?!//)).+",  # vals, 1Password, Bank-Vaults
)
_PLACEHOLDER = re.compile("|".join(_FORMS))


def has_placeholder(value: object) -> bool:
    return isinstance(value, str) and _PLACEHOLDER.search(value) is not None


def may_become(template: str, name: str) -> bool:
    """Whether some values for the template's placeholders would give this name."""
    if not has_placeholder(template):
        return False
    first, *middle, last = _PLACEHOLDER.sub("\0", template).split("\0")
    return name.startswith(first) and name.endswith(last) and all(part in name for part in middle)
