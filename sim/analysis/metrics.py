"""The registry of built-in metrics. To add one, define it here and run `make reference`.

Whatever needs a metric's unit, direction or wording asks `named`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from sim.analysis import completion, fairness, gaming, quantities
from sim.analysis.quantities import drain_times, first_waits, online_gpus, queued_shares, sessions
from sim.analysis.run_data import RunData
from sim.analysis.statistics import largest, mean, percentile, share
from sim.store.run import Run

HIGHER, LOWER = "higher", "lower"
"""The two directions in which a metric can get worse, as a baseline file spells them."""


class Unit(Enum):
    """Decides how a value is shown, and whether a limit may be a duration or a percentage."""

    SECONDS = auto()
    SHARE = auto()
    LOAD = auto()
    NUMBER = auto()
    UNKNOWN = auto()
    """A user's number, which may be of any magnitude."""


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[[RunData], float] | None
    """None if the metric is known only by its name, or is a column that `groups` computes."""
    unit: Unit
    worse: str = ""
    """HIGHER or LOWER. Without it, nothing calls a change in the metric better or worse."""
    label: str = ""
    """Its heading in tables and figures, if that is not its name."""
    means: str = ""
    """Its definition, as the manual gives it."""
    in_record: bool = False
    """Whether a trace's own history gives it. If not, it is NaN under `policy=recorded`."""

    @property
    def title(self) -> str:
        return self.label or self.name

    def of(self, data: RunData) -> float:
        if self.function is None or (data.run.is_recorded and not self.in_record):
            return np.nan
        return self.function(data)


SECONDS, SHARE, LOAD, NUMBER = Unit.SECONDS, Unit.SHARE, Unit.LOAD, Unit.NUMBER

