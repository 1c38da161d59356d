"""`run`, `compare`, `sweep` and `validate`, from cells to a folder of results."""

import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pandas as pd

from sim.analysis import choice, groups, intervals
from sim.analysis.agreement import Agreement
from sim.config.cell import Cell, Progress
from sim.config.grid import spelled
from sim.config.policy_choice import choose_policy
from sim.config.schema import MOST_REPLICATES
from sim.experiments import recorded, study_warnings
from sim.experiments.aims import Aim, aim_of
from sim.experiments.replaying import replay_cell
from sim.experiments.runner import Batch, Execution, Request, Runner, copies, runner_for, silent
from sim.io.files import write_whole
from sim.model.errors import InputError
from sim.model.workload import Workload
from sim.policies.recorded import NAME, Recorded
from sim.scenario.workloads import load_workload
from sim.store import cache, folder
from sim.store.run import Run
from sim.store.staging import staged
from sim.store.study import Study, Tables

CACHE_FOLDER = ".cache"
_LEAST_FRESH = 3
"""Replicates that confirm a recommendation. With fewer, an interval is too wide to say anything."""


def cache_of(cell: Cell, home: Path | None) -> Path | None:
    """By default it is in `home`."""
    given = cell.config.cache
    return given if isinstance(given, Path) else home / CACHE_FOLDER if given and home else None


def run(
    cell: Cell, out: Path | None, workload: Workload | None = None, progress: Progress = silent
) -> Study:
    config = cell.config
    cell.new_policy()  # a bad key should not wait for a long trace to be read
    if config.replicates > 1:
        raise InputError("replicates needs the compare command; run is one replay.")
    with staged(out, csv=config.csv) if out else nullcontext() as stage:
        workload = workload or load_workload(config.trace, config.seed)
        replayed = replay_cell(cell, workload, progress=progress)
        replayed = replace(replayed, info=replayed.info | {"command": _command("run", cell)})
        study = _of_run(replayed)
        if stage:
            folder.write_run(replayed, stage, csv=config.csv)
            write_report(study, stage, page=config.report, figures=config.figures)
    return study


def run_study(
    kind: str, cells: Sequence[Cell], out: Path | None, workload: Workload | None, means: Execution
) -> Study:
    """A comparison or a sweep. Every cell gets the same copies, assumptions and warm-up."""
    config = cells[0].config
    memories_s = {cell.label: cell.memory_s() for cell in cells}
    aim = aim_of(cells[0]) if kind == "sweep" else None
    memory_s = max(memories_s.values())
    numbers = copies(config.replicates)
    if kind == "validate":  # the record is of the trace as given
        numbers = [None, *numbers[1:]]
    requests = [Request(cell, numbers, memory_s) for cell in cells]
    share = len(cells) / (len(cells) + (min(len(cells), 1 + choice.RIVALS) if aim else 0))
    with (
        staged(out, csv=config.csv) if out else nullcontext() as stage,
        runner_for(means, workload) as bench,
    ):
        batch = bench.replay(requests, (0, share))
        if not batch.tasks or (kind == "validate" and batch.failures):
            raise next(iter(batch.failures.values()))
        study = replace(_of_batch(kind, batch, memories_s), command=_command(kind, cells[0]))
        if aim:
            study = _with_recommended_run(_recommend(study, aim, bench, requests, share), batch)
        if stage:
            _write(study, batch, stage, csv=config.csv)
            write_report(study, stage, page=config.report, figures=config.figures)
    return study


def validate(cell: Cell, out: Path | None, means: Execution) -> Study:
    """The record and a replay of it, as a comparison whose first replicate is not shaken."""
    if isinstance(cell.new_policy(), Recorded):
        raise InputError("validate needs the policy that the site ran, to hold against the record.")
    config = cell.config
    recorded.check(config, load_workload(config.trace, config.seed))  # before any replay
    record = cell.with_policy(choose_policy(NAME))
    return run_study("validate", [record, cell], out, None, means)


def reopen(path: Path) -> Study:
    if (path / folder.COMPARISON_FILE).exists():
        return folder.read_study(path)
    return _of_run(folder.read_run(path))


def write_report(study: Study, path: Path, *, page: bool = True, figures: bool = False) -> None:
    # Imported here, because matplotlib is slow to import.
    if figures:
        from sim.report.gallery import files

        folder.write_figures(files(study), path)
    if page:
        from sim.report.page import render

        write_whole(path / folder.REPORT_FILE, render(study))


def _command(verb: str, cell: Cell) -> list[str] | None:
    if cell.arguments is None:
        return None
    return [verb, *(text for text in cell.arguments if (verb, text) != ("run", "replicates=1"))]


