# Each target makes the Python environment that it needs.
PYTHON ?= python3
VENV ?= .venv
GROUP ?= test
PACKAGE_PROFILE ?= dev
BENCH_VENV ?= .venv-bench
GPU_VENV ?= .venv-gpu

# One environment for maturin and cargo, so that neither rebuilds what the other has built.
export VIRTUAL_ENV := $(abspath $(VENV))
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)

# A knob holds for a whole process, so Rust tests take turns unless each has a process of its own.
NEXTEST := $(shell cargo nextest --version 2>/dev/null)
RUST_TESTS := $(if $(NEXTEST),cargo nextest run,cargo test --tests -- --test-threads=1)

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
LIBRARY := libtensorwood.$(if $(filter Darwin,$(shell uname)),dylib,so)
COMPILE := $(CC) -std=gnu11 -Wall -Wextra -Werror -Icrates/capi/include
LINK := -L$(TARGET)/debug -Wl,-rpath,$(TARGET)/debug -ltensorwood -lm

.PHONY: test test-c develop header fuzz tsan arm installs upstream lint bench bench-tensors bench-lookups gpu

test: develop test-c
	$(RUST_TESTS)
	cargo run --example network
	cargo test --doc -- --test-threads=1
	TENSORWOOD_LIB=$(TARGET)/debug/$(LIBRARY) $(VENV)/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

# With the examples, dependencies get the features that tests need, and are built only once.
test-c:
	cargo build --lib --bins --examples
	$(COMPILE) examples/train.c $(LINK) -o $(TARGET)/debug/train-c
	$(TARGET)/debug/train-c
	$(COMPILE) tests/c/threads.c $(LINK) -pthread -o $(TARGET)/debug/threads-c
	$(TARGET)/debug/threads-c

header:
	WRITE_HEADER=1 cargo test --package tensorwood-capi --test header

CASES ?= 5000
fuzz: develop
	$(VENV)/bin/python tests/fuzz/fuzz.py --cases $(CASES)

tsan:
	tests/tsan autograd
	tests/tsan c

arm:
	tests/arm

WAYS ?= wheel pip cargo crate c
installs: $(VENV)/$(GROUP).installed
	PYTHON=$(PYTHON) tests/install/run $(WAYS)

# XGBoost 3.4.1's own tests on the C library and on the package: `make upstream XGBOOST=its/source`.
upstream: $(VENV)/upstream.installed
	cargo build --release
	$(VENV)/bin/maturin develop --release
	-$(VENV)/bin/python tests/upstream/run.py library $(XGBOOST)
	-$(VENV)/bin/python tests/upstream/run.py package $(XGBOOST)

develop: $(VENV)/$(GROUP).installed
	$(VENV)/bin/maturin develop --profile $(PACKAGE_PROFILE)

lint: $(VENV)/ci.installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- --deny warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# XGBoost 3.4.1, which the benchmarks race, needs PYTHON to be 3.12 or newer.
bench:
	$(MAKE) VENV=$(BENCH_VENV) $(BENCH_VENV)/bench.installed
	$(BENCH_VENV)/bin/pip install --quiet .
	$(BENCH_VENV)/bin/python benchmarks/run.py $(TABLES)
	for name in methods objectives explain folds files losses scaling; do $(BENCH_VENV)/bin/python benchmarks/$$name.py || exit; done
	cargo build --release
	$(BENCH_VENV)/bin/python benchmarks/shapes.py
	for name in c_row pipeline; do $(BENCH_VENV)/bin/python benchmarks/$$name.py $(TARGET)/release/$(LIBRARY) || exit; done

bench-tensors:
	$(MAKE) VENV=$(BENCH_VENV) $(BENCH_VENV)/bench.installed
	$(BENCH_VENV)/bin/pip install --quiet .
	for name in startup tensors networks families jit; do $(BENCH_VENV)/bin/python benchmarks/$$name.py || exit; done

# TensorFlow needs an older NumPy than the other peers, so it has an environment of its own.
bench-lookups:
	$(MAKE) VENV=$(BENCH_VENV)-lookups $(BENCH_VENV)-lookups/lookups.installed
	$(BENCH_VENV)-lookups/bin/pip install --quiet .
	$(BENCH_VENV)-lookups/bin/python benchmarks/lookups.py

# Needs an NVIDIA GPU, and compute-sanitizer from CUDA 13.
gpu:
	$(MAKE) VENV=$(GPU_VENV) $(GPU_VENV)/gpu.installed
	$(GPU_VENV)/bin/pip install --quiet .
	cargo build --release
	benchmarks/gpu-checks $(GPU_VENV)/bin/python

$(VENV)/%.installed: pyproject.toml
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet 'pip>=25.1'
	$(VENV)/bin/pip install --quiet --group $*
	touch $@
