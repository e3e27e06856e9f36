# Each target sets up what it needs in .venv. The machine needs only Python 3.11 or later and a C++20 compiler.

PYTHON ?= python3
WERROR ?= OFF
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# A worker takes a run of neighbouring tests, which share their fixtures. NumPy's own threads would only spin.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

NATIVE := CMakeLists.txt $(shell find cpp -type f)
OWN_CPP := $(shell find cpp bench/cpp -name '*.cpp' -o -name '*.hpp')

# Python with the sanitized build in place of the editable one, whose hook -S leaves out.
SANITIZED = LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
	PYTHONPATH=build/sanitized:$(wildcard .venv/lib/python*/site-packages) $(BIN)/python -S

.PHONY: demo test test-quick lint docs examples format sanitize fuzz packages bench bench-long quality bench-kernels clean

demo: .venv/.kithrec
	$(BIN)/kithrec demo

test: .venv/.kithrec .venv/.group-test
	$(PYTEST)

test-quick: .venv/.kithrec .venv/.group-test
	$(PYTEST) -m "not slow and not real_data"

lint: .venv/.kithrec .venv/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(OWN_CPP)

docs: .venv/.group-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

examples: .venv/.kithrec .venv/.group-test
	$(BIN)/python -m tests.manual.tables
	$(BIN)/python -m tests.manual.examples

format: .venv/.group-lint
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(OWN_CPP)

sanitize: build/sanitized .venv/.kithrec .venv/.group-test
	$(SANITIZED) -m pytest --capture=sys tests/native

SECONDS_EACH ?= 600
fuzz: build/sanitized .venv/.kithrec .venv/.group-test
	$(SANITIZED) -m tests.faults.fuzz_bindings --seconds $(SECONDS_EACH)
	$(SANITIZED) -m tests.faults.fuzz_model_file --seconds $(SECONDS_EACH)

packages: .venv/.group-build
	tests/packaging/check.sh $(CHECKS)

build/sanitized: .venv/.group-build $(NATIVE) $(shell find python -name '*.py')
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --target $@ . \
		-Cbuild-dir=build/sanitize -Ccmake.define.KITHREC_SANITIZE=ON -Cinstall.strip=false

# Run them with nothing else running. BENCHMARKS picks parts, and `python -m bench --help` has the ARGS.
bench-long: LONG = --long
quality: BENCHMARKS = quality tuned families new-items words bought-with audiences friends documents
bench bench-long quality: .venv/.kithrec .venv/.group-bench
	$(BIN)/python -m compileall -q python
	$(BIN)/python -m bench $(BENCHMARKS) $(LONG) $(ARGS)

# Needs Google Benchmark, such as Debian's libbenchmark-dev. ISA is generic, avx2 or avx512.
ISA ?= avx2
bench-kernels: .venv/.group-build
	$(BIN)/cmake -S . -B build/bench -G Ninja -DCMAKE_BUILD_TYPE=Release -DKITHREC_BENCHMARKS=ON -DKITHREC_WERROR=$(WERROR)
	$(BIN)/cmake --build build/bench --target bench_$(ISA)
	build/bench/bench/cpp/bench_$(ISA) $(ARGS)

clean:
	rm -rf .venv build

.venv/.pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

.PRECIOUS: .venv/.group-%
.venv/.group-%: pyproject.toml .venv/.pip
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

.venv/.kithrec: .venv/.group-build $(NATIVE)
	@echo "Compiling kithrec. The first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable . \
		-Cbuild-dir=build/editable -Ccmake.define.KITHREC_WERROR=$(WERROR)
	touch $@