def _with_recommended_run(study: Study, batch: Batch) -> Study:
    label = study.recommendation.cell if study.recommendation else None
    if label is None or label in study.runs:
        return study
    task = batch.tasks[label][0]
    run = cache.load(task.entry, label, task.cell.plain_config())
    return replace(study, runs=study.runs | {label: run})


def _of_run(replayed: Run) -> Study:
    label, metrics = replayed.info["policy"], replayed.metrics
    if (price := replayed.config.get("price")) is not None:
        metrics, _ = groups.priced(metrics, groups.summarise(replayed), float(price))
    return Study(
        kind="run",
        results=pd.DataFrame([{"cell": label, "replicate": 0, **metrics}]),
        groups=None,
        runs={label: replayed},
        warnings={label: replayed.info["warnings"]},
        command=replayed.info.get("command"),
    )


def _of_batch(kind: str, batch: Batch, memories_s: dict[str, int]) -> Study:
    firsts = [tasks[0] for tasks in batch.tasks.values()]
    runs = {
        task.cell.label: cache.load(task.entry, task.cell.label, task.cell.plain_config())
        for task in (firsts[:1] if kind == "sweep" else firsts)
    }
    varied = {
        task.cell.label: ({"policy": task.cell.policy_label} if task.cell.policy_label else {})
        | {key: spelled(value) for key, value in task.cell.varied.items() if key != "policy"}
        for task in firsts
    }
    cautions = [] if kind == "validate" else list(study_warnings.same_schedules(batch, varied))
    if kind == "sweep":
        cautions += study_warnings.long_windows(memories_s, runs[firsts[0].cell.label])
    else:
        cautions += study_warnings.unlike_spans(runs)
    if kind == "compare":
        cautions += study_warnings.beside_the_record(runs)
    return Study(
        kind=kind,
        **batch.tables()._asdict(),
        runs=runs,
        warnings={label: digests[0].warnings for label, digests in batch.digests.items()},
        general_warnings=cautions,
        varied=varied,
        failures={label: str(error) for label, error in batch.failures.items()},
    )


def _recommend(
    study: Study, aim: Aim, bench: Runner, requests: Sequence[Request], done: float
) -> Study:
    chosen = choice.recommend(Tables(study.results, study.groups), *aim)
    if chosen.cell is None:
        return replace(study, recommendation=chosen)
    fresh = range(MOST_REPLICATES, MOST_REPLICATES + max(study.replicates, _LEAST_FRESH))
    finalists = [one for one in requests if one.cell.label in (chosen.cell, *chosen.rivals)]
    batch = bench.replay([one._replace(copies=fresh) for one in finalists], (done, 1))
    failed = [f"{label} failed on a fresh copy: {why}" for label, why in batch.failures.items()]
    study = replace(study, general_warnings=[*study.general_warnings, *failed])
    if chosen.cell in batch.failures:
        return replace(study, recommendation=replace(chosen, confirmed=False))
    tables = batch.tables()
    confirmed = choice.confirm(chosen, tables, *aim)
    return replace(study, recommendation=confirmed, confirmation=tables.results)


def _write(study: Study, batch: Batch, stage: Path, *, csv: bool) -> None:
    places = _places(batch.tasks, study.replicates)
    for label, tasks in batch.tasks.items():
        config = tasks[0].cell.plain_config()
        for task, place in zip(tasks, places[label], strict=True):
            if csv:
                folder.write_run(cache.load(task.entry, label, config), stage / place, csv=True)
            else:
                cache.unpack(task.entry, stage / place, label, config)
    derived = {}
    if study.kind == "compare" and len(places) > 1:
        totals = intervals.differences(study.results).assign(by="all", group="all")
        by_group = intervals.differences(study.groups)
        derived["differences"] = pd.concat([totals[list(by_group)], by_group], ignore_index=True)
    if study.kind == "validate":
        found = Agreement(*study.runs.values())
        derived["validation"] = found.checks.reset_index().assign(verdict=found.verdict)
    if study.kind == "sweep":
        derived["pareto"] = choice.pareto_table(study)
    folder.write_study(study, places, derived, stage, csv=csv)


def _places(labels: Iterable[str], replicates: int) -> dict[str, list[str]]:
    """Each cell's run folders, with names that are distinct on any file system."""
    places: dict[str, list[str]] = {}
    taken: set[str] = set()
    for label in labels:
        name = re.sub(r"[^\w.=-]+", "_", label).strip("._")[:100] or "policy"
        while name.lower() in taken:
            name += f"_{len(taken)}"
        taken.add(name.lower())
        places[label] = [f"{folder.RUNS_FOLDER}/{name}/{n}" for n in range(replicates)]
    return places
