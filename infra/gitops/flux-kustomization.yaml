# Merge into the Kustomization that applies the cluster (Flux 2.5 or later).
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: psmdb.percona.com/v1
      kind: PerconaServerMongoDB
      # Flux takes no message from an expression, but it reports an expression's error. So a state
      # that is Blocked or Waiting is looked up in a map that lacks it: "no such key: <the state>".
      # No state counts while the cluster is paused or its mode is disabled, nor one copied from another cluster.
      inProgress: >-
        !(has(spec.pause) && spec.pause) && has(metadata.annotations)
        && !metadata.annotations.exists(key, key == 'psmdb-reconciler/mode'
        && metadata.annotations[key].trim() == 'disabled')
        && metadata.annotations.exists(key, key.startsWith('psmdb-reconciler/state.')
        && metadata.annotations[key].matches('^[{]"v":1,"status":"(Blocked|Waiting)"')
        && metadata.annotations[key].contains('"uid":"' + metadata.uid + '"')
        && {'': true}[metadata.annotations[key]])
      current: "status.state == (has(spec.pause) && spec.pause ? 'paused' : 'ready')"
