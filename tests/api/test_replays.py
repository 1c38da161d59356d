import pandas as pd
import pytest

import sim
from sim.policies import FairShare
from tests.support import DAY, EXAMPLE, ROOT, code_blocks, python

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
SMALL_LAB = {"gpus": 32, "users": 12, "span": "6d"}


def test_a_loaded_table_replays_as_its_file_does(write):
    path = write(
        "t.csv",
        "job_id,submit,duration,gpus\n007,2024-01-01,9,1\ncpu,2024-01-01,9,0\n8,2024-01-02,9,1\n",
    )
    with pytest.warns(sim.ReplayWarning, match="Skipped 1 row with no GPU"):
        jobs = sim.load_trace(path)
    assert jobs.to_numpy().tolist() == [["007", 0, 9, 1], ["8", DAY, 9, 1]]
    from_file, from_table = sim.simulate(path), sim.simulate(jobs)
    assert from_table.info["trace"] == from_file.info["trace"]
    assert from_table.metrics["jobs_read"] == 3

    edited = sim.simulate(jobs[jobs.submit > 0])
    assert edited.metrics["jobs_read"] == 1
    assert (edited.info["trace"]["name"], edited.info["trace"]["origin"][:10]) == (
        "t.csv (edited)",
        "2024-01-02",
    )


def test_unlimited_survives_the_round_trip(write):
    jobs = sim.load_trace(
        write("t.csv", "job_id,submit,duration,gpus,min_runtime\na,0,9,1,unlimited\nb,0,9,1,5")
    )
    assert jobs.min_runtime.tolist() == [float("inf"), 5]
    assert sim.simulate(jobs).attempts.protected_until.tolist() == [8 * 3600, 5]


@pytest.mark.slow
def test_without_out_nothing_is_written_or_read_back(tmp_path):
    source = f"""
import os, sys, warnings, sim
warnings.simplefilter("ignore")
trace, keys = {str(ROOT / "traces/example_sacct.txt")!r}, {{"replicates": 1}}
sim.check("b.yaml", trace, update=True, **keys)
def watch(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.rename", "os.remove", "tempfile.mkdtemp"):
        print(event)
sys.dont_write_bytecode = True
sys.addaudithook(watch)
sim.simulate(trace), sim.compare(trace, **keys), sim.validate(trace, **keys), sim.check("b.yaml")
sim.sweep(trace, {{"policy": ["fifo"]}}, objective="wait_p90_s", **keys)
print("with out:")
sim.simulate(trace, out="o", report=False)
"""
    without, with_out = python("-c", source, cwd=tmp_path, PYTHONPATH=str(ROOT)).split("with out:")
    assert without == ""
    assert {"open", "os.mkdir", "os.rename"} <= set(with_out.split())


def test_a_policy_by_name_keys_or_object_is_the_same():
    choices = ({"name": "fair_share", "window": "1d"}, FairShare(window="1d"))
    by_keys, by_object = (sim.simulate(EXAMPLE, choice) for choice in choices)
    assert by_keys.config == by_object.config
    assert by_keys.attempts.equals(by_object.attempts)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"sed": 1}, "Did you mean seed"),
        ({"cluster": {"node": 1}}, "Did you mean cluster.nodes"),
        ({"policy": {"windw": "1d"}}, "Did you mean policy.window"),
        ({"policy": 3}, "is not a name"),
        ({"replicates": 3}, "needs the compare command"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(sim.InputError, match=words):
        sim.simulate(EXAMPLE, **arguments)


@pytest.mark.slow
def test_cells_share_their_copies_assumptions_and_measured_jobs(tmp_path):
    policies = {"a": "priority", "b": {"window": "2d"}, "c": {"window": "1d"}}
    results = sim.compare(
        SMALL_LAB, policies, replicates=2, interval="timing", out=tmp_path, report=False
    )
    assert results[["cell", "replicate"]].to_numpy().tolist() == [
        [c, n] for c in "abc" for n in (0, 1)
    ]
    runs = {
        (cell, n): sim.load_run(tmp_path / f"runs/{cell}/{n}") for cell in "abc" for n in (0, 1)
    }
    assert {run.info["warmup_s"] for run in runs.values()} == {2 * DAY}
    given = {
        key: run.jobs.set_index("job_id")[["submit", "priority", "measured"]]
        for key, run in runs.items()
    }
    assert given["a", 1].equals(given["b", 1])
    moved = given["a", 1].astype(int) - given["a", 0].astype(int)
    assert 60 < moved.submit.max() - moved.submit.min() <= 240
    assert not moved[["priority", "measured"]].any(axis=None)


@pytest.mark.slow
def test_serial_and_parallel_give_identical_tables(tmp_path):
    serial, parallel = (
        sim.compare(SMALL_LAB, replicates=2, workers=n, out=tmp_path / str(n), report=False)
        for n in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel)
    tables = sorted((tmp_path / "1").rglob("*.parquet"))
    assert len(tables) > 8
    for path in tables:
        assert path.read_bytes() == (tmp_path / "2" / path.relative_to(tmp_path / "1")).read_bytes()


def test_a_comparison_says_when_its_policies_serve_different_jobs(write):
    accounts = write(
        "q.yaml",
        "language: {quota: 8, children: {pretraining: 1, evaluation: 1}}\nrobotics: {quota: 8}",
    )
    with pytest.warns(
        sim.ReplayWarning, match="not of the same jobs.*12 under fifo, 10 under partition"
    ):
        sim.compare(EXAMPLE, ["fifo", "partition"], accounts=accounts, replicates=1)


@pytest.mark.slow
def test_the_documented_examples_run_without_hydra():
    source = "\n".join(code_blocks("docs/reference/python.md", "python"))
    assert python("-c", f"{source}\nimport sys\nprint('hydra' in sys.modules)", cwd=ROOT).endswith(
        "False\n"
    )
