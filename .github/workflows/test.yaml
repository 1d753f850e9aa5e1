name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.backend }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {backend: local, target: test}
          - {backend: kind, target: test-kind}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version-file: .python-version, cache: pip, cache-dependency-path: requirements/dev.txt}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/slicewright
          key: ${{ matrix.backend }}-${{ hashFiles('operator/slicewright/lab/programs.py', 'operator/slicewright/lab/real/i*.py', 'operator/slicewright/lab/tools.py') }}
      - name: Allow the user namespaces that real nodes run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run a job under the image and the chart
        if: matrix.backend == 'kind'
        run: |
          make install
          .venv/bin/slicewright lab up --backend kind --dir .lab
          export KUBECONFIG=.lab/kubeconfig
          .lab/bin/kubectl apply -f docs/examples/sync-hook.yaml
          .lab/bin/kubectl wait --for=condition=Complete ajob/smoke-test --timeout=5m
          .venv/bin/slicewright lab down --dir .lab
      - run: make ${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        if: failure() && matrix.backend == 'kind'
        with: {name: lab-logs, path: .lab/logs, include-hidden-files: true}
