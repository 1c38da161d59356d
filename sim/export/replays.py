"""Replays a cell beside other settings, on the same copies of the trace and by one yardstick."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from sim.analysis import blocks, groups, metrics
from sim.analysis.run_data import RunData
from sim.config.cell import Cell
from sim.experiments.runner import Batch, Copies, Runner
from sim.experiments.sampling import Sampling
from sim.experiments.task import Task
from sim.export.target import Routing
from sim.model.errors import InputError
from sim.model.workload import Workload
from sim.scenario.build import build
from sim.store.cache import RunSummary
from sim.store.run import Run
from sim.store.study import PERIOD, Tables

CELL = "cell"


class Rival(NamedTuple):
    cell: Cell
    routing: Routing = Routing({})


class Replays:
    def __init__(self, cell: Cell, runner: Runner) -> None:
        self._cell, self._runner = replace(cell, label=CELL, varied={}), runner
        self._sampling = Sampling.of("compare", [cell], runner, cell.memory_s())
        self._own: dict[int | None, Run] = {}
        self.warnings: dict[str, list[str]] = {}
        """By label, those of its latest replay."""
        self.unlike: set[str] = set()
        """The labels that were not replayed on just the cell's jobs."""

    def alone(self, cell: Cell, number: int | None) -> Run:
        """One copy under a cell, measured by its own accounts."""
        return self._run([self._task(cell, number)])[cell.label]

    def own(self, number: int | None) -> Run:
        if number not in self._own:
            self._own[number] = self.alone(self._cell, number)
        return self._own[number]

    def beside(
        self, rivals: Mapping[str, Rival], numbers: Copies, *, roughly: bool = False
    ) -> Tables:
        """The results of the cell and its rivals, all by the cell's accounts and shares.

        `roughly` saves the time that intervals for other periods take.
        """
        cells = {CELL: self._cell}
        cells |= {label: replace(own.cell, label=label, varied={}) for label, own in rivals.items()}
        batch = Batch(cells, {label: [] for label in cells}, {}, {})
        has_blocks = self._sampling.interval == PERIOD and not (
            roughly or self._sampling.is_generated
        )
        for number in numbers:
            tasks = [self._task(cells[label], number, own.routing) for label, own in rivals.items()]
            runs = {CELL: self.own(number), **self._run(tasks)}
            for label, run in runs.items():
                batch.results[label].append(
                    _summary(_charged_like(runs[CELL], run), has_blocks=has_blocks)
                )
                self.warnings[label] = run.info["warnings"]
                self.unlike |= {label} if _differ(runs[CELL], run) else set()
        return self._sampling.tables(batch)

    def _task(self, cell: Cell, number: int | None, routing: Routing | None = None) -> Task:
        (task,) = self._sampling.tasks(cell, [number], alone=True)
        workload = self._routed(task.workload, routing) if routing else task.workload
        return replace(task, workload=workload, keep_run=True)

    def _run(self, tasks: list[Task]) -> dict[str, Run]:
        batch = self._runner.run(tasks)
        for label, error in batch.failures.items():
            if isinstance(error, InputError):
                raise InputError(f"The replay of {label} failed: {error}") from error
            raise error
        return batch.runs

    def _routed(self, workload: Workload, routing: Routing) -> Workload:
        """The jobs as their owners would submit them under the new settings."""
        if routing == Routing({}):
            return workload
        charged = build(workload, self._cell.config, 0, None).jobs.set_index("job_id")

        def submitted(jobs: pd.DataFrame) -> pd.DataFrame:
            if routing.accounts:
                jobs = _with_accounts(
                    jobs, jobs.job_id.map(charged.account.map(routing.accounts)).astype("string")
                )
            if routing.qos:
                named = jobs.job_id.map(charged.priority.map(routing.qos))
                jobs = jobs.assign(qos=named.astype("string"))
            if not routing.has_priorities:
                jobs = jobs.assign(priority=pd.Series(0, jobs.index, "Int64"))
            return jobs

        others = None if workload.cpu_jobs is None else submitted(workload.cpu_jobs)
        return replace(workload, jobs=submitted(workload.jobs), cpu_jobs=others)


def _with_accounts(jobs: pd.DataFrame, accounts: pd.Series) -> pd.DataFrame:
    """A job for which `accounts` is null follows the others of its owner, or of its account."""
    for by in ([jobs.account, jobs.user], [jobs.account]):
        accounts = accounts.fillna(accounts.groupby(by, dropna=False).transform("first"))
    return jobs.assign(account=accounts.fillna(jobs.account).astype(jobs.account.dtype))


def _differ(model: Run, run: Run) -> bool:
    """Whether they replayed other jobs, leaving aside the parts into which a job is split."""
    ours, theirs = (set(own.jobs.job_id[own.jobs.part_of.isna()]) for own in (model, run))
    return ours != theirs and not model.has_feedback


def _charged_like(model: Run, run: Run) -> Run:
    """The run with the model's accounts, so that teams and their shares mean the same in both."""
    jobs, accounts = run.jobs, model.jobs.set_index("job_id").account
    found = jobs.job_id.map(accounts).fillna(jobs.part_of.map(accounts))
    found = found.astype(jobs.account.dtype)
    return replace(run, jobs=_with_accounts(jobs, found), accounts=model.accounts)


def _summary(run: Run, *, has_blocks: bool) -> RunSummary:
    data = RunData(run)
    left_out = blocks.left_out(data) if has_blocks else None
    return RunSummary(metrics.compute(data), run.info, groups.summarise(data), blocks=left_out)
