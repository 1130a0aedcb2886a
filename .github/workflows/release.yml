# For a version tag: builds the wheels, the archive and the image, and attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-22.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Build the wheels and the archive, and try them outside the checkout
        run: scripts/package --check dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/
          if-no-files-found: error

  image:
    runs-on: ubuntu-22.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Build the image, and see that it starts
        run: |
          docker build --target cpu --tag opserve:cpu .
          docker run --rm opserve:cpu --version
          docker save opserve:cpu | gzip >opserve-image-cpu.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: image
          path: opserve-image-cpu.tar.gz
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [packages, image]
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" dist/*
