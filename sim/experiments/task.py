"""One replay of a study, from the cache or afresh, in whichever process it is given to."""

import hashlib
import os
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sim.analysis import blocks, groups, metrics, run_warnings, user_metrics
from sim.analysis.run_data import RunData
from sim.config.cell import Cell, Progress
from sim.config.trace import FileKeys
from sim.experiments import fingerprint
from sim.experiments.replaying import Measured, against_record, replay_cell
from sim.io import loaded
from sim.io.loaded import Loaded
from sim.model.errors import InputError, PolicyError
from sim.model.workload import Workload
from sim.scenario.build import build
from sim.store import cache
from sim.store.cache import RunSummary
from sim.store.folder import write_about_run, write_run
from sim.store.run import Run


class Result(NamedTuple):
    summary: RunSummary
    run: Run | None
    reused: bool


@dataclass(frozen=True, eq=False)
class Task:
    cell: Cell
    workload: Workload
    shaken: int | None
    """The number of the shaken copy; None is the trace as given."""
    memory_s: int
    """The longest window of the study's policies, which sets the warm-up."""
    inputs: str | None
    """A digest of the files when the study began. None if no other replay is compared with it."""
    entry: Path | None
    """Its file in the cache. Those beside it are the same replay after other warm-ups."""
    folder: Path | None = None
    """Where to write its run folder."""
    keep_run: bool = False

    def seems_cached(self) -> bool:
        """A quick guess, by which the runner knows whether to start workers."""
        if not self.entry or not self.entry.exists():
            return False
        return not self.cell.has_plug_in or cache.read_summary(self.entry) is not None

    def __call__(self, progress: Progress) -> Result | Exception:
        """Return a failure instead of raising it, as an exception that can be pickled."""
        try:
            return self._result(progress)
        except (InputError, PolicyError, OSError) as error:
            kind = PolicyError if isinstance(error, PolicyError) else InputError
            return error if type(error) is kind else kind(str(error))
        except SystemExit:
            return PolicyError(f"Policy {self.cell.label} called exit().")
        except Exception as error:  # a bug of ours must not cost the other cells either
            return RuntimeError(f"{error!r}\n{traceback.format_exc()}")

    def again(self) -> Run:
        """Carry the task out once more, in this process, for its run."""
        run = replace(self, folder=None, keep_run=True)._result(lambda share: None).run
        assert run is not None
        return run

    def _result(self, progress: Progress) -> Result:
        cell, entry, functions = self.cell, self.entry, self.cell.metric_functions()
        cached = cache.read_summary(entry) if entry else None
        run, summary = (None, cached) if cached else self._replay(progress)
        if self.inputs and fingerprint.inputs_of(cell, with_metrics=True) != self.inputs:
            raise InputError("An input file is not as it was when the study began.")
        if entry and run:
            cache.save(run, summary, entry)
        elif entry and (self.keep_run or functions or cell.config.csv):
            run = cache.load(entry)
        if run:  # The cache never holds a user's metric, so an edit cannot leave a stale value.
            run = replace(run, info=run.info | {"policy": cell.label}, config=cell.plain_config())
            run = user_metrics.add_to(run, functions)
            summary = summary._replace(metrics=run.metrics)
        if self.folder:
            self._write(self.folder, run, summary)
        return Result(summary, run if self.keep_run else None, bool(cached))

    def _replay(self, progress: Progress) -> tuple[Run, RunSummary]:
        cell = self.cell
        if remeasured := self._remeasured():
            (run, data), used = remeasured
        else:
            run, data = replay_cell(
                cell, self.workload, memory_s=self.memory_s, shaken=self.shaken, progress=progress
            )
            used = loaded.so_far() if cell.has_plug_in else Loaded({}, {})
        if not self.inputs:
            return run, RunSummary(run.metrics, run.info)
        # The copies of a generated workload are other periods themselves, if any are wanted.
        needs_blocks = self.shaken is None or isinstance(cell.config.trace, FileKeys)
        return run, RunSummary(
            run.metrics,
            run.info,
            groups.summarise(data),
            _schedule(run),
            span_s=int(data.measured_s),
            loaded=used,
            blocks=blocks.left_out(data) if needs_blocks else None,
            is_saturated=run_warnings.is_saturated(run),
        )

    def _write(self, folder: Path, run: Run | None, summary: RunSummary) -> None:
        cell = self.cell
        if run and (cell.config.csv or not self.entry):
            write_run(run, folder, csv=cell.config.csv)
        elif self.entry:
            cache.unpack(self.entry, folder)
            info = summary.info | {"policy": cell.label}
            write_about_run(summary.metrics, info, cell.plain_config(), folder)
            for file in folder.iterdir():  # they keep the time at which the replay finished
                os.utime(file, ns=(self.entry.stat().st_mtime_ns,) * 2)

    def _remeasured(self) -> tuple[Measured, Loaded] | None:
        """Reuse the same replay from another warm-up, which changes only the jobs that count."""
        config = self.cell.config
        if not self.entry or config.assume.gaming.has_players:  # their honest twin is not cached
            return None
        if self.workload.source.has_sweeps:  # which count by when the replay submitted them
            return None
        for earlier in sorted(self.entry.parent.glob("*.zip")):
            if summary := cache.read_summary(earlier):
                break
        else:
            return None
        run = cache.load(earlier)
        was, now = (
            build(self.workload, config, memory_s, self.shaken)
            for memory_s in (int(earlier.stem), self.memory_s)
        )
        same_jobs = was.jobs.drop(columns="measured").equals(now.jobs.drop(columns="measured"))
        if not same_jobs or was.notes.assumptions != now.notes.assumptions:
            return None
        counted = (run.jobs.state != "rejected") & (run.jobs.submit <= run.info["end_s"])
        before, after = (
            run.jobs.job_id.isin(jobs.job_id[jobs.measured]) & counted
            for jobs in (was.jobs, now.jobs)
        )
        if not (run.jobs.measured == before).all():  # this rule must give what the engine gave
            return None
        stale = {*run_warnings.find(run), *was.notes.warnings}
        rest = [text for text in run.info["warnings"] if text not in stale]
        jobs = run.jobs.assign(measured=after.astype(bool))
        run = replace(run, jobs=jobs, info=run.info | {"warmup_s": now.warmup_s})
        run.info["against_record"] = against_record(run, now, self.cell)
        data = RunData(run)
        run = replace(run, metrics=metrics.compute(data))
        warnings = [*run_warnings.find(run), *now.notes.warnings, *rest]
        return Measured(replace(run, info=run.info | {"warnings": warnings}), data), summary.loaded


def _schedule(run: Run) -> str:
    attempts = run.attempts[["job_id", "start", "end", "nodes"]].sort_values(["job_id", "start"])
    rows = pd.util.hash_pandas_object(attempts.assign(nodes=attempts.nodes.map(hash)), index=False)
    return hashlib.sha256(rows.to_numpy().tobytes()).hexdigest()
