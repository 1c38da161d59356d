"""What each account was granted, was entitled to, and got: overall, and in bursts of demand."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.analysis import timeline
from sim.analysis.run_data import RunData, once_per_run
from sim.analysis.statistics import share
from sim.analysis.timeline import Floats, Steps
from sim.model.accounts import ROOT, lineage, parent_of
from sim.model.units import HOUR, WEEK
from sim.store.run import Run

_MOST_CELLS = 2 * 10**7
"""Beyond this many instants times accounts, evenly spaced instants stand in for all of them."""
_CELLS_AT_ONCE = 10**6
_MOST_HOURS = 5000
"""In a longer span, bursts are sought in steps of more than an hour."""


@once_per_run
def by_account(data: RunData) -> pd.DataFrame:
    """Each team's GPU-hours over the measured span, and two ratios of them.

    `fairness` is used over entitled. `owed_delivered` is used over owed, up to 1.
    """
    wanted_by, attempts = timeline.gpus_by_account(data.wanted), data.attempts
    demand = {team: wanted_by(team) for team in data.teams}
    edges = _edges(data.run, demand, data.span)
    times, hours = edges[:-1], np.diff(edges) / HOUR
    due = np.zeros((len(demand), 3))
    step = max(1000, _CELLS_AT_ONCE // max(1, len(demand)))
    for first in range(0, len(times) if demand else 0, step):
        due += _due(data, demand, times[first : first + step], hours[first : first + step])
    # Use is summed over the same steps as the entitlement, so that the two can be divided.
    unfunded = attempts[["account", "start", "end", "gpus"]][~attempts.funded]
    used, borrowed = (
        np.array([held_by(team).at(times) @ hours for team in demand])
        for held_by in map(timeline.gpus_by_account, (attempts, unfunded))
    )
    columns = ["budget", "entitled", "owed", "used", "borrowed"]
    table = pd.DataFrame(np.column_stack([due, used, borrowed]), data.teams, columns)
    return table.assign(
        fairness=used / table.entitled.where(table.entitled > 0),
        owed_delivered=(used / table.owed.where(table.owed > 0)).clip(upper=1),
    )


def owed_delivered(data: RunData) -> float:
    """What one team gets beyond its due does not make up for another's shortfall."""
    teams = by_account(data)
    return share(teams.used.clip(upper=teams.owed).sum(), teams.owed.sum())


def unfunded_share(data: RunData) -> float:
    teams = by_account(data)
    return share(teams.borrowed.sum(), teams.used.sum())


def _due(data: RunData, demand: dict[str, Steps], times: Floats, hours: Floats) -> list[Floats]:
    """Each account's budget, entitlement and owed time, over steps that begin at these times."""
    weight_at, share_at = (timeline.account_history(data.run, name) for name in ("weight", "share"))
    demands = {name: steps.at(times) for name, steps in demand.items()}
    paths = {path for name in demand for path in lineage(name)}
    weights = {path: weight_at(path, times) for path in paths}
    gpus = data.capacity - data.offline.at(times)
    return [
        np.array([budget @ hours, entitled @ hours, np.minimum(budget, demands[name]) @ hours])
        for name, entitled in entitlements(gpus, demands, weights).items()
        for budget in [share_at(name, times) * gpus]
    ]


def _edges(run: Run, demand: dict[str, Steps], span: tuple[int, int]) -> Floats:
    """The instants in the span at which demand, use, a share or the capacity changes."""
    changes = [steps.times for steps in demand.values()]
    changes += [run.attempts.start, run.attempts.end, run.accounts.since, run.offline.time]
    edges = timeline.distinct(np.clip(np.concatenate([span, *changes]), *span)).astype(float)
    most = max(1000, _MOST_CELLS // max(1, len(demand)))
    return edges if len(edges) <= most else np.linspace(*span, most)


def entitlements(
    gpus: Floats, demands: dict[str, Floats], weights: dict[str, Floats]
) -> dict[str, Floats]:
    """Divide the GPUs down the tree by weight, capped by demand, with the excess shared out.

    Jobs charged straight to an account that also has children count as one more child, with
    the mean weight of the others.
    """
    below: dict[str, Floats] = defaultdict(lambda: np.zeros(len(gpus)))
    children: dict[str, dict[str, None]] = defaultdict(dict)
    for name, demand in demands.items():
        for path in lineage(name):
            below[path] = below[path] + demand
            children[parent_of(path)][path] = None
    entitled, pending = {}, [(ROOT, gpus)]
    while pending:
        path, granted = pending.pop()
        if not (names := list(children[path])):
            entitled[path] = granted
            continue
        asks, claims = [below[name] for name in names], [weights[name] for name in names]
        if path in demands:
            asks, claims = [*asks, demands[path]], [*claims, np.mean(claims, axis=0)]
        parts = _water_fill(granted, np.array(asks), np.array(claims))
        pending += zip(names, parts, strict=False)
        entitled[path] = parts[-1]
    return {name: entitled[name] for name in demands}


def _water_fill(total: Floats, demands: Floats, weights: Floats) -> Floats:
    """Divide `total` among siblings, with a row for each and a column for each instant.

    Where GPUs are short, each sibling's GPUs per weight rise, up to its demand, until none is left.
    """
    granted = demands * (weights > 0)
    short = np.flatnonzero(granted.sum(axis=0) > total)
    total, demands, weights = total[short], granted[:, short], weights[:, short]
    order = np.argsort(demands / np.where(weights > 0, weights, 1), axis=0)
    asks, claims = (np.take_along_axis(values, order, 0) for values in (demands, weights))
    left = total - (asks.cumsum(axis=0) - asks)
    unmet = claims[::-1].cumsum(axis=0)[::-1]
    level = (left / np.where(unmet > 0, unmet, np.inf)).max(axis=0)
    granted[:, short] = np.minimum(demands, level * weights)
    return np.asarray(granted)


def jain_index(data: RunData) -> float:
    """Jain's index of the teams' fairness: 1 if all are equal, down to 1/n if one has all."""
    values = by_account(data).fairness.dropna().to_numpy()
    return share(values.sum() ** 2, len(values) * (values**2).sum())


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
def bursts_by_team(data: RunData) -> dict[str, Bursts]:
    """A burst is an hour in which a team wants more than its share, after a week of wanting less.

    Demand, not use, defines quiet, so a team that a policy starves does not count as one.
    """
    (start, end), found = data.span, {}
    edges = np.linspace(start, end, int(np.clip((end - start) // HOUR, 1, _MOST_HOURS)) + 1)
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


def all_bursts(data: RunData) -> Bursts:
    return Bursts(*np.hstack([np.zeros((5, 0)), *bursts_by_team(data).values()]))
