"""The operator's names, for a cluster called mdb."""

OPERATOR = "percona-server-mongodb-operator"
DISASTER = "disaster"
"""The manager that deletes all of a site that is lost."""
CLUSTER = "mdb"
USERS = "mdb-users"
INTERNAL = "internal-mdb-users"
KEY = "mdb-mongodb-encryption-key"
KEYFILE = "mdb-mongodb-keyfile"
SSL = "mdb-ssl"
SSL_INTERNAL = "mdb-ssl-internal"
STORAGE = "s3"
BACKUP_LEASE = "psmdb-mdb-backup-lock"
KEPT_KEY = "mdb-reconciler-key"
GENERATIONS = "mdb-reconciler-generations"
APP = "app"
"""A custom user, and the Secret with its password."""
PAIR, BINDING = "pair", "mdb-app-orders"
"""The Secret with the passwords of two users that take turns, and that of their application."""
PAIRED_USERS = {"orders_a": "a-password", "orders_b": "b-password"}
"""The key of each one's password."""
PAIRING = "orders=orders_a+orders_b"

ENCRYPTION_KEY = "encryption-key"
PMM_TOKEN = "PMM_SERVER_TOKEN"

# In the order in which the operator rotates them.
SYSTEM_USERS = {
    "MONGODB_DATABASE_ADMIN": "databaseAdmin",
    "MONGODB_CLUSTER_ADMIN": "clusterAdmin",
    "MONGODB_CLUSTER_MONITOR": "clusterMonitor",
    "MONGODB_BACKUP": "backup",
    "MONGODB_USER_ADMIN": "userAdmin",
}
DATABASE_ADMIN, CLUSTER_ADMIN, CLUSTER_MONITOR, BACKUP, USER_ADMIN = SYSTEM_USERS
PASSWORD_KEYS = tuple(f"{user}_PASSWORD" for user in SYSTEM_USERS)
SYSTEM_KEYS = (*(f"{user}_USER" for user in SYSTEM_USERS), *PASSWORD_KEYS)


def login_in(data, user):
    return data.get(f"{user}_USER"), data.get(f"{user}_PASSWORD")


def passwords_in(data):
    return frozenset(data[key] for key in PASSWORD_KEYS if key in (data or {}))


RESYNCING = "percona.com/resync-in-progress"
