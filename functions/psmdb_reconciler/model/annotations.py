"""What a cluster's annotations ask for."""

import ipaddress
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from ..psmdb.applications import MOST_APPLICATIONS, parse_applications
from ..psmdb.cluster import Cluster
from ..psmdb.objects import PREFIX, is_name
from .findings import Code, Finding, Ignored, Severity, Status, one_line
from .settings import MODES
from .spelling import nearest
from .stores import STORES, store_of

WINDOW_FORM = 'a cron schedule, "for", a length from 1m to 31d, and perhaps a time zone: 0 2 * * 6 for 3h Europe/Berlin'
_FORM = re.compile(r"((?:\S+ ){5})for (\S+)(?: ([\w/+-]+))?", re.ASCII)
# croniter's R and H would make a window that moves.
_FIELD = re.compile(r"(?:[\d*,/#?l-]|sun|mon|tue|wed|thu|fri|sat|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)+")
_LONGEST_TEXT = 200
_DNS_NAME = re.compile(r"(\*\.)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*")
# These say that we cannot see or cannot act, or are the operator's own word.
NEVER_IGNORED = (
    Code.AnnotationInvalid, Code.InternalError, Code.NotRendered, Code.NotReported, Code.OperatorError,
    Code.OperatorNotReady, Code.OperatorNotRunning, Code.ProofExpired, Code.ReadFailed, Code.WriteFailed,
    Code.WriteNotConverging,
)  # fmt: skip
_REASONS_FORM = "CODE=reason or CODE/NAME=reason, with commas, and each CODE one that explain lists"
# A reason may hold commas.
_NEXT_ENTRY = re.compile(r"[,;\n]\s*(?=[A-Z]\w+(?:/[-.\w]+)?\s*=)")
# Written by fix and recover: any change to an annotation wakes the operator.
WOKEN_AT = "woken-at"
ROTATION = "rotation"
_DEFAULT_GRACE, _LONGEST_GRACE = timedelta(minutes=10), timedelta(days=30)


def duration(value: str, shortest: timedelta, longest: timedelta) -> timedelta | None:
    import durationpy

    # durationpy skips what it does not know, and reads "90d!" as 90 days.
    if not re.fullmatch(r"(\d{1,6}[mhdw]){1,4}", value, re.ASCII):
        return None
    length: timedelta = durationpy.from_str(value)
    return length if shortest <= length <= longest else None


class Window(NamedTuple):
    schedule: str
    length: timedelta
    zone: tzinfo

    def opens_at(self, now: datetime) -> datetime:
        """`now` itself while it is open."""
        from croniter import croniter

        opened: datetime = croniter(self.schedule, (now - self.length).astimezone(self.zone)).get_next(datetime)
        return max(opened.astimezone(UTC), now)


@lru_cache(256)
def parse_window(value: str) -> Window | None:
    from zoneinfo import ZoneInfo

    if len(value) > _LONGEST_TEXT or (parts := _FORM.fullmatch(" ".join(value.split()))) is None:
        return None
    length = duration(parts[2], timedelta(minutes=1), timedelta(days=31))
    if length is None or not all(map(_FIELD.fullmatch, parts[1].lower().split())):
        return None
    try:
        window = Window(parts[1].strip(), length, ZoneInfo(parts[3]) if parts[3] else UTC)
        # A schedule such as 30 February is well formed, and never comes.
        window.opens_at(datetime(2020, 1, 1, tzinfo=UTC))
    except (ValueError, KeyError, OSError):
        return None
    return window


def is_address(value: str) -> bool:
    try:
        ipaddress.ip_address(value)
    except ValueError:
        return False
    # A certificate cannot hold a zone, as in fe80::1%eth0.
    return "%" not in value


def is_host(value: str) -> bool:
    return _DNS_NAME.fullmatch(value.lower()) is not None or is_address(value)


def _words(value: str) -> tuple[str, ...]:
    return tuple(value.replace(",", " ").split())


def _is_issuer(value: str) -> bool:
    kind, _, name = value.partition("/")
    return value == "builtin" or (kind in ("Issuer", "ClusterIssuer") and is_name(name))


def _interval(value: str) -> timedelta | None:
    return duration(value, timedelta(hours=1), timedelta(days=3650))


def _grace(value: str) -> timedelta | None:
    return duration(value, timedelta(minutes=1), _LONGEST_GRACE)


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
            raise InvalidReasons(_REASONS_FORM)
        if Code[name] in NEVER_IGNORED:
            raise InvalidReasons(f"without {name}, which cannot be ignored")
        reasons[Code[name], only] = one_line(reason)
    return reasons


