"""Figures of the network model: algorithms by size, and scaling by GPU count."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sim.io.files import atomic_write
from sim.model.errors import InputError
from sim.model.units import human_bytes, human_micros
from sim.network.algorithms import ALGORITHMS
from sim.network.collectives import Collective
from sim.report.figures import style

_FORMATS = (".png", ".svg", ".pdf")


@style.house_style()
def by_size(
    algorithms: Mapping[str, Collective], marked_bytes: float, title: str, path: Path
) -> None:
    sizes, ticks = 2.0 ** np.arange(10, 34.1, 0.25), 2.0 ** np.arange(10, 35, 5)
    figure = style.new_figure(4)
    time_axes, rate_axes = figure.subplots(1, 2, sharex=True)
    handles = {}
    for name, colour in style.colours(ALGORITHMS).items():
        if name in algorithms:
            costs = [algorithms[name].cost(size) for size in sizes]
            (handles[name],) = time_axes.plot(sizes, [cost.time_us for cost in costs], color=colour)
            rate_axes.plot(sizes, [cost.busbw_gbytes_per_s for cost in costs], color=colour)
    time_axes.set(title="Time", xscale="log", yscale="log")
    time_axes.yaxis.set_major_formatter(lambda us, _: human_micros(us))
    rate_axes.set(title="Bus bandwidth (GB/s)", ylim=(0, None))
    for axes in (time_axes, rate_axes):
        axes.set_xticks(ticks, map(human_bytes, ticks))
        axes.set(xlim=(sizes[0], sizes[-1]), xlabel="Buffer size")
        axes.minorticks_off()
        axes.grid()
        axes.axvline(marked_bytes, color=style.INK, lw=0.7, ls=":")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(handles))
    _save(figure, title, path)


@style.house_style()
def scaling(efficiency: pd.DataFrame, marked_gpus: int, title: str, path: Path) -> None:
    """Draw a line for each column of `efficiency`, whose index is the count of GPUs."""
    figure = style.new_figure(4)
    axes = figure.subplots()
    for name, colour in style.colours(efficiency.columns).items():
        axes.plot(efficiency[name].dropna(), "o-", color=colour, label=name, clip_on=False)
    axes.set(xscale="log", xlabel="GPUs", ylim=(0, max(1.05, efficiency.max(axis=None) * 1.05)))
    axes.set_ylabel(f"Throughput per GPU, against that on {efficiency.index[0]:,}")
    axes.set_xticks(efficiency.index, [f"{gpus:,}" for gpus in efficiency.index])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.axvline(marked_gpus, color=style.INK, lw=0.7, ls=":")
    axes.grid(axis="y")
    axes.legend(loc="lower left")
    _save(figure, title, path)


def _save(figure: Figure, title: str, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"plot={path} must end in {' or '.join(_FORMATS)}.")
    figure.suptitle(title, fontsize=10)
    with atomic_write(path, f"plot={path}") as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=130)
