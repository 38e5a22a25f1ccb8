PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin

.PHONY: demo install compile test test-heavy test-all lint kafka bench

demo: install
	@$(BIN)/stream-lr demo

install: .venv/installed

# Once, so that the tests' processes do not each compile the kernels.
compile: .venv/installed-test
	$(BIN)/python -m stream_lr.cli.warming

test: compile
	$(BIN)/pytest -n 2 --dist worksteal -m "not heavy"

# By file, since a file's tests share their servers.
test-heavy: compile
	$(BIN)/pytest -n 2 --dist loadfile -m heavy

test-all: test test-heavy

lint: .venv/installed-lint .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka:
	$(PYTHON) deploy/kafka/broker.py --port $(PORT)

bench: .venv/installed-bench .venv/installed-test
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	@echo "Installing stream-lr into .venv ..."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ .venv/installed
