PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin
KERNELS := $(shell grep -rlE '^@(compiled|inlined|row_loop|internal|spliced)' stream_lr --include='*.py')
KERNEL_CONSTANTS := stream_lr/learning/layout.py stream_lr/model/cells.py stream_lr/records/json_values.py

.PHONY: demo install compile test lint kafka bench

demo: install
	@$(BIN)/stream-lr demo

install: .venv/installed .venv/kernels

# Once, so that the tests' processes do not each compile the kernels.
compile: .venv/installed-test .venv/kernels
	$(BIN)/python -c "from stream_lr.learning.models import warm_up; warm_up()"

test: compile
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed-lint .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

kafka:
	$(PYTHON) deploy/kafka/broker.py --port $(PORT)

bench: .venv/installed-bench .venv/kernels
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

# numba's cache misses an edit to a function or constant that a kernel in another file uses.
.venv/kernels: $(KERNELS) $(KERNEL_CONSTANTS) | $(BIN)/python
	@find stream_lr -name '*.nb[ic]' -delete
	@touch $@
