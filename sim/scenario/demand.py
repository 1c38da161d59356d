"""`trace.demand` and `trace.demand_by`: more or less of the same work, over the same span.

Every submission has a fixed rank from 0 to 1. A demand of 0.8 keeps those ranked below 0.8, and
one of 1.3 also copies those below 0.3. So a higher demand always has all the jobs of a lower one.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sim.config.schema import Config
from sim.model.accounts import Accounts, lineage
from sim.model.errors import InputError
from sim.model.units import DAY, MINUTE, WEEK, counted, human_time
from sim.model.workload import Source, gpus_of
from sim.scenario.draws import draws
from sim.scenario.load import gpu_seconds, resubmit
from sim.scenario.notes import Notes
from sim.scenario.replicates import renamed
from sim.scenario.teams import by_path

_MOST_JOBS = 20_000_000
_GOLDEN_STEP = (math.sqrt(5) - 1) / 2
"""Steps of this length around a circle spread any run of neighbours evenly over it."""
_JITTER_S = 30 * MINUTE
_FAR_OFF = 0.25
"""A change in GPU time that misses the one asked for by this share of it earns a warning."""


def scale(
    jobs: pd.DataFrame,
    accounts: Accounts,
    source: Source,
    config: Config,
    warmup_s: int,
    draw: int | None,
    notes: Notes,
) -> pd.DataFrame:
    """Copy or leave out jobs. Each `draw` chooses anew, so that intervals cover the choice."""
    if not config.changes_demand:
        return jobs
    key = "trace.demand" if config.trace.demand != 1 else "trace.demand_by"
    if source.has_sweeps or config.assume.backlog:
        other = "trace.backlog" if source.has_sweeps else "assume.backlog"
        raise InputError(f"{key} and {other} both set the demand. Choose one.")
    teams = by_path("trace.demand_by", config.trace.demand_by, accounts)
    jobs = jobs.reset_index(drop=True)
    factors = _factors(jobs.account, config.trace.demand, teams)
    if factors.sum() > _MOST_JOBS:
        raise InputError(f"{key} gives more than {_MOST_JOBS:,} jobs. Lower it.")
    of_job = _submissions(jobs)
    groups = _described(jobs.assign(factor=factors), of_job)
    purpose = f"demand {draw}"
    kept = jobs[of_job.map(_ranks(groups, config.seed, f"{purpose} 0") < groups.factor)]
    if kept.empty:
        raise InputError(f"{key} leaves no job to replay.")
    copies = _copies(jobs, of_job, groups, config.seed, purpose)
    scaled = pd.concat(
        [kept, *(own.assign(measured=own.submit >= warmup_s) for own in copies if len(own))],
        ignore_index=True,
    )
    notes.skip(f"left out by {key}", len(jobs) - len(kept))
    notes.generated += len(scaled) - len(kept)
    _note(jobs.assign(factor=factors), scaled, len(kept), teams, key, notes)
    return scaled.sort_values("submit", kind="stable").reset_index(drop=True)


def _factors(accounts: pd.Series, for_all: float, teams: dict[str, float]) -> pd.Series:
    """Each job's demand: that for all, times that of the nearest account that has one."""

    def of(path: str) -> float:
        return for_all * next((teams[own] for own in lineage(path)[::-1] if own in teams), 1)

    return accounts.map({path: of(path) for path in accounts.unique()}).astype(float)


def _submissions(jobs: pd.DataFrame) -> pd.Series:
    """Number the jobs so that those tied by an array or a dependency share their first's row."""
    leader = list(range(len(jobs)))

    def find(row: int) -> int:
        while leader[row] != row:
            leader[row] = leader[leader[row]]
            row = leader[row]
        return row

    def join(one: int, other: int) -> None:
        first, second = sorted([find(one), find(other)])
        leader[second] = first

    rows = dict(zip(jobs.job_id.tolist(), range(len(jobs)), strict=True))
    for row, array in enumerate(jobs["array"].tolist() if "array" in jobs else ()):
        if array:
            join(rows.setdefault(array, row), row)
    for row, conditions in enumerate(jobs.get("awaits", ())):
        for condition in conditions:
            join(rows.get(condition.name, row), row)
    return pd.Series([find(row) for row in range(len(jobs))], jobs.index)


