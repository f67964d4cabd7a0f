"""What the timeline and the audit table have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from ..engine.logs import crash_site
from ..model.errors import Failure


class Shown(BaseModel):
    """A part of the page. Its fields are those of `report -o json`."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True)


class Gap(Shown):
    """A part that is missing from the report, so that nobody takes it for one that is empty."""

    part: str
    reason: str


@contextmanager
def noting_gap(gaps: list[Gap], part: str) -> Iterator[None]:
    """One refused read, or one tenant's odd object, costs only this part of one cluster."""
    try:
        yield
    except Failure as error:
        gaps.append(Gap(part=part, reason=str(error)))
    except Exception as error:
        gaps.append(Gap(part=part, reason=f"an internal fault; please report it: {' '.join(crash_site(error))}"))
