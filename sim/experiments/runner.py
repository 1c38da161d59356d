"""Replays cells on their replicates. Every study and every check goes through here."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sim.analysis import blocks, groups, user_metrics
from sim.config.cell import Cell, Progress, within
from sim.config.trace import FileKeys
from sim.experiments import fingerprint, workers
from sim.experiments.task import Result, Task
from sim.io.loaded import IN_DOUBT
from sim.model.errors import InputError
from sim.model.workload import Workload
from sim.scenario.workloads import load_workload
from sim.store.cache import RunSummary
from sim.store.run import Run
from sim.store.study import Tables

CACHE_FOLDER = ".cache"
_WORTH_WORKERS = 30_000
"""Fewer jobs than this, over all replays, are done before worker processes have started."""
_JOBS_PER_REPLAY = 2000
"""The fixed cost of a replay, counted in jobs."""

Copies = Sequence[int | None]
"""The numbers of a trace's shaken copies; None is the trace as given."""


def copies(replicates: int) -> Copies:
    return range(replicates) if replicates > 1 else [None]


class Batch(NamedTuple):
    """The results of some cells, by label, with one for each replicate."""

    cells: dict[str, Cell]
    results: dict[str, list[RunSummary]]
    runs: dict[str, Run]
    """Those that the tasks were asked to keep."""
    failures: dict[str, Exception]
    """A cell with a failed replicate is left out whole: the others may be its lucky ones."""

    def tables(self, *labels: str, first_replicate: int = 0) -> Tables:
        """Return the tables of these cells, or else of all."""
        names, values, parts = [], [], []
        for label in labels or self.results:
            cell = self.cells[label]
            for number, result in enumerate(self.results[label], first_replicate):
                metrics, part = groups.priced(result.metrics, result.groups, cell.config.price)
                names.append({"cell": label, **cell.varied})
                values.append({"replicate": number, **metrics})
                columns = ["cell", "replicate", *part]
                parts.append(part.assign(cell=label, replicate=number)[columns])
        table = pd.DataFrame(names)
        for column in table.columns[table.dtypes == "object"]:  # values that differ in type
            table[column] = table[column].map(str, na_action="ignore")
        return Tables(table.join(pd.DataFrame(values)), pd.concat(parts, ignore_index=True))

    def blocks(self) -> pd.DataFrame | None:
        """Every cell's metrics with each block left out; None if any replay is too short."""
        if any(result.blocks is None for own in self.results.values() for result in own):
            return None
        tables = (
            blocks.priced(result.blocks, self.cells[label].config.price).assign(cell=label)
            for label, own in self.results.items()
            for result in own
        )
        return blocks.averaged(pd.concat(tables))


