"""Users' own metrics: functions from a `Run` to a number.

They are never registered. Each becomes a value in `Run.metrics`, and so a column of the results.
"""

import math
import traceback
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sim.analysis import intervals
from sim.analysis.metrics import BUILT_IN, rounded
from sim.model.errors import InputError
from sim.store.run import Run

Functions = Mapping[str, Callable[[Run], float]]
_COLUMNS = ("cell", "replicate", "by", "group", "Cell", "Notes")
"""Columns that stand beside the metrics in stored or printed tables."""


def check(functions: Functions, taken: Collection[str] = ()) -> None:
    """Raise unless each can be a metric. `taken` has the results' other columns: varied keys."""
    for name, function in functions.items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"metrics: {name!r} is not a name. Use one like large_job_wait_s.")
        if any(name in (metric.name, metric.title) for metric in BUILT_IN.values()):
            raise InputError(f"metrics: {name} is a built-in metric. Choose another name.")
        if name in _COLUMNS or name in taken:
            raise InputError(f"metrics: {name} is a column of the results. Choose another name.")
        if not callable(function):
            raise InputError(f"metrics: {name} needs a function of a Run, not {function!r}.")


def add_to(run: Run, functions: Functions) -> Run:
    """The run with these after its built-in metrics, in place of any user's that it had."""
    check(functions)
    built_in = {name: value for name, value in run.metrics.items() if name in BUILT_IN}
    run = replace(run, metrics=built_in)
    values = {name: _call(name, function, run) for name, function in functions.items()}
    return replace(run, metrics=built_in | values)


def names_in(results: pd.DataFrame) -> list[str]:
    """The user's metrics in a table of results, which may have been read from a folder."""
    return [name for name in intervals.metric_names(results) if name not in BUILT_IN]


def _call(name: str, function: Callable[[Run], Any], run: Run) -> float:
    """Call the function on a copy of the run, so that nothing it changes can reach a result."""
    failed = f"Metric {name}, under {run.info['policy']},"
    try:
        value = function(deepcopy(run))
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[:2][-1]
        raise InputError(
            f"{failed} raised {error!r} at {place.filename}, line {place.lineno}."
        ) from error
    if value is pd.NA:  # as the mean of an empty nullable column is
        return math.nan
    if not isinstance(value, Real | np.bool_):
        what = "None" if value is None else f"a {type(value).__name__}"
        raise InputError(f"{failed} returned {what}. It must return a number, or NaN.")
    if isinstance(value, int | np.integer) and abs(value) < 2**63:  # what a column can hold
        return int(value)
    if math.isinf(value):
        raise InputError(f"{failed} returned {value}. It must return a finite number, or NaN.")
    return rounded(float(value))
