PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SAMPLE := extras/recognize_digits_conv.inference.model
EXPORT := recognize_digits_conv.onnx
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check

# Each worker holds a Paddle of its own, so their number is capped.
WORKERS ?= -n auto --maxprocesses 8

.PHONY: demo test test-lowest sweep verdicts lint format

demo: $(VENV)/installed-validate
	$(BIN)/python convert.py --fluid_model $(SAMPLE) --onnx_model $(EXPORT)
	$(BIN)/python validate.py --fluid_model $(SAMPLE) --onnx_model $(EXPORT) --expected_decimal 5

test: $(VENV)/installed-test
	$(BIN)/python -m pytest $(WORKERS)

# ONLY picks tables or functions. Without it, the tests in tests/sweep run too, at their full length.
sweep: $(VENV)/installed-test
	$(BIN)/python -m tests.sweep $(ONLY)
	$(if $(ONLY),,$(BIN)/python -m pytest $(WORKERS) --deep tests/sweep -k 'not a_slice_of_the_sweep')

# How often validation is right, on the models in CASES. ONLY picks some by patterns of their names.
CASES ?= $(firstword $(wildcard ../shared/models) extras)
verdicts: $(VENV)/installed-test
	$(BIN)/python -m tests.verdicts $(CASES) $(if $(ONLY),--only $(foreach pattern,$(ONLY),'$(pattern)'))

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/installed-test
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

OLDEST_PYTHON ?= python3.10
LOWEST := $(VENV)/lowest/bin/python
TESTED_PADDLE = $(shell grep -oE 'paddlepaddle==[0-9.]+' pyproject.toml)
# The bounds on one line of pyproject.toml, as exact versions.
lowest = $(shell grep '^$(1) = ' pyproject.toml | grep -oE '[a-z]+>=[0-9.]+' | sed 's/>=/==/')

# The other tests compare results in onnxruntime, whose last release for this Python has faults of its own.
# test_default_integer.py converts every recorded case.
LOWEST_TESTS := tests/api tests/read tests/translate tests/passes tests/validation tests/graph/test_default_integer.py

# One environment steps down: first the converter's own packages, then those of each extra.
test-lowest:
	$(OLDEST_PYTHON) -m venv --clear $(VENV)/lowest
	$(LOWEST) $(PIP_INSTALL) --editable '.[validate,int8]' pytest pytest-xdist $(TESTED_PADDLE) $(call lowest,dependencies)
	$(LOWEST) -m pytest $(WORKERS) $(LOWEST_TESTS) -k 'not openvino and not opencv'
	$(LOWEST) $(PIP_INSTALL) $(call lowest,dependencies) $(call lowest,int8)
	$(LOWEST) -m pytest tests/compress
	$(LOWEST) $(PIP_INSTALL) $(call lowest,dependencies) $(call lowest,validate)
	$(LOWEST) validate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the project with one extra, and again whenever its dependencies may have changed.
$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP_INSTALL) --editable '.[$*]'
	touch $@