# fmt: off
BY_TOPIC = {
    "Jobs": (
        Metric("jobs_read", quantities.jobs_read, NUMBER, in_record=True,
               means="Rows of the trace, generated or not"),
        Metric("jobs_generated", lambda data: data.run.info["jobs_generated"],
               NUMBER, in_record=True,
               means="Jobs that were added: by gaming, by a higher demand, or to a paused replay"),
        Metric("jobs_skipped", quantities.jobs_skipped, NUMBER, HIGHER, in_record=True,
               means="Rows that the reader or a lower demand left out, and jobs that ran on CPU "
                     "machines or inside a squatter's"),
        Metric("jobs_finished", quantities.count_jobs("finished"), NUMBER, LOWER, in_record=True,
               means="Jobs that ran to their end"),
        Metric("jobs_unfinished", quantities.count_jobs("unfinished"),
               NUMBER, HIGHER, in_record=True,
               means="Jobs that were left when the replay stopped"),
        Metric("jobs_abandoned", quantities.count_jobs("abandoned"),
               NUMBER, HIGHER, "Abandoned jobs", in_record=True,
               means="Jobs given up after `assume.abandon_after` attempts that kept nothing"),
        Metric("jobs_rejected", quantities.count_jobs("rejected"), NUMBER, HIGHER, in_record=True,
               means="Jobs that could never start"),
        Metric("jobs_measured", lambda data: len(data.jobs), NUMBER, in_record=True,
               means="Jobs submitted after the warm-up, and not rejected"),
    ),
    "Waits": (
        Metric("wait_mean_s", lambda data: mean(data.jobs.wait),
               SECONDS, HIGHER, "Mean wait", in_record=True,
               means="The mean wait"),
        Metric("wait_p50_s", lambda data: percentile(data.jobs.wait, 50),
               SECONDS, HIGHER, "Median wait", in_record=True,
               means="The median wait"),
        Metric("wait_p90_s", lambda data: percentile(data.jobs.wait, 90),
               SECONDS, HIGHER, "p90 wait", in_record=True,
               means="The 90th percentile of the waits"),
        Metric("wait_p99_s", lambda data: percentile(data.jobs.wait, 99),
               SECONDS, HIGHER, "p99 wait", in_record=True,
               means="The 99th percentile of the waits"),
        Metric("wait_max_s", lambda data: largest(data.jobs.wait), SECONDS, HIGHER, in_record=True,
               means="The longest wait"),
        Metric("wait_gpu_weighted_s", quantities.gpu_weighted_wait,
               SECONDS, HIGHER, "Mean wait, by GPU time", in_record=True,
               means="The mean wait, weighted by GPUs × duration"),
        Metric("first_wait_mean_s", lambda data: mean(first_waits(data)),
               SECONDS, HIGHER, in_record=True,
               means="The mean time from eligibility to the first start"),
        Metric("first_wait_p90_s", lambda data: percentile(first_waits(data), 90),
               SECONDS, HIGHER, in_record=True,
               means="The p90 time from eligibility to the first start"),
        Metric("debug_wait_p90_s", lambda data: percentile(quantities.debug_jobs(data).wait, 90),
               SECONDS, HIGHER, "p90 wait of debug jobs", in_record=True,
               means="The p90 wait of jobs of up to 8 GPUs that last up to 15 minutes"),
        Metric("bounded_slowdown", quantities.bounded_slowdown, NUMBER, HIGHER, in_record=True,
               means="The mean of max(1, (wait + run) / max(run, 10 s)). Run is the time on the "
                     "cluster or, if the job did not finish, its duration. It depends strongly "
                     "on that 10 s"),
        Metric("hold_mean_s", lambda data: mean(data.jobs.hold),
               SECONDS, label="Mean hold, before eligible", in_record=True,
               means="The mean time from submission to eligibility"),
        Metric("queued_share_held", lambda data: queued_shares(data)["held"], SHARE,
               means="The share of queued GPU time with the cause `held`"),
        Metric("queued_share_policy", lambda data: queued_shares(data)["policy"], SHARE,
               means="The share of queued GPU time with the cause `policy`"),
        Metric("queued_share_outage", lambda data: queued_shares(data)["outage"], SHARE,
               means="The share of queued GPU time with the cause `outage`"),
        Metric("queued_share_cpu_memory", lambda data: queued_shares(data)["cpu_memory"], SHARE,
               means="The share of queued GPU time with the cause `cpu_memory`"),
        Metric("queued_share_fragmentation", lambda data: queued_shares(data)["fragmentation"],
               SHARE, HIGHER, "Queued for fragmentation",
               means="The share of queued GPU time with the cause `fragmentation`"),
        Metric("queued_share_protection", lambda data: queued_shares(data)["protection"],
               SHARE, HIGHER, "Queued for protection",
               means="The share of queued GPU time with the cause `protection`"),
        Metric("queued_share_budget", lambda data: queued_shares(data)["budget"], SHARE,
               means="The share of queued GPU time with the cause `budget`"),
        Metric("queued_share_capacity", lambda data: queued_shares(data)["capacity"], SHARE,
               means="The share of queued GPU time with the cause `capacity`"),
    ),
    "Completion": (
        Metric("jct_mean_s", lambda data: mean(completion.times(data)),
               SECONDS, HIGHER, "Mean completion time", in_record=True,
               means="The mean completion time"),
        Metric("jct_p50_s", lambda data: percentile(completion.times(data), 50),
               SECONDS, HIGHER, "Median completion time", in_record=True,
               means="The median completion time"),
        Metric("jct_p90_s", lambda data: percentile(completion.times(data), 90),
               SECONDS, HIGHER, "p90 completion time", in_record=True,
               means="The p90 completion time"),
        Metric("jct_p95_s", lambda data: percentile(completion.times(data), 95),
               SECONDS, HIGHER, "p95 completion time", in_record=True,
               means="The p95 completion time"),
        Metric("jct_p99_s", lambda data: percentile(completion.times(data), 99),
               SECONDS, HIGHER, "p99 completion time", in_record=True,
               means="The p99 completion time"),
        Metric("makespan_s", completion.makespan, SECONDS, HIGHER, "Makespan", in_record=True,
               means="From the first submission to the last end; null unless every job finished. "
                     "For the whole trace's, give `warmup=0s`"),
        Metric("finish_time_fairness_mean", lambda data: mean(completion.fairness(data)),
               NUMBER, HIGHER, "Mean finish-time fairness", in_record=True,
               means="The mean finish-time fairness"),
        Metric("finish_time_fairness_p90", lambda data: percentile(completion.fairness(data), 90),
               NUMBER, HIGHER, "p90 finish-time fairness", in_record=True,
               means="The p90 finish-time fairness"),
        Metric("finish_time_fairness_max", lambda data: largest(completion.fairness(data)),
               NUMBER, HIGHER, "Worst finish-time fairness", in_record=True,
               means="The highest, and so worst, finish-time fairness"),
        Metric("finish_time_unfair_share", completion.unfair_share,
               SHARE, HIGHER, "Jobs that finish unfairly late", in_record=True,
               means="The share of jobs whose finish-time fairness is above 1"),
    ),
    "Capacity and demand": (
        Metric("utilization", lambda data: share(data.average(data.held), online_gpus(data)),
               SHARE, LOWER, "Utilization", in_record=True,
               means="Allocated GPU time over capacity. It is `goodput` plus the next seven "
                     "shares"),
        Metric("goodput", quantities.share_used_for("work"), SHARE, LOWER, "Goodput",
               means="Work done and kept, in recorded seconds, over capacity. On hardware faster "
                     "than `assume.recorded_on` it can exceed 1"),
        Metric("idle_holding_share", quantities.share_used_for("idle_holding"),
               SHARE, HIGHER, "Capacity held idle",
               means="GPU time that interactive and idle jobs held without using it, over "
                     "capacity"),
        Metric("restart_share", quantities.share_used_for("restart"), SHARE, HIGHER,
               means="GPU time spent on restarting, over capacity"),
        Metric("checkpoint_share", quantities.share_used_for("checkpoint"), SHARE, HIGHER,
               means="GPU time spent on saving, over capacity"),
        Metric("lost_share", quantities.share_used_for("lost"),
               SHARE, HIGHER, "Lost work, of capacity",
               means="Work lost since a checkpoint, over capacity"),
        Metric("placement_share", quantities.share_used_for("placement"),
               SHARE, HIGHER, "Lost to placement",
               means="Further time that jobs take for where they landed, over capacity"),
        Metric("hardware_share", quantities.share_used_for("hardware"),
               SHARE, HIGHER, "Lost to slower hardware",
               means="Time beyond recorded durations that jobs would take on this hardware even "
                     "on their best placements, over capacity; negative if it is faster"),
        Metric("scaling_share", quantities.share_used_for("scaling"),
               SHARE, HIGHER, "Lost to elastic scaling",
               means="Further time that elastic jobs take for not running at their own size, "
                     "over capacity; negative if that is more efficient"),
        Metric("fragmentation", quantities.stranded_by("fragmentation"),
               SHARE, HIGHER, "Fragmentation",
               means="The time average of the share of capacity that is free or reclaimable "
                     "while some job waits with that cause. Of several such jobs, the one with "
                     "the most counts"),
        Metric("stranded_share", quantities.stranded_by("cpu_memory"),
               SHARE, HIGHER, "Stranded for lack of CPUs or memory",
               means="As `fragmentation`, for the cause `cpu_memory`: GPUs that a job wants, on "
                     "nodes that lack its CPUs or memory"),
        Metric("throughput_jobs_per_day", quantities.jobs_per_day,
               NUMBER, LOWER, "Throughput, jobs a day", in_record=True,
               means="Measured jobs that finished, a day"),
        Metric("throughput_gpu_hours_per_day",
               lambda data: quantities.gpus_used_for(data, "work") * 24,
               NUMBER, LOWER, "Throughput, GPU-hours a day",
               means="Work done and kept, a day"),
        Metric("offered_load", quantities.offered_load, LOAD, label="Offered load", in_record=True,
               means="GPUs × duration of the jobs not rejected, over capacity × the time to the "
                     "last arrival. Durations are as recorded, whatever the hardware"),
        Metric("demand_mean", lambda data: share(data.average(data.demand), data.installed),
               NUMBER, in_record=True,
               means="The time average of the GPUs running or queued, over those installed"),
        Metric("demand_peak", quantities.demand_peak, NUMBER, in_record=True,
               means="The most GPUs running or queued at once, over those installed"),
        Metric("backlog_growth_gpus_per_day", quantities.backlog_growth,
               NUMBER, HIGHER, "Queue growth, GPUs a day", in_record=True,
               means="The slope of a straight line through the queued GPUs"),
    ),
    "Disruption": (
        Metric("preemptions", lambda data: data.jobs.preemptions.sum(),
               NUMBER, HIGHER, "Preemptions",
               means="How often jobs were preempted, in all"),
        Metric("resizes", quantities.attempts_ended("resized"), NUMBER, HIGHER,
               means="How often elastic jobs were resized, which is no preemption"),
        Metric("jobs_preempted", lambda data: (data.jobs.preemptions > 0).sum(),
               NUMBER, HIGHER, "Jobs preempted",
               means="Jobs preempted at least once"),
        Metric("preemptions_max", lambda data: data.jobs.preemptions.to_numpy().max(initial=0),
               NUMBER, HIGHER,
               means="The most preemptions of one job"),
        Metric("evicted_gpus_per_gpu", quantities.evicted_per_gpu, NUMBER, HIGHER,
               means="GPUs evicted, over the GPUs requested by all jobs"),
        Metric("evicted_gpus_per_preemptor_gpu", quantities.evicted_per_preemptor_gpu,
               NUMBER, HIGHER,
               means="GPUs evicted, over those of the jobs that they were evicted for, counted "
                     "at each eviction. 1 is a perfect fit; null without preemptions"),
        Metric("lost_gpu_hours", quantities.gpu_hours_of("lost_s"),
               NUMBER, HIGHER, "Lost GPU-hours",
               means="Work lost since a checkpoint"),
        Metric("restart_gpu_hours", quantities.gpu_hours_of("restart_s"), NUMBER, HIGHER,
               means="GPU time spent on restarting"),
    ),
    "Fairness": (
        Metric("fairness_worst", lambda data: fairness.by_account(data).fairness.min(),
               SHARE, LOWER, "Worst team, used / entitled", in_record=True,
               means="The lowest of used / entitled GPU time, over the accounts with any "
                     "entitlement"),
        Metric("fairness_jain", fairness.jain_index, SHARE, LOWER, in_record=True,
               means="Jain's index of the accounts' used / entitled: 1 if they are equal"),
        Metric("owed_delivered", fairness.owed_delivered,
               SHARE, LOWER, "Owed hours delivered", in_record=True,
               means="The GPU time that accounts used, each up to what it was owed over the "
                     "span, over all that was owed"),
        Metric("owed_delivered_worst", lambda data: fairness.by_account(data).owed_delivered.min(),
               SHARE, LOWER, "Worst team, owed hours delivered", in_record=True,
               means="The lowest account's `owed_delivered`. It is usually above "
                     "`fairness_worst`, which also counts a part of what others leave"),
        Metric("unfunded_share", fairness.unfunded_share,
               SHARE, label="Unfunded, of time delivered",
               means="Of the GPU time held, that of attempts which started unfunded"),
        Metric("burst_hours", lambda data: fairness.all_bursts(data).hours,
               NUMBER, label="Team-hours of bursts", in_record=True,
               means="Hours of bursts, summed over the teams"),
        Metric("burst_multiple", lambda data: fairness.all_bursts(data).multiple,
               NUMBER, LOWER, "Use in bursts, times the grant", in_record=True,
               means="The GPUs held in bursts, over the team's share"),
        Metric("burst_served", lambda data: fairness.all_bursts(data).served,
               SHARE, LOWER, "Demand served in bursts", in_record=True,
               means="The GPUs held in bursts, over those that the team wanted"),
    ),
    "Outages": (
        Metric("node_failures", lambda data: len(quantities.outages(data)) - len(drain_times(data)),
               NUMBER, label="Node failures",
               means="Nodes that failed"),
        Metric("drains", lambda data: len(drain_times(data)), NUMBER, label="Drains",
               means="Drains of degraded nodes, and planned maintenance"),
        Metric("repairs_needing_person", quantities.repairs_needing_person,
               NUMBER, HIGHER, "Repairs that need a person",
               means="Drains that took longer than `assume.outages.patience`"),
        Metric("drain_mean_s", lambda data: mean(drain_times(data)),
               SECONDS, HIGHER, "Mean time to drain",
               means="The mean time from a node's closing until it is empty"),
        Metric("drain_p90_s", lambda data: percentile(drain_times(data), 90),
               SECONDS, HIGHER, "p90 time to drain",
               means="The p90 of that time"),
        Metric("drain_max_s", lambda data: largest(drain_times(data)), SECONDS, HIGHER,
               means="The longest such time"),
        Metric("attempts_failed", quantities.attempts_ended("failed"), NUMBER, HIGHER,
               means="Attempts of the measured jobs that a failure ended"),
        Metric("attempts_drained", quantities.attempts_ended("drained"), NUMBER, HIGHER,
               means="Attempts of the measured jobs that a drain ended"),
        Metric("outage_share", lambda data: share(data.average(data.outage), data.installed),
               SHARE, HIGHER, "Capacity lost to outages",
               means="GPUs under repair or idle on draining nodes, over the whole cluster, in "
                     "the measured span"),
        Metric("outage_gpu_hours", quantities.outage_gpu_hours,
               NUMBER, HIGHER, "GPU-hours lost to outages",
               means="The same GPU time, up to the end of the run"),
    ),
    "Interactive jobs": (
        Metric("interactive_jobs", lambda data: len(sessions(data).jobs),
               NUMBER, label="Sessions", in_record=True,
               means="Their number"),
        Metric("interactive_wait_mean_s", lambda data: mean(sessions(data).jobs.wait),
               SECONDS, HIGHER, "Mean interactive wait", in_record=True,
               means="Their mean wait"),
        Metric("interactive_first_wait_p90_s",
               lambda data: percentile(first_waits(sessions(data)), 90),
               SECONDS, HIGHER, "p90 wait to start a session", in_record=True,
               means="Their p90 time from eligibility to the first start"),
        Metric("interactive_interrupted_share", quantities.sessions_interrupted,
               SHARE, HIGHER, "Sessions interrupted",
               means="The share that were preempted, drained or killed at least once"),
        Metric("interactive_lost_gpu_hours", quantities.gpu_hours_of("lost_s", kind="interactive"),
               NUMBER, HIGHER, "GPU-hours of lost sessions",
               means="GPU time whose state was lost"),
    ),
    "Gaming": (
        Metric("gaming_gain_s", gaming.gain, SECONDS, HIGHER, "Gain from gaming, per job",
               means="The mean delay that the users who game save on a job"),
        Metric("gaming_cost_s", gaming.cost, SECONDS, HIGHER, "Cost to others, per job",
               means="The mean delay that gaming adds to the jobs of the others"),
        Metric("gaming_resistance", gaming.resistance, SHARE, LOWER, "Resistance to gaming",
               means="The gamers' delay over their honest delay, at most 1. It is 1 if gaming "
                     "gains nothing, and 0 if it removes all delay"),
    ),
}
"""The metrics of every run."""

