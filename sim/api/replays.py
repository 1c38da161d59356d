"""Replays, comparisons and sweeps from Python."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.analysis import carried, choice, seeds
from sim.analysis.groups import GROUPINGS
from sim.api.keywords import Policies, choose_policies, entry_point, read_keywords, refuse_tables
from sim.api.traces import FilePath, Trace, trace_keys
from sim.config.policy_choice import PolicyChoice, choose_policy
from sim.experiments import studies
from sim.experiments.runner import Runner
from sim.model import keys
from sim.model.errors import InputError, warn
from sim.report import certainty, sensitivity, summary
from sim.store.folder import read_run
from sim.store.run import Run
from sim.store.study import Study

_OF_A_STUDY = ("objective", "require", "incumbent", "sensitivity", "infer", "recorded_queue")


@entry_point
def simulate(trace: Trace = None, policy: PolicyChoice | None = None, **settings: Any) -> Run:
    """One replay. With `out=`, it also writes the run folder and the report.

    `policy` is by default the scenario's, or else `fair_share`. `settings` are the command line's
    keys. A group takes a preset's name, or a mapping of keys with an optional `name`:
    `cluster={"name": "pcie", "nodes": 16}, assume="nothing"`.
    """
    study = run_study("run", trace, policy, settings)
    warn(summary.warnings(study))
    return study.first


@entry_point
def compare(
    trace: Trace = None, policies: Policies | None = None, *, by: str | None = None, **settings: Any
) -> pd.DataFrame:
    """Several policies on the same jobs: one row of metrics per policy and replicate.

    A mapping gives each policy its label. With `by` as `team`, `size`, `kind`, `qos`, `partition`,
    `gpu_type` or `user`, each row is split by those groups. It runs in this process unless
    `workers` says otherwise.
    """
    if policies is None and len(keys.listed(settings.get("scenario"))) < 2:
        policies = ("priority", "fair_share")
    varied = {} if policies is None else {"policy": choose_policies(policies)}
    study = run_study("compare", trace, None, settings, varied, by)
    return _table(study, by)


@entry_point
def sweep(
    trace: Trace = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    policy: PolicyChoice | None = None,
    *,
    by: str | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Every combination in `grid`, which maps dotted keys to their values. Rows are as `compare`'s.

    Given `objective=`, and any limits as `require=`, the table's `attrs` hold a `recommendation`.
    """
    varied = {}
    if not isinstance(grid, Mapping) or not grid:
        raise InputError('grid must map keys to values, like {"policy.window": ["1d", "7d"]}.')
    for key, values in grid.items():
        refuse_tables(f"grid: {key}", values)
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        if not is_list or not (listed := list(values)):
            raise InputError(f"grid: {key} needs a list of values.")
        refuse_tables(f"grid: {key}", *listed)
        if key == "policy":
            listed = choose_policies(values if isinstance(values, Mapping) else listed)
        varied[key] = [v.item() if isinstance(v, np.generic) else v for v in listed]
    study = run_study("sweep", trace, policy, settings, varied, by)
    table, front = _table(study, by), choice.pareto_table(study)
    table.attrs["pareto"] = front.cell[front.on_front].tolist()
    if study.recommendation:
        table.attrs["recommendation"] = asdict(study.recommendation)
    return table


def run_study(
    kind: str,
    trace: Trace,
    policy: PolicyChoice | None,
    settings: dict[str, Any],
    varied: Mapping[str, list[Any]] = {},
    by: str | None = None,
) -> Study:
    """Run a study from Python's arguments. `varied` has the values of the keys that vary."""
    if by is not None:
        keys.choice("by", by, GROUPINGS)
    if kind != "run":  # which may be given the whole configuration of a sweep
        studies.refuse_keys(kind, [key for key in _OF_A_STUDY if settings.get(key)])
    serial = {} if kind == "run" else {"workers": 1}
    keywords = read_keywords(*trace_keys(trace), serial | settings)
    keywords = keywords._replace(overrides=studies.with_defaults(kind, keywords.overrides))
    chosen = {} if policy is None else {"policy": [choose_policy(policy)]}
    cells = keywords.cells(chosen | dict(varied), kind=kind)
    if len(cells) > 1 and (name := {"run": "simulate", "validate": "validate"}.get(kind)):
        raise InputError(f"{name} takes one scenario. Use compare.")
    out = cells[0].config.out
    return studies.run_study(kind, cells, out, Runner(keywords.workload, home=out))


def _table(study: Study, by: str | None) -> pd.DataFrame:
    """The table that Python gets of a study. Its warnings are raised here."""
    table, paired = study.results, seeds.paired_study(study)
    warn([*summary.failures(paired), *summary.warnings(paired), *certainty.shortfall(paired)])
    if by is not None and study.groups is not None:
        if by not in ("team", "size", "kind", *study.groups.by.unique()):
            raise InputError(f"by={by} needs a trace that names it, and this one names none.")
        about = table.loc[:, :"replicate"]
        table = about.merge(study.groups[study.groups.by == by], on=["cell", "replicate"])
    table = carried.attached(table, study.basis)
    if study.sensitivity is not None:
        table.attrs["sensitivity"] = sensitivity.for_python(paired)
    if study.failures:
        table.attrs["failures"] = study.failures
    return table


def load_run(folder: FilePath) -> Run:
    """Open a stored run folder."""
    return read_run(Path(folder))
