# Each target sets up what it needs in .venv. Pass overrides on: make train ARGS="strategy=pad"
BIN := .venv/bin
PYTHONS := 3.10 3.11 3.12 3.13
version = $(shell $(1) -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
IN_VENV := $(filter $(PYTHONS),$(call version,$(BIN)/python))
# An exported PYTHON may be meant for other tools, so it is used only if there is no working .venv.
PYTHON := $(if $(IN_VENV),$(BIN)/python,$(or $(PYTHON),python3))
WANTED := $(call version,$(PYTHON))
ifeq ($(filter $(PYTHONS),$(WANTED)),)
$(error $(PYTHON) is $(if $(WANTED),Python $(WANTED),not there), and padless needs one of $(PYTHONS). Name one: make train PYTHON=python3.12)
endif
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BUILD := src/padless/nn/kernels/build.py

.PHONY: train test test-quick test-gpu lint notebooks benchmark kernels built new-venv

train: .venv/core built
	$(BIN)/python train.py $(ARGS)

test: .venv/dev built
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

# The unit tests of all but the C kernels, file formats and pretrained models, and a short training.
QUICK := tests/unit --ignore tests/unit/nn/kernels
QUICK += --ignore tests/unit/tagging/formats --ignore tests/unit/tagging/pretrained  # tagger
QUICK += tests/integration/test_fit.py  # tagger

test-quick: .venv/dev built
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(QUICK) $(ARGS)

test-gpu: .venv/dev built
	$(BIN)/python -m pytest -m gpu
	$(BIN)/padless benchmark trainer=gpu seconds=60 $(ARGS)  # tagger
	$(BIN)/padless benchmark trainer=gpu trainer.precision=bf16-mixed seconds=60 $(ARGS)  # tagger

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ARGS=--save also saves their outputs.  # tagger
notebooks: .venv/dev built  # tagger
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python notebooks/run.py $(ARGS)  # tagger

benchmark: .venv/dev built benchmarks/.venv/installed  # tagger
	$(BIN)/python benchmarks/compare.py $(ARGS)  # tagger

# An environment that only tags and scores, without PyTorch. See docs/serving.md.  # tagger
# `tokenizers` reads subword vectors, for which it needs none of its dependencies.  # tagger
SERVING := .venv-serving  # tagger
SERVING_PYTHON := $(strip $(SERVING))/bin/python  # tagger
SERVING_PIP := $(SERVING_PYTHON) -m pip --quiet  # tagger
.PHONY: serving  # tagger
serving:  # tagger
	@$(PYTHON) -m venv $(SERVING)  # tagger
	@$(SERVING_PIP) install --constraint constraints.txt --requirement requirements-serving.txt  # tagger
	@$(SERVING_PIP) install --constraint constraints.txt --no-deps tokenizers .  # tagger
	@$(SERVING_PIP) uninstall --yes setuptools  # tagger
	@$(SERVING_PYTHON) -c 'from padless.nn.kernels.library import UNAVAILABLE_REASON as why; exit(why and f"serving needs a C compiler: the compiled library {why}")'  # tagger

kernels:
	$(PYTHON) $(BUILD)

# The library's name holds a checksum of the C sources, so this rebuilds it after an edit.
built: .venv/core
	@$(BIN)/python $(BUILD) --if-missing

new-venv:
	$(PYTHON) -m venv --clear .venv

# A .venv of another Python version is replaced. Otherwise, what you installed in it stays.
.venv/core: pyproject.toml constraints.txt $(if $(filter $(WANTED),$(IN_VENV)),,new-venv)
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip
	$(INSTALL) --editable .
	touch $@

.venv/dev: .venv/core
	$(INSTALL) --editable ".[dev]"
	touch $@

benchmarks/.venv/installed: benchmarks/rivals/requirements.txt  # tagger
	$(PYTHON) -m venv --clear benchmarks/.venv  # tagger
	benchmarks/.venv/bin/python -m pip install --quiet --requirement $<  # tagger
	touch $@  # tagger
