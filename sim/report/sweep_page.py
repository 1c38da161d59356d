"""What the page of a sweep shows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from sim.analysis import choice
from sim.analysis.objectives import Measure
from sim.report import sweep_axes, sweeps
from sim.report.figures import style, sweep
from sim.store.study import Study

_MOST_SLICES = 6


class Picture(NamedTuple):
    section: str
    caption: str
    figure: Figure


def content(study: Study) -> dict[str, Any]:
    found: dict[str, list[tuple[str, str]]] = {"heat": [], "curves": [], "front": []}
    with style.house_style():
        for section, caption, figure in pictures(study):
            found[section].append((caption, style.as_data_uri(figure)))
    axes = sweep_axes.axes_of(study.varied)
    count = len(sweep_axes.slices(study.varied, axes[0], axes[-1])) if axes else 0
    return {
        "keys": list(dict.fromkeys(key for own in study.varied.values() for key in own)),
        "advice": sweeps.advice(study),
        "has_objective": study.recommendation is not None,
        "cells": sweeps.cell_table(study),
        "topic_cells": sweeps.topic_table(study),
        "pictures": found,
        "front": [Measure(metric).title for metric in choice.front_metrics(study)],
        "slices": (_MOST_SLICES, count) if count > _MOST_SLICES else None,
    }


def pictures(study: Study) -> Iterator[Picture]:
    tables, advice = study.tables, study.recommendation
    estimates = {measure: measure.estimates(tables) for measure in sweeps.measures(study)}
    axes = sweep_axes.axes_of(study.varied)
    for x, y in zip(axes, [*reversed(axes)] if len(axes) > 1 else [None], strict=False):
        parts = sweep_axes.slices(study.varied, x, y)
        if advice:  # so that its slice is never among those left out
            parts.sort(key=lambda part: advice.cell not in part.cells.values())
        references = [label for label, own in study.varied.items() if x.key not in own]
        for part in parts[:_MOST_SLICES]:
            if x is axes[0] and y and len({value for _, value in part.cells}) > 1:
                yield Picture("heat", part.name, sweep.heat(estimates, part, x, y, advice))
            if x is axes[0] or x.is_ordered:
                yield Picture("curves", part.name, sweep.curves(estimates, part, x, y, references))
    metrics = choice.front_metrics(study)
    three = {Measure(metric): estimates[Measure(metric)] for metric in metrics}
    best = choice.pareto_front(study.results, metrics)
    yield Picture("front", "", sweep.front(three, sweeps.ranked(study), best, advice))
