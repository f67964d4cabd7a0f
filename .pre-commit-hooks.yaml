- id: psmdb-doctor
  name: psmdb-reconciler doctor
  description: Checks the Percona MongoDB clusters that this repository deploys.
  entry: psmdb-reconciler doctor -R -f .
  language: python
  # A cluster is judged with its Secrets, whichever file changed.
  pass_filenames: false
  files: \.(ya?ml|json|env|tpl)$
