name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: google-github-actions/setup-gcloud@v2
        with:
          install_components: pubsub-emulator
      - uses: actions/cache@v4
        with:
          path: ~/.cache/watchpost
          key: watchpost-${{ hashFiles('Cargo.lock', 'tests/lab/tool') }}
          restore-keys: watchpost-
      - run: rustup toolchain install 1.95.0 --component clippy,rustfmt && rustup default 1.95.0
      - name: The tag is the chart's version
        if: github.ref_type == 'tag'
        run: |
          grep -x "appVersion: \"${GITHUB_REF_NAME#v}\"" infra/helm/watchpost/Chart.yaml
      - name: Allow the user namespaces that the image is built and run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  release:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install 1.95.0 --target aarch64-unknown-linux-gnu && rustup default 1.95.0
      - run: pip install cargo-lambda==1.9.2 ziglang==0.17.1
      - run: infra/package
      - uses: docker/setup-buildx-action@v3
      - name: One image for both architectures, and the chart that names it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          export IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}
          version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --file infra/Dockerfile --platform linux/amd64,linux/arm64 --push --tag "$IMAGE:$version" .
          yq --inplace '.image.repository = strenv(IMAGE)' infra/helm/watchpost/values.yaml
          helm package infra/helm/watchpost
          helm push "watchpost-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          tar --create --file lambda-zips.tar dist/*/*.zip
          sha256sum lambda-zips.tar watchpost-*.tgz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes lambda-zips.tar watchpost-*.tgz SHA256SUMS
