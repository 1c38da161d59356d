"""Figures of a validation: the record and the replay, side by side."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sim.analysis.agreement import SIDES, Agreement
from sim.analysis.queue_agreement import QueueAgreement
from sim.model.units import DAY, HOUR, MINUTE, WEEK, human_time, time_unit
from sim.report.figures import style

MOST_ACCOUNTS = 12
_TICKS_S = (0, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 60 * DAY)
_STEPS = 60
_COLOURS = style.colours(SIDES)
_WIDTHS = dict(zip(SIDES, (3.2, 1.4), strict=True))
"""The record is wider, so that it shows where the replay lies on top of it."""


def _new_figure(height: float) -> Figure:
    figure = style.new_figure(height)
    lines = {side.title(): Line2D([], [], color=_COLOURS[side], linewidth=3) for side in SIDES}
    style.legend_above(figure, lines)
    return figure


def distribution(found: Agreement) -> Figure:
    figure = _new_figure(3.2)
    axes, shares = figure.subplots(), np.linspace(0, 1, 1001)
    for side in SIDES:
        waits = found.jobs[side].quantile(shares, interpolation="lower").to_numpy()
        colour, width = _COLOURS[side], _WIDTHS[side]
        axes.plot([0, *waits], [0, *100 * shares], color=colour, linewidth=width, clip_on=False)
    longest = max(found.jobs[SIDES].max(axis=None), MINUTE)
    axes.set_xscale("symlog", linthresh=10, linscale=0.4)
    ticks = [tick for tick in _TICKS_S if tick <= longest]
    axes.set_xticks(ticks, map(human_time, ticks))
    axes.minorticks_off()
    axes.set(xlim=(0, longest), ylim=(0, 100), xlabel="Wait (logarithmic)")
    axes.set_title("Jobs that waited no longer, %")
    axes.grid()
    return figure


def groups(found: Agreement) -> Figure:
    tables = {
        "job size": found.by("size"),
        "account": found.by("account").nlargest(MOST_ACCOUNTS, "jobs"),
    }
    figure = _new_figure(1.3 + 0.28 * max(3, *map(len, tables.values())))
    for axes, (name, means) in zip(figure.subplots(1, 2), tables.items(), strict=True):
        size, unit = time_unit(means[SIDES].max(axis=None))
        for side, shift in zip(SIDES, (-0.19, 0.19), strict=True):
            rows = np.arange(len(means)) + shift
            axes.barh(rows, means[side] / size, 0.38, color=_COLOURS[side])
        style.name_rows(axes, means.index)
        axes.set(title=f"By {name}", xlabel=f"Mean wait, {unit}", xlim=(0, None))
        axes.grid(axis="x")
    return figure


def over_time(found: Agreement) -> Figure:
    figure = _new_figure(4.6)
    above, below = figure.subplots(2, 1, sharex=True)
    means, (start, end) = found.by("period"), found.runs["recorded"].span
    edges = np.arange(means.index.min(), means.index.max() + found.period_s + 1, found.period_s)
    size, unit = time_unit(means[SIDES].max(axis=None))
    fine = np.linspace(start, max(end, start + 1), _STEPS + 1)
    per, clock = time_unit(fine[-1])
    for side, data in found.runs.items():
        _steps(above, means[side].reindex(edges[:-1]) / size, edges / per, side)
        _steps(below, 100 * data.held.averages(fine) / data.capacity, fine / per, side)
    above.set(title=f"Mean wait by time of submission, {unit}", ylim=(0, None))
    below.set(title="Utilization, %", ylim=(0, max(103, below.get_ylim()[1])))
    below.set(xlabel=f"Time from the first submission, {clock}", xlim=fine[[0, -1]] / per)
    return figure


def queue(found: QueueAgreement) -> Figure:
    figure = _new_figure(3.2)
    axes, days = figure.subplots(), np.arange(found.days.index.max() + 2)
    for side in SIDES:
        _steps(
            axes, found.days[side].reindex(days[:-1]), days + found.samples.time.min() / DAY, side
        )
    axes.set(
        title="Jobs waiting, each day's mean",
        xlabel="Days from the first submission",
        ylim=(0, None),
    )
    return figure


def _steps(axes: Axes, values: Any, edges: Any, side: str) -> None:
    axes.stairs(values, edges, baseline=None, color=_COLOURS[side], linewidth=_WIDTHS[side])
    axes.grid(axis="y", visible=True)
