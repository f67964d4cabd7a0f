"""What the clients of systems outside Kubernetes share."""

import json
from typing import Any

import urllib3

from psmdb_reconciler.model.errors import Unreachable


def call_json(
    pool: urllib3.PoolManager, method: str, url: str, headers: dict[str, str], body: Any = None
) -> tuple[int, Any]:
    """Follows no redirect, which could carry the credential to another host."""
    try:
        response = pool.request(method, url, headers=headers, json=body, timeout=4, retries=False, redirect=False)
    except urllib3.exceptions.SSLError:
        raise Unreachable("its certificate could not be verified") from None
    except (urllib3.exceptions.HTTPError, OSError, ValueError):
        raise Unreachable("it did not answer") from None
    try:
        return response.status, json.loads(response.data)
    except ValueError:
        return response.status, None
