"""Lets a table of results lead back to its runs, which together might not fit in memory."""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd

from sim.analysis.intervals import metric_names
from sim.model.errors import InputError
from sim.store import folder
from sim.store.run import Run
from sim.store.study import Study

_RUNS, _OUT = "runs", "out"


class _Link(str):
    """A digest of a study's results, which also holds the study for as long as a table has it.

    pandas copies `attrs` at every step and stores them as JSON, so to pandas it is only text.
    """

    study: Study

    def __deepcopy__(self, memo: object) -> "_Link":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def attrs_of(study: Study, out: Path | None) -> dict[str, str]:
    """The entries of a table's `attrs` by which `find` gets the study's runs."""
    link = _Link(_digest(study.results))
    if out:
        return {_RUNS: str(link), _OUT: str(out.resolve())}
    link.study = study
    return {_RUNS: link}


def find(table: pd.DataFrame, replicate: int) -> dict[str, Run]:
    """This replicate of each of the table's cells."""
    link, cells = table.attrs.get(_RUNS), list(table.cell.unique())
    if _OUT in table.attrs:
        out = Path(table.attrs[_OUT])
        results, places = folder.read_places(out)
        if _digest(results) != link:
            raise InputError(f"{out} now holds another result than this table's.")
        _check_cells(cells, results)
        return {cell: folder.read_run(places[cell][replicate]) for cell in cells}
    if not isinstance(link, _Link):
        raise InputError(
            "This table has lost its runs, as one does that is saved, or joined to another. Give "
            "compare or sweep an out=, or use the table that it returned."
        )
    _check_cells(cells, link.study.results)
    return {cell: _in_memory(link.study, cell, replicate) for cell in cells}


def _check_cells(cells: list[str], results: pd.DataFrame) -> None:
    if unknown := [cell for cell in cells if cell not in set(results.cell)]:
        raise InputError(f"No cell was replayed as {unknown[0]}. Get the runs before renaming it.")


def _in_memory(study: Study, cell: str, replicate: int) -> Run:
    if replicate == 0 and cell in study.runs:
        return study.runs[cell]
    run, results = study.replays[cell][replicate](), study.results
    row = results[(results.cell == cell) & (results.replicate == replicate)].iloc[0]
    again = pd.Series(run.metrics, dtype=float)
    if not again.equals(row[again.index].astype(float)):
        raise InputError(
            f"Replaying {cell} again gave other metrics than the table's: its policy or a metric "
            "has changed, or is random without a seed. With out=, the runs themselves are kept."
        )
    return run


def _digest(results: pd.DataFrame) -> str:
    values = results[metric_names(results)].astype(float).set_axis(list(results.cell))
    return hashlib.sha256(values.to_csv().encode()).hexdigest()[:16]
