"""Replays the forks of a plan, in this process or in several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from sim.config.cell import Cell, Progress
from sim.engine.replay import rare_collections
from sim.experiments import workers
from sim.forecasting import forks, holds
from sim.forecasting.plan import Plan
from sim.model.errors import InputError, PolicyError
from sim.model.units import DAY

LOOKS_AHEAD_S = 365 * DAY
_STARTS_WORTH_A_PROCESS = 1200


class Futures(NamedTuple):
    starts: pd.DataFrame
    """By the row of each job that does not run yet, and by fork. Infinite if it does not start."""
    reasons: dict[int, str]
    unplaced: list[int]
    moved: list[int]
    """As in a Resumed replay, like `unplaced`."""
    short_cuts: list[str]


@dataclass(frozen=True)
class _Task:
    plan: Plan
    forks: Sequence[int]

    @property
    def cell(self) -> Cell:
        return self.plan.cell

    def __call__(self, progress: Progress) -> Futures | Exception:
        try:
            with rare_collections():
                return self._run(progress)
        except (InputError, PolicyError) as error:
            return error

    def _run(self, progress: Progress) -> Futures:
        """Each alternative to a new job has forks of its own, on the same draws."""
        plan, found = self.plan, dict[int, dict[int, int | None]]()
        replay, grid, short_cuts = forks.resume(plan)
        stuck = holds.for_good(plan, replay)
        reasons = holds.for_now(plan, replay) | stuck
        asked, others = next(iter(plan.variants), None), plan.variants[1:]
        cases = [(asked, [row for row in reasons if row not in stuck and row not in others])]
        cases += [(row, [row]) for row in others if row not in stuck]
        for fork in self.forks:
            found[fork] = {}
            for variant, rows in filter(lambda case: case[1], cases):
                future = replay.future(forks.future_of(plan, fork, variant, grid), grid)
                starts = future.starts(rows, plan.state.now + LOOKS_AHEAD_S)
                found[fork].update(zip(rows, starts, strict=True))
            progress(len(found) / len(self.forks))
        table = pd.DataFrame(found, list(reasons), dtype=float).fillna(np.inf)
        return Futures(table, reasons, replay.unplaced, replay.moved, short_cuts)


def replay(plan: Plan, progress: Progress) -> Futures:
    """The result is the same for any number of workers."""
    count = plan.left_s.shape[1]
    worth = count * len(plan.state.waiting) * (len(plan.variants) or 1) // _STARTS_WORTH_A_PROCESS
    processes = min(plan.cell.config.workers or workers.cores(), count, worth + 1)
    by_cost = sorted(range(count), key=lambda fork: len(forks.arrivals_in(plan, fork)[0]))
    tasks: Any = [_Task(plan, by_cost[first::processes]) for first in range(processes)]
    outcomes = workers.run_all(tasks, workers.on_this_machine, processes, progress)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    parts = cast(list[Futures], outcomes)
    starts = pd.concat([own.starts for own in parts], axis=1).sort_index(axis=1)
    return parts[0]._replace(starts=starts)
