"""Whether a team that has been quiet can later run above its share."""

from typing import NamedTuple

import numpy as np

from sim.analysis import timeline
from sim.analysis.run_data import RunData, once_per_run
from sim.analysis.statistics import share
from sim.analysis.timeline import Floats
from sim.model.units import HOUR, WEEK

_MOST_STEPS = 5000


class Bursts(NamedTuple):
    """The steps of time in which a team had a burst, with its mean GPUs in each."""

    starts: Floats
    ends: Floats
    due: Floats
    wanted: Floats
    held: Floats

    @property
    def hours(self) -> float:
        return float((self.ends - self.starts).sum() / HOUR)

    @property
    def multiple(self) -> float:
        return share(self.held.sum(), self.due.sum())

    @property
    def served(self) -> float:
        return share(self.held.sum(), self.wanted.sum())


@once_per_run
def by_team(data: RunData) -> dict[str, Bursts]:
    """A burst is an hour in which a team wants more than its share, after a week of wanting less.

    Demand, not use, defines quiet, so a team that a policy starves does not count as one.
    """
    (start, end), found = data.span, {}
    edges = np.linspace(start, end, int(np.clip((end - start) // HOUR, 1, _MOST_STEPS)) + 1)
    starts, week_before = edges[:-1], np.maximum(edges[:-1] - WEEK, 0)
    held_by, wanted_by = map(timeline.gpus_by_account, (data.attempts, data.wanted))
    shares = timeline.account_history(data.run, "share")
    for team in data.teams if end > start else ():
        demand, due = wanted_by(team), shares(team, starts) * data.capacity
        wanted = demand.averages(edges)
        quiet = demand.area(starts) - demand.area(week_before) < due * (starts - week_before)
        if (burst := quiet & (wanted > due)).any():
            columns = (starts, edges[1:], due, wanted, held_by(team).averages(edges))
            found[team] = Bursts(*(values[burst] for values in columns))
    return found


def total(data: RunData) -> Bursts:
    """The bursts of all teams together."""
    return Bursts(*np.hstack([np.zeros((5, 0)), *by_team(data).values()]))
