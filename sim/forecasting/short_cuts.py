"""What a forecast simplifies to be quick. docs/reference/forecast.md has what that changes."""

import math
from collections import Counter

from sim.engine.coarse import Grid
from sim.engine.resuming import Resumed
from sim.forecasting.plan import Plan
from sim.model.limits import Limit
from sim.model.units import MINUTE, human_time
from sim.policies.fair_tree import FairTree

_STEPS = 16
_STEPS_TO_THE_HORIZON = 200
_STEPS_FOR_A_VAST_QUEUE, _VAST_QUEUE = 100, 1000
_LONG_QUEUE = 100
_FEWEST_RESERVATIONS = 5
_RESERVATIONS_TIMES_JOBS = 5000


def take(plan: Plan, paused: Resumed) -> tuple[Grid, list[str]]:
    """Return the grid for the forks, and what is to be said. It may also limit backfill's plans."""
    policy, said = paused.policy, []
    timers = policy.timers_s if isinstance(policy, FairTree) else [paused.interval_s]
    unit_s = math.lcm(MINUTE, *timers)
    steps = _STEPS_FOR_A_VAST_QUEUE if len(plan.jobs) > _VAST_QUEUE else _STEPS_TO_THE_HORIZON
    longest_s = plan.arrivals.horizon_s // steps
    grid = Grid(plan.state.now, unit_s, _STEPS, longest_s, _serial(plan))
    if longest_s >= unit_s:
        most = human_time(grid.step_at(plan.state.now + _STEPS * longest_s))
        said.append(f"After {human_time(_STEPS * unit_s)}, times are rounded, by up to {most}.")
    if (waiting := len(plan.state.waiting)) > _LONG_QUEUE and isinstance(policy, FairTree):
        jobs = max(_FEWEST_RESERVATIONS, _RESERVATIONS_TIMES_JOBS // waiting)
        if policy.reserve_for_at_most(jobs):
            said.append(f"Backfill reserves nodes for only {jobs} jobs in a partition.")
    return grid, said


def _serial(plan: Plan) -> frozenset[int]:
    """The jobs of chains, and those of which a limit lets only some run at once."""
    jobs, classes = plan.jobs, plan.setup.limits
    awaited = {
        name for own in plan.setup.dependencies.values() for one in own for name in one.job_ids
    }
    is_serial = jobs.job_id.isin(list(awaited))
    if classes:
        counts, asked = jobs.limit_class.value_counts().items(), Counter[Limit]()
        claims = {number: (classes[number][0].claims, count) for number, count in counts}
        for own, count in claims.values():
            for claim in own:
                asked[claim.limit] += math.ceil(claim.amount * count) * claim.enforced
        crowded = [
            number
            for number, (own, _) in claims.items()
            if any(0 < 2 * claim.limit.most < asked[claim.limit] for claim in own)
        ]
        is_serial |= jobs.limit_class.isin(crowded)
    return frozenset(jobs.index[is_serial])
