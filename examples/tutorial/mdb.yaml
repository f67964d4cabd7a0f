# The first cluster of docs/tutorial.md. The operator generates its passwords.
apiVersion: v1
kind: Namespace
metadata:
  name: db
---
apiVersion: psmdb.percona.com/v1
kind: PerconaServerMongoDB
metadata:
  name: mdb
  namespace: db
spec:
  crVersion: 1.21.2
  image: percona/percona-server-mongodb:8.0.12-4
  upgradeOptions:
    apply: disabled
  secrets:
    users: mdb-users
  unsafeFlags:
    replsetSize: true  # One member keeps the sandbox small. Production needs three.
  replsets:
    - name: rs0
      size: 1
      volumeSpec:
        persistentVolumeClaim:
          resources:
            requests:
              storage: 3Gi
