"""Whether an unmanaged site has the main site's keyfile."""

from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.sites import not_from_main_site, written_here
from psmdb_reconciler.model.snapshot import Snapshot


def keyfile_made_here(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    keyfile = snapshot.secret(cluster.keyfile_secret) if cluster.uses_keyfile else None
    if keyfile and written_here(keyfile):
        yield not_from_main_site(keyfile, "the keyfile")
