name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions: {}

jobs:
  # GitHub's runners have only cgroup v2, and the lab needs v1. So nothing here meets a real API server or kubelet.
  checks:
    name: Every check but the lab's
    runs-on: ubuntu-24.04
    # .ci/run installs Debian's packages, as root.
    container:
      image: docker.io/library/node:26-bookworm
      options: --init
    timeout-minutes: 40
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - name: Let Git read a checkout that the runner's user owns
        run: git config --system --add safe.directory "*"
      - run: .ci/run --no-lab
