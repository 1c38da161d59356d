"""A page of a million jobs: its size, and its cost as a ratio to opening the run's tables."""

import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sim
from sim.experiments import studies
from sim.report import page
from sim.store.folder import write_run

JOBS = 1_000_000
_TIMES = ("submit", "eligible", "start", "end", "protected_until", "time")


def repeated(run, teams):
    """The run's tables many times over, end to end, with each account split among `teams`."""
    copies, period = -(-JOBS // len(run.jobs)), run.info["end_s"]

    def tiled(table):
        copy = np.repeat(np.arange(copies), len(table))
        table = pd.concat([table] * copies, ignore_index=True)
        moved = {name: table[name] + copy * period for name in _TIMES if name in table}
        suffix = pd.Series(copy, dtype="string")
        ids = {
            name: table[name] + "." + suffix for name in ("job_id", "preempted_by") if name in table
        }
        return table.assign(**moved, **ids)

    tables = {
        name: tiled(getattr(run, name))
        for name in ("jobs", "attempts", "waits", "causes", "supply")
    }
    jobs, leaves = tables["jobs"], run.accounts[run.accounts.account.isin(run.jobs.account)]
    parts = teams // len(leaves)
    jobs["account"] += "/" + pd.Series(jobs.index % parts, dtype="string")
    below = [
        leaves.assign(account=leaves.account + f"/{n}", share=leaves.share / parts)
        for n in range(parts)
    ]
    info = run.info | {"end_s": copies * period}
    return replace(run, **tables, accounts=pd.concat([run.accounts, *below]), info=info)


@pytest.fixture(scope="module")
def lab():
    with warnings.catch_warnings(action="ignore"):
        return sim.simulate({"span": "2w"}, "fair_share", warmup=0)


@pytest.mark.parametrize("teams", [15, 300])
def test_page(benchmark, capsys, tmp_path, lab, teams):
    write_run(repeated(lab, teams), tmp_path)
    began = time.process_time()
    study = studies.reopen(tmp_path)
    opened = time.process_time()
    size = len(benchmark.pedantic(page.pages, [study], rounds=1)["report.html"].encode())
    opening_s, drawing_s = opened - began, time.process_time() - opened
    assert len(study.first.jobs) >= JOBS
    assert size < 10e6
    benchmark.extra_info["openings"] = drawing_s / opening_s
    with capsys.disabled():
        print(f"\n{teams} teams: {size / 1e6:.1f} MB, {opening_s:.1f} + {drawing_s:.1f} s")
