PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
LATEST := $$(grep '^torch==' requirements.lock) --editable '.[dev]'

.PHONY: run test test-all test-latest docs tutorials bench results setup lock build/latest

run: $(READY)
	@$(BIN)/kedro run

# test-all adds the studies of coverage and the runs of the whole system.
test: MARKS := not slow
test test-all: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports
	@# Tests start many commands, and under PYTHONDONTWRITEBYTECODE each would compile the source.
	@$(BIN)/python -m compileall -qq src
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "$(MARKS)"

test-latest: build/latest
	build/latest/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

docs: $(READY)
	$(BIN)/python -m manual.settings
	$(BIN)/mkdocs build --strict

tutorials: $(READY)
	$(BIN)/python -m manual.tutorials $(ONLY)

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

# The newest versions that pyproject.toml allows, except torch. It stops at a package that the lock
# lacks: read about that one, then name it in ALLOW.
build/latest:
	$(PYTHON) -m venv --clear $@
	$@/bin/pip install --quiet --upgrade pip setuptools
	$@/bin/pip install --quiet --dry-run --report $@.json $(LATEST)
	@$@/bin/python .ci/unlocked.py $@.json $(ALLOW)
	$@/bin/pip install --quiet $(LATEST)

# torch brings its own GPU libraries.
lock: build/latest
	build/latest/bin/pip freeze --all --exclude-editable | sed 's/+cpu$$//' \
		| grep -viE '^(pip==|nvidia-|cuda-|triton==)' > build/requirements.lock
	mv build/requirements.lock requirements.lock
