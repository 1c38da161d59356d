"""Puts a scenario together: the jobs, cluster and accounts that a policy is tried on."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from sim.config.schema import Config
from sim.io.encoding import collect_warnings
from sim.model.accounts import Accounts
from sim.model.cluster import Cluster
from sim.model.errors import InputError, some_of
from sim.model.rules import Repairs
from sim.model.units import counted, human_time
from sim.model.workload import Source, Workload
from sim.scenario import feedback, gaming, load, outages
from sim.scenario.assumptions import fill_in, move_to_cpu
from sim.scenario.charging import charge, read_accounts
from sim.scenario.node_groups import held_types, note_listing
from sim.scenario.notes import Notes
from sim.scenario.pace import Pacer, make_pacer
from sim.scenario.replicates import vary
from sim.scenario.workloads import describe_rows

_LEAST_MEASURED = 100


@dataclass(frozen=True)
class Scenario:
    """Everything that a replay needs but the policy."""

    jobs: pd.DataFrame
    source: Source
    cluster: Cluster
    accounts: Accounts
    accounts_sha256: str | None
    pacer: Pacer | None
    warmup_s: int
    notes: Notes
    repairs: Repairs
    guests: pd.DataFrame | None
    """Jobs that run inside a squatter's idle job, whose id is in `host`."""
    tactics: pd.DataFrame | None
    """By job id, whether its user follows each gaming tactic. None if nobody does."""


def build(
    workload: Workload, config: Config, memory_s: int, shaken: int | None, honest: bool = False
) -> Scenario:
    """Build the scenario of one replay.

    `memory_s` is the longest window of the policies compared, and `shaken` numbers a replicate.
    With `honest`, nobody games the policy, and everything else is the same.
    """
    if load.is_pool(workload, config.cluster):  # in one pool, all placements are equal
        config = config.replace(assume=config.assume.replace(recorded_on=None))
    notes, assume = Notes(), config.assume
    _note_source(workload, notes)
    _check_limits(workload.jobs, config, notes)
    if listing := config.cluster.listing:
        note_listing(workload.jobs, listing, notes)
    types = held_types(workload.jobs, listing, notes)
    workload = replace(workload, jobs=workload.jobs.assign(gpu_type=types))
    with collect_warnings(notes.warnings):
        file = read_accounts(workload, config)
    quotas = sum(file.accounts.own_quotas().values()) if file else 0
    cluster = load.size_cluster(workload, config.cluster, quotas, notes)
    accounts, paths, accounts_sha256 = charge(workload, file, cluster, config, notes)
    jobs = fill_in(workload.jobs.assign(account=paths), assume, config.seed, notes)
    jobs = move_to_cpu(jobs, assume.interactive.on_cpu, config.seed, notes)
    jobs = _at_requested_load(jobs, cluster, config, notes)
    warmup_s = _warmup(jobs, config, memory_s, notes)
    jobs["measured"] = jobs.submit >= warmup_s  # before shaking, so that all copies agree
    if shaken is not None:
        jobs = vary(jobs, config, shaken, notes)
    seed = [config.seed, 2, 0 if shaken is None else shaken + 1]
    with collect_warnings(notes.warnings):
        repairs = outages.plan(config, jobs, cluster, workload.source, seed, notes)
    jobs, guests, tactics = _with_user_behaviour(
        jobs, config, assume.gaming.has_players and not honest, notes
    )
    return Scenario(
        jobs=jobs,
        source=workload.source,
        cluster=cluster,
        accounts=accounts,
        accounts_sha256=accounts_sha256,
        pacer=make_pacer(jobs, cluster, config, notes),
        warmup_s=warmup_s,
        notes=notes,
        repairs=repairs,
        guests=guests,
        tactics=tactics,
    )


def _at_requested_load(
    jobs: pd.DataFrame, cluster: Cluster, config: Config, notes: Notes
) -> pd.DataFrame:
    backlog = config.assume.backlog
    if config.trace.load is not None:
        if backlog:
            raise InputError("trace.load and assume.backlog both set the demand. Choose one.")
        return load.rescale(jobs, cluster, config.trace.load, notes)
    if backlog:
        # The engine will time the submissions. Approximate that spacing, to choose the warm-up.
        with suppress(InputError):  # all jobs arrive at once
            return load.rescale(jobs, cluster, min(backlog, 1), Notes())
    return jobs


def _with_user_behaviour(
    jobs: pd.DataFrame, config: Config, gamed: bool, notes: Notes
) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """Apply feedback and gaming. Return the jobs, and a Scenario's `guests` and `tactics`."""
    assume = config.assume
    if not gamed:
        return feedback.for_engine(feedback.link(jobs, assume, notes)), None, None
    tactics = gaming.choose_tactics(jobs, assume.gaming, config.seed, notes)
    by_id = tactics.set_axis(jobs.job_id)
    jobs = gaming.ask_for_more(jobs, tactics)
    hosts, guests = gaming.squat(jobs, tactics.squat, assume, notes)
    jobs = feedback.link(jobs.drop(guests.index), assume, notes)
    jobs = gaming.split(jobs, tactics.split[jobs.index], assume.gaming.split_length_s, notes)
    if len(hosts):
        jobs = pd.concat([jobs, hosts.astype(jobs.dtypes)])
    jobs = jobs.sort_values("submit", kind="stable").reset_index(drop=True)
    return feedback.for_engine(jobs), guests, by_id


def _note_source(workload: Workload, notes: Notes) -> None:
    source = workload.source
    if source.generated:
        notes.assume("trace", "The workload is generated. It is not a record of any real cluster.")
    if source.ignored_columns:
        notes.assume("trace", f"These columns are ignored: {some_of(source.ignored_columns, 20)}.")
    notes.warnings += describe_rows(source)


def _check_limits(jobs: pd.DataFrame, config: Config, notes: Notes) -> None:
    nameless = int(jobs.user.isna().sum())
    for key in ("gpus_per_user", "jobs_per_user"):
        if getattr(config.limits, key) is not None and nameless:
            if nameless == len(jobs):
                raise InputError(f"limits.{key} needs users, and the trace names none.")
            notes.warnings.append(
                f"limits.{key} does not bind {counted(nameless, 'job')} without a user."
            )


def _warmup(jobs: pd.DataFrame, config: Config, memory_s: int, notes: Notes) -> int:
    """Choose the warm-up: `memory_s`, unless that would leave too little to measure."""
    submits = jobs.submit if config.until_s is None else jobs.submit[jobs.submit < config.until_s]
    last = int(submits.max())
    if config.warmup_s is not None:
        if config.warmup_s > last:
            raise InputError(
                f"warmup={human_time(config.warmup_s)} leaves no job to measure: the last one "
                f"replayed arrives after {human_time(last)}. warmup=0s measures them all."
            )
        return config.warmup_s
    allowed = min(last // 2, int(submits.iloc[-_LEAST_MEASURED:].min()))
    if allowed < memory_s:
        notes.warnings.append(
            f"The trace is too short to warm up for a whole window of {human_time(memory_s)}, so "
            f"the warm-up is {human_time(allowed)}. Budgets start unused, which favours early jobs."
        )
    return min(allowed, memory_s)