_TOKEN = (re.compile(r"[\w.:+-]{1,63}", re.ASCII).fullmatch, "a word or a date, up to 63 characters")
_SWITCH = (("true", "false").__contains__, '"true" or "false"')
_GRAMMAR: dict[str, tuple[Callable[[str], object], str]] = {
    "mode": (MODES.__contains__, "manual, auto or disabled"),
    "generate": (lambda value: set(_words(value)) <= {"users", "keys", "both"}, "users, keys or users,keys"),
    "users-source": (store_of, " or ".join(f"{store.scheme}://{store.shown_as}" for store in STORES)),
    "pmm-secret": (is_name, "the name of a Secret in the cluster's own namespace"),
    "tls-issuer": (_is_issuer, "builtin, Issuer/NAME or ClusterIssuer/NAME"),
    "tls-extra-names": (
        lambda value: all(map(is_host, _words(value))),
        "DNS names and IP addresses (with no %zone), with commas",
    ),
    "rotate-ca": _TOKEN,
    "rotate-ca-hold": (("trust", "issue").__contains__, "trust or issue"),
    "publish-ca": _SWITCH,
    "change-issuer": _SWITCH,
    "rotate-passwords": _TOKEN,
    "rotate-every": (_interval, "a length from 1h to 3650d, such as 90d"),
    "rotate-custom-users": (str.isprintable, "names from spec.users, with commas"),
    "applications": (
        parse_applications,
        f"up to {MOST_APPLICATIONS} of NAME=USER+USER, with commas, each NAME in lower case, and no name or user twice",
    ),
    "rotate-applications": (lambda value: all(map(is_name, _words(value))), "names of applications, with commas"),
    "application-grace": (_grace, "a length from 1m to 30d, such as 10m"),
    "rotation-window": (parse_window, WINDOW_FORM),
    "rotation-priority": (re.compile(r"-?[0-9]{1,6}").fullmatch, "a whole number; a higher one goes first"),
    "keep-credentials": _SWITCH,
    "after-restore": ("recover".__eq__, "recover"),
    "other-sites-have": (re.compile(r"(trust|issue)-[0-9a-f]{8}").fullmatch, "the value that a finding gave"),
    "ignore": (reasons_in, _REASONS_FORM),
}


def is_known(key: str) -> bool:
    return key in _GRAMMAR


def meant_key(key: str) -> str:
    """The known annotation that this one is, or most resembles; or ""."""
    return next(iter(nearest(key, _GRAMMAR)), "")


def accepted_values() -> dict[str, str]:
    """In words, for each annotation that a person may set."""
    return {key: expected for key, (_, expected) in _GRAMMAR.items()}


def _fault(key: str, value: str) -> str:
    if key.startswith("state.") or key in (WOKEN_AT, ROTATION):
        return ""
    if key.startswith("wait-for-") or key == "protect-keys":
        return "is a label for the namespace, not an annotation for the cluster"
    if key not in _GRAMMAR:
        if meant := meant_key(key):
            return f"is not a known annotation; the nearest is {PREFIX}{meant}"
        return f"is not a known annotation (known: {', '.join(_GRAMMAR)})"
    accepts, expected = _GRAMMAR[key]
    try:
        return f"must be {expected}" if value and not accepts(value) else ""
    except InvalidReasons as error:
        return f"must be {error}"


class Annotations:
    """An invalid annotation asks for nothing."""

    def __init__(self, cluster: Cluster) -> None:
        keys = sorted(name.removeprefix(PREFIX) for name in cluster.annotations if name.startswith(PREFIX))
        self.faults = {key: fault for key in keys if (fault := _fault(key, cluster.annotation(key)))}
        """What is wrong with each invalid one, without its value."""
        valid = {key: cluster.annotation(key) if key in keys and key not in self.faults else "" for key in _GRAMMAR}
        # A mistyped "disabled" must not fall back to a default of "auto".
        self.mode = "manual" if "mode" in self.faults else valid["mode"]
        self.generate = _words(valid["generate"].replace("both", "users,keys"))
        self.users_source = valid["users-source"]
        self.pmm_secret = valid["pmm-secret"]
        self.tls_issuer = valid["tls-issuer"]
        self.tls_extra_names = _words(valid["tls-extra-names"].lower())
        self.rotate_ca = valid["rotate-ca"]
        # A mistyped hold must not let the rotation run on.
        self.rotate_ca_hold = "trust" if "rotate-ca-hold" in self.faults else valid["rotate-ca-hold"]
        self.publish_ca = valid["publish-ca"] == "true"
        self.change_issuer = valid["change-issuer"] == "true"
        self.rotate_passwords = valid["rotate-passwords"]
        self.rotate_every = _interval(valid["rotate-every"]) if valid["rotate-every"] else None
        self.rotate_custom_users = tuple(dict.fromkeys(_words(valid["rotate-custom-users"])))
        self.applications = parse_applications(valid["applications"])
        self.rotate_applications = tuple(dict.fromkeys(_words(valid["rotate-applications"])))
        # A mistyped grace period must not be shorter than the one that was meant.
        fallback = _LONGEST_GRACE if "application-grace" in self.faults else _DEFAULT_GRACE
        self.application_grace = _grace(valid["application-grace"]) or fallback
        self.rotation_window = parse_window(valid["rotation-window"]) if valid["rotation-window"] else None
        self.rotation_priority = int(valid["rotation-priority"] or 0)
        self.other_sites_have = valid["other-sites-have"]
        self.keep_credentials = valid["keep-credentials"] == "true"
        """Whether each backup's are kept, beside the volumes' key."""
        self.keep_no_credentials = valid["keep-credentials"] == "false"
        self.after_restore = bool(valid["after-restore"])
        self.ignore = reasons_in(valid["ignore"]) if valid["ignore"] else {}

    def graded(self, findings: Iterable[Finding]) -> list[Finding]:
        """As they are to be reported."""
        return [_graded(finding, self.ignore) for finding in findings]


def _graded(finding: Finding, reasons: Reasons) -> Finding:
    reason = reasons.get((finding.code, finding.object.partition("/")[2])) or reasons.get((finding.code, ""))
    if finding.ignored or not reason:
        return finding
    ignored = Ignored(reason, finding.severity, finding.status)
    return replace(finding, severity=Severity.INFO, status=Status.READY, ignored=ignored)
