"""Replays cells on their replicates, reusing what is finished. Every study goes through here."""

import pickle
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sim.analysis import groups
from sim.config.cell import Cell, Progress
from sim.config.trace import FileKeys
from sim.experiments import fingerprint, workers
from sim.experiments.task import Task
from sim.model.errors import InputError
from sim.model.workload import Source, Workload
from sim.scenario.workloads import load_workload
from sim.store import cache
from sim.store.study import Tables

_WORTH_WORKERS = 30_000
"""Fewer jobs than this, over all replays, are done before worker processes have started."""
_JOBS_PER_REPLAY = 2000
"""What any replay costs, however short, in jobs."""


def silent(share: float) -> None:
    pass


@dataclass
class Execution:
    """How replays are carried out. No result depends on it."""

    cache: Path | None = None
    progress: Progress = silent
    launch: workers.Launch | None = None
    """By default, processes on this machine."""
    shared: Path | None = None
    """A folder that the launcher's jobs can read. Whoever gives it also removes it."""
    replayed: int = 0
    reused: int = 0


class Request(NamedTuple):
    cell: Cell
    copies: Sequence[int | None]
    """The numbers of the shaken copies; None is the trace as given."""
    memory_s: int


class Batch(NamedTuple):
    tasks: dict[str, list[Task]]
    """Those of the cells that finished, by label."""
    digests: dict[str, list[cache.Digest]]
    failures: dict[str, Exception]
    """A cell with a failed replicate is left out whole: the others may be its lucky ones."""

    def tables(self) -> Tables:
        rows, parts = [], []
        for label, tasks in self.tasks.items():
            cell = tasks[0].cell
            price = cell.config.price
            for task, digest in zip(tasks, self.digests[label], strict=True):
                metrics, part = groups.priced(digest.metrics, digest.groups, price)
                number = task.shaken or 0
                rows.append(({"cell": label, **cell.varied}, {"replicate": number, **metrics}))
                parts.append(
                    part.assign(cell=label, replicate=number)[["cell", "replicate", *part]]
                )
        names, values = (pd.DataFrame(list(side)) for side in zip(*rows, strict=True))
        for column in names.columns[names.dtypes == "object"]:  # values that differ in type
            names[column] = names[column].map(str, na_action="ignore")
        return Tables(names.join(values), pd.concat(parts, ignore_index=True))


class _Loaded(NamedTuple):
    path: Path
    source: Source
    jobs: int


def copies(replicates: int) -> Sequence[int | None]:
    return range(replicates) if replicates > 1 else [None]


class Runner:
    def __init__(self, means: Execution, workload: Workload | None, scratch: Path) -> None:
        """`workload` is for the cells that name no trace file."""
        self._means, self._given, self._scratch = means, workload, scratch
        self._loaded: dict[str, _Loaded] = {}

    def source(self, cell: Cell) -> Source:
        return self._load(cell).source

    def replay(self, requests: Sequence[Request], part: tuple[float, float] = (0, 1)) -> Batch:
        """`part` is the stretch of the progress bar that this fills."""
        tasks = {request.cell.label: self._tasks(request) for request in requests}
        everything = [task for own in tasks.values() for task in own]
        distinct = {task.entry: task for task in everything}
        pending = [task for entry, task in distinct.items() if not cache.is_whole(entry)]
        self._means.reused += len(everything) - len(pending)

        def report(share: float) -> None:
            done = 1 - (1 - share) * len(pending) / len(everything)
            self._means.progress(part[0] + done * (part[1] - part[0]))

        report(0)
        outcomes = self._launch(pending, report) if pending else []
        errors = {task.entry: error for task, error in zip(pending, outcomes, strict=True) if error}
        self._means.replayed += len(pending) - len(errors)
        failures = {
            label: errors[failed[0]]
            for label, own in tasks.items()
            if (failed := [task.entry for task in own if task.entry in errors])
        }
        tasks = {label: own for label, own in tasks.items() if label not in failures}
        digests = {
            label: [cache.read_digest(task.entry) for task in own] for label, own in tasks.items()
        }
        return Batch(tasks, digests, failures)

    def _tasks(self, request: Request) -> list[Task]:
        cell, loaded = request.cell, self._load(request.cell)
        inputs = fingerprint.inputs_of(cell)
        key = self._means.cache and fingerprint.replay_key(cell, loaded.source, inputs)
        home = self._scratch / uuid.uuid4().hex
        if self._means.cache and key:
            home = self._means.cache.resolve() / key
        memory_s = request.memory_s if cell.config.warmup_s is None else 0
        return [
            Task(cell, copy, memory_s, loaded.path, inputs, home / str(copy))
            for copy in request.copies
        ]

    def _load(self, cell: Cell) -> _Loaded:
        """Each trace is read once, and only one is in memory at a time."""
        trace, seed = cell.config.trace, cell.config.seed
        name = repr((trace.replace(load=None), isinstance(trace, FileKeys) or seed))
        if name not in self._loaded:
            given = None if isinstance(trace, FileKeys) and trace.file else self._given
            workload = given or load_workload(trace, seed)
            path = self._scratch / f"workload-{len(self._loaded)}.pickle"
            path.write_bytes(pickle.dumps(workload))
            self._loaded[name] = _Loaded(path, workload.source, len(workload.jobs))
        return self._loaded[name]

    def _launch(self, tasks: list[Task], progress: Progress) -> list[Exception | None]:
        count = tasks[0].cell.config.workers
        if self._means.launch:
            return self._means.launch(tasks, count, progress)
        jobs = max(loaded.jobs for loaded in self._loaded.values()) + _JOBS_PER_REPLAY
        count = count or (workers.cores() if len(tasks) * jobs > _WORTH_WORKERS else 1)
        if count > 1:
            _check_portable(tasks)
        return workers.run_all(tasks, count, progress)


@contextmanager
def runner_for(means: Execution, workload: Workload | None) -> Iterator[Runner]:
    if means.cache and means.cache.exists() and not means.cache.is_dir():
        raise InputError(f"cache={means.cache} is a file. Name a folder.")
    if means.shared:
        means.shared.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="schedsim-", dir=means.shared)).resolve()
    try:
        yield Runner(means, workload, scratch)
    finally:
        if not means.shared:
            shutil.rmtree(scratch, ignore_errors=True)


def _check_portable(tasks: Sequence[Task]) -> None:
    try:
        pickle.dumps(tasks)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"A policy cannot be sent to other processes, so use workers=1: {error}"
        ) from error
