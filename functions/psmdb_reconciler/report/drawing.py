"""Where each part of a timeline stands, in percent of the drawing's width, so that it fits any screen."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from .generations import Era
from .timeline import Event, Lane, Outcome, Timeline

_MARGIN = 3.0
_SHORTEST_REACH = timedelta(days=7)
# Events that would be drawn over each other share one mark.
_SLOT = 1.0
_THINNEST = 0.4
_STEPS = 4


class Span(NamedTuple):
    x: float
    width: float


class Band(NamedTuple):
    era: Era
    span: Span


class Dot(NamedTuple):
    x: float
    events: list[Event]
    """They are of one lane, with one outcome and the same passwords."""


class Drawing(NamedTuple):
    ticks: list[str]
    """The axis's labels, evenly spaced from its start. The last stands for the report's own time."""
    bands: list[Band]
    windows: list[Span]
    dots: list[Dot]
    earlier: dict[Lane, int]
    """How many events of each lane lie before the drawing's start."""


class _Scale(NamedTuple):
    start: datetime
    end: datetime

    def x(self, moment: datetime) -> float:
        share = (moment - self.start) / max(self.end - self.start, timedelta(seconds=1))
        return round(_MARGIN + min(max(share, 0), 1) * (100 - 2 * _MARGIN), 1)

    @property
    def ticks(self) -> list[str]:
        step = (self.end - self.start) / _STEPS
        moments = [self.start + index * step for index in range(_STEPS)]
        if step >= timedelta(days=1):
            return [*(moment.date().isoformat() for moment in moments), "now"]
        form = "%b %d %H:%M" if step >= timedelta(minutes=5) else "%H:%M:%S"
        return [*(moment.strftime(form) for moment in moments), "now"]

    def span(self, since: datetime, until: datetime) -> Span:
        return Span(self.x(since), round(max(self.x(until) - self.x(since), _THINNEST), 1))


def drawing_of(timeline: Timeline, now: datetime) -> Drawing:
    scale = _Scale(_start(timeline, now), now)
    in_reach = [era for era in timeline.generations if (era.until or now) >= scale.start]
    bands = [Band(era, scale.span(era.since, era.until or now)) for era in in_reach]
    windows = [scale.span(window.since, window.until) for window in timeline.point_in_time]
    earlier: dict[Lane, int] = defaultdict(int)
    alike = defaultdict(list)
    for event in timeline.events:
        if event.at < scale.start:
            earlier[event.kind] += 1
        else:
            alike[event.kind, event.outcome, tuple(event.generations), scale.x(event.at) // _SLOT].append(event)
    dots = [Dot(scale.x(events[-1].at), events) for events in alike.values()]
    # A failure is drawn last, so that nothing covers it.
    dots.sort(key=lambda dot: dot.events[0].outcome == Outcome.FAILED)
    return Drawing(scale.ticks, bands, windows, dots, dict(earlier))


def _start(timeline: Timeline, now: datetime) -> datetime:
    """The backups set the scale, since a CA from years ago would squeeze them into one spot."""
    happened = [event.at for event in timeline.events if event.kind != Lane.CA]
    first = min([*happened, *(era.since for era in timeline.generations)], default=now - _SHORTEST_REACH)
    backups = [event.at for event in timeline.events if event.kind == Lane.BACKUP]
    if not backups:
        return min(first, now)
    return min(max(first, min(*backups, now - _SHORTEST_REACH)), now)
