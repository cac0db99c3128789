PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test test-all bench results setup lock

run: $(READY)
	@$(BIN)/kedro run

# test-all adds the studies of coverage and the runs of the whole system.
test: MARKS := not slow
test test-all: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "$(MARKS)"

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

results: $(READY)
	$(BIN)/python -m benchmarks.results $(AGAIN)

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "unskew needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing the locked versions. The first time, this takes a few minutes."
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --requirement requirements.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	@# On all cores, unlike pip. Some libraries hold files for newer Pythons, which may fail.
	@$(BIN)/python -m compileall -qq -j0 -x '/tests?/' .venv/lib src || true
	@touch $@

# Resolve pyproject.toml afresh. torch keeps its version, and brings its own GPU libraries.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet --upgrade pip setuptools $$(grep '^torch==' requirements.lock) --editable '.[dev]'
	build/lock/bin/pip freeze --all --exclude-editable | sed 's/+cpu$$//' \
		| grep -viE '^(pip==|nvidia-|cuda-|triton==)' > build/requirements.lock
	mv build/requirements.lock requirements.lock
