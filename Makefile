PYTHON ?= python3
VENV ?= .venv
CUDA_VENV ?= .venv-cuda

# With OFFLINE=1 nothing is installed, and $(PYTHON) is used as it is.
RUN := $(if $(OFFLINE),$(PYTHON),$(VENV)/bin/python) -m
installed = $(if $(OFFLINE),,$(VENV)/.installed$(1))

.PHONY: run test test-full lint bench bench-gpu check-cuda docs

run: $(call installed)
	$(RUN) varde_jax reproduce bandits --runs 20000 --out results

# The tests fill every core, and OpenBLAS's threads would spin while they wait for one.
test test-full: export OPENBLAS_NUM_THREADS = 1

test: $(call installed,-dev)
	$(RUN) pytest -q -n auto --maxprocesses 8 --dist loadfile $(PART)

test-full: $(call installed,-dev)
	$(RUN) pytest -q -n auto --maxprocesses 8 --dist worksteal --full $(PART)

lint: $(call installed,-dev)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: $(call installed,-bench)
	JAX_PLATFORMS=cpu $(RUN) experiments.speed

bench-gpu: $(call installed,-bench) $(call installed,-cuda)
	JAX_PLATFORMS=cuda,cpu $(RUN) experiments.speed.gpu $(PART)

# It has an environment of its own, of several GB, and needs Python 3.12 or later.
check-cuda:
	$(MAKE) VENV=$(CUDA_VENV) $(CUDA_VENV)/.installed-check-cuda
	$(CUDA_VENV)/bin/python -m experiments.cuda $(PART)

docs: $(call installed,-docs)
	$(RUN) zensical build --clean --strict

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --no-compile --editable ".[$*]"
	touch $@
