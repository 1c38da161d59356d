"""Puts a scenario together: the jobs, cluster and accounts that a policy is tried on."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from sim.config.node_groups import Listing
from sim.config.schema import Config
from sim.io.encoding import collect_warnings
from sim.model.accounts import Accounts
from sim.model.cluster import Cluster
from sim.model.errors import InputError, some_of
from sim.model.rules import Repairs
from sim.model.units import FOREVER, counted, human_time
from sim.model.workload import Source, Workload
from sim.scenario import (
    added_nodes,
    demand,
    dependencies,
    elastic,
    feedback,
    gaming,
    load,
    outages,
    parts,
    requests,
    shares,
    sharing,
    time_limits,
)
from sim.scenario.assumptions import fill_in, move_to_cpu, turnaround_s
from sim.scenario.charging import charge, read_accounts, with_slurms_user_names
from sim.scenario.dated import DatedRules
from sim.scenario.limits import LimitRules
from sim.scenario.node_groups import note_listing, with_held_types
from sim.scenario.notes import Notes
from sim.scenario.pace import Pacer, make_pacer
from sim.scenario.replicates import vary
from sim.scenario.site import note_site, read_site
from sim.scenario.workloads import describe_rows
from sim.sites.slurm.site import SlurmSite

_LEAST_MEASURED = 100
IGNORED = "These columns are ignored: "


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
    turnaround_s: int
    notes: Notes
    repairs: Repairs
    site: SlurmSite
    limits: LimitRules
    guests: pd.DataFrame | None
    """Jobs that run inside a squatter's idle job, whose id is in `host`."""
    tactics: pd.DataFrame | None
    """By job id, whether its user follows each gaming tactic. None if nobody does."""
    history: pd.DataFrame | None = None
    """The trace's own times for each `job_id`, which no assumption has changed."""
    in_service: list[tuple[int, int, int]] | None = None
    """For a record: from each time on, the GPUs installed and those known to have been closed."""
    own_cluster: Cluster | None = None
    """The cluster without the nodes of `cluster.add`, if that adds any."""
    listing: Listing | None = None
    """The nodes with their hardware, if they differ. It has the added ones too."""
    sizes: pd.DataFrame | None = None
    """A row for each valid size of each elastic job, with the columns of `jobs`."""


def build(
    workload: Workload,
    config: Config,
    memory_s: int,
    shaken: int | None,
    honest: bool = False,
    as_recorded: bool = False,
) -> Scenario:
    """Build the scenario of one replay.

    `memory_s` is the longest window of the policies compared, and `shaken` numbers a replicate.
    With `honest`, nobody games the policy, and everything else is the same. `as_recorded` leaves
    every job's times as they are in the trace.
    """
    if is_pool := load.is_pool(workload, config.cluster):  # in one pool, all placements are equal
        config = config.replace(assume=config.assume.replace(recorded_on=None))
    notes, assume = Notes(), config.assume
    with collect_warnings(notes.warnings):
        file = read_accounts(workload, config)
        site = read_site(config, file)
    workload = sharing.hosted(workload, config.cluster, site, notes)
    _note_source(workload, notes)
    _check_limits(workload.jobs, config, notes)
    if config.cluster.listing:
        note_listing(workload.jobs, config.cluster.listing, notes)
    quotas = sum(file.accounts.own_quotas().values()) if file else 0
    # What jobs ask for and how fast they arrive go by the cluster's own nodes, without added ones.
    own = load.size_cluster(workload, config.cluster, quotas, notes)
    own = sharing.with_shared_gpus(own, workload.jobs, notes)
    cluster, listing = added_nodes.grow(own, config.cluster, notes, is_pool=is_pool)
    named = with_held_types(with_slurms_user_names(workload.jobs, file), listing, notes)
    workload = replace(workload, jobs=requests.resolve(named, own, site, notes))
    own = requests.tracking_exclusives(own, workload.jobs)
    cluster = requests.tracking_exclusives(cluster, workload.jobs)
    accounts, paths, accounts_sha256 = charge(workload, file, cluster, config, notes)
    accounts = shares.adjusted(accounts, config, own, cluster, notes)
    last_s = int(workload.jobs.submit.max())
    dated = DatedRules(config, cluster, workload.source, last_s, cluster.gpus - own.gpus)
    limits = LimitRules(config.limits, accounts, site, cluster, workload.source, dated)
    jobs = workload.jobs.assign(
        account=paths,
        time_limit=time_limits.from_partitions(workload.jobs, workload.source, site, notes),
    )
    jobs = fill_in(jobs, assume, config.seed, notes)
    note_site(site, jobs, own, notes)
    dated.note(jobs, accounts, notes)
    jobs = move_to_cpu(jobs, assume.interactive.on_cpu, config.seed, notes)
    if not as_recorded:
        jobs = under_site_rules(jobs, limits, config, notes)
    if not (workload.source.has_sweeps and config.trace.load is None):
        jobs = _at_requested_load(jobs, own, config, notes)
    warmup_s = _warmup(jobs, config, memory_s, notes)
    jobs["measured"] = jobs.submit >= warmup_s  # before shaking, so that all copies agree
    if shaken is not None:
        jobs = vary(jobs, config, shaken, notes)
    jobs = demand.scale(jobs, accounts, workload.source, config, warmup_s, shaken, notes)
    seed = [config.seed, 2, 0 if shaken is None else shaken + 1]
    with collect_warnings(notes.warnings):
        repairs = outages.plan(config, jobs, cluster, workload, dated, seed, notes)
    jobs, guests, tactics = _with_user_behaviour(
        jobs, workload.source, limits, config, assume.gaming.has_players and not honest, notes
    )
    classified = limits.classify(jobs)
    return Scenario(
        jobs=classified,
        source=workload.source,
        cluster=cluster,
        accounts=accounts,
        accounts_sha256=accounts_sha256,
        pacer=make_pacer(jobs, cluster, config, notes, listing),
        warmup_s=warmup_s,
        turnaround_s=turnaround_s(workload.jobs, assume, notes),
        notes=notes,
        repairs=repairs,
        site=site,
        limits=limits,
        guests=guests,
        tactics=tactics,
        history=workload.jobs[["job_id", "submit", "eligible", "start"]],
        own_cluster=own if config.cluster.addition else None,
        listing=listing,
        sizes=None
        if as_recorded
        else elastic.sizes_of(classified, cluster, listing, limits, config, notes),
    )


