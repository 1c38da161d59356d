"""Adds jobs to a scenario whose replay is under way, under the same assumptions as its trace."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd

from sim.config.schema import Config
from sim.model.accounts import Account, Accounts, lineage, parent_of
from sim.model.cluster import Cluster
from sim.model.errors import InputError, some_of
from sim.model.trace_options import TraceOptions
from sim.model.units import counted
from sim.model.workload import COLUMNS, Workload, extra_names
from sim.scenario.assumptions import fill_in
from sim.scenario.build import Scenario, under_site_rules
from sim.scenario.charging import charge, read_accounts, with_slurms_user_names
from sim.scenario.elastic import sizes_of
from sim.scenario.node_groups import with_held_types
from sim.scenario.notes import Notes
from sim.scenario.requests import resolve, tracking_exclusives, with_blanks
from sim.traces.reader import read_frame

_UNLINKED = {
    "submit_releases": -1,
    "end_releases": -1,
    "think": 0,
    "in_backlog": False,
    "lapses": False,
}


def read_rows(
    rows: pd.DataFrame, now: int, earliest: int, taken: pd.Series, extra: Collection[str] = ()
) -> Workload:
    """Read jobs in native columns and the trace's `extra` ones, with times on the replay's clock.

    `taken` has the ids in use.
    """
    if unknown := [str(name) for name in rows if name not in COLUMNS and name not in extra]:
        raise InputError(f"submit takes native columns, and not {some_of(unknown)}.")
    rows = rows.reset_index(drop=True).reindex(columns=rows.columns.union(["job_id", "submit"]))
    names = pd.Series([f"submitted-{len(taken) + row}" for row in rows.index])
    given = rows.submit.astype(object).where(rows.submit.notna(), now + 1)
    if not (submit := pd.to_numeric(given.astype(str), errors="coerce")).notna().all():
        raise InputError(f"submit={given[submit.isna()].iloc[0]} is not a number of seconds.")
    rows = rows.assign(job_id=rows.job_id.astype(object).fillna(names), submit=submit)
    workload = read_frame(rows, TraceOptions(units={"submit": "s"}))
    jobs, first = workload.jobs, int(np.floor(submit.min() + 0.5))
    for why, count in workload.source.skipped.items():
        raise InputError(f"submit was given {counted(count, 'job')} {why}.")
    if first < earliest:
        raise InputError(f"submit={first} has passed. The earliest is {earliest}.")
    if len(twice := jobs.job_id[jobs.job_id.isin(taken)]):
        raise InputError(f"The replay already has a job with the id {some_of(twice)}.")
    times = {name: jobs[name] + first for name in ("submit", "eligible", "start")}
    return replace(workload, jobs=jobs.assign(**times))


def add_jobs(scenario: Scenario, added: Workload, config: Config) -> tuple[Scenario, int]:
    """Return the scenario with these jobs in it, and the first row that is new or has moved."""
    notes, old = Notes(), scenario.jobs
    file = read_accounts(replace(added, source=scenario.source), config)
    cluster, site, limits = scenario.cluster, scenario.site, scenario.limits.copy()
    jobs = with_held_types(with_slurms_user_names(added.jobs, file), scenario.listing, notes)
    jobs = resolve(jobs, scenario.own_cluster or cluster, site, notes)
    _refuse_untracked(jobs, cluster)
    jobs = jobs.assign(
        account=charge(replace(added, jobs=jobs), file, cluster, config, notes).paths
    )
    jobs = under_site_rules(
        fill_in(jobs, config.assume, config.seed, notes), limits, config, notes, old
    )
    if "part_s" in jobs:
        raise InputError("submit cannot split a job that outlasts a cap on time. Submit its parts.")
    links = _UNLINKED if "think" in old else {}
    jobs = jobs.assign(measured=jobs.submit >= scenario.warmup_s, **links)
    jobs = limits.classify(jobs)
    table, first_row = _joined(old, jobs), len(old)
    of_sizes = Notes()
    sizes = sizes_of(jobs, cluster, scenario.listing, limits, config, of_sizes)
    if sizes is not None and scenario.sizes is not None:
        sizes = with_blanks(pd.concat([scenario.sizes, sizes], ignore_index=True))
    notes.warnings += of_sizes.warnings
    if "think" not in old:  # links between jobs go by row, and so must keep their rows
        table = table.sort_values("submit", kind="stable")
        first_row = int(old.submit.searchsorted(jobs.submit.min(), "right"))
    warnings, notes = notes.warnings, deepcopy(scenario.notes)
    notes.warnings += [f"Of the submitted jobs: {text}" for text in warnings]
    for note in of_sizes.assumptions:
        notes.assume("submit", f"Of the submitted jobs: {note['text']}")
    notes.generated += len(jobs)
    notes.assume(
        "submit",
        f"Added during the replay: {counted(len(jobs), 'job')} ({some_of(jobs.job_id)}), with "
        "whatever was not given assumed as for the trace.",
    )
    if (tactics := scenario.tactics) is not None:
        tactics = tactics.reindex([*tactics.index, *jobs.job_id], fill_value=False)
    accounts = _with_accounts_of(jobs, scenario.accounts, notes)
    table = table.reset_index(drop=True)
    longer = replace(scenario, jobs=table, accounts=accounts, notes=notes, tactics=tactics)
    sizes = scenario.sizes if sizes is None else sizes
    return replace(longer, limits=limits, sizes=sizes), first_row


def _refuse_untracked(jobs: pd.DataFrame, cluster: Cluster) -> None:
    """How a replay counts what is free is fixed when it begins."""
    if not tracking_exclusives(cluster, jobs).exclusives <= cluster.exclusives:
        raise InputError("submit takes an exclusive job only if the trace has one of that kind.")
    if "shards" in jobs and not any(node.shards_per_gpu for node in cluster.every_node):
        raise InputError("submit takes a job that shares a GPU only with cluster.shards_per_gpu.")


def _joined(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Stack two tables, of which either may have columns that the other's jobs did not need."""
    if "limit_class" in new and "limit_class" not in old:
        old = old.assign(limit_class=0)
    shared = {name: kind for name, kind in old.dtypes.items() if name in new}
    shared |= {name: object for name in extra_names(new) if old[name].dtype != new[name].dtype}
    return with_blanks(pd.concat([old, new.astype(shared)]))


def _with_accounts_of(jobs: pd.DataFrame, accounts: Accounts, notes: Notes) -> Accounts:
    """Add each account that is new. It has no weight until its first job is eligible."""
    for charged, time in jobs.groupby("account").eligible.min().sort_values().items():
        for path in lineage(str(charged)):
            if path not in accounts:
                weights = [other.weight_at(time) for other in accounts.children(parent_of(path))]
                mean = Fraction(sum(weights) or 1, len(weights) or 1)
                accounts = Accounts([*accounts, Account(path, Fraction(0), ((time, mean),))])
                text = f"From its first job on, new account {path} has its siblings' mean weight."
                notes.assume("submit", text)
    return accounts
