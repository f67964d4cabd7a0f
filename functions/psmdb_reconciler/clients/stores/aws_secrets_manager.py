"""AWS Secrets Manager."""

import json
from functools import cache
from typing import Any

from ...model.errors import Reread, Unreachable
from ...model.settings import Settings
from ...model.stores import NotInStore

CURRENT, PENDING = "AWSCURRENT", "AWSPENDING"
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
        code = error.response["Error"]["Code"]
        raise (NotInStore if code == "ResourceNotFoundException" else Unreachable)(code) from None
    except BotoCoreError as error:
        raise Unreachable(type(error).__name__) from None


def read(location: str, settings: Settings, version: str = "") -> tuple[Any, str]:
    which = {"VersionId": version} if version else {"VersionStage": CURRENT}
    answer = call("get_secret_value", SecretId=location, **which)
    try:
        return json.loads(answer.get("SecretString", "")), answer["VersionId"]
    except ValueError:
        return None, ""


def write(location: str, settings: Settings, value: Any, replaces: str) -> None:
    """PutSecretValue takes no condition, but moving a label does."""
    version = call("put_secret_value", SecretId=location, SecretString=json.dumps(value), VersionStages=[_STAGED])
    make_current(location, version["VersionId"], replaces)


def write_pending(location: str, value: Any, version: str, rotation_token: str) -> None:
    labelled = {"ClientRequestToken": version, "VersionStages": [PENDING]}
    token = {"RotationToken": rotation_token} if rotation_token else {}
    call("put_secret_value", SecretId=location, SecretString=json.dumps(value), **labelled, **token)


def unlabel_pending(location: str, version: str) -> None:
    call("update_secret_version_stage", SecretId=location, VersionStage=PENDING, RemoveFromVersionId=version)


def make_current(location: str, version: str, replaces: str) -> None:
    move = {"VersionStage": CURRENT, "MoveToVersionId": version, "RemoveFromVersionId": replaces}
    try:
        call("update_secret_version_stage", SecretId=location, **move)
    except Unreachable:
        if call("get_secret_value", SecretId=location, VersionStage=CURRENT)["VersionId"] != replaces:
            raise Reread("the store has changed") from None
        raise
