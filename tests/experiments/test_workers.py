"""Worker processes and Hydra's launchers: the same results, whatever becomes of a worker."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.experiments import workers
from tests.support import EXAMPLE, ROOT

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
PLUG_IN = """
import os, time

def order(job, view, fate="live"):
    if fate == "raise":
        raise ValueError("unlucky")
    if fate == "stall":
        print(os.getpid(), flush=True)
        time.sleep(60)
    if fate == "kill":
        os.kill(os.getpid(), 9)
    if fate == "leave":
        os._exit(0)
    return job.gpus * (1 if fate == "live" else -1)

def widest(run):
    return run.jobs.gpus.max()
"""
SWEEP = ("sweep", EXAMPLE, "policy=p.py:order", "cluster.nodes=2", "replicates=1", "report=false")


@pytest.fixture(autouse=True)
def plug_in(write, monkeypatch):
    write("p.py", PLUG_IN)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def results(folder):
    return pd.read_parquet(Path(folder, "results.parquet"))


def test_tasks_that_never_began_are_launched_again_and_only_those():
    launched, shares = [], []

    def launch(tasks, count, progress):
        launched.append("".join(tasks))
        progress(0)
        if tasks == ["e"]:
            raise sim.InputError("no nodes")
        return {0: tasks[0].upper(), 1: None}

    outcomes = workers.run_all(list("abcde"), launch, 2, shares.append)
    assert (launched, shares) == (["abcde", "cde", "e"], [0, 0.4, 0.8])
    assert [str(outcome)[:11] for outcome in outcomes] == [
        *("A", "Its process", "C", "Its process", "no nodes")
    ]
    with pytest.raises(sim.InputError, match="no nodes"):
        workers.run_all(["e"], launch, 2, shares.append)


@pytest.mark.parametrize(
    "own",
    [{"policies": ["fifo", lambda job, view: 0]}, {"metrics": {"one": lambda run: 1}}],
    ids=["policy", "metric"],
)
def test_what_cannot_be_pickled_is_told_to_stay_in_one_process(own):
    with pytest.raises(sim.InputError, match=r"policy or metric cannot be sent.*use workers=1"):
        sim.compare(EXAMPLE, workers=2, **own)


@pytest.mark.slow
def test_a_function_that_workers_cannot_import_fails_only_its_cell(monkeypatch):
    def order(job, view):
        return 0

    order.__module__, order.__qualname__ = "sim.version", "order"  # as if typed in a notebook
    monkeypatch.setattr("sim.version.order", order, raising=False)
    table = sim.compare(EXAMPLE, [order, "fifo"], workers=2, replicates=1)
    assert table.cell.tolist() == ["fifo"]
    assert "cannot be sent to other processes" in table.attrs["failures"]["order"]


@pytest.mark.slow
def test_cells_that_raise_or_end_their_process_do_not_cost_the_others(schedsim):
    status, out, err = schedsim(*SWEEP, "policy.fate=raise,kill,leave,live", "workers=2", "out=o")
    assert status == 2
    assert "fate=raise failed, and is left out. Policy" in err
    assert "ValueError: unlucky" in err
    assert "fate=kill failed, and is left out. Its process died" in err
    assert "fate=leave failed, and is left out. Its process died" in err
    assert "A replay of 12 jobs" in out
    assert results("o").cell.tolist() == ["order fate=live"]
    assert [path.name for path in Path("o/runs").iterdir()] == ["order_fate=live"]


@pytest.mark.slow
def test_an_interrupt_ends_every_worker_and_leaves_no_result(tmp_path):
    command = [sys.executable, "-m", "sim", *SWEEP, "policy.fate=stall", "seed=1,2,3", "workers=2"]
    with subprocess.Popen([*command, "out=o"], stdout=subprocess.PIPE, cwd=tmp_path) as process:
        pids = {int(process.stdout.readline()) for _ in range(2)}
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b""  # the third replay never began
    assert (process.returncode, len(pids), (tmp_path / "o").exists()) == (130, 2, False)
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.slow
def test_submitit_gives_the_same_results_and_reports_a_failure(schedsim):
    args = (*SWEEP, "policy.fate=live,raise,other", "metrics=[p.py:widest]")
    launched = (*args, "hydra/launcher=submitit_local", "workers=2", "out=a (é)")
    status, _, err = schedsim(*launched)
    assert (status, "ValueError: unlucky" in err) == (2, True), err
    schedsim(*args, "workers=1", "out=serial")
    for path in Path("serial").rglob("*.parquet"):
        assert path.read_bytes() == Path("a (é)", path.relative_to("serial")).read_bytes()
    assert results("a (é)").widest.tolist() == [16, 16]
    assert not list(Path("a (é)").glob(".launch*"))


@pytest.mark.slow
def test_a_launched_job_that_dies_costs_only_the_replay_it_was_on(schedsim, monkeypatch):
    monkeypatch.setattr("sim.cli.launcher._SILENT_S", 0.1)
    args = ("policy.fate=kill,live", "hydra/launcher=submitit_local", "workers=1", "out=o")
    status, _, err = schedsim(*SWEEP, *args)
    assert (status, "fate=kill failed, and is left out. Its process died" in err) == (2, True)
    assert results("o").cell.tolist() == ["order fate=live"]
    assert f"logs are in {next(Path('o').resolve().glob('.launch*'))}" in err


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["run", "validate"])
def test_a_single_replay_goes_through_a_launcher_too(schedsim, verb):
    args = (verb, ROOT / "traces/example_sacct.txt", "replicates=1", "report=false", "out=o")
    status, out, _ = schedsim(*args, "hydra/launcher=basic", "cache=false")
    assert (status, out.replace(" (replacing the earlier ones)", "")) == (
        0,
        schedsim(*args).out.replace(" (replacing the earlier ones)", ""),
    )
    assert "Hydra's launcher" in schedsim(*args, "hydra/launcher=none_such").err
