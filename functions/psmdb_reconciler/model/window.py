"""The times at which rotation-window lets new passwords in."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

WINDOW_FORM = 'a cron schedule, "for", a length from 1m to 31d, and perhaps a time zone: 0 2 * * 6 for 3h Europe/Berlin'
_FORM = re.compile(r"((?:\S+ ){5})for (\S+)(?: ([\w/+-]+))?", re.ASCII)
# croniter's R and H would make a window that moves.
_FIELD = re.compile(r"(?:[\d*,/#?l-]|sun|mon|tue|wed|thu|fri|sat|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)+")
_LONGEST_TEXT = 200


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
