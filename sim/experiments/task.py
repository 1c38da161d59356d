"""One replay of a study, from the cache or afresh, in whichever process it is given to."""

import hashlib
import os
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sim.analysis import groups, metrics, run_warnings, timeline, user_metrics
from sim.config.cell import Cell, Progress
from sim.experiments import fingerprint
from sim.experiments.replaying import replay_cell
from sim.model.errors import InputError, PolicyError
from sim.model.workload import Workload
from sim.scenario.build import build
from sim.store import cache
from sim.store.folder import write_run
from sim.store.run import Run


class Result(NamedTuple):
    """What a study keeps of a replay. A large sweep's tables would not fit in memory."""

    metrics: dict[str, float]
    info: dict[str, Any]
    run: Run | None
    reused: bool
    groups: pd.DataFrame = None
    """Like the fields below, this is left out if no other replay is compared with this one."""
    schedule: str = ""
    """Equal for replays that ran every job at the same times, on the same nodes."""
    span_s: int = 0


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

    def _result(self, progress: Progress) -> Result:
        cell, functions = self.cell, self.cell.metric_functions()
        cached = cache.load(self.entry) if self.entry else None
        run = cached or self._remeasured()
        run = run or replay_cell(
            cell, self.workload, memory_s=self.memory_s, shaken=self.shaken, progress=progress
        )
        if self.inputs and fingerprint.inputs_of(cell, with_metrics=True) != self.inputs:
            raise InputError("The code or an input file is not as it was when the study began.")
        if self.entry and not cached:
            cache.save(run, self.entry)
        # The cache never holds a user's metric, so an edited function cannot leave a stale value.
        run = replace(run, info=run.info | {"policy": cell.label}, config=cell.plain_config())
        run = user_metrics.add_to(run, functions)
        if self.folder:
            write_run(run, self.folder, csv=cell.config.csv)
        if self.folder and self.entry:  # a reused replay's files keep the time when it finished
            for file in self.folder.iterdir():
                os.utime(file, ns=(self.entry.stat().st_mtime_ns,) * 2)
        result = Result(run.metrics, run.info, run if self.keep_run else None, bool(cached))
        if not self.inputs:
            return result
        (start, end), by_group = timeline.measured_span(run), groups.summarise(run)
        return result._replace(groups=by_group, schedule=_schedule(run), span_s=end - start)

    def _remeasured(self) -> Run | None:
        """Reuse the same replay from another warm-up, which changes only the jobs that count."""
        config = self.cell.config
        if not self.entry or config.assume.gaming.has_players:  # their honest twin is not cached
            return None
        earlier = min(set(self.entry.parent.glob("*.zip")) - {self.entry}, default=None)
        if not earlier or not (run := cache.load(earlier)):
            return None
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
        run = replace(run, metrics=metrics.compute(run))
        warnings = [*run_warnings.find(run), *now.notes.warnings, *rest]
        return replace(run, info=run.info | {"warnings": warnings})


def _schedule(run: Run) -> str:
    attempts = run.attempts[["job_id", "start", "end", "nodes"]].sort_values(["job_id", "start"])
    rows = pd.util.hash_pandas_object(attempts.assign(nodes=attempts.nodes.map(hash)), index=False)
    return hashlib.sha256(rows.to_numpy().tobytes()).hexdigest()
