name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        include:
          - { architecture: x86_64, runner: ubuntu-24.04 }
          - { architecture: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - name: Install SAM, cargo-lambda and the emulator
        run: infra/test tools
      - name: Build the archive
        env:
          ARCHITECTURE: ${{ matrix.architecture }}
        run: |
          . .tools/sam/bin/activate
          infra/release "$ARCHITECTURE"
      - name: Deliver an event with it, locally and on the emulator
        run: .tools/test/bin/pytest -m release -k "test_the_archive or CloudFormation"
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.architecture }}
          path: dist/
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with: { merge-multiple: true }
      - name: Check that the archives are whole, and of the tag's version
        run: sha256sum --check "pokea-${GITHUB_REF_NAME#v}"-linux-{x86_64,arm64}.tar.gz.sha256
      - name: Draft the release
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes --verify-tag pokea-*
