"""Several traces in one call. Each is a study of its own, and their tables are joined."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from sim.api.traces import Trace
from sim.config import presets
from sim.model.errors import InputError

TRACE, _ATTRS = "trace", "traces"
"""The column that labels each row's trace, and the entry of `attrs` that has each trace's own."""


def are_presets(values: object) -> bool:
    """Whether a grid's `trace` lists presets. As on the command line, they are then cells."""
    if isinstance(values, Mapping | pd.DataFrame) or callable(values):
        return False
    listed = values if isinstance(values, list | tuple) else ()
    return all(isinstance(value, str) and value in presets.names(TRACE) for value in listed)


def labelled(traces: object) -> dict[str, Trace]:
    """The traces by label. In a list, a file or a function goes by its name."""
    if not isinstance(traces, Mapping | list | tuple) or not traces:
        raise InputError('Several traces are a mapping from labels to them: {"busy": jobs, ...}.')
    if isinstance(traces, Mapping):
        found = {str(label): trace for label, trace in traces.items()}
    else:
        found = {_name(trace): trace for trace in traces}
    if "" in found or len(found) < len(traces):
        raise InputError('Each trace needs a name of its own. Label them: {"busy": jobs, ...}.')
    return found


def _name(trace: Any) -> str:
    if isinstance(trace, str | PathLike):
        return Path(trace).name
    return getattr(trace, "__name__", "") if callable(trace) else ""


@contextmanager
def blamed_on(label: str | None) -> Iterator[None]:
    """Name the trace in any error about the input."""
    try:
        yield
    except InputError as error:
        if label is None:
            raise
        raise InputError(f"Trace {label}: {error}") from error


def joined(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The traces' tables, one below the other."""
    table = pd.concat(tables, names=[TRACE, None]).reset_index(TRACE).reset_index(drop=True)
    # A key that only a later trace varies must not come after `replicate`, among the metrics.
    about = [name for own in tables.values() for name in own.loc[:, :"replicate"].columns[:-1]]
    table = table[list(dict.fromkeys([TRACE, *about, *table]))]
    table.attrs = {_ATTRS: {label: own.attrs for label, own in tables.items()}}
    return table


def split(table: pd.DataFrame) -> dict[str | None, pd.DataFrame]:
    """Each trace's table, with its own `attrs`. A table of one study is under None."""
    if TRACE not in table or not (
        _ATTRS in table.attrs or table.groupby("cell")[TRACE].nunique().max() > 1
    ):
        if _ATTRS in table.attrs:
            raise InputError("The table is of several traces, and needs its column trace.")
        return {None: table}
    parts = {}
    for label, rows in table.groupby(TRACE, sort=False, dropna=False, observed=True):
        parts[label] = rows.drop(columns=TRACE)
        parts[label].attrs = table.attrs.get(_ATTRS, {}).get(label, {})
    return parts


def within_each(table: pd.DataFrame, find: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """What `find` gives for each trace's table, with a column for the trace if there is one."""
    found = {}
    for label, rows in split(table).items():
        with blamed_on(label):
            found[label] = find(rows)
    if None in found:
        return found[None]
    return pd.concat(found, names=[TRACE, None]).reset_index(TRACE).reset_index(drop=True)
