PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SAMPLE := extras/recognize_digits_conv.inference.model
EXPORT := recognize_digits_conv.onnx

.PHONY: demo test sweep lint

demo: $(VENV)/installed-validate
	$(BIN)/python convert.py --fluid_model $(SAMPLE) --onnx_model $(EXPORT)
	$(BIN)/python validate.py --fluid_model $(SAMPLE) --onnx_model $(EXPORT) --expected_decimal 5

# Each worker holds a Paddle of its own, so their number is capped.
test: $(VENV)/installed-test
	$(BIN)/python -m pytest -n auto --maxprocesses 8

# ONLY picks tables or functions. Without it, the tests in tests/sweep run too, at their full length.
sweep: $(VENV)/installed-test
	$(BIN)/python -m tests.sweep $(ONLY)
	$(if $(ONLY),,$(BIN)/python -m pytest -n auto --maxprocesses 8 --deep tests/sweep -k 'not a_slice_of_the_sweep')

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the project with one extra, and again whenever its dependencies may have changed.
$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
