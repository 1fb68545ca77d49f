PYTHON ?= python3
BIN := .venv/bin
PORT ?= 8000
PYTEST := $(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

# The tests start the site many times, and should not compile it each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint chaos scaled bench screenshots constraints

demo: .venv/.product
	$(BIN)/drivethru demo --port $(PORT)

# Everything on SQLite, and then on PostgreSQL all that could differ there.
test: .venv/.dev
	$(PYTEST)
	@if $(BIN)/python -m tests.support.services; then TEST_DATABASE=postgres $(PYTEST) -m "not once"; fi

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	DRIVETHRU_DATA_DIR=.venv/lint $(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/.dev
	CHAOS_CALLS=2000 CHAOS_FAULTS=50 $(BIN)/pytest -q -s tests/test_chaos.py

scaled: .venv/.dev
	$(BIN)/python -m tests.support.scaled $(PORT)

bench: .venv/.dev
	$(BIN)/python -m benchmarks.run

screenshots: .venv/.dev
	$(BIN)/python -m benchmarks.screenshots

# Pins what is installed. Upgrade the packages in .venv first.
constraints:
	$(BIN)/pip list --format=freeze --exclude drivethru --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.product
