"""Whether the Go libraries of the operator and of Kubernetes can read a duration, a schedule or a quantity."""

import re
from decimal import Decimal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_DURATION = re.compile(r"[-+]?(?:0|(?:(?:\d++(?:\.\d*+)?|\.\d++)(?:ns|us|µs|μs|ms|s|m|h))++)", re.ASCII)
_QUANTITY = re.compile(
    r"([-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))(?:([KMGTPE]i|[numkMGTPE])|([eE][-+]?\d{1,2}))?", re.ASCII
)
_UNITS = {
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Decimal(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
}
_ZONE = re.compile(r"(?:CRON_)?TZ=([\w/+-]*+) ++")
_NAMED_SCHEDULES = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DAYS = "sun mon tue wed thu fri sat"
# The least and the greatest value of each field, and the names of its values. Sunday is never 7.
_CRON_FIELDS = ((0, 59, ""), (0, 23, ""), (1, 31, ""), (1, 12, _MONTHS), (0, 6, _DAYS))
_CRON_RANGE = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/(\d{1,9}))?", re.ASCII)


def is_duration(value: str) -> bool:
    return _DURATION.fullmatch(value) is not None


def quantity(value: object) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    found = _QUANTITY.fullmatch(str(value))
    return Decimal(found[1] + (found[3] or "")) * _UNITS.get(found[2], Decimal(1)) if found else None


def is_schedule(value: str) -> bool:
    schedule = value[zone.end() :].strip() if (zone := _ZONE.match(value)) else value
    if zone and zone[1] not in ("", "Local") and not _is_a_time_zone(zone[1]):
        return False
    if schedule.startswith("@"):
        return schedule in _NAMED_SCHEDULES or (schedule.startswith("@every ") and is_duration(schedule[7:]))
    fields = schedule.split()
    if len(fields) != len(_CRON_FIELDS):
        return False
    ranges = ((part, *bounds) for field, bounds in zip(fields, _CRON_FIELDS, strict=True) for part in field.split(","))
    return all(_is_range(*entry) for entry in ranges if entry[0])


def _is_a_time_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True


def _is_range(part: str, least: int, greatest: int, names: str) -> bool:
    if (found := _CRON_RANGE.fullmatch(part)) is None or int(found[3] or 1) == 0:
        return False
    numbers = {name: number for number, name in enumerate(names.split(), least)}
    ends = [int(end) if end.isdigit() else numbers.get(end.lower(), -1) for end in (found[1], found[2]) if end]
    return sorted(steps := [least, *ends, greatest]) == steps
