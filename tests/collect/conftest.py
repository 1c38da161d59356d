import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

HERE = Path(__file__).parent


class FakeSlurm:
    """A cluster whose commands answer from a copy of traces/example_site."""

    def __init__(self, folder, schedsim):
        self.folder, self._schedsim, self._faults = folder, schedsim, []
        self.now = int(self.text("epoch.txt"))
        self.put("database.txt", "SlurmDBD configuration:\nPrivateData            = none\n")
        self._save_faults()

    def text(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def put(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    def add(self, name, text):
        self.put(name, self.text(name) + text)

    def turn_odd(self):
        """Answer as Slurm did when names and reasons held delimiters, quotes and line breaks."""
        shutil.copytree(HERE / "odd", self.folder, dirs_exist_ok=True)

    def fail(self, words, error, status=1):
        self._faults.append([words, status, error])
        self._save_faults()

    def remove(self, command):
        (self.folder / "bin" / command).unlink()

    def calls(self):
        return [json.loads(line) for line in self.text("calls.jsonl").splitlines()]

    def collect(self, *args):
        return self._schedsim("collect", "since=1d", *args)

    def _save_faults(self):
        self.put("faults.json", json.dumps(self._faults))


@pytest.fixture
def slurm(tmp_path, monkeypatch, schedsim):
    folder = shutil.copytree(ROOT / "traces" / "example_site", tmp_path / "cluster")
    (folder / "bin").mkdir()
    for name in ("sacct", "sacctmgr", "scontrol", "squeue", "sshare"):
        fake = shlex.join([sys.executable, "-I", "-S", str(HERE / "fake_slurm.py"), name])
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {fake} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder / "bin"))  # and so never a real Slurm
    monkeypatch.setenv("FAKE_SLURM", str(folder))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    cluster = FakeSlurm(folder, schedsim)
    monkeypatch.setattr("sim.cli.collect.time", lambda: cluster.now)
    monkeypatch.setattr("sim.collect.gathering.time", lambda: cluster.now)
    return cluster
