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

  # Windows has no make, C kernels or POSIX signals, so it runs the commands and portable tests.
  windows:
    runs-on: windows-latest
    timeout-minutes: 30
    defaults: {run: {shell: bash}}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --editable . pytest hypothesis accelerate nltk
      - run: padless train --config-dir examples/frames experiment=frames trainer.max_epochs=1
      - run: padless train trainer.max_epochs=1 hydra.run.dir=run  # tagger
      - run: padless train resume=run trainer.max_epochs=2  # tagger
      - run: echo "Time flies." | padless predict model=run  # tagger
      - run: padless evaluate model=run input=src/padless/data/sample/test.tsv  # tagger
      - run: python -X utf8 -m pytest tests/unit/test_strategies.py tests/unit/data
      - run: python -X utf8 -m pytest tests/unit/tagging/formats/test_{raw_text,file_formats}.py  # tagger
