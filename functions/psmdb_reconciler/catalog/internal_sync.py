"""Keeps the internal Secret a true record of what MongoDB accepts."""

from ..model.checks import Check
from ..model.findings import Link
from ..model.snapshot import Snapshot
from ..passwords import drift, logins
from ..psmdb.custom_users import custom_users


def _has_custom_logins(snapshot: Snapshot) -> bool:
    return bool(custom_users(snapshot.cluster))


CHECKS = (
    Check("passwords_differ", drift.passwords_differ, Link.INTERNAL),
    Check("restore_running", logins.restore_running, Link.MONGODB, lambda it: it.tries_logins),
    # Before the other keys, so that a lock-out is the first thing to be repaired.
    Check(logins.CHECK_ID, logins.login_rejected, Link.MONGODB, probe="login"),
    Check("other_keys_differ", drift.other_keys_differ, Link.INTERNAL),
    Check("custom_login_rejected", logins.custom_login_rejected, Link.CUSTOM_USERS, _has_custom_logins, probe="login"),
)
