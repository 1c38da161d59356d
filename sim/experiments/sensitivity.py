"""`sensitivity=true`: replays a comparison under other plausible values of what it assumed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.analysis import intervals, seeds
from sim.config.cell import Cell
from sim.config.command import as_typed
from sim.config.schema import all_keys
from sim.experiments.runner import Batch, copies
from sim.experiments.sampling import Sampling
from sim.model.errors import InputError
from sim.model.generator_keys import USUAL_BACKLOG, BacklogKeys
from sim.model.workload import Workload
from sim.scenario.build import build
from sim.store.study import ALL, Study

_OTHER_VALUES: dict[tuple[str, str], list[tuple[Any, str]]] = {
    ("priorities", "assume.priorities"): [
        ([1], "all jobs have one priority"),
        ([0.1, 0.2, 0.7], "most jobs ask for the top priority"),
        ([0.2, 0.6, 0.2], "most jobs have a middling priority"),
    ],
    ("minimum runtimes", "assume.min_runtime"): [
        ("checkpoint", "jobs ask for protection only until a checkpoint"),
        ("cap", "jobs ask for all the protection there is"),
        ("2h", "jobs ask for 2 h of protection"),
    ],
    ("checkpoints", "assume.checkpoint_interval"): [
        ("2h", "jobs save every 2 h"),
        ("10m", "jobs save every 10 min"),
        ("30m", "jobs save every 30 min"),
    ],
    ("checkpoints", "assume.restart_cost"): [("10m", "a restart takes 10 min")],
    ("checkpoints", "assume.non_resumable"): [(0.25, "a quarter of the jobs cannot resume")],
    ("time limits", "assume.time_limit"): [
        ("exact", "time limits are exact"),
        ("padded", "time limits are padded"),
        ("7d", "everyone asks for a week"),
    ],
}
"""By assumption and key: values to try, each with its meaning. The first two not in use are."""
_LOADS = {0.9: "there is 10% less work", 1.1: "there is 10% more work"}
_INTERRUPTIONS = ("preemptions", "attempts_failed", "attempts_drained")


class Variant(NamedTuple):
    assumption: str
    meaning: str
    keys: dict[str, tuple[str, Any]]
    """For each cell, the key that changes and its value."""


def with_sensitivity(
    study: Study, cells: Sequence[Cell], batch: Batch, sampling: Sampling, done: float
) -> Study:
    """Add these cells' differences under each variant: the totals, and the groups' mean waits."""
    if len({sampling.setting(cell.label) for cell in cells}) < 2:
        warning = "sensitivity=true has no second cell to compare the first with."
        return replace(study, general_warnings=[*study.general_warnings, warning])
    variants = [*_of_assumptions(cells, batch), *_of_load(cells, batch, sampling)]
    progress = np.linspace(done, 1, len(variants) + 1)
    tables, warnings = [], list(study.general_warnings)
    for variant, start, end in zip(variants, progress, progress[1:], strict=False):
        changed = [cell.with_keys(dict([variant.keys[cell.label]])) for cell in cells]
        replayed = sampling.replay(changed, copies(cells[0].config.replicates), start, end)
        if why := next(iter(replayed.failures.values()), None):
            warnings.append(f"Not tried, as a replay failed: whether {variant.meaning}. {why}")
            continue
        changes = intervals.all_paired(seeds.paired_tables(sampling.tables(replayed)))
        key, value = variant.keys[cells[0].label]
        about = {"assumption": variant.assumption, "variant": variant.meaning}
        about["setting"] = f"{key}={as_typed(value)}"
        kept = changes[(changes.by == ALL) | (changes.metric == "wait_mean_s")]
        tables.append(kept.assign(**about)[[*about, *kept]])
    if not tables:
        warnings.append("sensitivity=true found no assumption that it could vary.")
    found = pd.concat(tables, ignore_index=True) if tables else None
    return replace(study, sensitivity=found, general_warnings=warnings)


def _of_assumptions(cells: Sequence[Cell], batch: Batch) -> Iterator[Variant]:
    """Vary each key that some cell relied on, unless the cells are there to compare its values."""
    results = [result for cell in cells for result in batch.results[cell.label]]
    used = {note["key"] for result in results for note in result.info["assumptions"]}
    if not any(result.metrics[name] > 0 for result in results for name in _INTERRUPTIONS):
        used -= {"assume.checkpoint_interval", "assume.restart_cost", "assume.non_resumable"}
    for (assumption, key), options in _OTHER_VALUES.items():
        read = all_keys()[key].read
        in_use = {read(key, cell.written["assume"][key.partition(".")[2]]) for cell in cells}
        others = [option for option in options if read(key, option[0]) not in in_use]
        for value, meaning in others[:2] if key in used and len(in_use) == 1 else ():
            yield Variant(assumption, meaning, {cell.label: (key, value) for cell in cells})


def _of_load(cells: Sequence[Cell], batch: Batch, sampling: Sampling) -> Iterator[Variant]:
    """Scale each cell's own load, so that cells with other clusters still get the same work."""
    if any(batch.results[cell.label][0].info["recorded"] for cell in cells):
        return
    loads = {cell.label: _load_of(cell, sampling) for cell in cells}
    for factor, meaning in _LOADS.items() if all(own > 0 for _, own in loads.values()) else ():
        scaled = {label: (key, float(f"{own * factor:.4g}")) for label, (key, own) in loads.items()}
        yield Variant("load", meaning, scaled)


def _load_of(cell: Cell, sampling: Sampling) -> tuple[str, float]:
    """The key that sets the cell's demand, and its present value."""
    trace = cell.config.trace
    if backlog := cell.written["assume"]["backlog"]:
        return "assume.backlog", float(backlog)
    if isinstance(trace, BacklogKeys):
        return "trace.backlog", trace.backlog or USUAL_BACKLOG
    tasks = sampling.tasks(cell, copies(cell.config.replicates))
    workloads = {id(task.workload): task.workload for task in tasks}.values()
    return "trace.load", trace.load or float(np.mean([_own_load(cell, own) for own in workloads]))


def _own_load(cell: Cell, workload: Workload) -> float:
    """The `trace.load` that would leave the arrivals where they are; 0 if none can move them.

    The metric `offered_load` would not do, as it stops at `until` and counts jobs as replayed.
    """
    try:
        configs = (cell.with_keys({"warmup": "0s", "trace.load": own}) for own in (None, 1))
        as_given, at_one = (
            build(workload, own.config, 0, None).jobs.submit.max() for own in configs
        )
    except InputError:
        return 0
    return float(at_one / as_given)
