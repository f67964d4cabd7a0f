"""The sandbox's stand-in for the operator, with what 1.23 and 1.24 add. The demo needs neither."""

from datetime import UTC, datetime, timedelta

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.our_ca import entries, pair
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.references import needs_pbm_certificate
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.psmdb.versions import Feature
from psmdb_reconciler.sandbox.operator import OperatorPass, OperatorStandIn, PassFailed


class _PassOfAnyVersion(OperatorPass):
    def _authority(self, now):
        if not self._versions.has(Feature.KEPT_CA):
            return super()._authority(now)
        name = self._cluster.operator_ca_secret
        if (authority := pair(self._secret(name), "ca")) is None:
            authority = super()._authority(now)
            self._write(SECRET, name, {"data": encode(entries("ca", authority))}, owned=True)
        return authority

    def _certify(self):
        super()._certify()
        if needs_pbm_certificate(self._cluster, self._versions) and self._secret(self._cluster.pbm_secret) is None:
            self._certify_backup_agent()

    def _certify_backup_agent(self):
        """As operator 1.24 is described. No conformance test holds this part."""
        cluster, now = self._cluster, datetime.now(UTC)
        if (ssl := self._secret(cluster.ssl_secret)) and not cluster.controls(ssl.raw):
            raise PassFailed(
                f"PBM client TLS secret {cluster.pbm_secret} is required when custom SSL secret {ssl.name} is provided"
                " and backups are enabled"
            )
        data = entries("tls", pki.new_client(self._authority(now), cluster.name, now, timedelta(days=3000)))
        self._write(SECRET, cluster.pbm_secret, {"type": "kubernetes.io/tls", "data": encode(data)}, owned=True)


class StandInOfAnyVersion(OperatorStandIn):
    pass_type = _PassOfAnyVersion
