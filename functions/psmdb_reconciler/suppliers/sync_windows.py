"""An ExternalSecret's syncWindows: cron schedules in UTC, each open for a duration."""

from datetime import datetime, timedelta

from psmdb_reconciler.psmdb.objects import Obj, items, text


def allow_a_refresh(sync_windows: Obj, now: datetime) -> bool:
    """A window that we cannot read forbids a refresh, since one can rotate a database's passwords."""
    if not (windows := items(sync_windows, "windows")):
        return True
    try:
        return any(_is_open(window, now) for window in windows) == (text(sync_windows, "kind") == "allow")
    except (ValueError, OverflowError):
        return False


def _is_open(window: Obj, now: datetime) -> bool:
    import durationpy
    from croniter import croniter

    earliest = now - durationpy.from_str(text(window, "duration")) - timedelta(seconds=1)
    opened: datetime = croniter(text(window, "schedule"), earliest).get_next(datetime)
    return opened <= now
