"""Everything that the forks of a forecast share, as plain data that can be sent to a worker."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sim.config.cell import Cell
from sim.config.schema import Config
from sim.engine.resuming import NOT_ARRIVING, Running, State
from sim.engine.setup import Setup
from sim.experiments.replaying import setup_of
from sim.forecasting import closures, run_times
from sim.forecasting.arrivals import RECENT_S, Arrivals
from sim.forecasting.present import GONE, OVER, PENDING, RUNNING, Present
from sim.forecasting.snapshot import Snapshot
from sim.model.accounts import Account, Accounts
from sim.model.cluster import Cluster
from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.model.limits import COMMITTED, SPENT
from sim.model.units import DAY, FOREVER, human_time
from sim.model.workload import Workload, gpus_of, optional
from sim.policies.fair_tree import FairTree
from sim.scenario import dependencies, load
from sim.scenario.build import Scenario, build
from sim.scenario.notes import Notes

_HISTORY_S = 90 * DAY
_MEMORIES = 5
"""Usage is rebuilt from this many of the policy's half-lives or windows."""
_UNTIED = {"array": "", "throttle": 0, "after": "", "reservation": ""}
_QUEUES_AHEAD = 2
"""Arrivals are drawn for this many times as long as the present work would take."""


@dataclass(frozen=True)
class Plan:
    cell: Cell
    setup: Setup
    """Its jobs are those that are not over. The last may be a new one, in several variants."""
    state: State
    left_s: pd.DataFrame
    """For each of those jobs and each fork, the run time that it has left."""
    recent: pd.DataFrame
    """The jobs that `arrivals` repeats. One that is not over has its `live_row` in the setup."""
    arrivals: Arrivals
    closures: closures.Closures
    raw_usage: dict[str, float] | None
    """The site's own count of usage, if the policy goes on from that."""
    is_exact: bool

    @property
    def jobs(self) -> pd.DataFrame:
        return self.setup.jobs

    @property
    def variants(self) -> list[int]:
        """The rows of the new job: as asked for, and then with each change."""
        return list(map(int, self.jobs.index[self.jobs.change.notna()]))


def make(
    cell: Cell,
    present: Present,
    snapshot: Snapshot | None,
    forks: int,
    is_exact: bool,
    notes: Notes,
) -> Plan:
    now, config, remembered_s = present.now, cell.config, _MEMORIES * cell.memory_s()
    jobs = present.jobs.assign(change=present.jobs.get("change"))
    is_old = jobs.start + jobs.duration < now - max(_HISTORY_S, remembered_s)
    jobs = jobs[(jobs.state != GONE) & ~(is_old.fillna(False) & (jobs.state == OVER))]
    left_s = run_times.draw(jobs, now, forks, np.random.default_rng([config.seed, 4]))
    # A likely run time stands in wherever an assumption needs one, as for a missing time limit.
    likely_s = left_s.median(axis=1).reindex(jobs.index, fill_value=0).astype("int64")
    jobs = jobs.assign(ran_s=jobs.duration, duration=jobs.duration + likely_s)
    scenario = _scenario(replace(present.workload, jobs=jobs.reset_index(drop=True)), config, notes)
    live = _live(scenario, now, notes)
    recent = _recent(scenario, live, now)
    setup = setup_of(config, replace(scenario, jobs=live))
    kinds = {claim.limit.kind for own in setup.limits for option in own for claim in option.claims}
    raw_usage = snapshot.raw_usage if snapshot and isinstance(cell.new_policy(), FairTree) else None
    since = -1 if kinds & {SPENT, COMMITTED} else now - remembered_s * (raw_usage is None)
    ended = present.ended[present.ended.end > since]
    if remembered_s:
        whence = "sshare.txt's" if raw_usage else "rebuilt from the jobs of the history"
        notes.assume("accounts.file", f"Each account's usage is {whence}.")
    waits = (live.state == PENDING) & live.change.isna() & (live.queued <= now)
    every, nodes = scenario.jobs, snapshot.nodes if snapshot else None
    state = State(
        now,
        _running(live, present, scenario.cluster),
        dict(live.queued[waits].items()),
        past=ended.merge(every.drop(columns="start"), on="job_id"),
        owners=set(zip(every.account, every.user, strict=True)),
    )
    return Plan(
        cell,
        replace(setup, accounts=Accounts(map(_without_usage, setup.accounts)), until=None),
        state,
        left_s.set_axis(jobs.job_id[left_s.index]).loc[live.job_id].reset_index(drop=True),
        recent,
        _arrivals(recent, live, setup, now),
        closures.find(nodes, config.site.events, now, scenario.cluster, scenario.source, notes),
        raw_usage,
        is_exact,
    )


