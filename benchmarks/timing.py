"""The time and the peak memory of one Python process."""

import json
import subprocess
import sys
from typing import NamedTuple

# A small process in between, since a child's peak memory starts at its parent's size.
_TIMED = """
import json, resource, subprocess, sys, time
began = time.monotonic()
code = subprocess.run(sys.argv[1:], capture_output=True).returncode
print(json.dumps([code, time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6]))
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float


def timed(*arguments: str) -> Run:
    command = [sys.executable, "-c", _TIMED, sys.executable, *arguments]
    code, seconds, megabytes = json.loads(subprocess.check_output(command))
    assert code == 0, f"exit {code}: {arguments}"
    return Run(seconds, megabytes)
