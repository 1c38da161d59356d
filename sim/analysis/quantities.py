"""The arithmetic of the metrics that need more than a line. `metrics` defines each."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from sim.analysis import timeline
from sim.analysis.run_data import RunData, once_per_run
from sim.analysis.statistics import mean, share
from sim.analysis.timeline import Floats, Steps, floats
from sim.model.units import DAY, HOUR, MINUTE
from sim.store.tables import CAUSES

_Function = Callable[[RunData], float]
_SLOWDOWN_FLOOR_S = 10
_DEBUG_GPUS, _DEBUG_S = 8, 15 * MINUTE


def jobs_skipped(data: RunData) -> int:
    return int(sum(data.run.info["trace"]["skipped"].values()))


def jobs_read(data: RunData) -> int:
    return len(data.run.jobs) + jobs_skipped(data) - int(data.run.info["jobs_generated"])


def count_jobs(state: str) -> _Function:
    return lambda data: (data.run.jobs.state.array == state).sum()


def gpu_weighted_wait(data: RunData) -> float:
    wait, gpus, duration = floats(data.jobs, "wait", "gpus", "duration")
    return share((wait * (gpus * duration)).sum(), (gpus * duration).sum())


def first_waits(data: RunData) -> Floats:
    """Each measured job's seconds from eligibility to its first start, or to the run's end."""
    start, submit, hold = floats(
        data.jobs, "start", "submit", "hold", missing=data.run.info["end_s"]
    )
    return start - submit - hold


def debug_jobs(data: RunData) -> pd.DataFrame:
    """The measured jobs that are small and, as it turned out, short."""
    jobs = data.jobs[["gpus", "duration", "wait"]]
    return jobs[(jobs.gpus > 0) & (jobs.gpus <= _DEBUG_GPUS) & (jobs.duration <= _DEBUG_S)]


def bounded_slowdown(data: RunData) -> float:
    submit, end, wait, duration = floats(data.jobs, "submit", "end", "wait", "duration")
    ran = np.where(data.jobs.state == "finished", end - submit - data.jobs.hold - wait, duration)
    return mean(((wait + ran) / ran.clip(min=_SLOWDOWN_FLOOR_S)).clip(min=1))


@once_per_run
def queued_shares(data: RunData) -> dict[str, float]:
    """Each cause's share of the measured jobs' queued GPU time; all 0 if nothing waited."""
    gpus = data.jobs.gpus.to_numpy(float)
    gpu_s = {cause: (gpus * data.jobs[f"wait_{cause}"].to_numpy()).sum() for cause in CAUSES}
    return {cause: part / (sum(gpu_s.values()) or 1) for cause, part in gpu_s.items()}


def stranded_by(cause: str) -> _Function:
    """The share of capacity that was available while some job waited for this cause alone."""
    stranded = once_per_run(lambda data: timeline.stranded(data.run, cause))
    return lambda data: share(data.average(stranded(data.whole)), online_gpus(data))


def online_gpus(data: RunData) -> float:
    """The mean GPUs that outages left, over the measured span."""
    return data.capacity - data.average(data.offline)


@once_per_run
def _uses(data: RunData) -> dict[str, Steps]:
    return dict(timeline.uses(data.attempts))


def share_used_for(use: str) -> _Function:
    return lambda data: share(gpus_used_for(data, use), online_gpus(data))


def gpus_used_for(data: RunData, use: str) -> float:
    return data.average(_uses(data.whole)[use])


def jobs_per_day(data: RunData) -> float:
    (start, end), ends = data.span, data.jobs.end[data.jobs.state == "finished"].to_numpy(float)
    return share(((start <= ends) & (ends <= end) & data.counts(ends)).sum() * DAY, data.measured_s)


def offered_load(data: RunData) -> float:
    """The parts of a job that a cap on time splits count as arriving with its first."""
    jobs = data.run.jobs
    gpus, duration, submit = floats(jobs, "gpus", "duration", "submit")
    if jobs.part_of.notna().any() and data.run.gaming.empty:
        firsts = timeline.jobs_of(data.run, jobs.part_of.fillna(jobs.job_id), "submit")
        submit = firsts.submit.to_numpy(float)
    counted = np.asarray(jobs.state != "rejected", bool)
    last = min(submit[counted].max(initial=0), data.run.info["end_s"])
    installed_s = data.capacity * last - float(data.absent.area(last))
    return share((gpus * duration)[counted & (submit <= last)].sum(), installed_s)


def demand_peak(data: RunData) -> float:
    times = np.append(data.demand.times, data.absent.times)
    installed = (data.capacity - data.absent.at(times)).clip(min=1)
    return float((data.demand.at(times) / installed).max())


def backlog_growth(data: RunData) -> float:
    """The trend of the queued GPUs over the measured span, in GPUs a day."""
    if data.span[1] <= data.span[0]:
        return np.nan
    edges = np.linspace(*data.span, 101)
    queued = data.demand.averages(edges) - data.held.averages(edges)
    return float(round(np.polyfit(edges[:-1] / DAY, queued, 1)[0], 6) + 0.0)


def evicted_per_gpu(data: RunData) -> float:
    """The GPUs evicted from measured jobs, over those that they all asked for."""
    evicted = data.jobs.gpus @ data.jobs.preemptions
    if len(data.run.sizes):  # an elastic job may have held more or fewer
        victims = _victims(data.whole)
        evicted += (victims.gpus - victims.asked_gpus)[data.counts(victims.submit)].sum()
    return share(evicted, data.jobs.gpus.sum())


def evicted_per_preemptor_gpu(data: RunData) -> float:
    """The GPUs evicted from measured jobs, over those of their preemptors at each eviction."""
    victims = _victims(data.whole)
    victims = victims[data.counts(victims.submit)]
    return share(victims.gpus.sum(), victims.preemptor_gpus[~victims.eviction.duplicated()].sum())


@once_per_run
def _victims(data: RunData) -> pd.DataFrame:
    """The measured attempts that were preempted. Those of one `eviction` have the same number."""
    attempts = data.attempts
    columns = ["submit", "gpus", "asked_gpus", "end", "grace_s", "preempted_by"]
    victims = attempts.loc[(attempts.outcome == "preempted") & attempts.measured, columns]
    told = victims.end - victims.grace_s
    theirs = timeline.jobs_of(data.run, victims.preempted_by, "gpus").gpus
    if len(data.run.sizes) and len(victims):  # an elastic preemptor counts at the size it then got
        evictions = pd.DataFrame({"job_id": victims.preempted_by, "start": told}).sort_values(
            "start"
        )
        starts = attempts[["job_id", "start", "gpus"]].sort_values("start")
        got = pd.merge_asof(evictions, starts, on="start", by="job_id", direction="forward").gpus
        theirs = got.set_axis(evictions.index).fillna(theirs)
    return victims[["submit", "gpus", "asked_gpus"]].assign(
        eviction=victims.groupby([victims.preempted_by, told]).ngroup(), preemptor_gpus=theirs
    )


def gpu_hours_of(seconds: str, kind: str | None = None) -> _Function:
    """Sum GPUs times this column of seconds over the measured jobs' attempts, or one kind's."""

    def total(data: RunData) -> float:
        gpus, length_s, measured = floats(data.attempts, "gpus", seconds, "measured")
        counted = measured * np.asarray(kind is None or data.attempts.kind == kind, bool)
        return float((gpus * length_s * counted).sum() / HOUR)

    return total


def attempts_ended(outcome: str) -> _Function:
    return lambda data: (data.attempts.measured & (data.attempts.outcome == outcome)).sum()


@once_per_run
def outages(data: RunData) -> pd.DataFrame:
    """The outages that began after the warm-up."""
    starts = data.run.outages.start
    return data.run.outages[(starts >= data.run.info["warmup_s"]) & data.counts(starts)]


@once_per_run
def drain_times(data: RunData) -> Floats:
    """The seconds from each node's closing until it was empty, or until the run's end."""
    start, emptied = floats(outages(data), "start", "emptied", missing=data.run.info["end_s"])
    return np.compress(outages(data).kind != "failure", emptied - start)


def repairs_needing_person(data: RunData) -> int:
    return int((outages(data).needs_person & (outages(data).kind != "failure")).sum())


def outage_gpu_hours(data: RunData) -> float:
    warmup_s, end_s = data.run.info["warmup_s"], data.run.info["end_s"]
    hours = data.outage.gpu_hours
    return hours((warmup_s, max(warmup_s, end_s))) - hours(data.gap)


@once_per_run
def sessions(data: RunData) -> RunData:
    """The run with only its interactive jobs measured."""
    columns = data.jobs[["job_id", "submit", "start", "wait", "hold", "preemptions"]]
    return data.with_jobs(columns[data.jobs.kind == "interactive"])


def sessions_interrupted(data: RunData) -> float:
    if (jobs := sessions(data).jobs).empty:
        return np.nan
    attempts = data.attempts[data.attempts.measured & (data.attempts.kind == "interactive")]
    cut = attempts.job_id[attempts.outcome.isin(["preempted", "drained", "failed"])]
    return mean(jobs.job_id.isin(cut) | (jobs.preemptions > 0))
