"""The tables cover Paddle's public functions, and a slice of them finds nothing."""

import re
import subprocess
import sys

from tests.converting import ROOT
from tests.sweep.calls import excluded_functions, load_calls, missing_functions, public_functions

SLICE = 300  # models
FEWEST_MATCHED = 0.6  # of them. Paddle stops on most of the rest, as for a dtype that it has no kernel for


def test_every_public_function_is_called_or_excluded():
    assert not missing_functions(), "add each to a table in tests/sweep/tables, or to its EXCLUDED with the reason"


def test_exclusions_are_of_public_functions_that_no_table_calls():
    called = {call.name for call in load_calls() if not call.is_derived}
    assert set(excluded_functions()) <= set(public_functions()) - called


def test_a_slice_of_the_sweep():
    """In a process of its own: the sweep forks, which is unsafe once Paddle has started its threads."""
    command = [sys.executable, "-m", "tests.sweep", "--sample", str(SLICE), "-j", "1"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    # An error while a model is saved counts as Paddle's, so a broken harness would find no fault at all.
    (matched,) = re.findall(r"(\d+) ok\b", result.stdout.splitlines()[-1])
    assert int(matched) >= FEWEST_MATCHED * SLICE, result.stdout
