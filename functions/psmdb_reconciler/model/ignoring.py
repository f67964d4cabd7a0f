"""The ignore annotation. It changes what is reported, and never what is checked, refused or written."""

import re
from collections.abc import Mapping
from dataclasses import replace

from psmdb_reconciler.model.findings import Code, Finding, Ignored, Severity, Status, one_line
from psmdb_reconciler.psmdb.objects import is_name

# These say that we cannot see or cannot act, or are the operator's own word.
_NEVER_IGNORED = (
    Code.AnnotationInvalid, Code.InternalError, Code.NotRendered, Code.NotReported, Code.OperatorError,
    Code.OperatorNotReady, Code.OperatorNotRunning, Code.ProofExpired, Code.ReadFailed, Code.WriteFailed,
    Code.WriteNotConverging,
)  # fmt: skip
# A reason may hold commas.
_NEXT_ENTRY = re.compile(r"[,;\n]\s*(?=[A-Z]\w+(?:/[-.\w]+)?\s*=)")

Reasons = Mapping[tuple[Code, str], str]
"""By code and the name of the finding's object, which is empty for any."""


class InvalidReasons(Exception):
    """Its text says what the annotation must be."""


def reasons_in(annotation: str) -> Reasons:
    reasons = {}
    for entry in _NEXT_ENTRY.split(annotation):
        subject, _, reason = (part.strip(", \t\r\n") for part in entry.partition("="))
        name, slash, only = subject.partition("/")
        if name not in Code.__members__ or not reason or (slash and not is_name(only)):
            raise InvalidReasons("CODE=reason or CODE/NAME=reason, with commas, and each CODE from docs/findings.md")
        if Code[name] in _NEVER_IGNORED:
            raise InvalidReasons(f"without {name}, which cannot be ignored")
        reasons[Code[name], only] = one_line(reason)
    return reasons


def graded(finding: Finding, reasons: Reasons) -> Finding:
    reason = reasons.get((finding.code, finding.object.partition("/")[2])) or reasons.get((finding.code, ""))
    if finding.ignored or not reason:
        return finding
    ignored = Ignored(reason, finding.severity, finding.status)
    return replace(finding, severity=Severity.INFO, status=Status.READY, ignored=ignored)
