"""Publishes the CAs that clients must trust, in a ConfigMap that they can mount."""

from psmdb_reconciler.model import pki
from psmdb_reconciler.model.actions import WriteBundle
from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.our_ca import certificates
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import CONFIG_MAP, text
from psmdb_reconciler.psmdb.secret import revision
from psmdb_reconciler.tls.leaf import our_labels


def bundle_not_published(snapshot: Snapshot) -> Outcomes:
    name, ssl = snapshot.cluster.bundle_config_map, snapshot.secret(snapshot.cluster.ssl_secret)
    # Parsed and written again, so that a key which was pasted into ca.crt stays behind.
    bundle, published = pki.to_pem(certificates(ssl, "ca.crt")).decode(), snapshot.source.get(CONFIG_MAP, name)
    if bundle and text(published, "data", "ca.crt") != bundle:
        yield WriteBundle(name, published, bundle, our_labels(snapshot), revision(ssl))
