# A tag such as v0.2.0 builds the packages, tries them on each platform, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # A program runs on the glibc that it was linked with, and later ones. This image has 2.28.
      - if: runner.os == 'Linux'
        run: >
          docker run --rm -v "$PWD:/src" -v "$(rustc --print sysroot):/rust:ro" -w /src almalinux:8
          sh -c 'dnf install -y gcc && PATH=/rust/bin:$PATH cargo build --release --locked -p tupled-cli'
      - if: runner.os == 'macOS'
        run: cargo build --release --locked -p tupled-cli
      - uses: actions/upload-artifact@v4
        with:
          name: program-${{ matrix.runner }}
          path: target/release/tupled

  package:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: program-*
          path: target/programs
      - run: scripts/package target/programs/*/tupled
      - name: Check that every package has the tag's version
        if: github.ref_type == 'tag'
        run: cd target/packages && ! ls | grep -v -e "^tupled-${GITHUB_REF_NAME#v}-" -e "^tupled-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/packages

  try:
    needs: package
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: packages
      - run: pip install pytest && TUPLED_PACKAGES=$PWD/packages pytest -q tests/packages

  # The Rust library is a client there, and nothing else is built for it.
  windows:
    runs-on: windows-2025
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo check --locked -p tupled

  release:
    needs: [try, windows]
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: sha256sum tupled-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag tupled-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
