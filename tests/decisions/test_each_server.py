"""A login counts as tried only once every member has answered, by whichever way leads to it."""

from types import SimpleNamespace

import pytest

from psmdb_reconciler.engine.each_server import EachServer
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.psmdb.users import Login
from tests.support.memory import cluster, snapshot_of

OVERRIDE, FIRST, SECOND = "db.example:27017", "tunnel-to-mdb-rs0-0", "tunnel-to-mdb-rs0-1"
SPEC = {"replsets": [{"name": "rs0", "size": 2, "replsetOverrides": {"mdb-rs0-0": {"host": OVERRIDE}}}]}


def verdicts_from_outside(answers):
    """The servers are stand-ins. A host with no answer is silent."""

    def server_at(host):
        if host not in answers:
            raise Unreachable("no member answered")
        return SimpleNamespace(accepted=answers[host])

    servers = EachServer(snapshot_of(cluster(SPEC)), {}, server_at, lambda member: f"tunnel-to-{member.pod}")
    return servers.verdicts(Login(b"blue", b"password", "admin"))


@pytest.fixture(autouse=True)
def stand_in_servers(monkeypatch):
    monkeypatch.setattr("psmdb_reconciler.clients.mongodb.Server.accepts", lambda server, login: server.accepted)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({FIRST: True, SECOND: True}, {True}),
        ({OVERRIDE: True, SECOND: True}, {True}),
        ({OVERRIDE: False, SECOND: True}, {False, True}),
        ({OVERRIDE: True, FIRST: False, SECOND: True}, {False, True}),
    ],
)
def test_one_way_to_a_member_with_an_overridden_host_is_enough(answers, expected):
    assert verdicts_from_outside(answers) == expected


@pytest.mark.parametrize("answers", [{SECOND: True}, {OVERRIDE: True, FIRST: True}])
def test_a_member_that_answers_by_no_way_leaves_the_login_untried(answers):
    with pytest.raises(Unreachable):
        verdicts_from_outside(answers)
