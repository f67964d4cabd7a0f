"""The three failures, side by side in one gated namespace, and what their cure looks like."""

from contextlib import contextmanager
from unittest import mock

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from tests.support.samples import DEFAULT_USERS, PMM2, helm_users, leaf_of, mongodb_keys, users
from tests.support.waiting import eventually

AUTO = {"mode": "auto"}


def see_all_three_cured(world, operator, meanwhile=lambda: None, lacks_rights=()):
    """`meanwhile` is called while waiting, for a transport that needs pumping. `lacks_rights` names functions."""

    def wait(look):
        return eventually(lambda: meanwhile() or look())

    operator.reconcile(world.create_cluster({"secrets": {"users": "late-users"}}, name="late"))
    wait(lambda: world.status("secret-wait", "late") == "Waiting")
    assert world.secret("late-users") is None
    world.put_secret("late-users", users())
    wait(lambda: world.status("secret-wait", "late") == "Ready")
    operator.reconcile(world.cluster("late"))
    assert users().items() <= world.data("internal-late-users").items()

    world.put_secret(DEFAULT_USERS, users("generated"))
    world.put_secret("pmm-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2, name="pmm"))
    wait(lambda: "PmmCredentialInOtherSecret" in world.found("pmm"))
    before = {name: mongodb_keys(data) for name, data in world.secrets().items()}
    world.annotate(AUTO, "pmm")
    wait(lambda: world.status("pmm-enable", "pmm") == "Ready")
    assert world.data("internal-pmm-users")["PMM_SERVER_API_KEY"] == b"an-api-key"
    assert {name: mongodb_keys(data) for name, data in world.secrets().items()} == before

    world.put_secret("tls-users", users())
    operator.reconcile(world.create_cluster({"secrets": {"users": "tls-users"}}, name="tls"), cert_manager=True)
    wait(lambda: "CertManagerOwnerConflict" in world.found("tls"))
    world.annotate(AUTO, "tls")
    wait(lambda: world.status("tls", "tls") == "Ready")
    assert len(pki.names_of(leaf_of(world.secret("tls-ssl")))) == 26
    operator.reconcile(world.cluster("tls"), cert_manager=True)
    assert world.cluster("tls").state == "initializing"

    for name in ("late", "pmm", "tls"):
        wait(lambda name=name: all(world.status(function, name) == "Ready" for function in FUNCTION_NAMES))
        for function in set(FUNCTION_NAMES) - set(lacks_rights):
            findings = world.state(function, name)["findings"]
            if lacks_rights:
                # Under older Roles, a check on a kind that came later is shown as not checked.
                findings = [finding for finding in findings if finding["severity"] != "info"]
            assert not {"ReadFailed", "WriteFailed"} & {finding["code"] for finding in findings}


@contextmanager
def killed_after(actions):
    """A command that runs meanwhile is cut off once the executor has made this many actions."""
    apply, made = Executor.apply, []

    def cut_short(executor, snapshot, action):
        if len(made) >= actions:
            raise KeyboardInterrupt
        made.append(action)
        apply(executor, snapshot, action)

    with mock.patch.object(Executor, "apply", cut_short):
        yield
