import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.config.grid import make_cells
from sim.experiments import fingerprint
from sim.model.workload import Source, Workload
from tests.support import EXAMPLE

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
PLUG_IN = """
import pathlib, time

def order(job, view, power=1):
    if power == 3 and pathlib.Path("stall").exists():
        print("stalled", flush=True)
        time.sleep(60)
    return job.gpus ** (power - 2)
"""
SWEEP = ("sweep", EXAMPLE, "policy=p.py:order", "cluster.nodes=2", "replicates=1", "report=false")


@pytest.fixture(autouse=True)
def plug_in(write):
    write("p.py", PLUG_IN)


def results(folder):
    return pd.read_parquet(Path(folder, "results.parquet"))


@pytest.mark.slow
def test_a_killed_sweep_resumes_to_the_same_results_and_a_wider_one_adds_to_it(
    schedsim_process, write
):
    schedsim = schedsim_process
    stall, args = write("stall", ""), (*SWEEP, "policy.power=1,2,3", "workers=1")
    command = [sys.executable, "-m", "sim", *args, "out=o"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "stalled\n"
        process.kill()
    stall.unlink()
    assert "Reused 2 finished replays, and ran 1." in schedsim(*args, "out=o").err
    assert "Reused" not in schedsim(*args, "out=whole").err
    pd.testing.assert_frame_equal(results("o"), results("whole"))
    assert results("o").wait_mean_s.nunique() > 1

    next(Path("o/.cache").rglob("*.zip")).write_bytes(b"PK")
    wider = schedsim(*SWEEP, "policy.power=0,1,2,3", "out=o")
    assert "Reused 2 finished replays, and ran 2." in wider.err
    pd.testing.assert_frame_equal(results("o")[1:].reset_index(drop=True), results("whole"))


@pytest.mark.slow
def test_a_longer_window_measures_finished_replays_anew_without_repeating_them(tmp_path):
    def sweep(windows, folder):
        lab, grid = {"gpus": 32, "users": 12, "span": "4d"}, {"policy.window": windows}
        table = sim.sweep(lab, grid, replicates=1, out=tmp_path / folder, report=False)
        return table, sim.load_run(tmp_path / folder / "runs/fair_share_window=6h/0")

    _, narrow = sweep(["6h", "6h"], "o")
    (widened, reused), (fresh, direct) = sweep(["6h", "9d"], "o"), sweep(["6h", "9d"], "new")
    assert reused.info["replay_cpu_s"] == narrow.info["replay_cpu_s"]
    assert reused.metrics["jobs_measured"] < narrow.metrics["jobs_measured"]
    pd.testing.assert_frame_equal(widened, fresh)
    pd.testing.assert_frame_equal(reused.jobs, direct.jobs)
    assert reused.info | {"replay_cpu_s": 0} == direct.info | {"replay_cpu_s": 0}


def key_of(**values):
    (cell,) = make_cells({key.replace("__", "."): [value] for key, value in values.items()})
    return fingerprint.replay_key(cell, Workload(None, Source("t", "native", "0")))


@pytest.mark.parametrize(
    ("values", "edited"),
    [
        ({"accounts__file": "a.yaml"}, "a.yaml"),
        ({"assume__recorded_on": "a.yaml"}, "a.yaml"),
        ({"policy": "kueue", "policy__manifests": "folder"}, "folder/deep/q.yaml"),
        ({"policy": "p.py:order", "policy__power": "slurm.conf"}, "included.conf"),
        ({"policy": "p.py:order"}, "p.py"),
    ],
)
def test_the_content_of_every_input_is_in_the_key(write, tmp_path, monkeypatch, values, edited):
    monkeypatch.chdir(tmp_path)
    write("slurm.conf", "Include included.conf")
    text = PLUG_IN if edited == "p.py" else "nodes: 1" if edited == "a.yaml" else "a=1"
    write(edited, text)
    before = key_of(**values)
    assert before is not None
    assert key_of(**values, out="elsewhere", workers=3, replicates=9, price=2) == before
    assert key_of(**values, seed=1) != before
    write(edited, text + "\n# edited")
    assert key_of(**values) != before


@pytest.mark.slow
def test_a_changed_trace_or_a_function_from_python_is_replayed_again(tmp_path):
    def wait(policy):
        settings = {"cluster": {"nodes": 2}, "replicates": 1, "cache": tmp_path / "cache"}
        return sim.compare(tmp_path / "t.csv", [policy], **settings).wait_mean_s[0]

    trace = Path(shutil.copy(EXAMPLE, tmp_path / "t.csv"))
    assert wait(lambda job, view: job.gpus) != wait(lambda job, view: -job.gpus)
    before = wait("fifo")
    trace.write_text("\n".join(trace.read_text().splitlines()[:-1]))
    assert wait("fifo") != before


@pytest.mark.slow
def test_a_reused_replay_is_written_as_it_was_the_first_time(schedsim):
    def files():
        return {p: (p.read_bytes(), p.stat().st_mtime) for p in Path("o/runs").rglob("*.*")}

    args = ("compare", EXAMPLE, "policy=fifo,fair_share", "replicates=1", "report=false", "out=o")
    schedsim(*args)
    before, table = files(), results("o")
    assert "Reused 2 finished replays, and ran 0." in schedsim(*args).err
    assert (files(), len(before)) == (before, 40)
    pd.testing.assert_frame_equal(results("o"), table)


@pytest.mark.slow
@pytest.mark.parametrize("assume", [{"gaming": {"protect": 0.5}}, {"closed_loop": True}])
def test_reuse_after_a_longer_window_changes_nothing_where_users_react(tmp_path, assume):
    def sweep(windows, **more):
        lab, grid = {"gpus": 16, "users": 12, "span": "4d"}, {"policy.window": windows}
        return sim.sweep(lab, grid, replicates=1, assume=assume, **more)

    narrow = sweep(["6h", "6h"], cache=tmp_path)
    widened = sweep(["6h", "1d"], cache=tmp_path)
    assert widened.jobs_measured[0] < narrow.jobs_measured[0]
    pd.testing.assert_frame_equal(widened, sweep(["6h", "1d"]))
