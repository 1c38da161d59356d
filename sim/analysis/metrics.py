"""The numbers in metrics.json. docs/metrics.md defines each."""

import numpy as np
import pandas as pd

from sim.analysis import bursts, fairness, gaming, timeline, waits
from sim.analysis.waits import share
from sim.model.units import DAY, HOUR
from sim.store.run import Run

_SLOWDOWN_FLOOR_S = 10
_IN_A_RECORD = (
    *("jobs_", "wait_", "first_wait_", "bounded_slowdown", "utilization", "throughput_jobs"),
    *("offered_load", "demand_", "backlog_", "fairness_", "burst_"),
    *("interactive_jobs", "interactive_wait", "interactive_first_wait"),
)
"""How the names begin of the metrics that a trace's own history gives. The others are NaN."""


def compute(run: Run) -> dict[str, float]:
    accounts, in_bursts = fairness.by_account(run), bursts.summary(run)
    jobs, stays = waits.measured(run), timeline.stays(run)
    measured = stays.loc[stays.measured, ["gpus", "lost_s", "restart_s", "outcome"]]
    metrics = {
        **_counts(run, jobs),
        **_waits(run, jobs),
        **_capacity(run, jobs, stays),
        **_demand(run, stays),
        **_disruption(jobs, measured),
        "fairness_worst": accounts.fairness.min(),
        "fairness_jain": fairness.jain_index(accounts.fairness),
        **in_bursts,
        **_outages(run, measured),
        **_interactive(run, jobs, stays),
        **gaming.summary(run),
    }
    if run.is_recorded:
        metrics |= {name: np.nan for name in metrics if not name.startswith(_IN_A_RECORD)}
    # Twelve figures hide the order of summation, which differs between machines.
    return {
        name: int(value) if isinstance(value, int | np.integer) else float(f"{value:.12g}")
        for name, value in metrics.items()
    }


def _counts(run: Run, measured: pd.DataFrame) -> dict[str, float]:
    skipped = sum(run.info["trace"]["skipped"].values())
    states = ("finished", "unfinished", "abandoned", "rejected")
    return {
        "jobs_read": len(run.jobs) + skipped - run.info["jobs_generated"],
        "jobs_generated": run.info["jobs_generated"],
        "jobs_skipped": skipped,
        **{f"jobs_{state}": (run.jobs.state == state).sum() for state in states},
        "jobs_measured": len(measured),
    }


def _waits(run: Run, jobs: pd.DataFrame) -> dict[str, float]:
    end = jobs.end.fillna(run.info["end_s"]).astype(float)
    first_wait = jobs.start.fillna(run.info["end_s"]).astype(float) - jobs.submit
    ran = (end - jobs.submit - jobs.wait).where(jobs.state == "finished", jobs.duration)
    slowdown = ((jobs.wait + ran) / ran.clip(lower=_SLOWDOWN_FLOOR_S)).clip(lower=1)
    queued = waits.queued_gpu_seconds(jobs).sum()
    return {
        **waits.summary(jobs),
        "first_wait_mean_s": first_wait.mean(),
        "first_wait_p90_s": first_wait.quantile(0.9),
        "bounded_slowdown": slowdown.mean(),
        **{f"queued_share_{cause}": part / (queued.sum() or 1) for cause, part in queued.items()},
    }


def _capacity(run: Run, jobs: pd.DataFrame, stays: pd.DataFrame) -> dict[str, float]:
    span, capacity = timeline.measured_span(run), timeline.real_capacity(run)
    gpus = {name: steps.average(span) for name, steps in timeline.uses(stays)}
    working = gpus.pop("work")
    ended = jobs.end[jobs.state == "finished"].between(*span).sum()
    return {
        "utilization": timeline.gpus_held(stays).average(span) / capacity,
        "goodput": working / capacity,
        **{f"{name}_share": part / capacity for name, part in gpus.items()},
        "fragmentation": timeline.stranded(run).average(span) / capacity,
        "throughput_jobs_per_day": share(ended * DAY, span[1] - span[0]),
        "throughput_gpu_hours_per_day": working * DAY / HOUR,
    }


def _demand(run: Run, stays: pd.DataFrame) -> dict[str, float]:
    span, capacity = timeline.measured_span(run), timeline.capacity(run)
    last = timeline.last_arrival(run)
    arrived = (run.jobs.state != "rejected") & (run.jobs.submit <= last)
    offered = run.jobs.loc[arrived, ["gpus", "duration"]]
    demand = timeline.gpus_held(timeline.wanted(run))
    growth = np.nan
    if span[1] > span[0]:
        edges = np.linspace(*span, 101)
        queued = demand.averages(edges) - timeline.gpus_held(stays).averages(edges)
        growth = round(np.polyfit(edges[:-1] / DAY, queued, 1)[0], 6) + 0.0
    return {
        "offered_load": share(
            (offered.gpus.astype(float) * offered.duration).sum(), capacity * last
        ),
        "demand_mean": demand.average(span) / capacity,
        "demand_peak": demand.levels.max() / capacity,
        "backlog_growth_gpus_per_day": growth,
    }


def _disruption(jobs: pd.DataFrame, stays: pd.DataFrame) -> dict[str, float]:
    gpus = stays.gpus.astype(float)
    return {
        "preemptions": jobs.preemptions.sum(),
        "preemptions_max": jobs.preemptions.max() if len(jobs) else 0,
        "evicted_gpus_per_gpu": share((jobs.gpus * jobs.preemptions).sum(), jobs.gpus.sum()),
        "lost_gpu_hours": (gpus * stays.lost_s).sum() / HOUR,
        "restart_gpu_hours": (gpus * stays.restart_s).sum() / HOUR,
    }


def _outages(run: Run, stays: pd.DataFrame) -> dict[str, float]:
    warmup_s, end_s = run.info["warmup_s"], run.info["end_s"]
    outages, offline = run.outages[run.outages.start >= warmup_s], timeline.offline(run)
    drains = outages[outages.kind != "failure"]
    drain_s = (drains.emptied.fillna(end_s) - drains.start).astype(float)
    return {
        "node_failures": len(outages) - len(drains),
        "drains": len(drains),
        "repairs_needing_person": drains.needs_person.sum(),
        "drain_mean_s": drain_s.mean(),
        "drain_p90_s": drain_s.quantile(0.9),
        "drain_max_s": drain_s.max(),
        "attempts_failed": (stays.outcome == "failed").sum(),
        "attempts_drained": (stays.outcome == "drained").sum(),
        "outage_share": offline.average(timeline.measured_span(run)) / timeline.capacity(run),
        "outage_gpu_hours": np.diff(offline.area([warmup_s, max(warmup_s, end_s)]))[0] / HOUR,
    }


def _interactive(run: Run, jobs: pd.DataFrame, stays: pd.DataFrame) -> dict[str, float]:
    jobs = jobs[jobs.kind == "interactive"]
    stays = stays[stays.measured & (stays.kind == "interactive")]
    cut = stays.job_id[stays.outcome.isin(["preempted", "drained", "failed"])]
    first_wait = jobs.start.fillna(run.info["end_s"]).astype(float) - jobs.submit
    interrupted = jobs.job_id.isin(cut) | (jobs.preemptions > 0)
    return {
        "interactive_jobs": len(jobs),
        "interactive_wait_mean_s": jobs.wait.astype(float).mean(),
        "interactive_first_wait_p90_s": first_wait.quantile(0.9),
        "interactive_interrupted_share": interrupted.astype(float).mean(),
        "interactive_lost_gpu_hours": (stays.gpus.astype(float) * stays.lost_s).sum() / HOUR,
    }
