"""Where hints are sent: any HTTP receiver of CloudEvents, or an EventBridge bus."""

import json
from collections.abc import Sequence
from typing import Protocol

import urllib3

from ..clients.trust import tls_context
from ..engine import logs
from ..model.errors import ConfigError, Retry
from ..model.hints import Hint
from ..psmdb.objects import RECONCILER
from .events import to_binary, to_structured

_HTTP_TRY_AGAIN = (404, 408, 409, 425, 429)
_BUS_TRY_AGAIN = ("InternalFailure", "InternalException", "ThrottlingException")
_BUS_BATCH = 10


class Sink(Protocol):
    batch: int
    refused: int
    """How many hints were turned down for good."""

    def send(self, hints: Sequence[Hint]) -> list[Hint]:
        """Returns those to send again."""


class HttpSink:
    batch = 1
    refused = 0

    def __init__(self, url: str) -> None:
        self._url = url
        # A URL's user, path and query may hold a token.
        self._host = urllib3.util.parse_url(url).netloc
        context, timeout = tls_context() if url.startswith("https:") else None, urllib3.Timeout(connect=5, read=120)
        self._pool = urllib3.PoolManager(maxsize=8, retries=False, timeout=timeout, ssl_context=context)

    def send(self, hints: Sequence[Hint]) -> list[Hint]:
        return [hint for hint in hints if not self._settled(hint)]

    def _settled(self, hint: Hint) -> bool:
        message = to_binary(hint)
        try:
            status = self._pool.request("POST", self._url, body=message.body, headers=message.headers).status
        except urllib3.exceptions.HTTPError as error:
            logs.warning("the sink did not answer", sink=self._host, error=type(error).__name__)
            return False
        if status >= 500 or status in _HTTP_TRY_AGAIN:
            logs.warning("the sink asked for a retry", sink=self._host, status=status)
            return False
        if status >= 300:
            self.refused += 1
            logs.error("the sink refused an event", sink=self._host, status=status)
        return True


class EventBridgeSink:
    batch = _BUS_BATCH
    refused = 0

    def __init__(self, bus: str) -> None:
        try:
            import boto3
            from botocore.config import Config
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError:
            raise ConfigError("eventbridge:// needs boto3, which comes with the aws extra") from None
        self._bus = bus
        self._errors = (BotoCoreError, ClientError)
        limits = Config(connect_timeout=3, read_timeout=5, retries={"total_max_attempts": 2})
        try:
            self._client = boto3.Session().client("events", config=limits)
            # PutEvents answers 200 for a bus that does not exist, and drops the event.
            self._client.describe_event_bus(Name=bus)
        except self._errors as error:
            raise ConfigError(f"cannot use event bus {bus}: {type(error).__name__}") from None

    def send(self, hints: Sequence[Hint]) -> list[Hint]:
        return [hint for at in range(0, len(hints), _BUS_BATCH) for hint in self._put(hints[at : at + _BUS_BATCH])]

    def _put(self, hints: Sequence[Hint]) -> list[Hint]:
        entries = [
            {"EventBusName": self._bus, "Source": RECONCILER, "DetailType": event["type"], "Detail": json.dumps(event)}
            for event in map(to_structured, hints)
        ]
        try:
            results = self._client.put_events(Entries=entries)["Entries"]
        except self._errors as error:
            logs.warning("the bus did not take a batch", sink=self._bus, error=type(error).__name__)
            return list(hints)
        again = []
        for hint, result in zip(hints, results, strict=True):
            if (code := result.get("ErrorCode")) in _BUS_TRY_AGAIN:
                again.append(hint)
            elif code:
                self.refused += 1
                logs.error("the bus refused an event", sink=self._bus, error=code)
        return again


def open_sink(url: str) -> Sink:
    scheme, _, rest = url.partition("://")
    if scheme == "eventbridge" and rest:
        return EventBridgeSink(rest)
    try:
        if scheme in ("http", "https") and urllib3.util.parse_url(url).host:
            return HttpSink(url)
    except urllib3.exceptions.LocationParseError:
        pass
    raise ConfigError("a sink is http(s)://HOST[:PORT][/PATH] or eventbridge://BUS")


def send_now(sink: Sink, *hints: Hint) -> None:
    """For a caller whose own sender retries."""
    refused = sink.refused
    if sink.send(hints) or sink.refused > refused:
        raise Retry("the sink did not take every event")
