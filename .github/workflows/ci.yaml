name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: .ci/run

  # xtask runs on Linux only, so these are compiled here and packaged by `publish`.
  macos-plugin:
    if: github.ref_type == 'tag'
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target aarch64-apple-darwin,x86_64-apple-darwin && rustup default 1.95
      - run: cargo build --locked --release --package kubectl-sluice --target aarch64-apple-darwin --target x86_64-apple-darwin
      - run: target/aarch64-apple-darwin/release/kubectl-sluice profiles
      - uses: actions/upload-artifact@v4
        with:
          name: macos-plugin
          path: target/*-apple-darwin/release/kubectl-sluice
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [test, macos-plugin]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu && rustup default 1.95
      - run: sudo apt-get update && sudo apt-get install --yes crossbuild-essential-arm64
      - uses: actions/download-artifact@v4
        with:
          name: macos-plugin
          path: target/macos
      # skopeo and Helm both read Docker's logins.
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - run: >-
          cargo xtask dist --architectures amd64,arm64
          --plugin target/macos/aarch64-apple-darwin/release/kubectl-sluice
          --plugin target/macos/x86_64-apple-darwin/release/kubectl-sluice
          --download-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          --push "ghcr.io/${GITHUB_REPOSITORY,,}"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --generate-notes
