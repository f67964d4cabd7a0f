"""How several findings come together in one verdict."""

from dataclasses import replace
from itertools import permutations

import pytest

from psmdb_reconciler.model.findings import Code, Link, Status, cluster_status, distinct, info

UNREAD = info(Code.ReadFailed, "PerconaServerMongoDB/mdb", "403 Forbidden.")


@pytest.mark.parametrize("findings", list(permutations([UNREAD, replace(UNREAD, link=Link.KEY)])))
def test_an_unchecked_link_counts_though_another_check_failed_on_the_same_read(findings):
    assert cluster_status(distinct(findings)) == Status.UNVERIFIED
