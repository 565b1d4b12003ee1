PYTHON ?= python3
MODEL ?= openai-community/gpt2
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(shell find ext -type f)

.PHONY: serve test lint bench

serve: $(VENV)/.built
	$(BIN)/tokmap serve $(MODEL) $(FLAGS)

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 $(FLAGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxi %.pxd,$(KERNELS))
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: $(VENV)/.test
	$(BIN)/python -m loadtests.bench $(TOKMAP_TEST_DATA) $(FLAGS)

# Slow checks of what is shipped; docs/deploy.md says what each needs. With CI set, a missing program fails.
.PHONY: check-image check-package check-kubernetes load-test sizing

check-image check-package: check-%: $(VENV)/.test $(VENV)/.ship
	CI=1 $(BIN)/pytest tests/ship/check_$*.py $(FLAGS)

check-kubernetes: $(VENV)/.test
	CI=1 unshare --map-root-user --net $(BIN)/pytest tests/ship/check_kubernetes.py $(FLAGS)

load-test: $(VENV)/.test $(VENV)/.ship
	$(BIN)/python -m loadtests.load $(FLAGS)

sizing: $(VENV)/.test $(VENV)/.ship
	@$(BIN)/python -m loadtests.sizing $(FLAGS)

$(VENV)/.built: pyproject.toml $(KERNELS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# An extra's packages, without building the kernels again.
$(VENV)/.test $(VENV)/.lint $(VENV)/.ship: $(VENV)/.%: $(VENV)/.built
	$(BIN)/pip install --quiet $$($(BIN)/python -c 'import tomllib; \
		print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["$*"])')
	touch $@

# Slower checks. Those under the sanitizers need gcc on Linux.
.PHONY: test-full test-sanitized fuzz check-unicode
SANITIZED ?= build/sanitized
FUZZ_SECONDS ?= 600
# -S hides the editable install, so that the sanitized one is imported. A report must get past pytest's capture.
SANITIZED_PYTEST = PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:quarantine_size_mb=32:malloc_context_size=0 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	PYTHONPATH=$(abspath $(SANITIZED)):$(abspath $(wildcard $(VENV)/lib/python*/site-packages)) \
	$(BIN)/python -S -m pytest --capture=sys
FUZZERS := tests/fuzz/test_fuzz_kernels.py tests/fuzz/test_fuzz_loader.py
KERNEL_TESTS := $(FUZZERS) 'tests/pipeline/test_random_tokenizers.py::test_random_tokenizers[0]' \
	tests/kernels/test_words.py \
	tests/kernels/test_grammars.py::test_grammar_equals_its_regex

test-full: $(VENV)/.test
	TOKMAP_TEST_FULL=1 TOKMAP_TEST_ROUNDS=20 $(BIN)/pytest tests/pipeline tests/patterns $(FLAGS)

test-sanitized: $(SANITIZED)/.built
	$(SANITIZED_PYTEST) $(KERNEL_TESTS) $(FLAGS)

fuzz: $(SANITIZED)/.built
	TOKMAP_FUZZ_SECONDS=$(FUZZ_SECONDS) $(SANITIZED_PYTEST) --capture=no $(FUZZERS) $(FLAGS)

check-unicode: $(VENV)/.test
	$(BIN)/python scripts/probe_unicode.py | diff - service/tokmap/unicode/tables.txt

$(SANITIZED)/.built: $(VENV)/.test $(KERNELS) $(shell find service -name '*.py')
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(SANITIZED) . \
		-C cmake.define.TOKMAP_SANITIZE=ON -C install.strip=false -C build-dir=$(SANITIZED)-cmake
	grep -q __asan_init $(SANITIZED)/tokmap/_kernels*.so
	touch $@

# Load and fault tests of the service. The first two need TOKMAP_TEST_DATA.
.PHONY: overload soak fuzz-http

overload: $(VENV)/.test
	$(BIN)/python -m loadtests.overload $(TOKMAP_TEST_DATA) $(FLAGS)

soak: $(VENV)/.test
	nice $(BIN)/python -m loadtests.soak $(TOKMAP_TEST_DATA) $(FLAGS)

fuzz-http: $(VENV)/.test build/schemathesis/bin/schemathesis
	$(BIN)/python -m loadtests.openapi_fuzz build/schemathesis/bin/schemathesis $(FLAGS)

build/schemathesis/bin/schemathesis:
	$(PYTHON) -m venv build/schemathesis
	build/schemathesis/bin/pip install --quiet schemathesis
