"""Checks a run against the engine's rules, from its tables alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import pandas as pd

from sim.analysis.site_audit import site_faults
from sim.model.errors import some_of
from sim.store.run import Run
from sim.store.tables import CAUSES

_Rules = Iterator[tuple[str, bool]]
"""For each rule: its wording, and whether it is broken."""


def broken_rules(run: Run) -> list[str]:
    """One sentence for each rule that the run breaks, with the jobs or nodes that break it."""
    jobs = {job.job_id: job for job in run.jobs.itertuples()}
    attempts, by_node = defaultdict(list), defaultdict(list)
    for attempt in run.attempts.itertuples():
        attempts[attempt.job_id].append(attempt)
        for node, gpus in zip(attempt.nodes, attempt.node_gpus, strict=True):
            by_node[node].append((attempt, gpus))
    sizes = run.sizes.groupby("job_id").gpus.agg(set).to_dict()
    broken: dict[str, dict[object, None]] = defaultdict(dict)
    for name, job in jobs.items():
        own = attempts[name]
        for rule, wrong in (
            *_of_job(job, own, run.info["end_s"]),
            *_of_sizes(own, sizes.get(name, {job.gpus})),
            *_of_victim(own, jobs, attempts, "displaced" in run.info),
        ):
            if wrong:
                broken[rule][name] = None
    for node, held in by_node.items():
        if _peak(held) > sum(run.info["node_gpus"][node : node + 1]):
            broken["nodes were over-allocated"][node] = None
    for outage in run.outages.dropna().itertuples() if len(run.outages) else ():
        for attempt, _ in by_node[outage.node]:
            began = attempt.start - attempt.handover_s
            stayed = (
                outage.emptied < outage.end
                and attempt.start < outage.end
                and attempt.end > outage.emptied
            )
            if stayed or outage.start <= began < outage.end:
                broken["ran on a node under repair"][attempt.job_id] = None
    for rule, where in site_faults(run):
        broken[rule][where] = None
    return [f"{rule}: {some_of(names, 5)}" for rule, names in broken.items()]


def _of_job(job: Any, attempts: list[Any], end_s: int) -> _Rules:
    yield "started before being eligible", any(own.start < job.eligible for own in attempts)
    yield (
        "rejoined without the second's delay",
        any(b.start <= a.end for a, b in pairwise(attempts) if a.outcome != "resized"),
    )
    finished, outcomes = job.state == "finished", Counter(own.outcome for own in attempts)
    work_s = sum(own.work_s for own in attempts)
    yield "did more or less work than their duration", finished and work_s != job.duration
    yield "finished other than once", outcomes["finished"] != finished
    yield "miscount their preemptions", outcomes["preempted"] != job.preemptions
    present_s = max(0, (end_s if job.end is pd.NA else job.end) - job.submit)
    queued_s = (present_s - sum(own.end - own.start for own in attempts)) * (
        job.state != "rejected"
    )
    yield "have a wait that disagrees with their attempts", job.wait != queued_s
    parts = [getattr(job, f"wait_{cause}") for cause in CAUSES]
    yield "have causes that do not add up to their wait", sum(parts) != job.wait or min(parts) < 0


def _of_sizes(attempts: list[Any], sizes: set[int]) -> _Rules:
    yield "held the wrong number of GPUs", any(sum(own.node_gpus) not in sizes for own in attempts)
    for own in (attempt for attempt in attempts if attempt.outcome == "resized"):
        yield "resized though not elastic", len(sizes) == 1
        yield "resized while protected", own.end < own.protected_until
        yield "resized at the instant of starting", own.end == own.start
    yield "ran twice at once", any(b.start < a.end for a, b in pairwise(attempts))


def _of_victim(
    own: list[Any], jobs: dict[str, Any], attempts: dict[str, list[Any]], displaces: bool
) -> _Rules:
    """A policy that `displaces` jobs evicts before it knows where their rivals will go."""
    for victim in (attempt for attempt in own if attempt.outcome == "preempted"):
        yield "preempted while protected", victim.end < victim.protected_until
        yield "preempted at the instant of starting", victim.end == victim.start
        if displaces:
            continue
        # The preemptor starts at once on the victim's nodes; or, after an Evict, anywhere later.
        by = victim.preempted_by
        later = [attempt for attempt in attempts.get(by, ()) if attempt.start >= victim.end]
        if later and later[0].start == victim.end:
            used = not set(victim.nodes).isdisjoint(later[0].nodes)
        else:
            used = bool(later) or (by in jobs and jobs[by].state == "unfinished")
        yield "preempted for a job that did not take its place", not used or by == victim.job_id


def _peak(held: list[tuple[Any, int]]) -> int:
    """The most GPUs that these attempts held on one node at once."""
    changes: Counter[int] = Counter()
    for attempt, gpus in held:
        changes[attempt.start] += gpus
        changes[attempt.end] -= gpus
    return max(accumulate(changes[time] for time in sorted(changes)))
