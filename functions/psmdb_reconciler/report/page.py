"""The report as one HTML file. The templates escape every value, and the page's own policy lets it load nothing."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from .. import __version__
from ..model.durations import age, length_of, time_until
from ..model.findings import Link, Status, most_severe_first
from ..operations.chain import ChainLink
from .drawing import drawing_of
from .entry import Entry
from .explanations import explanation_of
from .timeline import Event, Lane, Outcome, Timeline

# The passwords' way from the store to MongoDB, and the ways that lead on from there.
_TRUNK = (Link.SUPPLIER, Link.USERS, Link.INTERNAL, Link.MONGODB)
_BRANCHES = {
    "To the applications": (Link.CUSTOM_USERS, Link.APPLICATIONS),
    "To monitoring": (Link.SIDECARS, Link.PMM),
    "To the bucket": (Link.BACKUPS, Link.BUCKET, Link.KIT, Link.RESTORE),
}
_MOST_EVENTS_LISTED = 100
_COLOURS = 6


class Chain(NamedTuple):
    trunk: list[ChainLink]
    branches: dict[str, list[ChainLink]]
    others: list[ChainLink]


def page_of(entries: Sequence[Entry], now: datetime, scope: str, logins_tried: bool) -> str:
    style, script = (
        files(__package__).joinpath("templates", name).read_text("utf-8") for name in ("page.css", "filter.js")
    )
    codes = {finding.code for entry in entries for finding in entry.findings}
    counts = Counter(entry.report.status for entry in entries if not entry.report.is_leftovers)
    return (
        _environment(now)
        .get_template("page.html")
        .render(
            entries=entries,
            urgent_count=sum(entry.needs_a_person(now) for entry in entries),
            cluster_count=sum(bool(entry.report.name) for entry in entries),
            scope=scope,
            contexts=sorted({entry.report.context for entry in entries if entry.report.context}),
            logins_tried=logins_tried,
            counts={status: counts[status] for status in reversed(Status)},
            explanations=[explanation_of(code) for code in sorted(codes, key=lambda code: code.name)],
            style=Markup(style),
            script=Markup(script),
            policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; base-uri 'none'",
        )
    )


def _environment(now: datetime) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"now": now, "version": __version__, "most_events": _MOST_EVENTS_LISTED}
    environment.filters |= {
        "ago": lambda moment: age(moment, now),
        "lasted": lambda moment: length_of(now - moment),
        "ahead": lambda moment: time_until(moment, now),
        "when": lambda moment: moment.astimezone(UTC).isoformat(" ", "seconds")[:19],
        "drawing": lambda timeline: drawing_of(timeline, now),
        "colours": _colours,
        "chain": _chain,
        "most_severe_first": most_severe_first,
        "backups_holding": _backups_holding,
    }
    return environment


def _visible(value: object) -> object:
    """A character that turns the text's direction, or has no shape, could make a tenant's name read as another."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in value)


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def _chain(links: Sequence[ChainLink]) -> Chain:
    left = {link.name: link for link in links}

    def take(names: Sequence[Link]) -> list[ChainLink]:
        return [left.pop(name) for name in names if name in left]

    trunk, branches = take(_TRUNK), {title: take(names) for title, names in _BRANCHES.items()}
    return Chain(trunk, {title: branch for title, branch in branches.items() if branch}, list(left.values()))


def _colours(timeline: Timeline) -> dict[str, str]:
    """Each generation's class in page.css. They count from the newest, so that it has one colour in every cluster."""
    return {era.id: f"g{index % _COLOURS}" for index, era in enumerate(reversed(timeline.generations))}


def _backups_holding(timeline: Timeline, generation: str | None) -> list[Event]:
    """Newest first. With no generation, those whose passwords are not known."""
    backups = (event for event in reversed(timeline.events) if event.kind == Lane.BACKUP)
    ready = (backup for backup in backups if backup.outcome == Outcome.SUCCEEDED)
    if generation:
        return [backup for backup in ready if generation in backup.generations]
    return [backup for backup in ready if not backup.generations]
