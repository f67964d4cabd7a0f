"""Opens a bucket with the storage library, with the storage's own key and never with what the environment holds."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

from obstore.store import AzureStore, GCSStore, S3Store

from ...psmdb.buckets import Bucket
from ...psmdb.objects import RECONCILER, Obj
from ...psmdb.storage import AWS_KEYS, AZURE_KEYS, GCS_KEYS
from .relay import Allowance, relay_to

_PROBE_TIMES = {"connect_timeout": "4s", "read_timeout": "4s", "timeout": "8s"}
# One object may take hours, so only a silence ends its download.
_PATIENT_TIMES = {"connect_timeout": "5s", "read_timeout": "30s", "timeout": "7d"}


@contextmanager
def open_store(bucket: Bucket, allowance: Allowance | None) -> Iterator[Any]:
    """Paths are under the bucket's prefix."""
    client: Obj = {
        **(_PROBE_TIMES if allowance else _PATIENT_TIMES),
        "allow_http": bucket.server.startswith("http://"),
        "allow_invalid_certificates": bucket.insecure,
        "user_agent": RECONCILER,
    }
    if bucket.authorities:
        client["root_certificate"] = bucket.authorities
    retries = {"max_retries": 0 if allowance else 3, "retry_timeout": timedelta(minutes=1)}
    with ExitStack() as stack:
        # A cloud identity is fetched from another host. It is allowed only for the cloud's own servers.
        if allowance and bucket.keys:
            client["proxy_url"] = stack.enter_context(relay_to(bucket.server, allowance))
        yield _store(bucket, {"prefix": bucket.prefix or None, "client_options": client, "retry_config": retries})


def _store(bucket: Bucket, common: Obj) -> Any:
    if bucket.protocol == "azure":
        return _azure(bucket, common)
    if bucket.protocol == "gs" and not bucket.key(AWS_KEYS[0]):
        return _google(bucket, common)
    return _s3(bucket, common)


def _s3(bucket: Bucket, common: Obj) -> Any:
    """The library adds the environment's settings to these, so each one that matters is given."""
    config: Any = {
        "aws_endpoint": bucket.server,
        "aws_endpoint_url_s3": bucket.server,
        "aws_region": bucket.region or "us-east-1",
        "aws_virtual_hosted_style_request": bucket.name_in_host,
    }
    if bucket.customer_key:
        config |= {"aws_server_side_encryption": "sse-c", "aws_sse_customer_key_base64": bucket.customer_key}
    elif bucket.kms_key:
        config |= {"aws_server_side_encryption": "aws:kms", "aws_sse_kms_key_id": bucket.kms_key}
    # As plain settings, the keys would be joined by the session token of our own identity.
    credential: Any = {
        "access_key_id": bucket.key(AWS_KEYS[0]),
        "secret_access_key": bucket.key(AWS_KEYS[1]),
        "token": bucket.key("AWS_SESSION_TOKEN") or None,
        "expires_at": None,
    }
    provider = (lambda: credential) if bucket.keys else None
    return S3Store(bucket.name, config=config, credential_provider=provider, **common)


def _google(bucket: Bucket, common: Obj) -> Any:
    config: Any = {"base_url": bucket.server}
    if bucket.keys:
        email, private_key = map(bucket.key, GCS_KEYS)
        # The agent, too, takes a key whose line ends are still written as in the account's JSON file.
        account = {"client_email": email, "private_key": private_key.replace("\\n", "\n"), "private_key_id": ""}
        config["service_account_key"] = json.dumps(account)
    return GCSStore(bucket.name, config=config, **common)


def _azure(bucket: Bucket, common: Obj) -> Any:
    account, key = map(bucket.key, AZURE_KEYS)
    config: Any = {"account_name": account, "endpoint": bucket.server}
    credential: Any = {"access_key": key, "expires_at": None}
    return AzureStore(bucket.name, config=config, credential_provider=lambda: credential, **common)
