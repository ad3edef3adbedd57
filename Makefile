PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALLER ?= $(BIN)/pip install --no-compile
# Modules are compiled on first use, so that has to be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo lint types unit quick oldest test benchmark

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

# Every dependency but torch is at the lowest version that pyproject.toml allows. trl needs a later datasets, so the
# tests of students are left out.
OLDEST := .venv/oldest
$(OLDEST)/.installed: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	rm -rf $(OLDEST)
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install --quiet --no-compile --no-deps --constraint constraints.txt torch
	$(BIN)/uv pip install --quiet --system-certs --python $(OLDEST) --resolution lowest-direct \
		--editable ".[server,train]" $$(grep ^torch== constraints.txt)
	$(BIN)/uv pip install --quiet --system-certs --python $(OLDEST) hypothesis markdown-it-py playwright psutil pytest pytest-xdist
	touch $@

oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/python scripts/demo.py
	OMP_NUM_THREADS=1 $(OLDEST)/bin/pytest --numprocesses 2 --quiet -m "not slow" --ignore tests/test_students.py

benchmark: $(INSTALLED)
	$(BIN)/python scripts/benchmark.py $(TRACES)
