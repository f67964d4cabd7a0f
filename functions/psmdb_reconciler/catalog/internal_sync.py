"""Keeps the internal Secret a true record of what MongoDB accepts."""

from ..kept import replacing
from ..model.checks import Check
from ..model.findings import Link
from ..model.snapshot import Snapshot
from ..passwords import drift, logins
from ..psmdb.custom_users import custom_users
from .conditions import JOBS


def _has_custom_logins(snapshot: Snapshot) -> bool:
    return bool(custom_users(snapshot.cluster))


CHECKS = (
    # Before any repair, which could drop the last copy of a backup's password.
    Check(
        "repaired_logins_not_kept", replacing.keep_before_repair, applies=replacing.may_repair_logins, also_reads=JOBS
    ),
    Check("passwords_differ", drift.passwords_differ, Link.INTERNAL),
    Check("restore_running", logins.restore_running, Link.MONGODB, lambda it: it.tries_logins),
    # Before the other keys, so that a lock-out is the first thing to be repaired.
    Check(logins.CHECK_ID, logins.login_rejected, Link.MONGODB, probe="login"),
    Check("other_keys_differ", drift.other_keys_differ, Link.INTERNAL),
    Check("custom_login_rejected", logins.custom_login_rejected, Link.CUSTOM_USERS, _has_custom_logins, probe="login"),
)
