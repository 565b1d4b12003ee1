PYTHON ?= python3
MODEL ?= openai-community/gpt2
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(wildcard ext/*.* ext/simd/*)

.PHONY: serve test lint

serve: $(VENV)/.built
	$(BIN)/tokmap serve $(MODEL) $(FLAGS)

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 $(FLAGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter %.pyx %.pxi,$(KERNELS))
	$(BIN)/mypy

$(VENV)/.built: pyproject.toml $(KERNELS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# An extra's packages, without building the kernels again.
$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.built
	$(BIN)/pip install --quiet $$($(BIN)/python -c 'import tomllib; \
		print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["$*"])')
	touch $@
