"""Choosing among the cells of a sweep: the Pareto front, and the best within limits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sim.analysis import intervals, metrics, seeds
from sim.analysis.findings import is_worth_a_change
from sim.analysis.metrics import worsening
from sim.analysis.objectives import EVERY, Limit, Objective
from sim.store.study import Recommendation, Study, Tables

NO_VALUE = "a value for the objective"
RIVALS = 2
"""How many runners-up are replayed with the best on fresh copies."""


def front_metrics(study: Study) -> list[str]:
    """The metrics of the Pareto front: a wait (the objective, if it is one), fairness and loss."""
    name = study.recommendation.objective.removeprefix("min:") if study.recommendation else ""
    is_wait = name in metrics.BUILT_IN and "wait" in name.split("_")
    return [name if is_wait else "wait_p90_s", "fairness_worst", "lost_share"]


def _means(results: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    means = {name: intervals.by_replicate(results, name).mean(skipna=False) for name in names}
    return pd.DataFrame(means)


def pareto_table(study: Study) -> pd.DataFrame:
    """A row for each cell: its means of the front's metrics, and whether it is `on_front`.

    The seeds of one setting share their row's values.
    """
    three, labels = front_metrics(study), list(study.results.cell.unique())
    results = seeds.as_replicates(study.results)
    table = _means(results, three).reset_index()
    table = table.assign(on_front=table.cell.isin(pareto_front(results, three)))
    cells = (
        [seeds.cells_of(cell, labels) for cell in table.cell]
        if len(table) < len(labels)
        else table.cell
    )
    return table.assign(cell=cells).explode("cell", ignore_index=True)


def pareto_front(results: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The cells that no other matches on the mean of each of these metrics and beats on one."""
    costs = _means(results, names) * [worsening(metrics.named(name).worse, 1) for name in names]
    costs = costs.dropna(axis=1, how="all").dropna()
    points = costs.to_numpy()
    return [
        cell
        for cell, point in zip(costs.index, points, strict=True)
        if not np.any((points <= point).all(axis=1) & (points < point).any(axis=1))
    ]


def excesses(tables: Tables, limits: Sequence[Limit]) -> dict[str, dict[str, float]]:
    """For each cell, the limits that its means miss, and by what share of the bound."""
    missed: dict[str, dict[str, float]] = {cell: {} for cell in tables.results.cell.unique()}
    for given in limits:
        each = list(given.each(tables))
        means = pd.DataFrame([limit.measure.estimates(tables)["mean"] for limit in each])
        for cell, values in means.items():
            # Another cell may have teams that this one lacks.
            lacks_some = given.measure.group == EVERY and values.notna().any()
            for limit, value in zip(each, values, strict=True):
                if not limit.holds(value) and not (lacks_some and math.isnan(value)):
                    share = limit.excess(value) / (abs(limit.bound) or 1)
                    missed[cell][str(limit)] = math.inf if math.isnan(share) else share
    return missed


def close_calls(tables: Tables, limits: Sequence[Limit], cell: str) -> list[str]:
    """The limits that lie within the cell's intervals."""
    return [
        str(limit)
        for given in limits
        for limit in given.each(tables)
        for mean, margin, _ in [limit.measure.estimates(tables).loc[cell]]
        if limit.excess(mean) + margin > 0
    ]


def recommend(
    tables: Tables, objective: Objective, limits: Sequence[Limit], incumbent: str | None = None
) -> Recommendation:
    """Recommend the cell with the best mean among those whose means keep the limits.

    An incumbent that keeps them gives way only to a cell that is detectably and materially better.
    """
    costs, beyond = objective.costs(tables), excesses(tables, limits)
    for cell in costs.index[costs.isna()]:
        beyond[cell][NO_VALUE] = math.inf
    missed = {cell: list(found) for cell, found in beyond.items() if found}
    asked = Recommendation(str(objective), list(map(str, limits)), missed)
    asked = replace(asked, interval=tables.basis.interval, incumbent=incumbent)
    ranked = list(costs.drop(list(missed)).sort_values(kind="stable").index)
    if not ranked:
        return replace(asked, nearest=min(missed, key=lambda cell: sum(beyond[cell].values())))
    if incumbent is not None and incumbent in ranked:
        others = [cell for cell in ranked if cell != incumbent]
        better, _ = objective.clearly_apart(tables, incumbent, others)
        means, metric = objective.measure.estimates(tables)["mean"], objective.measure.metric
        better = [own for own in better if is_worth_a_change(metric, means[incumbent], means[own])]
        return _chosen(asked, better[0] if better else incumbent, ranked, tables, objective, limits)
    return _chosen(asked, ranked[0], ranked, tables, objective, limits)


def _chosen(
    asked: Recommendation,
    cell: str,
    ranked: Sequence[str],
    tables: Tables,
    objective: Objective,
    limits: Sequence[Limit],
) -> Recommendation:
    others, is_kept = [other for other in ranked if other != cell], cell == asked.incumbent
    _, worse = objective.clearly_apart(tables, cell, others)
    is_first = is_kept or cell == tables.results.cell.iloc[0]
    return replace(
        asked,
        cell=cell,
        challenger=others[0] if is_first and others else None,
        ties=[other for other in others if other not in worse],
        rivals=[] if is_kept else others[:RIVALS],
        close_calls=close_calls(tables, limits, cell),
    )


def confirm(
    choice: Recommendation,
    tables: Tables,
    fresh: Tables,
    objective: Objective,
    limits: Sequence[Limit],
) -> Recommendation:
    """Judge the choice again on fresh replicates, since the best of many is partly the luckiest.

    If they show it merely tied with an incumbent that keeps the limits, the incumbent stays.
    """
    cell, incumbent, beyond = choice.cell, choice.incumbent, excesses(fresh, limits)
    assert cell is not None
    rivals = [rival for rival in choice.rivals if beyond.get(rival) == {}]
    beaten_by, missed = objective.clearly_apart(fresh, cell, rivals)[0], list(beyond[cell])
    choice = replace(
        choice, confirmed=not (missed or beaten_by), fresh_misses=missed, beaten_by=beaten_by
    )
    if incumbent is None or incumbent not in beyond or incumbent in choice.misses:
        return choice
    if not missed and objective.clearly_apart(fresh, cell, [incumbent])[1]:
        return choice
    ranked = list(
        objective.costs(tables).drop(list(choice.misses)).sort_values(kind="stable").index
    )
    kept = _chosen(choice, incumbent, ranked, tables, objective, limits)
    return replace(
        kept, challenger=cell, confirmed=False, ties=list(dict.fromkeys([cell, *kept.ties]))
    )