def _described(jobs: pd.DataFrame, of_job: pd.Series) -> pd.DataFrame:
    """A row for each submission, by account and then from the least GPU time to the most."""
    reserved = jobs.reservation != "" if "reservation" in jobs else False
    groups = (
        jobs.assign(gpu_s=gpus_of(jobs) * jobs.duration, reserved=reserved)
        .groupby(of_job)
        .agg(
            name=("job_id", "first"),
            account=("account", "first"),
            factor=("factor", "first"),
            gpu_s=("gpu_s", "sum"),
            earliest=("submit", "min"),
            latest=("submit", "max"),
            reserved=("reserved", "any"),
        )
    )
    return groups.sort_values(["account", "gpu_s"], kind="stable")


def _ranks(groups: pd.DataFrame, seed: int, purpose: str) -> pd.Series:
    """Random ranks that are evenly spread within each team and size, which keeps their mix."""
    places = groups.groupby("account").cumcount()
    return (draws(groups.account, seed, purpose) + places * _GOLDEN_STEP) % 1


def _copies(
    jobs: pd.DataFrame, of_job: pd.Series, groups: pd.DataFrame, seed: int, purpose: str
) -> Iterator[pd.DataFrame]:
    """Yield the first copy of each job that has one, then the second, and so on."""
    mark, names = "~", pd.concat([jobs.job_id, jobs.get("array", jobs.job_id)])
    while names.str.contains(mark, regex=False).any():
        mark += "~"
    for number in range(1, math.ceil(groups.factor.max())):
        ranks = _ranks(groups, seed, f"{purpose} {number}")
        copy = jobs[of_job.map(ranks < groups.factor - number)]
        moved = of_job[copy.index].map(_moves(groups, seed, f"{purpose} {number}"))
        copy = resubmit(copy, copy.submit + moved.astype("int64"))
        yield renamed(copy, pd.Series(f"{mark}{number + 1}", copy.index, "string"))


def _step_s(span_s: int) -> int:
    return WEEK if span_s >= 4 * WEEK else DAY if span_s >= 4 * DAY else span_s // 4


def _moves(groups: pd.DataFrame, seed: int, purpose: str) -> pd.Series:
    """How far each copy is from its original: a step either way, if that is within the span.

    That keeps the rhythm and the trend of the work, without doubling each burst. A job of a
    reservation stays where the reservation is.
    """
    span_s = int(groups.latest.max())
    step_s, least, most = _step_s(span_s), -groups.earliest, span_s - groups.latest
    steps = pd.Series(
        np.where(draws(groups.name, seed, f"{purpose} way") < 0.5, -step_s, step_s), groups.index
    )
    jitter = (2 * draws(groups.name, seed, f"{purpose} jitter") - 1) * min(_JITTER_S, step_s / 2)
    moves = steps.where(steps.between(least, most), 0) + jitter.round().astype("int64")
    return moves.clip(least, most).mask(groups.reserved, 0)


def _note(
    jobs: pd.DataFrame,
    scaled: pd.DataFrame,
    kept: int,
    teams: dict[str, float],
    key: str,
    notes: Notes,
) -> None:
    text = f"The work is not the trace's: {_outcome(jobs, scaled, 'all teams', notes)}."
    if added := len(scaled) - kept:
        step = human_time(_step_s(int(jobs.submit.max())))
        text += (
            f" Copies of {counted(added, 'job')} are added, from the same users, mostly about "
            f"{step} before or after their originals."
        )
    if kept < len(jobs):
        text += f" It leaves out {counted(len(jobs) - kept, 'job')}."
    text += " Arrays and dependent jobs go together. Shares, limits and the cluster do not change."
    notes.assume(key, text)
    for path in teams:
        before, after = (
            own[(own.account + "/").str.startswith(f"{path}/")] for own in (jobs, scaled)
        )
        if before.empty:
            notes.warnings.append(f"trace.demand_by does nothing for {path}, which has no jobs.")
        else:
            notes.assume("trace.demand_by", f"Of that, {_outcome(before, after, path, notes)}.")


def _outcome(before: pd.DataFrame, after: pd.DataFrame, whose: str, notes: Notes) -> str:
    """Say what came of the demand, and warn if whole jobs could not come close to it."""
    if not (gpu_s := gpu_seconds(before)):
        return f"the jobs of {whose} number {len(after):,} in place of {len(before):,}"
    got = gpu_seconds(after) / gpu_s
    asked = gpu_seconds(before.assign(duration=before.duration * before.factor)) / gpu_s
    said = f"the GPU time of {whose} is {got:.2f} times the trace's, for a demand of {asked:.2f}"
    if abs(got - asked) > max(_FAR_OFF * abs(asked - 1), 0.02):
        notes.warnings.append(
            f"A few large jobs or arrays hold much of the work, so in this replicate {said}. "
            "Each replicate chooses anew."
        )
    return said
