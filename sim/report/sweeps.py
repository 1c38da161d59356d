"""A sweep as axes and slices and tables, for the page and for the terminal."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from sim.analysis import choice, objectives, user_metrics
from sim.analysis.objectives import Measure
from sim.model.units import seconds_in
from sim.report import numbers, search, topics
from sim.store.study import Study


class Axis(NamedTuple):
    """A varied key with its values, which are ordered if all are numbers or durations."""

    key: str
    values: list[str]
    is_ordered: bool


class Slice(NamedTuple):
    """The cells that agree on every key but those of the axes."""

    name: str
    cells: dict[tuple[str, str | None], str]
    """Labels, by the values on the first axis and, if the cell has its key, the second."""


def axes_of(study: Study) -> list[Axis]:
    """The one or two keys with the most values, in the order given. `policy` is the last resort."""
    found = [
        axis for key in study.varied_keys if len((axis := axis_of(key, study.varied)).values) > 1
    ]
    chosen = sorted(found, key=lambda axis: (axis.key == "policy", -len(axis.values)))[:2]
    return sorted((axis for axis in found if axis in chosen), key=lambda axis: axis.key == "policy")


def axis_of(key: str, varied: dict[str, dict[str, str]]) -> Axis:
    values = list(dict.fromkeys(own[key] for own in varied.values() if key in own))
    amounts = {value: amount for value in values if (amount := _amount(value)) is not None}
    is_ordered = len(amounts) == len(values)
    return Axis(key, sorted(values, key=amounts.__getitem__) if is_ordered else values, is_ordered)


def _amount(text: str) -> float | None:
    try:
        return float(text.replace("unlimited", "inf"))
    except ValueError:
        return seconds_in(text)


def slices(study: Study, first: Axis, second: Axis | None) -> list[Slice]:
    """Group the cells that have the first key by their values of the keys that are not axes."""
    drawn = (first.key, second and second.key)
    found: dict[str, Slice] = {}
    for label, own in study.varied.items():
        if first.key in own:
            name = " ".join(f"{key}={value}" for key, value in own.items() if key not in drawn)
            place = (own[first.key], own.get(second.key) if second else None)
            found.setdefault(name, Slice(name, {})).cells[place] = label
    return list(found.values())


def measures(study: Study) -> list[Measure]:
    """The four measures drawn: any objective, those of the Pareto front, and another wait."""
    advice = study.recommendation
    if study.search:
        limited = (limit.measure for limit in search.limits_of(study))
        first = [own for own in limited if own.group != objectives.EVERY][:1]
    else:
        first = [objectives.parse_objective(advice.objective).measure] if advice else []
    found = dict.fromkeys([*first, *map(Measure, choice.front_metrics(study))])
    other = Measure("wait_p90_s" if Measure("wait_mean_s") in found else "wait_mean_s")
    return [*found, other][:4]


def ranked(study: Study) -> list[str]:
    """The cells from best to worst by the objective, with those that miss a limit last."""
    cells, advice = list(study.results.cell.unique()), study.recommendation
    if advice is None:
        return cells
    if found := advice.search:  # along each line in turn
        return [*(cell for answer in found.answers for cell in answer.cells), *found.beside]
    costs = objectives.parse_objective(advice.objective).costs(study.tables)
    return sorted(costs.sort_values(kind="stable").index, key=advice.misses.__contains__)


def cell_table(study: Study) -> pd.DataFrame:
    """A table of text, with a row for each cell."""
    work = topics.THROUGHPUT[0] if topics.arrivals_differ(study) else "goodput"
    more = [work, "preemptions", *user_metrics.names_in(study.results)]
    table = _by_cell(study, [*measures(study), *map(Measure, more)])
    front = choice.pareto_front(study.results, choice.front_metrics(study))
    notes = [", ".join(_notes(cell, study, front)) for cell in table.index]
    return table.assign(Notes=notes)


def topic_table(study: Study) -> pd.DataFrame:
    """A row for each cell, and a column or two for each topic that occurs, such as repairs."""
    present = topics.present(study)
    most = 1 if len(present) > 3 else 2
    return _by_cell(study, [Measure(name) for topic in present for name in topic.metrics[:most]])


def _by_cell(study: Study, wanted: list[Measure]) -> pd.DataFrame:
    cells, columns = ranked(study), {}
    for measure in wanted:
        found = measure.estimates(study.tables).loc[cells]
        columns[measure.title] = [
            numbers.interval(measure.metric, mean, margin) for mean, margin, _ in found.to_numpy()
        ]
    return pd.DataFrame(columns, cells).rename_axis("Cell")


def _notes(cell: str, study: Study, front: list[str]) -> Iterator[str]:
    advice = study.recommendation
    if cell == study.incumbent:
        yield "present"
    if advice and cell == advice.cell:
        yield "recommended"
    elif advice and cell in advice.ties:
        yield "tied"
    elif advice and cell in advice.misses:
        yield "misses a limit"
    if cell in (study.saturated or ()):
        yield "saturated"
    if cell in front:
        yield "Pareto"
