PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test test-slow test-device lint doc clean

demo: $(READY)
	MPLBACKEND=agg $(BIN)/python examples/plot_1_intervals.py

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m "not slow"

test-slow: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m slow

test-device: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 -p tests.simulated_device -m cuda tests

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

doc: $(READY)
	$(BIN)/sphinx-build -q -W --keep-going -b html doc doc/_build/html

clean:
	rm -rf build dist doc/_build doc/auto_examples doc/generated doc/sg_execution_times.rst

$(READY): setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e ".[test,lint,doc]"
	touch $@
