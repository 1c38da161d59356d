"""Checks a run against the engine's rules, from its tables alone."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from sim.model.errors import some_of
from sim.store.run import Run
from sim.store.tables import CAUSES

_Tests = Iterator[tuple[str, pd.Series]]
"""For each rule: its wording, and which jobs or nodes break it."""


def broken_rules(run: Run) -> list[str]:
    """One sentence for each rule that the run breaks."""
    jobs = run.jobs.set_index("job_id")
    attempts = run.attempts.join(jobs[["gpus", "eligible"]], on="job_id").set_index("job_id")
    unfinished = set(jobs.index[jobs.state == "unfinished"])
    tests = chain(
        _of_attempts(attempts, unfinished), _of_jobs(run, jobs, attempts), _of_nodes(run, attempts)
    )
    return [
        f"{rule}: {some_of(wrong.index[wrong].unique(), 5)}" for rule, wrong in tests if wrong.any()
    ]


def _of_attempts(attempts: pd.DataFrame, unfinished: set[str]) -> _Tests:
    yield "started before being eligible", attempts.start < attempts.eligible
    previous_end = attempts.groupby(level=0).end.shift()
    yield "rejoined without the second's delay", attempts.start <= previous_end
    yield "held the wrong number of GPUs", attempts.node_gpus.map(sum) != attempts.gpus
    victims = attempts[attempts.outcome == "preempted"]
    yield "preempted while protected", victims.end < victims.protected_until
    yield "preempted at the instant of starting", victims.end == victims.start
    taken = dict(zip(zip(attempts.index, attempts.start, strict=True), attempts.nodes, strict=True))
    later = attempts.start.groupby(level=0).max().reindex(victims.preempted_by).to_numpy(float)
    used = [  # at once and on the victim's nodes; or, after an Evict, anywhere later
        not set(nodes).isdisjoint(taken[by, end])
        if (by, end) in taken
        else last > end or by in unfinished
        for nodes, by, end, last in zip(
            victims.nodes, victims.preempted_by, victims.end, later, strict=True
        )
    ]
    in_vain = ~pd.Series(used, victims.index, bool) | (victims.preempted_by == victims.index)
    yield "preempted for a job that did not take its place", in_vain


def _of_jobs(run: Run, jobs: pd.DataFrame, attempts: pd.DataFrame) -> _Tests:
    def total(values: pd.Series) -> pd.Series:
        return values.astype("int64").groupby(level=0).sum().reindex(jobs.index, fill_value=0)

    finished, work = jobs.state == "finished", total(attempts.work_s)
    yield "did more or less work than their duration", finished & (work != jobs.duration)
    finishes = total(attempts.outcome == "finished")
    yield "finished other than once", finishes != finished.astype("int64")
    yield "miscount their preemptions", total(attempts.outcome == "preempted") != jobs.preemptions
    present = (jobs.end.fillna(run.info["end_s"]) - jobs.submit).clip(lower=0)
    queued = (present - total(attempts.end - attempts.start)).where(jobs.state != "rejected", 0)
    yield "have a wait that disagrees with their attempts", jobs.wait != queued
    parts = jobs[[f"wait_{cause}" for cause in CAUSES]]
    unexplained = (parts.sum(axis=1) != jobs.wait) | (parts < 0).any(axis=1)
    yield "have causes that do not add up to their wait", unexplained


def _of_nodes(run: Run, attempts: pd.DataFrame) -> _Tests:
    parts = attempts.explode(["nodes", "node_gpus"]).astype({"nodes": int, "node_gpus": int})
    changes = pd.Series(np.concatenate([parts.node_gpus, -parts.node_gpus]))
    where = [np.tile(parts.nodes, 2), np.concatenate([parts.start, parts.end])]
    peak = changes.groupby(where).sum().groupby(level=0).cumsum().groupby(level=0).max()
    size = pd.Series(run.info["node_gpus"]).reindex(peak.index, fill_value=0)
    yield "nodes were over-allocated", peak > size
    met = parts.reset_index().merge(run.outages, left_on="nodes", right_on="node")
    met = met.dropna(subset="emptied").set_index("job_id")
    overlap = (met.start_x < met.end_y) & (met.end_x > met.emptied)
    yield "ran on a node under repair", overlap.astype(bool)
