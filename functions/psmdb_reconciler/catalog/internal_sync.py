"""Keeps the internal Secret a true record of what MongoDB accepts, and follows logins to the applications."""

from ..applications import clients, history, stale
from ..model.checks import Check
from ..model.findings import Link
from ..model.snapshot import Snapshot
from ..passwords import drift, logins
from ..psmdb.custom_users import custom_users
from .conditions import WORKLOADS, has_database


def _has_custom_logins(snapshot: Snapshot) -> bool:
    return bool(custom_users(snapshot.cluster))


CHECKS = (
    Check("passwords_differ", drift.passwords_differ, Link.INTERNAL),
    Check("restore_running", logins.restore_running, Link.MONGODB, lambda it: it.tries_logins),
    # Before the other keys, so that a lock-out is the first thing to be repaired.
    Check(logins.CHECK_ID, logins.login_rejected, Link.MONGODB, probe="login"),
    Check("other_keys_differ", drift.other_keys_differ, Link.INTERNAL),
    Check("custom_login_rejected", logins.custom_login_rejected, Link.CUSTOM_USERS, _has_custom_logins, probe="login"),
    Check(
        history.CHECK_ID,
        history.note_changes,
        applies=lambda it: history.may_note(it) and has_database(it),
        also_reads=WORKLOADS,
    ),
    Check(stale.CHECK_ID, stale.consumer_stale, Link.APPLICATIONS, has_database, also_reads=WORKLOADS),
    Check(
        clients.CHECK_ID,
        clients.client_failing,
        Link.APPLICATIONS,
        clients.may_have_clients,
        probe="login",
        probes_anyway=clients.any_in_doubt,
        also_reads=WORKLOADS,
    ),
)
