"""`run`, `compare`, `sweep` and `validate`: from cells to a Study, and to its folder."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from sim.analysis import choice, groups, intervals
from sim.analysis.agreement import Agreement
from sim.analysis.objectives import Objective
from sim.config.cell import Cell
from sim.config.grid import spelled
from sim.config.policy_choice import choose_policy
from sim.config.schema import MOST_REPLICATES
from sim.experiments import study_warnings
from sim.experiments.objectives import limits_of, objective_of
from sim.experiments.runner import Batch, Runner, copies
from sim.experiments.task import Task
from sim.model.errors import InputError
from sim.policies.recorded import NAME, Recorded
from sim.scenario import recorded
from sim.store import folder
from sim.store.run import Run
from sim.store.staging import check_writable, staged
from sim.store.study import Study

_LEAST_FRESH = 3
"""Replicates that confirm a recommendation. With fewer, an interval is too wide to say anything."""

Places = Mapping[str, list[str]]
"""Each cell's run folders, relative to the study's."""


def with_defaults(kind: str, overrides: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Add the defaults in which this kind of study differs from the schema."""
    if kind == "validate" and "scenario" not in overrides:
        policy = "kueue" if "policy.manifests" in overrides else "fair_tree"
        return {"policy": [policy], "assume": ["nothing"]} | overrides
    return {"replicates": [1]} | overrides if kind == "run" else overrides


def run_study(kind: str, cells: Sequence[Cell], out: Path | None, runner: Runner) -> Study:
    """Replay every cell with the same copies and warm-up, and write the result if given `out`."""
    config = cells[0].config
    memories_s = [cell.memory_s() for cell in cells]  # also checks the policies' keys
    objective = objective_of(config) if kind == "sweep" else None
    limits = limits_of(config) if objective else []
    if kind == "run" and config.replicates > 1:
        raise InputError("replicates needs the compare command; run is one replay.")
    if kind == "validate":
        cells = [_record_of(cells[0], runner), cells[0]]
    places, memory_s = _places(cells), max(memories_s)
    share = len(cells) / (len(cells) + (min(len(cells), 1 + choice.RIVALS) if objective else 0))
    layout = folder.result_layout(csv=config.csv, report=config.report)
    with ExitStack() as stack:
        stage = None
        if out and kind == "run":  # which has nothing to write until its one replay ends
            check_writable(out, layout)
        elif out:
            stage = stack.enter_context(staged(out, layout))
        batch = runner.run(list(_tasks(kind, cells, memory_s, places, stage, runner)), end=share)
        if not batch.results or (kind == "validate" and batch.failures):
            raise next(iter(batch.failures.values()))
        study = _study(kind, batch, memories_s)
        if objective:
            study = replace(study, recommendation=choice.recommend(study.tables, objective, limits))
            study = _confirmed(study, batch, objective, memory_s, runner, share)
        if out:
            stage = stage or stack.enter_context(staged(out, layout))
            study = _write(study, places, stage, csv=config.csv)
            _write_report(study, stage, page=config.report, figures=config.figures)
    return study


def reopen(path: Path) -> Study:
    is_study = folder.holds_comparison(path)
    return folder.read_study(path) if is_study else _of_run(folder.read_run(path))


def rebuild_report(path: Path, *, figures: bool) -> None:
    """Write a stored result's page anew, and its figure files if asked."""
    study = reopen(path)
    with staged(path, folder.report_layout(figures=figures)) as stage:
        _write_report(study, stage, page=True, figures=figures)


def _write_report(study: Study, stage: Path, *, page: bool, figures: bool) -> None:
    # Imported here, because matplotlib is slow to import.
    if figures:
        from sim.report.gallery import files

        folder.write_figures(files(study), stage)
    if page:
        from sim.report.page import render

        (stage / folder.REPORT_FILE).write_text(render(study), encoding="utf-8")


def _record_of(cell: Cell, runner: Runner) -> Cell:
    """Return the cell that `validate` holds a replay against: what really happened."""
    if isinstance(cell.new_policy(), Recorded):
        raise InputError("validate needs the policy that the site ran, to hold against the record.")
    recorded.check(cell.config, runner.workload(cell))
    return cell.with_policy(choose_policy(NAME))


def _places(cells: Sequence[Cell]) -> Places:
    """Name the run folders so that they are distinct on any file system."""
    places, taken = {}, set[str]()
    for cell in cells:
        name = re.sub(r"[^\w.=-]+", "_", cell.label).strip("._")[:100] or "policy"
        while name.lower() in taken:
            name += f"_{len(taken)}"
        taken.add(name.lower())
        numbers = range(cell.config.replicates)
        places[cell.label] = [f"{folder.RUNS_FOLDER}/{name}/{number}" for number in numbers]
    return places


