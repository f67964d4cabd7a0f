"""When a change of the members' CA counts as a swap, for which no client can have been ready."""

from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR
from tests.support.memory import NOW, ago, cluster, codes, decision_of, pods, secret, snapshot_of, with_state, written
from tests.support.pairs import OURS
from tests.support.samples import tls_data

OLD, NEW = (pki.new_authority("mdb", NOW - age) for age in (timedelta(days=30), timedelta(0)))
ON_OLD, ON_NEW = tls_data(authority=OLD), tls_data(authority=NEW)
BOTH = {"ca.crt": OLD.certificate_pem + NEW.certificate_pem}
OPERATORS = {MANAGED_BY: OPERATOR}
MONTH = 30 * 24 * 60


def look(made, data, now=NOW, members_since=MONTH, **metadata):
    """The cluster with the state that this look leaves, and whether it reports a swap."""
    kind, members = pods(data)
    members["metadata"]["creationTimestamp"] = ago(members_since)
    snapshot = snapshot_of(made, secret("mdb-ssl", data, **written(data, 0), **metadata), (kind, members), now=now)
    decision = decision_of("tls", snapshot)
    return with_state("tls", snapshot, decision), "CaChanged" in codes(decision)


def last_of(*looks, **metadata):
    made, is_swapped = cluster(state="ready"), None
    for data in looks:
        made, is_swapped = look(made, data, **metadata)
    return made, is_swapped


SEQUENCES = {
    "a renewal": ([ON_OLD, tls_data(authority=OLD)], {}, False),
    "another CA at once": ([ON_OLD, ON_NEW], {}, True),
    "that stays reported": ([ON_OLD, ON_NEW, ON_NEW], {}, True),
    "the old CA is back": ([ON_OLD, ON_NEW, ON_OLD], {}, False),
    "the new CA was trusted first": ([ON_OLD, ON_OLD | BOTH, ON_NEW], {}, False),
    "another's Secret only keeps the old CA": ([ON_OLD, ON_NEW | BOTH], {}, True),
    "two of our stages passed between looks": ([ON_OLD, ON_NEW | BOTH], {"labels": OURS}, False),
}


@pytest.mark.parametrize(("looks", "metadata", "expected"), SEQUENCES.values(), ids=SEQUENCES)
def test_a_swap_between_two_looks(looks, metadata, expected):
    assert last_of(*looks, **metadata)[1] == expected


@pytest.mark.parametrize(("hours", "expected"), [(23, True), (25, False)])
def test_it_is_reported_for_a_day(hours, expected):
    swapped, _ = last_of(ON_OLD, ON_NEW)
    assert look(swapped, ON_NEW, NOW + timedelta(hours=hours))[1] == expected


FIRST_LOOKS = {
    "the operator made it anew": (ON_NEW, OPERATORS, MONTH, True),
    "it came just before the members, after a long wait at the gate": (ON_NEW, OPERATORS, 0, False),
    "it came back with its old CA": (ON_OLD, OPERATORS, MONTH - 60, False),
    "a person made it": (ON_NEW, {}, MONTH, False),
}


@pytest.mark.parametrize(("data", "labels", "members_since", "expected"), FIRST_LOOKS.values(), ids=FIRST_LOOKS)
def test_a_swap_before_the_first_look(data, labels, members_since, expected):
    made = cluster(state="ready", creationTimestamp=ago(MONTH))
    assert look(made, data, members_since=members_since, labels=labels, creationTimestamp=ago(0))[1] == expected
