"""Keeps the internal Secret a true record of what MongoDB accepts."""

from psmdb_reconciler.model.decision import Check, Function
from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.passwords import custom_logins, drift, logins
from psmdb_reconciler.psmdb.custom_users import custom_users

FUNCTION = Function(
    "internal-sync",
    (
        Check("passwords_differ", drift.passwords_differ, Link.INTERNAL),
        Check(
            "restore_running",
            logins.restore_running,
            Link.MONGODB,
            lambda snapshot: "login" in snapshot.settings.probes,
        ),
        # Before the other keys, so that a lock-out is the first thing to be repaired.
        Check("login_rejected", logins.login_rejected, Link.MONGODB, probe="login"),
        Check("other_keys_differ", drift.other_keys_differ, Link.INTERNAL),
        Check(
            "custom_login_rejected",
            custom_logins.custom_login_rejected,
            Link.CUSTOM_USERS,
            lambda snapshot: custom_users(snapshot.cluster),
            probe="login",
        ),
    ),
)
