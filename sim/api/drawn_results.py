"""From the tables that `compare` and `sweep` return to what their figures draw."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import pandas as pd
from matplotlib.figure import Figure

from sim.analysis import intervals, seeds
from sim.analysis.objectives import Measure, parse_measure, parse_objective
from sim.api import results, several_traces
from sim.config.combination import spelled
from sim.model.errors import InputError, some_of, suggest
from sim.report import sweeps
from sim.report.figures import results as drawing
from sim.store.study import Recommendation, split_seed

_DEFAULT = "jct_mean_s"


def interval_plot(
    table: pd.DataFrame, metric: str | None, baseline: str | None, *, paired: bool
) -> Figure:
    """Each cell's mean or, if `paired`, its difference from the baseline."""
    table, measure = _narrowed(table, metric)
    found = results.differences(table, baseline) if paired else results.summary(table)
    found = found[found.metric == measure.metric]
    found = found.rename(columns={"difference" if paired else "mean": "value"})
    if found.value.isna().all():
        needs = "the baseline and another cell" if paired else "any cell"
        raise InputError(f"There is nothing to draw: {measure} needs a value in {needs}.")
    if paired and found.baseline.nunique() > 1:
        raise InputError("The traces have different first cells. Give a baseline.")
    names = [name for name in (several_traces.TRACE, "group") if name in found]
    parts = found.groupby(names, sort=False) if names else [((), found)]
    baseline = found.baseline.iloc[0] if paired else None
    every = seeds.as_replicates(table[["cell", "replicate"]]).cell.unique()
    cells = [cell for cell in every if cell != baseline]  # even those without a value
    panels = {", ".join(map(str, key)): own.set_index("cell").reindex(cells) for key, own in parts}
    return drawing.intervals(panels, measure.metric, baseline)


def heat_map(table: pd.DataFrame, metric: str | None, x: str | None) -> Figure:
    parts = several_traces.split(results.checked(table, "A heat map"))
    if len(parts) > 1:
        raise InputError(
            f"A heat map is of one trace. Keep the rows of one: {some_of(map(str, parts))}."
        )
    table, measure = _narrowed(next(iter(parts.values())), metric)
    if "group" in table and table.group.nunique() > 1:
        example = f"{measure.metric}[{table.by.iloc[0]}={table.group.iloc[0]}]"
        raise InputError(f"A heat map is of one group. Name it, as in {example}.")
    rows, _, basis = results.prepared(table)
    found = intervals.levels(rows, basis)
    found = found[found.metric == measure.metric].set_index("cell")[["mean", "margin"]]
    if found["mean"].isna().all():
        raise InputError(f"There is nothing to draw: no cell has a value of {measure}.")
    is_paired = seeds.are_paired(table.cell.unique())
    varied = dict(_varied(table, is_paired))
    sides = _sides(varied, x)
    places: dict[tuple[int, int], str] = {}
    for cell, own in varied.items():
        # A cell that lacks a key, as `fifo` lacks a window, is the same at all of its values.
        spans = (
            [s.values.index(own[s.key])] if s.key in own else range(len(s.values)) for s in sides
        )
        for column, row in product(*spans):
            if (other := places.setdefault((column, row), cell)) != cell:
                raise InputError(f"{other} and {cell} have one place in the heat map. Keep one.")
    return drawing.heat(measure, found, places, sides, _advice(table, is_paired))


def _narrowed(table: pd.DataFrame, metric: str | None) -> tuple[pd.DataFrame, Measure]:
    """The measure to draw, and the rows of the table that have it."""
    table = results.checked(table, "This figure")
    names = intervals.metric_names(table)
    if metric is None:
        advice = _advice(table, is_paired=False)
        aim = parse_objective(advice.objective).measure if advice else None
        metric = aim.metric if aim and aim.metric in names and not aim.by else _DEFAULT
    measure = Measure(metric) if metric in names else parse_measure("metric", metric)
    if measure.metric not in names:
        raise InputError(
            f"metric: the table has no {measure.metric}. {suggest(measure.metric, names)}"
        )
    if measure.by:
        if "by" not in table or measure.by not in set(table.by):
            raise InputError(f"metric: {measure} needs a table that was made with by={measure.by}.")
        if measure.group not in (groups := list(table.group.unique())):
            raise InputError(
                f"metric: no group is {measure.group}. {suggest(str(measure.group), groups)}"
            )
        table = table[table.group == measure.group]
    return table, measure


def _advice(table: pd.DataFrame, is_paired: bool) -> Recommendation | None:
    stored = table.attrs.get("recommendation")
    if not stored or stored["search"]:
        return None
    advice = replace(Recommendation(**stored), search=None)
    return seeds.paired_recommendation(advice) if is_paired else advice


def _varied(table: pd.DataFrame, is_paired: bool) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each cell with its keys as text. Its `policy` is what they leave of its label."""
    about = table.loc[:, "cell":"replicate"].drop_duplicates("cell").set_index("cell")
    for label, row in about.drop(columns="replicate").astype(object).iterrows():
        own, rest = {}, str(label)
        for key, value in row.drop("policy", errors="ignore").items():
            is_whole = isinstance(value, float) and value.is_integer()
            text = "null" if pd.isna(value) else spelled(int(value) if is_whole else value)
            head, has_key, _ = rest.partition(f" {key.removeprefix('policy.')}=")
            if pd.notna(value) or f" {key.removeprefix('policy.')}=null" in label:
                own[key] = text
            rest = head if has_key else rest
        if "scenario" in own:
            rest = rest.removeprefix(own["scenario"]).strip()
        if is_paired:
            label, _ = split_seed(label)
            own.pop("seed", None)
        yield label, {"policy": rest} | own


def _sides(varied: dict[str, dict[str, str]], x: str | None) -> tuple[sweeps.Axis, sweeps.Axis]:
    """The keys across and down. By default, that with the fewer values goes across."""
    keys = dict.fromkeys(key for own in varied.values() for key in own)
    found = [axis for key in keys if len((axis := sweeps.axis_of(key, varied)).values) > 1]
    names = [axis.key for axis in found]
    if not 1 <= len(found) <= 2:
        raise InputError(
            f"A heat map shows one or two keys, and these rows vary in {len(found)}"
            + (f": {some_of(names)}. Keep those of one value of the others." if found else ".")
        )
    if x is not None and x not in names:
        raise InputError(f"x={x} is not a key that varies. {suggest(x, names)}")
    found += [sweeps.Axis("", [""], is_ordered=False)] * (2 - len(found))
    across, down = sorted(
        found, key=lambda own: (own.key != x, own.key == "policy", len(own.values))
    )
    return across, down
