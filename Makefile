# `make run` and `make test` do their own set-up, in .venv. Nothing here installs a service.

PYTHON ?= python3
OLDEST_PYTHON ?= python3.10
VENV ?= .venv
BIN := $(VENV)/bin
# systemd-python has no wheel, so it is added only where it can be compiled.
SYSTEMD := $(shell pkg-config --exists libsystemd 2>/dev/null && command -v cc >/dev/null && echo ,systemd)
# Most tests wait for a real program, so more workers than cores pay off.
WORKERS ?= 4

.PHONY: run test lint test-lowest test-xen test-packages soak bench bundle deb clean

run: $(VENV)/run.stamp
	exec $(BIN)/countermon run $(ARGS)

test: lint
	$(BIN)/pytest -q -n $(WORKERS) --dist loadfile

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The checks below are too slow for CI. Most need root, and the programs that .ci/run installs.

soak: $(VENV)/dev.stamp
	$(BIN)/pytest -q -m slow --ignore tests/packaging --ignore tests/xen_lab
	$(BIN)/pytest -q -n 2 -m hypothesis --hypothesis-profile soak --timeout 3600

# The oldest Python, with each library at the lowest version that setup.cfg allows.
test-lowest:
	$(OLDEST_PYTHON) -m venv --clear build/lowest
	sed -nE 's/^ +([A-Za-z0-9_-]+)>=([0-9.]+).*/\1==\2/p' setup.cfg > build/lowest/constraints.txt
	build/lowest/bin/pip install --quiet --disable-pip-version-check \
	  --constraint build/lowest/constraints.txt --editable '.[test,fast,plot]'
	build/lowest/bin/pytest -q -n $(WORKERS) --dist loadfile --ignore tests/packaging

test-xen: $(VENV)/dev.stamp
	@test -n "$(XEN_LAB)" || { echo "Name the Xen lab: make test-xen XEN_LAB=PATH"; exit 1; }
	XEN_LAB=$(XEN_LAB) $(BIN)/pytest -q -m slow tests/xen_lab

test-packages: $(VENV)/dev.stamp
	$(BIN)/pytest -q -m 'slow or not slow' tests/packaging

bench: $(VENV)/dev.stamp
	$(BIN)/python -m bench.daemon_cost
	$(BIN)/python -m bench.top
	$(BIN)/python -m bench.snmp
	$(BIN)/python -m bench.survey
	$(BIN)/python -m bench.usage
	$(BIN)/python -m bench.usage_load
	$(BIN)/python -m bench.page_cost
	$(BIN)/python -m bench.store_writes
	$(BIN)/python -m bench.analyze_memory
	$(BIN)/python -m bench.audit
	$(BIN)/python -m bench.accuracy tests/data/netback-2-queues.csv
	$(BIN)/python -m bench.analyze_speed

bundle deb: $(VENV)/dev.stamp
	$(BIN)/python packaging/$@.py

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); \
	  echo "This needs Python 3.10 or later with venv (Debian: apt install python3-venv)."; exit 1; }

$(VENV)/run.stamp: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/dev.stamp: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev,fast,plot$(SYSTEMD)]'
	touch $@
