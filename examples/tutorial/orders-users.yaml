# What a secret manager would deliver for the cluster orders. These passwords are public: use them only in the sandbox.
apiVersion: v1
kind: Secret
metadata:
  name: orders-users
  namespace: db
stringData:
  MONGODB_BACKUP_USER: backup
  MONGODB_BACKUP_PASSWORD: tutorial-only-backup
  MONGODB_CLUSTER_ADMIN_USER: clusterAdmin
  MONGODB_CLUSTER_ADMIN_PASSWORD: tutorial-only-clusterAdmin
  MONGODB_CLUSTER_MONITOR_USER: clusterMonitor
  MONGODB_CLUSTER_MONITOR_PASSWORD: tutorial-only-clusterMonitor
  MONGODB_DATABASE_ADMIN_USER: databaseAdmin
  MONGODB_DATABASE_ADMIN_PASSWORD: tutorial-only-databaseAdmin
  MONGODB_USER_ADMIN_USER: userAdmin
  MONGODB_USER_ADMIN_PASSWORD: tutorial-only-userAdmin
