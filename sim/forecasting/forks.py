"""Replays the futures of a plan, in this process or in several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from sim.config.cell import Cell, Progress
from sim.engine.coarse import Grid
from sim.engine.resuming import Resumed
from sim.engine.setup import Setup
from sim.experiments import workers
from sim.forecasting import short_cuts
from sim.forecasting.plan import Plan
from sim.model.errors import InputError, PolicyError
from sim.model.units import DAY
from sim.policies.fair_tree import FairTree
from sim.scenario.checkpoints import recoveries

LOOKS_AHEAD_S = 365 * DAY
_STARTS_WORTH_A_PROCESS = 1200

Starts = list[list[int | None]]
"""By fork and job. None for a job that does not start."""


class Paused(NamedTuple):
    """The replay that every fork copies."""

    replay: Resumed
    grid: Grid | None
    short_cuts: list[str]


def resume(plan: Plan) -> Paused:
    replay = Resumed(plan.setup, plan.state, plan.cell.new_policy, plan.cell.label)
    if plan.raw_usage is not None:
        cast(FairTree, replay.policy).take_usage(plan.raw_usage)
    return (
        Paused(replay, None, [])
        if plan.is_exact
        else Paused(replay, *short_cuts.take(plan, replay))
    )


def future_of(plan: Plan, fork: int, variant: int | None, grid: Grid | None = None) -> Setup:
    """One draw of run times, arrivals and repairs. `variant` is the new job's row, if it comes."""
    seed, now = plan.cell.config.seed, plan.state.now
    jobs = plan.jobs.assign(duration=plan.left_s[fork])
    if variant is not None:
        jobs.loc[variant, "eligible"] = now
    rows, times = plan.arrivals.draw(np.random.default_rng([seed, 5, fork]))
    new = plan.recent.take(rows)
    drawn = (jobs.ran_s + jobs.duration).to_numpy()[new.live_row]
    new = new.assign(
        job_id=[f"future {number}" for number in range(len(new))],
        submit=times,
        eligible=np.array(list(map(grid.at_or_after, times.tolist())), int) if grid else times,
        duration=np.where(new.live_row < 0, new.duration, drawn),
    )
    if len(new):
        jobs = pd.concat([jobs, new], ignore_index=True)
    repairs = plan.closures.draw(plan.setup.repairs, np.random.default_rng([seed, 6, fork]))
    return replace(plan.setup, jobs=jobs, recoveries=recoveries(jobs), repairs=repairs)


@dataclass(frozen=True)
class _Task:
    """Some forks, in each of which these jobs' starts are found, and each other variant's own."""

    plan: Plan
    rows: Sequence[int]
    others: Sequence[int]
    forks: Sequence[int]

    @property
    def cell(self) -> Cell:
        return self.plan.cell

    def __call__(self, progress: Progress) -> Starts | Exception:
        try:
            return self.run(resume(self.plan), progress)
        except (InputError, PolicyError) as error:
            return error

    def run(self, paused: Paused, progress: Progress) -> Starts:
        plan, found = self.plan, Starts()
        until, asked = plan.state.now + LOOKS_AHEAD_S, next(iter(plan.variants), None)
        cases = [(asked, self.rows), *((row, [row]) for row in self.others)]
        for fork in self.forks:
            found.append([])
            for variant, rows in cases:
                if rows:
                    future = future_of(plan, fork, variant, paused.grid)
                    found[-1] += paused.replay.future(future, paused.grid).starts(rows, until)
            progress(len(found) / len(self.forks))
        return found


def replay(plan: Plan, paused: Paused, rows: Sequence[int], progress: Progress) -> pd.DataFrame:
    """When these jobs start in each fork, if ever. It is the same for any number of workers."""
    others = [row for row in plan.variants[1:] if row in rows]
    rows = [row for row in rows if row not in others]
    task = _Task(plan, rows, others, range(plan.left_s.shape[1]))
    worth = len(task.forks) * len(plan.state.waiting) * (1 + len(others)) // _STARTS_WORTH_A_PROCESS
    count = min(plan.cell.config.workers or workers.cores(), len(task.forks), worth + 1)
    found = task.run(paused, progress) if count == 1 else _in_processes(task, count, progress)
    return pd.DataFrame(found, columns=[*rows, *others], dtype=float).fillna(np.inf).T


def _in_processes(task: _Task, count: int, progress: Progress) -> Starts:
    tasks: Any = [replace(task, forks=own.tolist()) for own in np.array_split(task.forks, count)]
    outcomes = workers.run_all(tasks, workers.on_this_machine, count, progress)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return [fork for outcome in cast(list[Starts], outcomes) for fork in outcome]
