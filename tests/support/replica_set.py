"""The sandbox's replica set, with the restart of a member, which only tests need."""

from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.sandbox import replica_set
from psmdb_reconciler.sandbox.replica_set import tls_flags
from tests.support.programs import shut_down


class LocalReplicaSet(replica_set.LocalReplicaSet):
    def restart(self, index: int, ssl: Data) -> None:
        """Restarts one member with this TLS Secret, and waits until it has rejoined."""
        member = self._members[index]
        shut_down(member)
        tls_flags(self._directories[index], ssl)
        member.start()
        # Only a member that the others accept learns who the primary is.
        member.wait_until(
            lambda: (hello := self._hello(index)).get("primary") and (hello["secondary"] or hello["isWritablePrimary"])
        )
