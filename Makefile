PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALLER ?= $(BIN)/pip install --no-compile
# Modules are compiled on first use, so that has to be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo lint types unit quick test benchmark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt torch
	$(INSTALLER) --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/python scripts/demo.py

test: lint types unit

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(INSTALLED)
	$(BIN)/mypy

unit: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

quick: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --quiet -m "not slow"

benchmark: $(INSTALLED)
	$(BIN)/python scripts/benchmark.py $(TRACES)
