# What each part needs in a namespace that it serves; docs/reference/security.md says why.
# A function also gets "shared", and its "write" rules unless readOnly is set.
# An "asked" rule needs the value of that name, under restoreGuard or tls.
shared:
  read:
    - {apiGroups: [psmdb.percona.com], resources: [perconaservermongodbs], verbs: [list]}
    - {apiGroups: [""], resources: [secrets], verbs: [get, list]}
    - {apiGroups: [apps], resources: [deployments], verbs: [get, list]}
  write:
    - {apiGroups: [psmdb.percona.com], resources: [perconaservermongodbs], verbs: [patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}

secret-wait:
  read:
    - &suppliers
      apiGroups: [external-secrets.io, bitnami.com, secrets.hashicorp.com]
      resources: [externalsecrets, sealedsecrets, vaultstaticsecrets]
      verbs: [list]
    - &optional-suppliers
      apiGroups:
        [secrets-store.csi.x-k8s.io, onepassword.com, secrets.infisical.com, secrets.doppler.com, isindir.github.com,
         craftypath.github.io, redhatcop.redhat.io]
      resources:
        [secretproviderclasses, onepassworditems, infisicalsecrets, infisicalstaticsecrets, dopplersecrets, sopssecrets,
         vaultsecrets]
      verbs: [list]
    - &statefulsets {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
    - &claims {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
    - &pods {apiGroups: [""], resources: [pods], verbs: [list]}
    - {apiGroups: [cert-manager.io], resources: [certificates], verbs: [list]}
    - {apiGroups: [""], resources: [namespaces], verbs: [get]}
    - {apiGroups: [external-secrets.io], resources: [secretstores], verbs: [list]}
    - &backups
      apiGroups: [psmdb.percona.com]
      resources: [perconaservermongodbbackups, perconaservermongodbrestores]
      verbs: [list]
  write:
    - {apiGroups: [""], resources: [secrets], verbs: [create, patch]}
    - {apiGroups: [external-secrets.io], resources: [externalsecrets], verbs: [patch]}

internal-sync:
  read:
    - *statefulsets
    - *claims
    - *backups
    - *pods
  write:
    - {apiGroups: [""], resources: [secrets], verbs: [create, patch]}

pmm-enable:
  read:
    - *suppliers
    - *optional-suppliers
    - *statefulsets
    - *claims
    - &restores {apiGroups: [psmdb.percona.com], resources: [perconaservermongodbrestores], verbs: [list]}
    - *pods
  write:
    - {apiGroups: [""], resources: [secrets], verbs: [patch]}

tls:
  read:
    - *suppliers
    - *optional-suppliers
    - *statefulsets
    - *claims
    - *restores
    - *pods
    - {apiGroups: [cert-manager.io], resources: [certificates], verbs: [list]}
    - {apiGroups: [cert-manager.io], resources: [issuers], verbs: [get]}
    - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  write:
    - {apiGroups: [""], resources: [secrets, configmaps], verbs: [create, patch]}
    - {apiGroups: [cert-manager.io], resources: [certificates], verbs: [create, patch]}
  asked:
    changeIssuer: {apiGroups: [""], resources: [secrets], verbs: [delete]}

restore-guard:
  read:
    - *suppliers
    - *optional-suppliers
    - *statefulsets
    - *claims
    - *backups
    - {apiGroups: [cert-manager.io], resources: [certificates], verbs: [list]}
    - {apiGroups: [""], resources: [namespaces], verbs: [get]}
    - *pods
  write:
    - {apiGroups: [""], resources: [secrets], verbs: [create, patch]}
    - {apiGroups: [psmdb.percona.com], resources: [perconaservermongodbrestores/status], verbs: [patch]}
  asked:
    deleteRecoverySecrets: {apiGroups: [""], resources: [secrets], verbs: [delete]}
    refreshStorageCredentials: {apiGroups: [psmdb.percona.com], resources: [perconaservermongodbs/status], verbs: [patch]}
    restartSidecars: {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}

# Knative's ApiServerSource insists on get.
forwarder:
  read:
    - apiGroups: [psmdb.percona.com]
      resources: [perconaservermongodbs, perconaservermongodbbackups, perconaservermongodbrestores]
      verbs: &watching [get, list, watch]
    - {apiGroups: [""], resources: [secrets, persistentvolumeclaims], verbs: *watching}
    - {apiGroups: [apps], resources: [statefulsets], verbs: *watching}
    - {apiGroups: [cert-manager.io], resources: [certificates], verbs: *watching}
    - {<<: *suppliers, verbs: *watching}

# The Lambda that fans the sweep out.
sweep:
  read:
    - {apiGroups: [psmdb.percona.com], resources: [perconaservermongodbs], verbs: [list]}
