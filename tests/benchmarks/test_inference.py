"""Inferring a site's rules from a million jobs, as a ratio to reading them from a CSV file."""

import time
import warnings

import pandas as pd
import pytest

import sim
from sim.config.grid import make_cells
from sim.experiments import inferring
from sim.experiments.runner import Runner
from tests.support import outside_data


@pytest.mark.parametrize("end_to_end", [True, False], ids=["many years", "many users"])
def test_inference(benchmark, capsys, tmp_path, end_to_end):
    """Lonestar6's record, repeated end to end, or side by side on a cluster as many times wider."""
    with warnings.catch_warnings(action="ignore"):
        jobs = sim.load_trace(outside_data("histories/lonestar6_a100.csv.gz"))
    count, span_s = -(-(10**6) // len(jobs)), int((jobs.start + jobs.duration).max())
    shift_s = span_s if end_to_end else 1
    copies = (
        jobs[["duration", "gpus", "time_limit"]].assign(
            job_id=jobs.job_id + f"-{n}",
            user=jobs.user + f"-{n}",
            submit=jobs.submit + n * shift_s,
            start=jobs.start + n * shift_s,
        )
        for n in range(count)
    )
    pd.concat(copies).to_csv(path := tmp_path / "jobs.csv", index=False)
    (cell,) = make_cells({"trace.file": [str(path)], "assume": ["nothing"]})
    runner, began = Runner(), time.process_time()
    runner.workload(cell)
    read_s = time.process_time() - began
    learned = benchmark.pedantic(lambda: inferring.learn(cell, runner), rounds=1)
    cost_s = time.process_time() - began - read_s
    assert "caps" in {rule.kind for rule in learned.rules}
    benchmark.extra_info["reads"] = cost_s / read_s
    with capsys.disabled():
        print(f"\n{count * len(jobs):,} jobs: {cost_s / read_s:.1f} reads, {cost_s:.0f} s")