def under_site_rules(
    jobs: pd.DataFrame,
    limits: LimitRules,
    config: Config,
    notes: Notes,
    others: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Let the replay decide what the record had: holds, caps on time, and pauses."""
    jobs, paused = dependencies.follow(jobs, notes, others), requests.pauses(jobs)
    if limits.caps_time:
        jobs = time_limits.capped(jobs, limits.max_times(jobs), config.assume.over_limit, notes)
    return requests.with_pauses(jobs, paused, notes)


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
    jobs: pd.DataFrame,
    source: Source,
    limits: LimitRules,
    config: Config,
    gamed: bool,
    notes: Notes,
) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """Apply feedback and gaming. Return the jobs, and a Scenario's `guests` and `tactics`."""
    assume = config.assume
    if not gamed:
        jobs = feedback.link(jobs, source, assume, notes)
        if "part_s" in jobs:
            jobs = _in_submit_order(parts.split(jobs, jobs.part_s, notes))
        return feedback.for_engine(jobs), None, None
    tactics = gaming.choose_tactics(jobs, assume.gaming, config.seed, notes)
    by_id = tactics.set_axis(jobs.job_id)
    jobs = gaming.ask_for_more(jobs, tactics, limits)
    hosts, guests = gaming.squat(jobs, tactics.squat, assume, notes)
    jobs = feedback.link(jobs.drop(guests.index), source, assume, notes)
    lengths_s = gaming.part_lengths(jobs, tactics.split[jobs.index], assume.gaming.split_length_s)
    jobs = parts.split(jobs, lengths_s.clip(upper=jobs.get("part_s", FOREVER)), notes)
    if len(hosts):
        jobs = pd.concat([jobs, hosts.astype(jobs.dtypes)])
    return feedback.for_engine(_in_submit_order(jobs)), guests, by_id


def _in_submit_order(jobs: pd.DataFrame) -> pd.DataFrame:
    return jobs.sort_values("submit", kind="stable").reset_index(drop=True)


def _note_source(workload: Workload, notes: Notes) -> None:
    source = workload.source
    if source.generated:
        notes.assume("trace", "The workload is generated. It is not a record of any real cluster.")
    if source.ignored_columns:
        notes.assume("trace", f"{IGNORED}{some_of(source.ignored_columns, 20)}.")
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
