"""AWS Secrets Manager."""

import json
from functools import cache
from typing import Any

from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.settings import Settings


@cache
def _client() -> Any:
    import boto3
    from botocore.config import Config

    limits = Config(connect_timeout=3, read_timeout=4, retries={"total_max_attempts": 2})
    return boto3.Session().client("secretsmanager", config=limits)


def read(location: str, settings: Settings) -> tuple[Any, str]:
    try:
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise Unreachable("boto3 is not installed (it comes with the aws extra)") from None
    try:
        answer = _client().get_secret_value(SecretId=location)
        return json.loads(answer.get("SecretString", "")), answer["VersionId"]
    except ClientError as error:
        raise Unreachable(error.response["Error"]["Code"]) from None
    except BotoCoreError as error:
        raise Unreachable(type(error).__name__) from None
    except ValueError:
        return None, ""
