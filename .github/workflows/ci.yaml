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
      - name: The tag is the version of the programs and of the chart
        if: github.ref_type == 'tag'
        run: infra/check-version "$GITHUB_REF_NAME"
      - name: Allow the user namespaces that the image is built and run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The command for laptops, in the archives that cli/Cargo.toml tells `cargo binstall` to look for.
  command:
    if: github.ref_type == 'tag'
    needs: check
    strategy:
      matrix:
        # On Linux, the older the runner, the more systems can run what it builds.
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 && rustup default 1.95.0
      - run: cargo install --locked --path cli --root installed
      - run: installed/bin/watchpost init crashes --cluster release && installed/bin/watchpost test
      - run: infra/archive installed/bin ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: command-${{ matrix.target }}
          path: watchpost-*.tar.gz

  release:
    if: github.ref_type == 'tag'
    needs: command
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install 1.95.0 --target aarch64-unknown-linux-gnu && rustup default 1.95.0
      - run: pip install cargo-lambda==1.9.2 ziglang==0.17.1
      - run: infra/package
      - uses: actions/download-artifact@v4
        with:
          pattern: command-*
          merge-multiple: true
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: sigstore/cosign-installer@v4.0.0

      - name: Run each image, and start each zip in it
        run: |
          for pair in amd64:x86_64 arm64:arm64; do
            platform=linux/${pair%:*}
            docker buildx build --file infra/Dockerfile --platform "$platform" --load --tag candidate .
            run=(docker run --rm --platform "$platform" --network none --read-only)
            "${run[@]}" --volume "$PWD/infra/helm/watchpost/ci:/ci:ro" candidate check --config /ci/everything-values.yaml
            "${run[@]}" --entrypoint /usr/local/bin/watchpost-forward candidate --version
            for zip in "dist/${pair#*:}"/*.zip; do
              unzip -q -o "$zip" -d task
              # With an empty configuration, a function that runs says so and ends.
              said=$("${run[@]}" --volume "$PWD/task:/task:ro" --env 'WATCHPOST_CONFIG_YAML={}' --entrypoint /task/bootstrap candidate 2>&1 || true)
              grep "the configuration has no functions.$(basename "$zip" .zip)" <<<"$said"
            done
          done

      # The binaries are stripped, so what is in them is read from the lock file.
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          output-file: sbom.spdx.json
          upload-artifact: false
          upload-release-assets: false

      - name: Publish and sign one image for both architectures, and the chart that names it
        id: publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          export IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}
          charts=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts
          version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --file infra/Dockerfile --platform linux/amd64,linux/arm64 --push --tag "$IMAGE:$version" --metadata-file image.json .
          digest=$(jq --raw-output '."containerimage.digest"' image.json)
          cosign sign --yes "$IMAGE@$digest"
          cosign attest --yes --type spdxjson --predicate sbom.spdx.json "$IMAGE@$digest"
          printf 'image=%s\ndigest=%s\n' "$IMAGE" "$digest" >>"$GITHUB_OUTPUT"

          yq --inplace '.image.repository = strenv(IMAGE) | .image.architectures = ["amd64", "arm64"]' infra/helm/watchpost/values.yaml
          helm package infra/helm/watchpost
          helm push "watchpost-$version.tgz" "oci://$charts" 2>&1 | tee pushed.txt
          cosign sign --yes "$charts/watchpost@$(sed -n 's/^Digest: //p' pushed.txt)"

          tar --create --file lambda-zips.tar dist/*/*.zip
          sha256sum lambda-zips.tar watchpost-*.tgz watchpost-*.tar.gz sbom.spdx.json >SHA256SUMS
          cosign sign-blob --yes --bundle SHA256SUMS.sigstore.json SHA256SUMS

      # GitHub stores attestations for a private repository only on its Enterprise Cloud plan.
      - uses: actions/attest-build-provenance@v3
        if: ${{ !github.event.repository.private }}
        with:
          subject-name: ${{ steps.publish.outputs.image }}
          subject-digest: ${{ steps.publish.outputs.digest }}
          push-to-registry: true
      - uses: actions/attest-build-provenance@v3
        if: ${{ !github.event.repository.private }}
        with:
          subject-checksums: SHA256SUMS

      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes lambda-zips.tar watchpost-*.tgz watchpost-*.tar.gz sbom.spdx.json SHA256SUMS*
