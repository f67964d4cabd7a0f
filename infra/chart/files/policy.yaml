# The one source of the gate. The command and the Helm chart both fill in the four
# upper-case markers with JSON, which CEL reads as its own literals.
# No paramKind: a parameter comes from a cache, which a racing create can outrun.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [secrets]
      operations: [CREATE, UPDATE, DELETE]
    - apiGroups: [cert-manager.io]
      apiVersions: ["*"]
      resources: [certificates]
      operations: [CREATE]
matchConditions:
  - name: operator-or-encryption-key
    expression: >-
      (request.operation != 'DELETE' && request.userInfo.username.matches(__ACCOUNTS__))
      || (oldObject != null && 'encryption-key' in oldObject.?data.orValue({}))
variables:
  - name: held
    expression: >-
      request.operation == 'DELETE' || !request.userInfo.username.matches(__ACCOUNTS__) ? [] :
      ['users', 'tls', 'keys'].filter(part,
      namespaceObject.metadata.?labels['psmdb-reconciler/wait-for-' + part].orValue('') == 'true'
      || (part in __WAIT_FOR__ && request.namespace.matches(__NAMESPACES__)))
  - name: isSecret
    expression: request.resource.resource == 'secrets'
  - name: secret
    expression: >-
      variables.isSecret ? string(object.metadata.name) : string(object.?spec.?secretName.orValue(''))
  - name: exempt
    expression: >-
      size(variables.held) == 0 || (request.namespace + '/' + variables.secret) in __EXEMPT__
  - name: creating
    expression: request.operation == 'CREATE'
  - name: data
    expression: object.?data.orValue({})
  - name: core
    expression: >-
      ['MONGODB_DATABASE_ADMIN_USER', 'MONGODB_DATABASE_ADMIN_PASSWORD',
      'MONGODB_CLUSTER_ADMIN_USER', 'MONGODB_CLUSTER_ADMIN_PASSWORD',
      'MONGODB_CLUSTER_MONITOR_USER', 'MONGODB_CLUSTER_MONITOR_PASSWORD',
      'MONGODB_BACKUP_USER', 'MONGODB_BACKUP_PASSWORD',
      'MONGODB_USER_ADMIN_USER', 'MONGODB_USER_ADMIN_PASSWORD']
  # The label tells an internal Secret from a users Secret with a name like one. Before crVersion 1.17 there is none.
  - name: internal
    expression: >-
      object.metadata.?labels['app.kubernetes.io/managed-by'].orValue('') == 'percona-server-mongodb-operator'
      && 'app.kubernetes.io/instance' in object.metadata.labels
      ? variables.secret == 'internal-' + object.metadata.labels['app.kubernetes.io/instance'] + '-users'
      : variables.secret.matches('^internal-.+-users$')
  # What the operator signs itself carries its marks. Its copy of a user's ssl-internal does not.
  - name: selfSigned
    expression: >-
      object.metadata.?ownerReferences.orValue([]).exists(owner,
      owner.kind == 'PerconaServerMongoDB' && owner.?controller.orValue(false))
      || object.metadata.?labels['app.kubernetes.io/managed-by'].orValue('') == 'percona-server-mongodb-operator'
  # Operator 1.24 adds this to a running cluster. It only ever follows an ssl Secret that the operator made.
  - name: backupAgents
    expression: >-
      variables.isSecret
      ? object.metadata.?ownerReferences.orValue([]).exists(owner,
      owner.kind == 'PerconaServerMongoDB' && variables.secret == owner.name + '-pbm')
      : object.?spec.?subject.?organizations.orValue([]) == ['PBM']
validations:
  - expression: >-
      variables.exempt || !('users' in variables.held) || !variables.isSecret || variables.internal
      || !variables.core.exists(key, key in variables.data
      && (variables.creating || !(key in oldObject.?data.orValue({}))))
    reason: Forbidden
    messageExpression: >-
      'psmdb-reconciler is waiting for Secret ' + variables.secret
      + ' with all ten MONGODB_* keys. Supply it, or annotate a new cluster with psmdb-reconciler/generate=users'
  - expression: >-
      variables.exempt || !('users' in variables.held) || !variables.isSecret || !variables.internal
      || !variables.creating
      || variables.core.all(key, key in variables.data && variables.data[key] != null && size(variables.data[key]) > 0)
    reason: Forbidden
    messageExpression: >-
      'psmdb-reconciler is holding Secret ' + variables.secret
      + ': a MONGODB_* key of the users Secret is absent or empty. Complete the users Secret'
  - expression: >-
      variables.exempt || !('tls' in variables.held) || !variables.creating || variables.backupAgents
      || (variables.isSecret
      ? !(variables.selfSigned && object.?type.orValue('') == 'kubernetes.io/tls')
      : request.?dryRun.orValue(false))
    reason: Forbidden
    messageExpression: >-
      'psmdb-reconciler is holding TLS Secret ' + variables.secret
      + '. Supply the ssl Secret of the cluster, or annotate the cluster with psmdb-reconciler/tls-issuer=builtin'
  - expression: >-
      variables.exempt || !('keys' in variables.held) || !variables.isSecret || !variables.creating
      || variables.secret.endsWith('-custom-user-secret')
      || !(size(variables.data) == 1 && 'encryption-key' in variables.data)
    reason: Forbidden
    messageExpression: >-
      'psmdb-reconciler is waiting for Secret ' + variables.secret
      + ' with the encryption key. Supply it, or annotate a new cluster with psmdb-reconciler/generate=keys'
  # For anyone. The annotation counts only once it is stored, so that no single apply can bring it along.
  - expression: >-
      oldObject == null || !('encryption-key' in oldObject.?data.orValue({}))
      || namespaceObject.metadata.?labels['psmdb-reconciler/protect-keys'].orValue('') != 'true'
      || has(namespaceObject.metadata.deletionTimestamp)
      || oldObject.metadata.?annotations['psmdb-reconciler/allow-removal'].orValue('') == 'true'
      || (object != null && 'encryption-key' in variables.data
      && variables.data['encryption-key'] == oldObject.data['encryption-key'])
    reason: Forbidden
    messageExpression: >-
      'psmdb-reconciler protects the encryption key in Secret ' + oldObject.metadata.name
      + ': volumes and physical backups are lost with it. To go on: kubectl annotate secret '
      + oldObject.metadata.name + ' -n ' + request.namespace + ' psmdb-reconciler/allow-removal=true'
