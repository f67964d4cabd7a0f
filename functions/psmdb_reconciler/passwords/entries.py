"""Parts of the data of a users Secret or an internal Secret."""

from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.users import ESCAPED_SUFFIX


def login_keys(snapshot: Snapshot) -> list[str]:
    return [key for user in snapshot.system_users for key in user.keys]


def without_escaped(data: Data) -> dict[str, bytes]:
    return {key: data[key] for key in data if not key.endswith(ESCAPED_SUFFIX)}


def differing(wanted: Data, held: Data) -> dict[str, bytes]:
    return {key: value for key, value in wanted.items() if held.get(key) != value}
