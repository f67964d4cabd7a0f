apiVersion: v2
name: psmdb-reconciler
description: Cures Secret, PMM and TLS failures beside the Percona Operator for MongoDB
type: application
version: 0.2.0
appVersion: 0.2.0
