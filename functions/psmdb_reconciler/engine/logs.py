"""One JSON object a line."""

import json
import logging
import traceback
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

_logger = logging.getLogger("psmdb_reconciler")
_logger.addHandler(logging.NullHandler())


def crash_site(error: BaseException) -> list[str]:
    """An unforeseen exception's text may quote a secret, so only its type and frames are kept."""
    frames = traceback.extract_tb(error.__traceback__)
    return [type(error).__name__, *(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)]


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            entry["crash"] = crash_site(record.exc_info[1])
        return json.dumps(entry)


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # The level is ours alone: at debug, libraries log request bodies.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    _logger.setLevel(level.upper())
    # Where a line cannot be written, logging would print the exception in hand, whose text may quote a secret.
    logging.raiseExceptions = False


def log(level: int, message: str, *, crash: BaseException | None = None, **fields: object) -> None:
    _logger.log(level, message, exc_info=crash, extra={"fields": fields})


debug, info = partial(log, logging.DEBUG), partial(log, logging.INFO)
warning, error = partial(log, logging.WARNING), partial(log, logging.ERROR)
