"""Short ways to state a case and read its result."""

import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.analysis.audit import broken_rules
from sim.config import presets
from sim.network.footprint import Footprint
from sim.network.hardware import hardware_from

MIN, HOUR, DAY = 60, 3600, 86_400
ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("SCHEDSIM_DATA", ROOT.parent / "shared" / "data"))
EXAMPLE = ROOT / "traces" / "example.csv"
EXAMPLE_ACCOUNTS = ROOT / "traces" / "example_accounts.yaml"
BASELINES = ("sjf", "srtf", "tiresias", "qssf", "themis", "drf", "conservative", "round_robin")
OTHER_POLICIES = [name for name in presets.names("policy") if name not in BASELINES]
"""The baselines share a few parts, so most tests over every policy take only some of them."""


def outside_data(name):
    """A third-party file, which is read in place and never copied into the project."""
    if not (DATA / name).exists():
        pytest.skip(f"{name} is third-party data; set SCHEDSIM_DATA to a folder that has it")
    return DATA / name


def job(job_id, submit, duration, gpus, account=None, **more):
    return dict(job_id=job_id, submit=submit, duration=duration, gpus=gpus, account=account, **more)


def many(prefix, count, *args, **more):
    return [job(f"{prefix}{n}", *args, **more) for n in range(count)]


def plain_keys(nodes=1, size=8, racks=None, assume=None, **settings):
    """The keys for a small cluster under `assume=nothing`, with any changes."""
    cluster = {"nodes": nodes, "gpus_per_node": size, "nodes_per_rack": racks}
    assume = assume if isinstance(assume, str) else {"name": "nothing"} | (assume or {})
    cluster |= settings.pop("cluster", {})
    return {"warmup": 0, "cluster": cluster, "assume": assume} | settings


def replay(jobs, policy="fifo", *args, **settings):
    """Run `sim.simulate` with `plain_keys`, and check the engine's rules."""
    with warnings.catch_warnings(action="ignore", category=sim.ReplayWarning):
        trace = pd.DataFrame(jobs) if isinstance(jobs, list) else jobs
        run = sim.simulate(trace, policy, **plain_keys(*args, **settings))
    assert broken_rules(run) == []
    return run


def starts(run):
    return dict(zip(run.jobs.job_id, run.jobs.start, strict=True))


def row(run, job_id):
    return run.jobs.set_index("job_id").loc[job_id]


def attempts_of(run, job_id):
    return run.attempts[run.attempts.job_id == job_id].reset_index(drop=True)


def victims(run):
    return sorted(run.attempts.job_id[run.attempts.outcome == "preempted"])


def causes(run, job_id):
    """The job's seconds of waiting, for each cause that has any."""
    parts = row(run, job_id).filter(like="wait_")
    return {name.removeprefix("wait_"): seconds for name, seconds in parts.items() if seconds}


def gpus_at(run, time):
    """GPUs held by each account."""
    held = run.attempts[(run.attempts.start <= time) & (time < run.attempts.end)]
    return held[["job_id"]].merge(run.jobs).groupby("account").gpus.sum().to_dict()


def warned(run, words):
    return any(words in warning for warning in run.info["warnings"])


def code_blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def python(*args, cwd, **env):
    """Run this interpreter in a process of its own, and return what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def pip_install(source, target):
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    python("-m", "pip", "install", *offline, "--target", target, source, cwd=target.parent)


def hardware(**keys):
    return hardware_from(keys)


def nodes_of(hardware, count, gpus=None):
    return Footprint.compact([gpus or hardware.gpus_per_node] * count, hardware)


def nccl_log(nodes, gpus_per_node, time_us, sizes, gpu="NVIDIA H100 80GB HBM3"):
    """An invented AllReduce log in the layout of nccl-tests."""
    ranks = nodes * gpus_per_node
    lines = ["# nThread 1 nGpus 1 minBytes 8 maxBytes 8589934592", "# Using devices"]
    lines += [
        f"#  Rank {n} Group 0 Pid 7 on node{n // gpus_per_node} device 0 [0x1b] {gpu}"
        for n in range(ranks)
    ]
    lines.append("#  size  count  type  redop  root  time  algbw  busbw  #wrong")
    for size in sizes:
        algbw = size / time_us(size) / 1e3
        result = f"{time_us(size):.2f} {algbw:.2f} {algbw * 2 * (ranks - 1) / ranks:.2f} 0"
        lines.append(f"  {size} {size // 4} float sum -1 {result} {result}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth : 1.0", ""])
