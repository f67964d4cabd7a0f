# The second cluster of docs/tutorial.md. Its passwords arrive late, in orders-users.yaml.
apiVersion: psmdb.percona.com/v1
kind: PerconaServerMongoDB
metadata:
  name: orders
  namespace: db
spec:
  crVersion: 1.21.2
  image: percona/percona-server-mongodb:8.0.12-4
  upgradeOptions:
    apply: disabled
  secrets:
    users: orders-users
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
