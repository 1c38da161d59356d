"""The replay that every fork copies, and what each draws."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.engine.coarse import Grid
from sim.engine.resuming import Resumed
from sim.engine.setup import Setup
from sim.forecasting import short_cuts
from sim.forecasting.plan import Plan
from sim.policies.fair_tree import FairTree
from sim.scenario.checkpoints import recoveries


class Paused(NamedTuple):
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


def arrivals_in(plan: Plan, fork: int) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    return plan.arrivals.draw(np.random.default_rng([plan.cell.config.seed, 5, fork]))


def future_of(plan: Plan, fork: int, variant: int | None, grid: Grid | None = None) -> Setup:
    """One draw of run times, arrivals and repairs. `variant` is the new job's row, if it comes."""
    seed, now = plan.cell.config.seed, plan.state.now
    jobs = plan.jobs.assign(duration=plan.left_s[fork])
    if variant is not None:
        jobs.loc[variant, "eligible"] = now
    rows, times = arrivals_in(plan, fork)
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