@dataclass
class Runner:
    """Decides where replays run and which are reused. No result depends on either."""

    given: Workload | Callable[[int, int], Workload] | None = None
    """The jobs of the cells that name no trace file, if Python passed them; or a function that
    makes them from a seed and the number of a draw."""
    home: Path | None = None
    """The folder that holds the cache under `cache=true`. Without one, nothing is cached."""
    progress: Progress = lambda share: None
    launch: workers.Launch | None = None
    """By default, replays run on this machine."""
    replayed: int = 0
    reused: int = 0
    _workloads: dict[str, Workload] = field(default_factory=dict)
    _modules: dict[str, str] = field(default_factory=dict)

    def generates(self, cell: Cell) -> bool:
        """Whether the cell's jobs can be drawn anew."""
        trace = cell.config.trace
        return not isinstance(trace, FileKeys) or (callable(self.given) and not trace.file)

    def workload(self, cell: Cell, draw: int = 0) -> Workload:
        """Read or generate the cell's jobs, once for all the cells that share them."""
        trace, seed = cell.config.trace, cell.config.seed
        as_read = trace.replace(load=None, demand=1, demand_by={})
        name = repr((as_read, self.generates(cell) and (seed, draw)))
        if name not in self._workloads:
            given = None if isinstance(trace, FileKeys) and trace.file else self.given
            given = given(seed, draw) if callable(given) else given
            self._workloads[name] = given or load_workload(trace, seed, draw)
        return self._workloads[name]

    def tasks(
        self,
        cell: Cell,
        numbers: Copies,
        memory_s: int,
        *,
        alone: bool = False,
        redraw: bool = False,
    ) -> Iterator[Task]:
        """Yield a task for each copy. A replay that is `alone` in its study is never cached.

        With `redraw`, each copy of a generated workload is generated anew.
        """
        if not (cell.config.shake_s or redraw) and any(number is not None for number in numbers):
            raise InputError("shake=0s is too short for copies of one trace. The least is 1s.")
        user_metrics.check(cell.metric_functions(), taken=cell.varied)
        memory_s = memory_s if cell.config.warmup_s is None else 0
        inputs = None if alone else fingerprint.inputs_of(cell, with_metrics=True)
        cache = None if alone else self._cache(cell)
        key_of = functools.cache(
            lambda draw: fingerprint.replay_key(cell, self.workload(cell, draw))
        )
        for number in numbers:
            draw = (number or 0) if redraw else 0
            workload, key = self.workload(cell, draw), cache and key_of(draw)
            entry = cache / key / str(number) / f"{memory_s}.zip" if cache and key else None
            yield Task(cell, workload, number, memory_s, inputs, entry)

    def run(self, tasks: Sequence[Task], start: float = 0, end: float = 1) -> Batch:
        """Carry the tasks out, while the progress goes from `start` to `end`."""
        cached, fresh = list[Task](), list[Task]()
        for task in tasks:
            (cached if task.seems_cached() else fresh).append(task)
        count, here = tasks[0].cell.config.workers, workers.on_this_machine
        size = sum(len(task.workload.jobs) + _JOBS_PER_REPLAY for task in fresh)
        if not self.launch and (len(fresh) == 1 or (not count and size <= _WORTH_WORKERS)):
            count = 1
        progress, share = within(self.progress, start, end), len(cached) / len(tasks)
        outcomes = workers.run_all(cached, here, 1, within(progress, 0, share))
        outcomes += workers.run_all(fresh, self.launch or here, count, within(progress, share, 1))
        return self._batch(tasks, dict(zip([*cached, *fresh], outcomes, strict=True)))

    def _batch(self, tasks: Sequence[Task], outcomes: Mapping[Task, Result | Exception]) -> Batch:
        batch = Batch({task.cell.label: task.cell for task in tasks}, {}, {}, {})
        for task in tasks:
            if isinstance(outcome := self._of_same_code(outcomes[task]), Exception):
                batch.failures.setdefault(task.cell.label, outcome)
            else:
                batch.results.setdefault(task.cell.label, []).append(outcome.summary)
                batch.runs.update({task.cell.label: outcome.run} if outcome.run else {})
                self.reused += outcome.reused
                self.replayed += not outcome.reused
        for label in batch.failures:
            for by_label in (batch.cells, batch.results, batch.runs):
                by_label.pop(label, None)
        return batch

    def _of_same_code(self, outcome: Result | Exception) -> Result | Exception:
        """Fail a replay whose process loaded another version of a module than the others did."""
        files = {} if isinstance(outcome, Exception) else outcome.summary.loaded.files
        for path, digest in files.items():
            is_known_code = path.endswith(".py") and digest != IN_DOUBT
            if is_known_code and self._modules.setdefault(path, digest) != digest:
                return InputError(f"{path} is not as it was when the study began.")
        return outcome

    def _cache(self, cell: Cell) -> Path | None:
        given = cell.config.cache
        folder = self.home and self.home / CACHE_FOLDER if given is True else given or None
        if folder and folder.exists() and not folder.is_dir():
            raise InputError(f"cache={folder} is a file. Name a folder.")
        return folder and folder.resolve()
