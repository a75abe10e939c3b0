PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The driver's CUDA version picks the toolkit. Without a GPU the kernels are still compiled, for CUDA 13.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA (UMD )?Version *: *([0-9]+).*/\2/p')
CUDA ?= $(if $(filter 12,$(DRIVER)),12,13)
CUPY := $(if $(DRIVER),"cupy-cuda$(CUDA)x[ctk]")
SOURCES := pyproject.toml $(shell find cuda c_parallel _include -type f -not -name '*.pyc')

.PHONY: demo test lint bench sanitize wheel install

demo: install
	$(BIN)/python examples/smallest.py

test: install
	$(BIN)/pytest -n auto

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/pip install matplotlib polars $(if $(DRIVER),torch "jax[cuda$(CUDA)]" "cuda-cccl[cu$(CUDA)]")
	$(BIN)/python benchmarks/run.py

sanitize: install
	for tool in memcheck racecheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 1 $(BIN)/pytest -m gpu tests/test_every_kernel.py || exit; \
	done

# Zig links against an old glibc's symbols, with the C++ library inside. auditwheel refuses a tag that is not true.
wheel: MACHINE := $(shell uname -m)
wheel: export PATH := $(CURDIR)/build/wheel/bin:$(PATH)
wheel:
	rm -rf build/wheel dist
	$(PYTHON) -m venv build/wheel
	build/wheel/bin/pip install build auditwheel patchelf ziglang==0.15.2
	CXX="python-zig c++ -target $(MACHINE)-linux-gnu.2.17" build/wheel/bin/python -m build --outdir build/wheel/dist
	build/wheel/bin/auditwheel repair --plat manylinux_2_17_$(MACHINE) --wheel-dir dist build/wheel/dist/*.whl

install: $(VENV)/installed

$(VENV)/installed: $(SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install ".[cu$(CUDA),test,lint]" $(CUPY) $(ALSO)
	touch $@
