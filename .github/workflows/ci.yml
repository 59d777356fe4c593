name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: bash .ci/run

  # The ends of the ranges that pyproject.toml declares.
  versions:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.10", resolution: lowest-direct}
          - {python: "3.13", resolution: highest}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install uv && uv venv
      - run: >-
          uv pip install --resolution ${{ matrix.resolution }}
          --requirements pyproject.toml --extra dev --editable .
      # Without the compiled library, the tests of the C kernels would skip.
      - run: .venv/bin/python -c 'import padless; print(padless.nn.kernel_name())' | grep ^compiled
      - run: .venv/bin/python -m pytest --numprocesses auto --dist worksteal

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make test
      - run: .venv/bin/python -c 'import padless; print(padless.nn.kernel_name())' | grep ^compiled
