import os
import shutil
import subprocess

import pytest

from sim.cli.arguments import replay_overrides
from sim.config.grid import make_cells
from sim.experiments.runner import Runner
from sim.export import subject
from sim.export.kueue.target import KueueTarget
from sim.export.slurm.target import SlurmTarget
from sim.scenario.build import build
from tests.support import ROOT

JOBS = """\
job_id,submit,duration,gpus,user,account,priority
1,0,3600,8,ann,{0},0
2,10,3600,8,ann,{0},0
3,20,1800,8,ann,{0},0
4,900,600,8,bob,{1},1
5,1000,600,4,bob,{1},0
"""


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(ROOT / "traces" / "example_site", tmp_path / "site")


@pytest.fixture
def trace(write):
    """Write five jobs of two accounts, and return the arguments that replay them on two nodes."""

    def trace(first="vision", second="speech"):
        quoted = ('"' + name.replace('"', '""') + '"' for name in (first, second))
        return write("jobs.csv", JOBS.format(*quoted)), "cluster.nodes=2"

    return trace


@pytest.fixture
def translate(tmp_path):
    """Write the files for the first answer to each open question in `out`, without any replay."""

    def translate(to, *args):
        overrides = replay_overrides(list(map(str, args)))
        (cell,) = make_cells(overrides)
        own = subject.of_keys(cell, overrides["trace.file"][0])
        scenario = build(Runner().workload(cell), cell.config, 0, None)
        target = SlurmTarget(own, scenario) if to == "slurm" else KueueTarget(own, scenario, "ml")
        found = target.translate({k: v for one in target.choices() for k, v in one[0].keys.items()})
        for name, text in found.files.items():
            (tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "out" / name).write_bytes(text.encode(errors="surrogateescape"))
        return found

    return translate


@pytest.fixture
def calls(tmp_path, write):
    """Run a script against stand-ins for sacctmgr and kubectl, and return each call's arguments."""
    for name in ("sacctmgr", "kubectl"):
        text = '#!/bin/sh\nprintf "%s\\t" "$@" >> "$LOG"\necho >> "$LOG"\nexit "${FAIL:-0}"\n'
        write(f"bin/{name}", text).chmod(0o755)

    def calls(script, status=0, **variables):
        log = write("log", "")
        env = {"PATH": f"{tmp_path / 'bin'}:{os.defpath}", "LOG": str(log), **variables}
        command = ["sh", tmp_path / "out" / script]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, check=False)
        assert bool(done.returncode) == bool(status), done.stderr
        return [line.split("\t")[:-1] for line in log.read_text(encoding="utf-8").splitlines()]

    return calls
