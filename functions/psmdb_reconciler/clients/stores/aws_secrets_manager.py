"""AWS Secrets Manager."""

import json
from functools import cache
from typing import Any

from psmdb_reconciler.model.errors import Reread, Unreachable
from psmdb_reconciler.model.settings import Settings

_STAGED = "psmdb-reconciler-staged"


@cache
def _client() -> Any:
    import boto3
    from botocore.config import Config

    limits = Config(connect_timeout=3, read_timeout=4, retries={"total_max_attempts": 2})
    return boto3.Session().client("secretsmanager", config=limits)


def call(operation: str, **parameters: Any) -> Any:
    """AWS's own words are left out of an error."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise Unreachable("boto3 is not installed (it comes with the aws extra)") from None
    try:
        return getattr(_client(), operation)(**parameters)
    except ClientError as error:
        raise Unreachable(error.response["Error"]["Code"]) from None
    except BotoCoreError as error:
        raise Unreachable(type(error).__name__) from None


def read(location: str, settings: Settings, version: str = "") -> tuple[Any, str]:
    which = {"VersionId": version} if version else {"VersionStage": "AWSCURRENT"}
    answer = call("get_secret_value", SecretId=location, **which)
    try:
        return json.loads(answer.get("SecretString", "")), answer["VersionId"]
    except ValueError:
        return None, ""


def write(location: str, settings: Settings, value: Any, replaces: str) -> None:
    """PutSecretValue takes no condition, but moving a label does."""
    version = call("put_secret_value", SecretId=location, SecretString=json.dumps(value), VersionStages=[_STAGED])
    make_current(location, version["VersionId"], replaces)


def make_current(location: str, version: str, replaces: str) -> None:
    move = {"VersionStage": "AWSCURRENT", "MoveToVersionId": version, "RemoveFromVersionId": replaces}
    try:
        call("update_secret_version_stage", SecretId=location, **move)
    except Unreachable:
        if call("get_secret_value", SecretId=location, VersionStage="AWSCURRENT")["VersionId"] != replaces:
            raise Reread("the store has changed") from None
        raise
