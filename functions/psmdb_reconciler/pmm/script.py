"""The operator puts clusterMonitor's login into the PMM client's shell script without quotes."""

import re

from ..model.checks import Outcomes
from ..model.findings import Code, blocked
from ..model.snapshot import Snapshot
from ..psmdb.secret import text_fault
from ..psmdb.users import CLUSTER_MONITOR

_READ_BY_THE_SHELL = re.compile(rb"""[\s;&|<>()$`\\'"]""")


def login_breaks_script(snapshot: Snapshot) -> Outcomes:
    if (users := snapshot.users) is None:
        return
    for key in (CLUSTER_MONITOR.user_key, CLUSTER_MONITOR.password_key):
        value = users.readable.get(key, b"")
        # secret-wait names a value that is wrong for MongoDB too.
        if _READ_BY_THE_SHELL.search(value) and not text_fault(value):
            message = f"{key} holds a character that the shell reads, and the PMM client's script has it unquoted."
            advice = (
                "Change it at its source to one with no space, quote, backslash, backtick or any of ; & | < > ( ) $."
            )
            yield blocked(Code.PmmLoginUnquoted, users.ref, message, advice).at_keys(key)
