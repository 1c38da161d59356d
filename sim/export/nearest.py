"""The distance between two sets of results, and the search for the nearest settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from sim.export.replays import CELL, Replays, Rival
from sim.export.target import Option
from sim.store.study import Tables

OVERALL = {
    "wait_mean_s": 60,
    "wait_p90_s": 60,
    "wait_gpu_weighted_s": 60,
    "goodput": 0.01,
    "fairness_worst": 0.01,
}
BY_ACCOUNT = {"wait_mean_s": 60, "goodput_gpu_hours": 0.01}
"""The metrics that count, each with an amount that keeps a gap between tiny values small."""
TIE = 0.01
"""A later option must be this much nearer than an earlier one to replace it."""
CHOOSING_COPIES = 2


class Trial(NamedTuple):
    settings: str
    distance: float


class Nearest(NamedTuple):
    keys: dict[str, Any]
    settings: str
    trials: list[Trial]


def distance(tables: Tables, label: str) -> float:
    """From 0 to 1: the mean of |a - b| / (a + b + floor), half overall and half by account."""

    def mean_gap(table: pd.DataFrame, by: list[str], floors: Mapping[str, float]) -> float:
        ours, theirs = (
            table[table.cell == own].assign(all=0).groupby(by)[list(floors)].mean()
            for own in (CELL, label)
        )
        gaps = (ours - theirs).abs() / (ours + theirs + pd.Series(floors))
        one_sided = ours.notna().ne(theirs.reindex(ours.index).notna())
        return float(gaps.mask(one_sided.reindex(gaps.index, fill_value=True), 1).mean().mean())

    teams = tables.groups[tables.groups.by == "team"]
    parts = [mean_gap(tables.results, ["all"], OVERALL), mean_gap(teams, ["group"], BY_ACCOUNT)]
    return float(pd.Series(parts).mean())


def search(
    choices: Sequence[Sequence[Option]],
    rival_for: Callable[[Mapping[str, Any]], Rival],
    replays: Replays,
    first_copy: int,
) -> Nearest:
    """Settle one question at a time, the later ones having their first options meanwhile.

    The copies begin at `first_copy`, so that the ones that are reported play no part in the choice.
    """
    best, distances = [options[0] for options in choices], dict[str, float]()
    for at, options in enumerate(choices):
        if len(options) < 2:
            continue
        tried = {
            _label(own): own for own in ([*best[:at], one, *best[at + 1 :]] for one in options)
        }
        rivals = {key: rival_for(_keys(own)) for key, own in tried.items() if key not in distances}
        tables = replays.beside(
            rivals, range(first_copy, first_copy + CHOOSING_COPIES), roughly=True
        )
        distances |= {label: distance(tables, label) for label in rivals}
        least = min(distances[label] for label in tried)
        best = next((own for key, own in tried.items() if distances[key] <= least + TIE), best)
    return Nearest(_keys(best), _label(best), [Trial(*pair) for pair in distances.items()])


def _label(options: Sequence[Option]) -> str:
    return ", ".join(option.label for option in options if option.label)


def _keys(options: Sequence[Option]) -> dict[str, Any]:
    return {key: value for option in options for key, value in option.keys.items()}
