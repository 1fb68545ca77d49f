PYTHON ?= python3
BIN := .venv/bin
PORT ?= 8000
# One worker more than there are cores, because many tests wait for a server.
WORKERS ?= $(shell echo $$(( $$(getconf _NPROCESSORS_ONLN) + 1 )))
PYTEST := $(BIN)/pytest -q -n $(WORKERS) --dist loadfile --no-loadscope-reorder

# The tests start the site many times, and should not compile it each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all peers lint chaos scaled bench screenshots constraints

demo: .venv/.product
	$(BIN)/drivethru demo --port $(PORT)

# The quick run, on SQLite.
test: .venv/.dev
	$(PYTEST) -m "not slow"

# Then the slow tests, and then on PostgreSQL all that could differ there.
test-all: test peers
	$(PYTEST) -m slow
	@if $(BIN)/python -m tests.support.services; then TEST_DATABASE=postgres $(PYTEST) -m "not once"; fi

# Other people's clients and servers, for the slow tests. Their dependencies could clash with ours.
peers: .venv/peers/clients/.done .venv/peers/mcp1/.done .venv/peers/adk/.done .venv/peers/oidc/.done $(if $(shell command -v npm),.venv/peers/node/.done)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	DRIVETHRU_DATA_DIR=.venv/lint $(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/.dev
	CHAOS_CALLS=2000 CHAOS_FAULTS=50 $(BIN)/pytest -q -s tests/test_chaos.py
	PLANNED_IN_FULL=yes $(BIN)/pytest -q -s tests/test_planned_faults.py

scaled: .venv/.dev
	$(BIN)/python -m tests.support.scaled $(PORT)

bench: .venv/.dev
	$(BIN)/python -m benchmarks.run

screenshots: .venv/.dev
	$(BIN)/python -m benchmarks.screenshots

# Pins what is installed. Upgrade the packages in .venv first. The newest releases of a few have no wheels for older
# Macs or for Python 3.15, so there pip chooses a release that has one.
UNPINNED_ELSEWHERE := autobahn|cbor2|cryptography|numpy|pyOpenSSL|service-identity
constraints:
	$(BIN)/pip list --format=freeze --exclude drivethru --exclude pip --exclude setuptools \
		| sed -E 's/^($(UNPINNED_ELSEWHERE))==.*/&; sys_platform == "linux" and python_version < "3.15"/' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --prefer-binary -c constraints.txt -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --prefer-binary --no-compile -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.product

.venv/peers/%/.done: tests/peers/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r $<
	@touch $@

.venv/peers/node/.done: tests/peers/package.json
	@mkdir -p $(@D) && cp $< $(@D)
	npm install --silent --no-audit --no-fund --no-package-lock --prefix $(@D)
	@touch $@
