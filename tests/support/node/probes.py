"""A container's readiness and liveness probes."""

import socket
import time
from contextlib import suppress

import urllib3


def _port(spec, action):
    return {port.get("name"): port["containerPort"] for port in spec.get("ports", ())}.get(
        action["port"], action["port"]
    )


def _passes(probe, spec, process, address, seconds):
    if "exec" in probe:
        return process.succeeds(probe["exec"]["command"], seconds)
    with suppress(OSError, urllib3.exceptions.HTTPError):
        if "tcpSocket" in probe:
            with socket.create_connection((address, _port(spec, probe["tcpSocket"])), seconds):
                return True
        url = f"http://{address}:{_port(spec, probe['httpGet'])}{probe['httpGet']['path']}"
        with urllib3.PoolManager() as pool:
            return pool.request("GET", url, timeout=seconds, retries=False).status < 400
    return False


def verdicts(probe, spec, process, address, timing):
    """While the process runs: True after each pass, and False once it has failed often enough in a row."""
    failures, due = 0, time.monotonic() + probe.get("initialDelaySeconds", 0)
    while process.exit_code(max(due - time.monotonic(), 0)) is None:
        due = time.monotonic() + probe["periodSeconds"]
        passed = _passes(probe, spec, process, address, probe["timeoutSeconds"] * timing.probe_timeout_factor)
        failures = 0 if passed else failures + 1
        if passed or failures >= probe["failureThreshold"]:
            yield passed
