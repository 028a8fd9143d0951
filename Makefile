PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DATA ?= example:ball_bearings

.PHONY: demo test lint studies sweep exports bench

demo: $(VENV)/with-run
	@$(BIN)/objbayes fit $(DATA) --model weibull --of shape --of "quantile(0.1)"

test: $(VENV)/with-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

studies: $(VENV)/with-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto -m study

sweep: $(VENV)/with-test
	OMP_NUM_THREADS=1 $(BIN)/python tests/core/sweep.py 0 20150

exports: $(VENV)/with-exports
	$(BIN)/pytest tests/export -m study -s

bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter run,$*),,[$*])"
	@touch $@