def _scenario(workload: Workload, config: Config, notes: Notes) -> Scenario:
    """Nothing stretches run times, as they are drawn from those observed. Closures are too."""
    assume = config.assume.replace(recorded_on=None, storage_gbytes_per_s=None, checkpoint_save_s=0)
    config = config.replace(assume=assume, site=config.site.replace(events=None), warmup_s=0)
    settled = {"assume.recorded_on", "assume.time_limit"}
    if not (config.cluster.listing or config.cluster.nodes or workload.source.gpus):
        ran = workload.jobs.dropna(subset="start")
        peak = max(1, math.ceil(load.peak_gpus(ran))) if len(ran) else 1
        workload = replace(workload, source=replace(workload.source, gpus=peak))
        settled.add("cluster.nodes")
        notes.warnings.append(
            f"No cluster size was given, so it is taken from the most GPUs in use lately, "
            f"{peak:,}. Set cluster.nodes."
        )
    scenario = build(workload, config, 0, None, as_recorded=True)
    notes.assumptions += [own for own in scenario.notes.assumptions if own["key"] not in settled]
    notes.warnings += scenario.notes.warnings
    if any(own["key"] == "assume.time_limit" for own in scenario.notes.assumptions):
        text = "A missing time limit is assumed from the job's likely run time."
        if isinstance(assume.time_limit, int):
            text = f"A missing time limit is taken as {human_time(assume.time_limit)}."
        notes.assume("assume.time_limit", text)
    return scenario


def _live(scenario: Scenario, now: int, notes: Notes) -> pd.DataFrame:
    """The jobs that are not over. `queued` is when each became eligible, or will."""
    every, own = scenario.jobs, Notes()
    is_over = every.state == OVER
    jobs = every[~is_over].assign(queued=every.eligible)
    if "after" in jobs:
        jobs["after"] = jobs.after.where(jobs.state == PENDING, "")
    jobs = dependencies.follow(jobs, own, every[is_over]).reset_index(drop=True)
    notes.warnings += own.warnings
    if scenario.limits.caps_time:  # Slurm keeps such a job waiting for ever
        caps = scenario.limits.max_times(jobs)
        is_long = jobs.time_limit.between(caps.cap_s + 1, FOREVER - 1) & (jobs.state != RUNNING)
        too_long = ("longer than " + caps.set_by).astype("string").where(is_long)
        jobs["refused"] = jobs.refused.fillna(too_long) if "refused" in jobs else too_long
    comes_later = (jobs.state == PENDING) & (jobs.queued > now)
    return jobs.assign(eligible=jobs.queued.where(comes_later, NOT_ARRIVING))


def _recent(scenario: Scenario, live: pd.DataFrame, now: int) -> pd.DataFrame:
    """Repeats keep the times at which jobs became eligible, in place of what held them."""
    jobs = scenario.jobs
    jobs = jobs[jobs.eligible.between(now - RECENT_S, now) & jobs.change.isna()]
    freed = {name: blank for name, blank in _UNTIED.items() if name in jobs}
    jobs = jobs.sort_values("eligible", kind="stable").assign(**freed, part_of=jobs.part_of)
    jobs = scenario.limits.classify(jobs) if len(jobs) else jobs
    live_rows = pd.Series(live.index, live.job_id)
    return jobs.assign(live_row=jobs.job_id.map(live_rows).fillna(-1).astype("int64"))


def _arrivals(recent: pd.DataFrame, live: pd.DataFrame, setup: Setup, now: int) -> Arrivals:
    gpus, live = setup.placer.cluster.gpus, live[live.change.fillna("") == ""]
    left_s = live.duration - live.ran_s
    work_s = (gpus_of(live) * left_s).sum() / gpus + left_s.quantile(0.9)
    kept = (gpus_of(recent) * recent.ran_s).sum() / (load.gpu_seconds(recent) or 1)
    return Arrivals.of(recent.eligible, kept, now, setup.epoch_s, _QUEUES_AHEAD * work_s)


def _running(live: pd.DataFrame, present: Present, cluster: Cluster) -> dict[int, Running]:
    numbers = {node.name: number for number, node in enumerate(cluster.listed)}
    running, found = live[live.state == RUNNING], {}
    lists = optional(running, "node_list").fillna("")
    for row, job_id, start, text in zip(
        running.index, running.job_id, running.start, lists, strict=True
    ):
        nodes = present.nodes.get(job_id, ())
        with suppress(InputError, KeyError):  # the engine then finds it room
            nodes = nodes or tuple(numbers[name] for name in expand_hosts(text, ""))
        found[row] = Running(int(start), nodes)
    return found


def _without_usage(account: Account) -> Account:
    """A file's usage is as of its export, and would count on top of the history's."""
    users = tuple(map(_without_usage, account.users))
    return replace(account, usage_gpu_s=0, raw_usage=0, users=users)
