# Each target sets up what it needs in .venv. The machine needs only Python 3.11 or later and a C++20 compiler.

PYTHON ?= python3
WERROR ?= OFF
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

NATIVE := CMakeLists.txt $(shell find cpp -type f)
OWN_CPP := $(shell find cpp bench/cpp -name '*.cpp' -o -name '*.hpp')

.PHONY: demo test lint format bench bench-kernels clean

demo: .venv/.kithrec
	$(BIN)/kithrec demo

test: .venv/.kithrec .venv/.group-test
	$(BIN)/pytest

lint: .venv/.kithrec .venv/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(OWN_CPP)

format: .venv/.group-lint
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(OWN_CPP)

bench: .venv/.kithrec .venv/.group-bench
	$(BIN)/python -m bench.fit
	$(BIN)/python -m bench.rank
	$(BIN)/python -m bench.scale
	$(BIN)/python -m bench.quality
	$(BIN)/python -m bench.rbm
	$(BIN)/python -m bench.friends
	$(BIN)/python -m bench.exposure
	$(BIN)/python -m bench.documents
	$(BIN)/python -m bench.daily_use

# Needs Google Benchmark, such as Debian's libbenchmark-dev. ISA=generic runs the baseline.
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
