"""Adds jobs to a scenario whose replay is under way, under the same assumptions as its trace."""

from copy import deepcopy
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd

from sim.config.schema import Config
from sim.model.accounts import Account, Accounts, lineage, parent_of
from sim.model.errors import InputError, some_of
from sim.model.trace_options import TraceOptions
from sim.model.units import counted
from sim.model.workload import COLUMNS, Workload
from sim.scenario.assumptions import fill_in
from sim.scenario.build import Scenario
from sim.scenario.charging import charge, read_accounts
from sim.scenario.node_groups import held_types
from sim.scenario.notes import Notes
from sim.traces.reader import read_frame

_UNLINKED = {"submit_releases": -1, "end_releases": -1, "think": 0, "in_backlog": False}


def read_rows(rows: pd.DataFrame, now: int, earliest: int, taken: pd.Series) -> Workload:
    """Read jobs in native columns, with times on the replay's clock. `taken` has the ids in use."""
    if unknown := [str(name) for name in rows if name not in COLUMNS]:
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
    jobs = added.jobs.assign(
        account=charge(added, file, scenario.cluster, config, notes).paths,
        gpu_type=held_types(added.jobs, config.cluster.listing, notes),
    )
    jobs = fill_in(jobs, config.assume, config.seed, notes)
    jobs = jobs.assign(measured=jobs.submit >= scenario.warmup_s, **_UNLINKED)
    table, first_row = pd.concat([old, jobs[old.columns].astype(old.dtypes)]), len(old)
    if "think" not in old:  # links between jobs go by row, and so must keep their rows
        table = table.sort_values("submit", kind="stable")
        first_row = int(old.submit.searchsorted(jobs.submit.min(), "right"))
    notes = deepcopy(scenario.notes)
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
    return replace(scenario, jobs=table, accounts=accounts, notes=notes, tactics=tactics), first_row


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
