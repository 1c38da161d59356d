"""What each account was granted, was entitled to, and got."""

from collections import defaultdict

import numpy as np
import pandas as pd

from sim.analysis import timeline
from sim.analysis.timeline import Floats, Steps
from sim.model.accounts import ROOT, lineage, parent_of
from sim.model.units import HOUR
from sim.store.run import Run

_MOST_CELLS = 2 * 10**7
"""Instants times accounts. Beyond this, evenly spaced instants stand in for all of them."""
_CELLS_AT_ONCE = 10**6


def by_account(run: Run) -> pd.DataFrame:
    """GPU-hours over the measured span, for each account that has jobs."""
    demand = {
        name: timeline.gpus_held(own) for name, own in timeline.wanted(run).groupby("account")
    }
    edges = _edges(run, demand, timeline.measured_span(run))
    times, hours = edges[:-1], np.diff(edges) / HOUR
    due = np.zeros((len(demand), 2))
    step = max(1000, _CELLS_AT_ONCE // max(1, len(demand)))
    for first in range(0, len(times) if demand else 0, step):
        due += _due(run, demand, times[first : first + step], hours[first : first + step])

    stays = timeline.stays(run)
    stays_of, got = stays.groupby("account").indices, []
    start, end, held, funded, lost_s, measured = (
        stays[name].to_numpy() for name in ("start", "end", "gpus", "funded", "lost_s", "measured")
    )
    for name in demand:
        own = stays_of.get(name, np.zeros(0, int))
        # Summed over the same steps as the entitlement, so that the two can be divided.
        used, borrowed = (
            Steps(start[part], end[part], held[part]).at(times) @ hours
            for part in (own, own[~funded[own]])
        )
        got.append((used, borrowed, (lost_s[own] * held[own] * measured[own]).sum() / HOUR))
    columns = ["budget", "entitled", "used", "borrowed", "lost"]
    table = pd.DataFrame(np.hstack([due, np.reshape(got, (-1, 3))]), list(demand), columns, float)
    if run.is_recorded:
        table[["borrowed", "lost"]] = np.nan
    return table.assign(fairness=table.used / table.entitled.where(table.entitled > 0))


def _due(
    run: Run, demand: dict[str, Steps], times: Floats, hours: Floats
) -> list[tuple[float, float]]:
    """Each account's budget and entitlement, over steps that begin at these times."""
    history, since = run.accounts.groupby("account").indices, run.accounts.since.to_numpy()
    columns = {name: run.accounts[name].to_numpy() for name in ("weight", "share")}

    def over_time(account: str, column: str) -> Floats:
        rows = history[account]
        return np.asarray(columns[column][rows[np.searchsorted(since[rows], times, "right") - 1]])

    demands = {name: steps.at(times) for name, steps in demand.items()}
    paths = {path for name in demand for path in lineage(name)}
    weights = {path: over_time(path, "weight") for path in paths}
    gpus = timeline.capacity(run) - timeline.offline(run).at(times)
    return [
        (float(over_time(name, "share") * gpus @ hours), float(entitled @ hours))
        for name, entitled in entitlements(gpus, demands, weights).items()
    ]


def _edges(run: Run, demand: dict[str, Steps], span: tuple[int, int]) -> Floats:
    changes = [steps.times for steps in demand.values()]
    changes += [run.attempts.start, run.attempts.end, run.accounts.since, run.offline.time]
    edges = timeline.distinct(np.clip(np.concatenate([span, *changes]), *span)).astype(float)
    most = max(1000, _MOST_CELLS // max(1, len(demand)))
    return edges if len(edges) <= most else np.linspace(*span, most)


def entitlements(
    gpus: Floats, demands: dict[str, Floats], weights: dict[str, Floats]
) -> dict[str, Floats]:
    """At each instant and each level: shares by weight, capped by demand, the excess shared out.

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
    """Rows are siblings and columns instants. Where there is enough for all, each gets its own."""
    granted = demands * (weights > 0)
    short = np.flatnonzero(granted.sum(axis=0) > total)
    granted[:, short] = _level_out(total[short], granted[:, short], weights[:, short])
    return np.asarray(granted)


def _level_out(total: Floats, demands: Floats, weights: Floats) -> Floats:
    """Finds the level at which `total` is just used up."""
    order = np.argsort(demands / np.where(weights > 0, weights, 1), axis=0)
    asks, claims = (np.take_along_axis(values, order, 0) for values in (demands, weights))
    left = total - (asks.cumsum(axis=0) - asks)
    unmet = claims[::-1].cumsum(axis=0)[::-1]
    level = (left / np.where(unmet > 0, unmet, np.inf)).max(axis=0)
    return np.asarray(np.minimum(demands, level * weights))


def jain_index(values: pd.Series) -> float:
    """1 if all are equal, down to 1/n if one has everything."""
    values = values.dropna()
    squares = (values**2).sum()
    return float(values.sum() ** 2 / (len(values) * squares)) if squares else np.nan