OF_GROUPS = (
    Metric("jobs", lambda data: len(data.jobs), NUMBER, in_record=True,
           means="The group's measured jobs"),
    Metric("goodput_gpu_hours", None, NUMBER, LOWER, "Goodput, GPU-hours",
           means="Work done and kept"),
    Metric("fairness", None, SHARE, LOWER, "Used / entitled",
           means="A team's used / entitled GPU time"),
    Metric("goodput_value", None, NUMBER, LOWER, "Value of goodput",
           means="`goodput_gpu_hours` times `price`"),
    Metric("lost_cost", None, NUMBER, HIGHER, "Cost of lost work",
           means="`lost_gpu_hours` times `price`"),
)
"""Columns of the table by group that are not in metrics.json."""
# fmt: on

_OF_A_RUN = tuple(metric for own in BY_TOPIC.values() for metric in own)
BUILT_IN = {metric.name: metric for metric in (*_OF_A_RUN, *OF_GROUPS)}
NAMES = tuple(metric.name for metric in _OF_A_RUN)
"""The metrics that every run has, in their order in metrics.json."""


def named(name: str) -> Metric:
    """The built-in metric, or else a user's: its unit is in its name, and it has no direction."""
    unit = SECONDS if name.endswith("_s") else SHARE if name.endswith("_share") else Unit.UNKNOWN
    return BUILT_IN.get(name) or Metric(name, None, unit)


def compute(run: Run | RunData) -> dict[str, float]:
    """The value of every built-in metric."""
    data = run if isinstance(run, RunData) else RunData(run)
    return {metric.name: rounded(metric.of(data)) for metric in _OF_A_RUN}


def rounded(value: float) -> float:
    """Keep twelve figures, which hides the order of summation that differs between machines."""
    return int(value) if isinstance(value, int | np.integer) else float(f"{value:.12g}")


def worsening(worse: str, change: float) -> float:
    """The change, signed so that above 0 is worse."""
    return change if worse == HIGHER else -change
