import signal
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sim.cli.main import main

Printed = namedtuple("Printed", "status out err")

pytest.register_assert_rewrite("tests.support", "tests.direct")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# A shell that runs the tests in the background has them and their commands ignore Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file in the test's folder, and return its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def schedsim(tmp_path, monkeypatch, capsys):
    """Run the command in the test's folder. Returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def schedsim(*args):
        status = main(list(map(str, args)))
        return Printed(status, *capsys.readouterr())

    return schedsim


@pytest.fixture
def schedsim_process(tmp_path, monkeypatch):
    """Like `schedsim`, but in a process of its own, which has imported nothing yet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))

    def schedsim(*args):
        command = [sys.executable, "-m", "sim", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return Printed(done.returncode, done.stdout, done.stderr)

    return schedsim
