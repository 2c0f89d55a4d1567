# A tag such as v0.1.0 publishes binaries, wheels and npm packages. Started by hand on a branch, it only builds them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUST_VERSION: "1.95"
  MACOSX_DEPLOYMENT_TARGET: "11.0"

jobs:
  build:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04, image: manylinux_2_28_x86_64 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, image: manylinux_2_28_aarch64 }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    # The image's old glibc lets the binary run on older systems.
    container: ${{ matrix.image && format('quay.io/pypa/{0}', matrix.image) || null }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - if: ${{ !matrix.image }}
        uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: ${{ matrix.image }}
        name: Use the image's Python, and install rustup
        run: |
          curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          printf '%s\n' /opt/python/cp311-cp311/bin "$HOME/.cargo/bin" >>"$GITHUB_PATH"
      - name: Build the command
        run: |
          rustup toolchain install "$RUST_VERSION" --profile minimal
          cargo "+$RUST_VERSION" build --locked --release --package rolecast-cli --features temporal
      - name: Pack it
        run: |
          pip install -r sdk/requirements.txt
          npm ci --prefix sdk/typescript --ignore-scripts
          sdk/pack target/release/rolecast dist
          tar -czf "dist/rolecast-$PLATFORM.tar.gz" LICENSE-APACHE LICENSE-MIT -C target/release rolecast
      - name: Try the packages
        run: sdk/try-packages dist
      - if: github.ref_type == 'tag'
        name: Compare the tag with the version
        run: test "$(target/release/rolecast --version)" = "rolecast ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      # PyPI and npm take this job's identity in place of a stored token.
      id-token: write
    steps:
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Gather the files
        run: |
          mkdir dist wheels
          for folder in built/*; do cp "$folder"/* dist; done
          cp dist/*.whl wheels
          cd dist
          sha256sum rolecast-* >SHA256SUMS
      - name: Publish the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes dist/*
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
      - name: Publish to npm, with the platforms first
        run: |
          for package in ./dist/rolecast-{darwin,linux}-*.tgz ./dist/rolecast-[0-9]*.tgz; do
            npm publish --access public "$package"
          done
