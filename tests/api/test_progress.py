"""Progress shows on a terminal, even during one long step, and nowhere else."""

import io
import sys
import time

import pytest

from fluid_onnx.support import progress
from fluid_onnx.support.progress import CLEAR_LINE, Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0.001)


def wait_for(text):
    deadline = time.monotonic() + 30
    while text not in sys.stderr.getvalue():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_long_step_shows_and_the_line_is_cleared(impatient, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    with Progress("Outer", 4) as outer:
        with Progress("Inner"):
            wait_for("Inner: ")
        outer.advance()
        wait_for("Outer: 25%")
    assert sys.stderr.getvalue().endswith(CLEAR_LINE)


def test_a_short_job_is_quiet(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 60)
    monkeypatch.setattr(sys, "stderr", Terminal())
    with Progress("Short", 1) as short:
        short.advance()
    assert not sys.stderr.getvalue()


def test_a_pipe_is_quiet(impatient, capsys):
    with Progress("Piped", 1) as piped:
        piped.advance()
        time.sleep(0.02)
    assert capsys.readouterr() == ("", "")
