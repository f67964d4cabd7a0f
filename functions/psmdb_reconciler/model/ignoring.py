"""The ignore annotation. It changes what is reported, and never what is checked, refused or written."""

import re
from collections.abc import Mapping
from dataclasses import replace

from psmdb_reconciler.model.findings import Code, Finding, Ignored, Severity, Status, one_line

# These say that we cannot see or cannot act, or are the operator's own word.
_NEVER_IGNORED = (
    Code.AnnotationInvalid, Code.InternalError, Code.NotRendered, Code.NotReported, Code.OperatorError,
    Code.OperatorNotReady, Code.ProofExpired, Code.ReadFailed, Code.WriteFailed, Code.WriteNotConverging,
)  # fmt: skip
# A reason may hold commas.
_NEXT_ENTRY = re.compile(r"[,\n]\s*(?=[A-Z]\w+\s*=)")


def reasons_in(annotation: str) -> dict[Code, str]:
    """Raises ValueError, with what the annotation must be."""
    reasons = {}
    for entry in _NEXT_ENTRY.split(annotation):
        name, _, reason = (part.strip(", \t\r\n") for part in entry.partition("="))
        if name not in Code.__members__ or not reason:
            raise ValueError("CODE=reason, with commas between several, and each CODE from docs/findings.md")
        if Code[name] in _NEVER_IGNORED:
            raise ValueError(f"without {name}, which cannot be ignored")
        reasons[Code[name]] = one_line(reason)
    return reasons


def graded(finding: Finding, reasons: Mapping[Code, str]) -> Finding:
    if finding.ignored or finding.code not in reasons:
        return finding
    ignored = Ignored(reasons[finding.code], finding.severity, finding.status)
    return replace(finding, severity=Severity.INFO, status=Status.READY, ignored=ignored)
