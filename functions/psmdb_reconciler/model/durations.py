"""Lengths of time in words, as a person would say them."""

from datetime import datetime, timedelta

_YEAR = timedelta(days=365)
_UNITS = (
    (_YEAR, "years"), (timedelta(days=1), "days"), (timedelta(hours=1), "hours"), (timedelta(minutes=1), "minutes"),
)  # fmt: skip
# The operator's own certificates end in the year 9999.
_AS_GOOD_AS_NEVER = 100 * _YEAR


def length_of(time: timedelta) -> str:
    """Rounded down, in the largest unit of which there are at least two."""
    for size, unit in _UNITS:
        if time >= 2 * size:
            return f"{time // size} {unit}"
    seconds = max(int(time.total_seconds()), 0)
    return "1 second" if seconds == 1 else f"{seconds} seconds"


def age(then: datetime, now: datetime) -> str:
    return f"{length_of(now - then)} ago"


def time_until(moment: datetime, now: datetime) -> str:
    """For a moment that is yet to come: "in 61 days", or "never" for one that nobody will see."""
    return "never" if moment - now >= _AS_GOOD_AS_NEVER else f"in {length_of(moment - now)}"
