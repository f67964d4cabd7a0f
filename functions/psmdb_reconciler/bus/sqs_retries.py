"""Brings a failed SQS record back soon. Left alone, it stays hidden for the queue's whole visibility timeout."""

from collections.abc import Sequence

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ..engine import logs
from ..psmdb.objects import Obj, text

_FIRST_SECONDS = 5
_LONGEST_SECONDS = 720


def retry_soon(records: Sequence[Obj]) -> None:
    """They are of one batch, and so of one queue."""
    entries = [
        {"Id": str(number), "ReceiptHandle": record["receiptHandle"], "VisibilityTimeout": _delay(record)}
        for number, record in enumerate(records)
    ]
    *_, region, account, name = text(records[0], "eventSourceARN").split(":")
    limits = Config(connect_timeout=2, read_timeout=3, retries={"total_max_attempts": 1})
    try:
        client = boto3.Session().client("sqs", region, config=limits)
        client.change_message_visibility_batch(QueueUrl=f"{client.meta.endpoint_url}/{account}/{name}", Entries=entries)
    except (BotoCoreError, ClientError) as error:
        logs.warning("failed records wait for the visibility timeout", error=type(error).__name__)


def _delay(record: Obj) -> int:
    tries = int(text(record, "attributes", "ApproximateReceiveCount") or 1)
    return int(min(_FIRST_SECONDS * 3 ** (tries - 1), _LONGEST_SECONDS))
