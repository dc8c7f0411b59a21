# This workflow has not run yet: it has only been checked with actionlint.
# Its macOS job will be the first time that swarmbox runs on a Mac.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Allow the user namespaces that bubblewrap needs
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run all of CI, as root for the tests of containers
        run: sudo env "PATH=$PATH" .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Try the table of guards under Seatbelt
        run: go test -count=1 -v ./applets/internal/sandbox ./applets/e2e/guards
      - run: make test
        if: ${{ !cancelled() }}