def _tasks(
    kind: str,
    cells: Sequence[Cell],
    memory_s: int,
    places: Places,
    stage: Path | None,
    runner: Runner,
) -> Iterator[Task]:
    numbers = copies(cells[0].config.replicates)
    if kind == "validate":  # the record is of the trace as given
        numbers = [None, *numbers[1:]]
    for cell in cells:
        for number, task in enumerate(runner.tasks(cell, numbers, memory_s, alone=kind == "run")):
            place = stage / places[cell.label][number] if stage else None
            yield replace(task, folder=place, keep_run=number == 0 and kind != "sweep")


def _of_run(run: Run) -> Study:
    label, metrics = run.info["policy"], run.metrics
    if (price := run.config.get("price")) is not None:
        metrics, _ = groups.priced(metrics, groups.summarise(run), float(price))
    return Study(
        kind="run",
        results=pd.DataFrame([{"cell": label, "replicate": 0, **metrics}]),
        groups=None,
        runs={label: run},
        warnings={label: run.info["warnings"]},
        command=run.info.get("command"),
    )


def _study(kind: str, batch: Batch, memories_s: list[int]) -> Study:
    command = None
    if (arguments := next(iter(batch.cells.values())).arguments) is not None:
        command = [kind, *(text for text in arguments if (kind, text) != ("run", "replicates=1"))]
    if kind == "run":
        (run,) = batch.runs.values()
        return _of_run(replace(run, info=run.info | {"command": command}))
    varied = {
        label: ({"policy": cell.policy_label} if cell.policy_label else {})
        | {key: spelled(value) for key, value in cell.varied.items() if key != "policy"}
        for label, cell in batch.cells.items()
    }
    return Study(
        kind=kind,
        **batch.tables()._asdict(),
        runs=batch.runs,
        warnings={label: own[0].info["warnings"] for label, own in batch.results.items()},
        general_warnings=list(study_warnings.find(kind, batch, varied, memories_s)),
        varied=varied,
        failures={label: str(error) for label, error in batch.failures.items()},
        command=command,
    )


def _confirmed(
    study: Study, batch: Batch, objective: Objective, memory_s: int, runner: Runner, done: float
) -> Study:
    """Replay the recommended cell and its rivals on fresh copies, and judge it again on those."""
    if (chosen := study.recommendation) is None or chosen.cell is None:
        return study
    numbers = range(MOST_REPLICATES, MOST_REPLICATES + max(study.replicates, _LEAST_FRESH))
    cells = [cell for cell in batch.cells.values() if cell.label in (chosen.cell, *chosen.rivals)]
    tasks = [task for cell in cells for task in runner.tasks(cell, numbers, memory_s)]
    fresh = runner.run(tasks, start=done)
    failed = [f"{label} failed on a fresh copy: {why}" for label, why in fresh.failures.items()]
    study = replace(study, general_warnings=[*study.general_warnings, *failed])
    if chosen.cell in fresh.failures:
        return replace(study, recommendation=replace(chosen, confirmed=False))
    tables = fresh.tables(first_replicate=numbers[0])
    confirmed = choice.confirm(chosen, tables, objective, limits_of(cells[0].config))
    return replace(study, recommendation=confirmed, confirmation=tables.results)


def _write(study: Study, places: Places, stage: Path, *, csv: bool) -> Study:
    """Write what the tasks have not. A sweep is returned with the runs that its report shows."""
    if study.kind == "run":
        folder.write_run(study.first, stage, csv=csv)
        return study
    for label in study.failures:
        shutil.rmtree((stage / places[label][0]).parent, ignore_errors=True)
    finished = {label: own for label, own in places.items() if label not in study.failures}
    derived = {}
    if study.kind == "compare" and len(finished) > 1:
        totals = intervals.differences(study.results).assign(by="all", group="all")
        by_group = intervals.differences(study.groups)
        derived["differences"] = pd.concat([totals[list(by_group)], by_group], ignore_index=True)
    if study.kind == "validate":
        derived["validation"] = Agreement(*study.runs.values()).table()
    if study.kind == "sweep":
        derived["pareto"] = choice.pareto_table(study)
    folder.write_study(study, finished, derived, stage, csv=csv)
    return folder.read_study(stage) if study.kind == "sweep" else study
