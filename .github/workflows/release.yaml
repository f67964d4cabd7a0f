# docs/contributing/development.md names the variable and the secrets that this needs.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/ci.yaml
  publish:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build all three, and refuse a tag that is not their version
        run: |
          version="${GITHUB_REF_NAME#v}"
          echo "VERSION=$version" >> "$GITHUB_ENV"
          python3 -m pip wheel --no-deps --wheel-dir dist .
          sed -i "s|^  repository: psmdb-reconciler$|  repository: ${REGISTRY:?}/psmdb-reconciler|" infra/chart/values.yaml
          helm package infra/chart --destination dist
          test -f "dist/psmdb_reconciler-$version-py3-none-any.whl"
          test -f "dist/psmdb-reconciler-$version.tgz"
          docker build --file infra/Dockerfile --tag "$REGISTRY/psmdb-reconciler:$version" .
      - name: Push the image and the chart
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"
          docker push "$REGISTRY/psmdb-reconciler:$VERSION"
          helm push "dist/psmdb-reconciler-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Publish the wheel
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
