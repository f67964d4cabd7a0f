# A GitHub workflow for the repository that deploys your clusters. Its runners have helm and kubectl.
name: psmdb
on: pull_request
permissions:
  contents: read
jobs:
  doctor:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # The pull request's own charts and kustomizations are rendered here, so the job's token stays out.
          persist-credentials: false
      # Set this variable to where you keep psmdb-reconciler: git+URL@COMMIT, or a wheel.
      - run: pipx install "$SOURCE"
        env:
          SOURCE: ${{ vars.PSMDB_RECONCILER_SOURCE }}
      - run: psmdb-reconciler doctor -R -f . -o github
