"""`--paddle auto`, with stand-ins for the tools that download."""

import os
import sys
from pathlib import Path

import pytest

from fluid.read.load import load_program
from fluid.run import environments
from fluid.run.environments import SetupError, python_for
from tests.converting import command
from tests.validating import network

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-ins are shell scripts")
SAMPLE = Path(__file__).parents[2] / "extras" / "fit_a_line.inference.model"

# It makes an "environment" whose Python notes what pip is asked for, and is otherwise the present one.
MAKER = """#!/bin/sh
PATH=/bin:/usr/bin
echo "$0 $@" >> {calls}
for word in "$@"; do case $word in */environment) folder=$word;; esac; done
mkdir -p $folder/bin
cat > $folder/bin/python <<'END'
#!/bin/sh
if [ "$2" = pip ]; then echo "$@" >> {calls}; echo "no route to the index"; exit {status}; fi
exec {python} "$@"
END
chmod +x $folder/bin/python
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a tool on an otherwise empty PATH. Returns the file that lists the calls."""
    (tmp_path / "tools").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "tools"))
    monkeypatch.setenv(environments.CACHE_VARIABLE, str(tmp_path / "cache"))

    def add(tool, pip_status=0):
        script = tmp_path / "tools" / tool
        script.write_text(MAKER.format(calls=tmp_path / "calls", python=sys.executable, status=pip_status))
        script.chmod(0o755)
        return tmp_path / "calls"

    return add


@pytest.mark.parametrize("tool", ["uv", "micromamba"])
def test_the_environment_is_announced_made_once_and_used(tool, install, tmp_path, capsys):
    calls = install(tool)
    status, _, err = command(capsys, "validate", "-m", SAMPLE, "--paddle", "auto")
    assert status == 0
    assert all(word in err for word in ("Python 3.7", "paddlepaddle==1.8.5", tool, str(tmp_path / "cache")))
    made, installed = calls.read_text().splitlines()
    assert "3.7" in made
    assert "paddlepaddle==1.8.5" in installed
    assert python_for(load_program(SAMPLE), pytest.fail) == str(tmp_path / "cache/paddle-1.8.5/bin/python")


def test_a_failed_download_leaves_nothing_and_the_next_tool_is_tried(install, tmp_path):
    install("uv", pip_status=1)
    with pytest.raises(SetupError, match=r"uv said:\nno route to the index"):
        python_for(load_program(SAMPLE), print)
    assert not any((tmp_path / "cache").iterdir())
    install("micromamba")
    assert os.path.exists(python_for(load_program(SAMPLE), print))


def test_without_a_tool_the_message_names_one(install, capsys):
    status, _, err = command(capsys, "validate", "-m", SAMPLE, "--paddle", "auto")
    assert status == 2
    assert "pip install uv" in err


def test_an_installed_paddle_of_the_era_is_used(install, tmp_path):
    assert python_for(network("3", "convolutional", tmp_path).program, pytest.fail) == sys.executable
