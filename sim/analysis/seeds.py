"""Pairs the cells of a grid by seed. A seed is a sample of a setting, and never one to choose."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from sim.analysis import blocks
from sim.analysis.intervals import metric_names
from sim.store.study import Recommendation, Study, Tables, split_seed

_Value = TypeVar("_Value")


def are_paired(labels: Iterable[str]) -> bool:
    """Whether the cells are several settings, each under its seeds."""
    pairs = [split_seed(label) for label in labels]
    return all(seed is not None for _, seed in pairs) and len({name for name, _ in pairs}) > 1


def as_replicates(table: pd.DataFrame) -> pd.DataFrame:
    """The table with a cell for each setting, and the mean of each seed's copies as a replicate."""
    return _by_setting(table) if are_paired(table.cell.unique()) else table


def _by_setting(table: pd.DataFrame) -> pd.DataFrame:
    split = {label: split_seed(label) for label in table.cell.unique()}
    cells, seeds = (table.cell.map({k: own[n] for k, own in split.items()}) for n in (0, 1))
    table = table.assign(cell=cells, replicate=seeds)
    group = [name for name in ("by", "group") if name in table]
    rows = table.groupby(["cell", "replicate", *group], sort=False)[metric_names(table)]
    means = rows.mean()
    return (means if group else means.where(rows.count().eq(rows.size(), axis=0))).reset_index()


def paired_tables(tables: Tables, *, has_seeds: bool = False) -> Tables:
    """`has_seeds` says that these are part of a paired study, even if they are one setting."""
    if not (has_seeds or are_paired(tables.results.cell.unique())):
        return tables
    basis = tables.basis
    if (left_out := basis.blocks) is not None:
        names = {label: split_seed(label)[0] for label in left_out.cell.unique()}
        basis = basis._replace(
            blocks=blocks.averaged(left_out.assign(cell=left_out.cell.map(names)))
        )
    groups = None if tables.groups is None else _by_setting(tables.groups)
    return Tables(_by_setting(tables.results), groups, basis)


def paired_study(study: Study) -> Study:
    """The study as its reports see it. A setting's run and warnings are its first seed's."""
    if not are_paired(study.results.cell.unique()):
        return study
    varied = {
        label: {key: value for key, value in own.items() if key != "seed"}
        for label, own in _of_first_seeds(study.varied).items()
    }
    return replace(
        study,
        **paired_tables(study.tables)._asdict(),
        runs=_of_first_seeds(study.runs),
        warnings=_of_first_seeds(study.warnings),
        varied=varied,
        recommendation=study.recommendation and paired_recommendation(study.recommendation),
        incumbent=study.incumbent and split_seed(study.incumbent)[0],
        saturated=study.saturated and [split_seed(label)[0] for label in study.saturated],
        seeds=len({split_seed(label)[1] for label in study.results.cell.unique()}),
    )


def cells_of(setting: str, labels: Sequence[str]) -> list[str]:
    """The labels in the results that a paired cell stands for."""
    return (
        [label for label in labels if split_seed(label)[0] == setting]
        if are_paired(labels)
        else [setting]
    )


def paired_recommendation(chosen: Recommendation) -> Recommendation:
    return _renamed(chosen, lambda label: [split_seed(label)[0]])


def unpaired(chosen: Recommendation, labels: Sequence[str]) -> Recommendation:
    """A recommendation of paired cells, by labels that the results have."""
    return _renamed(chosen, partial(cells_of, labels=labels))


def _renamed(chosen: Recommendation, names: Callable[[str], list[str]]) -> Recommendation:
    """A field with one cell gets the first of its `names`, and a list gets them all."""
    fields: dict[str, Any] = {
        "misses": {new: own for old, own in chosen.misses.items() for new in names(old)}
    }
    for field in ("cell", "nearest", "incumbent", "challenger"):
        fields[field] = (old := getattr(chosen, field)) and names(old)[0]
    for field in ("ties", "rivals", "beaten_by"):
        fields[field] = list(
            dict.fromkeys(new for old in getattr(chosen, field) for new in names(old))
        )
    return replace(chosen, **fields)


def _of_first_seeds(by_label: Mapping[str, _Value]) -> dict[str, _Value]:
    found: dict[str, _Value] = {}
    for label, value in by_label.items():
        found.setdefault(split_seed(label)[0], value)
    return found
