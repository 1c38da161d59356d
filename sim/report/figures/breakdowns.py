"""Figures that divide a whole: causes of waiting, GPU-hours and budgets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sim.analysis import groups, quantities
from sim.analysis.gpu_hours import by_account, by_use
from sim.report.figures import layout, style
from sim.report.report_data import MOST_TEAMS_DRAWN, ReportData

_LEAST_IN_LEGEND = 0.0005


def _stack(axes: Axes, shares: pd.DataFrame, colours: Mapping[str, str], if_empty: str) -> None:
    shares = shares.fillna(0)
    rights = shares.cumsum(axis=1)
    least = 0.36 / (axes.get_position().width * style.WIDTH)
    for name, colour in colours.items():
        own, right = shares[name].to_numpy(), rights[name].to_numpy()
        layout.bars(axes, range(len(shares)), right - own, right, 0.78, facecolor=colour)
        for row in np.flatnonzero(own >= least).tolist():
            middle = right[row] - own[row] / 2
            axes.text(middle, row, f"{own[row]:.0%}", ha="center", va="center", fontsize=8)
    for row in np.flatnonzero(shares.sum(axis=1) == 0).tolist():
        axes.text(0, row, if_empty, va="center", fontsize=8, color=style.GREY)
    axes.set(xlim=(0, 1), xticks=[])
    axes.spines[:].set_visible(False)


def _legend(tables: list[pd.DataFrame], colours: Mapping[str, str]) -> dict[str, Any]:
    """A legend of the parts that are large enough to see."""
    most = pd.concat(tables).max()
    return layout.swatches(colours, [name for name in colours if most[name] > _LEAST_IN_LEGEND])


def causes(report: ReportData, by: str) -> Figure:
    rows = report.rows(by)[:MOST_TEAMS_DRAWN]
    tables = {}
    for label, data in report.simulated.items():
        overall = pd.DataFrame([quantities.queued_shares(data)])
        tables[label] = pd.concat([overall, groups.cause_shares(data, by).reindex(rows)])
    legend = _legend(list(tables.values()), style.CAUSE_COLOURS)
    figure, panels = layout.named_rows(["All jobs", *rows], 0.26, legend, columns=len(tables))
    for axes, (label, table) in zip(panels, tables.items(), strict=True):
        all_whole = report.simulated[label].jobs.gpus.all()
        _stack(axes, table, style.CAUSE_COLOURS, "no waiting" if all_whole else "no GPUs queued")
        layout.title(axes, label)
    panels[0].set_xlabel("Share of queued GPU time", loc="left")
    return figure


def gpu_hours(report: ReportData) -> Figure:
    hours = pd.DataFrame([by_use(data) for data in report.simulated.values()])
    shares = hours.div(hours.sum(axis=1), axis=0)
    legend = _legend([shares], style.USE_COLOURS)
    figure, (axes,) = layout.named_rows(list(report.simulated), 0.42, legend)
    _stack(axes, shares, style.USE_COLOURS, "no time was measured")
    axes.set_xlabel("Share of the cluster's GPU-hours", loc="left")
    return figure


def budgets(report: ReportData) -> Figure:
    rows, count = report.largest_accounts, len(report.drawn)
    tables = {
        label: by_account(data).reindex(rows).fillna(0) for label, data in report.drawn.items()
    }
    legend = layout.swatches(report.colours, tables)
    if any(table.borrowed.any() for table in tables.values()):
        legend["of which borrowed"] = Patch(color=style.GREY, alpha=style.BORROWED_ALPHA, lw=0)
    legend["granted"] = Line2D([], [], color=style.INK, marker="|", ms=10, mew=2, ls="")
    figure, (axes,) = layout.named_rows(rows, 0.11 + 0.12 * count, legend, right=0.4)
    thickness = 0.12 / (0.11 + 0.12 * count)
    for n, (label, table) in enumerate(tables.items()):
        middles = np.arange(len(rows)) + thickness * (n - (count - 1) / 2)
        own, look = table.used - table.borrowed, {"facecolor": report.colours[label]}
        height = 0.9 * thickness
        layout.bars(axes, middles, 0, own, height, **look)
        layout.bars(axes, middles, own, table.used, height, alpha=style.BORROWED_ALPHA, **look)
        reach = 0.62 * thickness
        axes.vlines(table.granted, middles - reach, middles + reach, style.INK, lw=2)
    for text, path in zip(axes.texts, rows, strict=True):
        if any(other.startswith(f"{path}/") for other in rows):
            text.set_fontweight("bold")
    most = pd.concat(tables.values())[["used", "granted"]].to_numpy().max(initial=0)
    axes.set(title="Used against granted", xlabel="GPU-hours", xlim=(0, 1.03 * most or 1))
    style.round_ticks(axes.xaxis, 7, "{x:,.10g}")
    axes.grid(axis="x")
    return figure
