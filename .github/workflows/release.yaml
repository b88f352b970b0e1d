# Publishes the image, the chart and the npm package of a version tag. CONTRIBUTING.md says what to set up.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

concurrency: release-${{ github.ref }}

defaults:
  run:
    # Naming it turns on pipefail.
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check the versions and the registry
        env:
          REGISTRY: ${{ vars.CONTAINER_REGISTRY }}
        run: |
          refuse() { echo "::error::$1" && exit 1; }
          agrees() { [ "v$2" = "$GITHUB_REF_NAME" ] || refuse "The tag is $GITHUB_REF_NAME, but $1 is $2."; }
          # An image's tag cannot have a +.
          [[ $GITHUB_REF_NAME =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || refuse "The tag must look like v1.2.3 or v1.2.3-rc.1."
          for file in package.json package-lock.json; do
            agrees "the version in $file" "$(node --print "require('./$file').version")"
          done
          for key in version appVersion; do
            agrees "$key in helm/Chart.yaml" "$(sed -n "s/^$key: //p" helm/Chart.yaml | tr -d \"\')"
          done
          [[ $REGISTRY =~ ^[a-z0-9.-]+(:[0-9]+)?$ ]] || refuse "Set the repository variable CONTAINER_REGISTRY to the registry's host."
      - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
        with:
          node-version: 20
          package-manager-cache: false
      - name: Prepare the runner
        run: |
          conda create --yes --quiet --prefix "$RUNNER_TEMP/mamba" --override-channels --channel conda-forge micromamba
          sudo ln -s "$RUNNER_TEMP/mamba/bin/micromamba" /usr/local/bin/
          # The chart's pods are tested in bubblewrap, which Ubuntu otherwise allows only to root.
          sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  image-and-chart:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ vars.CONTAINER_REGISTRY }}
      OWNER: ${{ vars.CONTAINER_OWNER || github.repository_owner }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Name the release
        # Registries take no capitals, and an owner's name may have them.
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "BASE=$REGISTRY/${OWNER,,}" >> "$GITHUB_ENV"
      - name: Build the image, and start it
        run: |
          docker build --file docker/Dockerfile --tag "$BASE/landfall:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=$VERSION" .
          docker run --rm --network none "$BASE/landfall:$VERSION" version | grep -F "$VERSION"
      - name: Package the chart
        # The published chart names the published image, and links its alerts to this version's docs.
        run: |
          docs="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs"
          sed -i -e "s|^  repository: \"\"|  repository: $BASE/landfall|" -e "s|^  runbookUrl: docs|  runbookUrl: $docs|" helm/values.yaml
          helm package helm
      - name: Push both
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || (!vars.REGISTRY_USER && github.token) || '' }}
        run: |
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          helm registry login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          docker push "$BASE/landfall:$VERSION"
          helm push "landfall-$VERSION.tgz" "oci://$BASE/charts"

  # Last, because npm never takes a version twice.
  npm:
    needs: image-and-chart
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # Trusted publishing needs the npm of Node 24.
      - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
        with:
          node-version: 24
          registry-url: ${{ vars.NPM_REGISTRY }}
          package-manager-cache: false
      - run: npm ci --ignore-scripts --no-audit --no-fund
      - name: Pack the package
        # The provenance of a package must agree with the repository that it names.
        run: |
          npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          npm pack
      - name: Publish the package
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          tag=latest
          if [[ $GITHUB_REF_NAME == *-* ]]; then tag=next; fi
          npm publish ./*.tgz --access public --tag "$tag"
