# Each target installs what it needs into .venv, at the versions in constraints.txt.

PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt --prefer-binary
KERNELS := $(wildcard ext/upcall_ext/*.pyx ext/upcall_ext/*/*.pxd ext/upcall_ext/*/*.h)
SPECIES ?= right-whale southern-right-whale humpback fin sei blue minke
export OPENBLAS_NUM_THREADS ?= 1

.PHONY: demo test lint test-install test-arm bench accuracy study models wheels firmware fuzz
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-train
	$(BIN)/upcall demo

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto --dist loadfile

lint: $(VENV)/has-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-install: $(VENV)/has-test
	$(BIN)/python -m pytest tests/install

test-arm: $(VENV)/has-all
	$(BIN)/python -m pytest tests/arm

bench: $(VENV)/has-test
	$(BIN)/python -m pytest tests/benchmarks --benchmark-columns=min,median,rounds
	$(BIN)/python -m tests.benchmarks.speed $(DATA)

accuracy: $(VENV)/has-test
	$(BIN)/python -m tests.benchmarks.accuracy $(DATA)

study: $(VENV)/has-all
	$(BIN)/python -m tests.benchmarks.study $(DATA) build/study

models: $(VENV)/has-train
	$(BIN)/python -m upcall_train.training.builtin_models $(SPECIES:%=edge/upcall/model/builtin/%.upcall)

wheels: $(VENV)/has-all
	$(BIN)/python ext/cross_wheels.py

firmware:
	$(MAKE) -f firmware_bridge/Makefile example cortex-m4

fuzz: $(VENV)/has-test
	$(PIP) atheris
	$(MAKE) -f firmware_bridge/Makefile fuzz PYTHON=$(BIN)/python

$(VENV)/pyvenv.cfg: .python-version
	@$(PYTHON) -c '' || { echo "$(PYTHON) is missing: \`uv python install $$(cat $<)\` installs it"; exit 1; }
	$(PYTHON) -m venv --clear $(VENV)

# The extras nest (train, test, all), so installing one provides those before it.
$(VENV)/has-%: pyproject.toml setup.py constraints.txt $(KERNELS) $(VENV)/pyvenv.cfg
	$(PIP) -e '.[$*]'
	$(BIN)/python -m compileall -q edge ext train firmware_bridge
	touch $(VENV)/has-train $(if $(filter all,$*),$(VENV)/has-test) $@
