"""One replay of a study, as any process can carry it out."""

import pickle
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

from sim.analysis import groups, metrics, run_warnings
from sim.config.cell import Cell, Progress
from sim.experiments import fingerprint
from sim.experiments.replaying import replay_cell
from sim.model.errors import InputError, PolicyError
from sim.model.workload import Workload
from sim.scenario.build import build
from sim.store import cache
from sim.store.run import Run


@dataclass(frozen=True)
class Task:
    cell: Cell
    shaken: int | None
    memory_s: int
    workload: Path
    """Pickled once, for all the tasks that use it."""
    inputs: str
    """Their fingerprint when the study began."""
    home: Path
    """The folder of this replay's entries: one for each warm-up that it was measured after."""

    @property
    def entry(self) -> Path:
        return self.home / f"{self.memory_s}.zip"

    def __call__(self, progress: Progress) -> Exception | None:
        """Leaves its result in `entry`. Returns what went wrong, in a form that can be pickled."""
        try:
            workload = pickle.loads(self.workload.read_bytes())
            run = self._measured_anew(workload) or replay_cell(
                self.cell, workload, memory_s=self.memory_s, shaken=self.shaken, progress=progress
            )
            if fingerprint.inputs_of(self.cell) != self.inputs:
                raise InputError("The code or an input file is not as it was when the study began.")
            cache.save(run, groups.summarise(run), self.entry)
        except PolicyError as error:
            return PolicyError(str(error))
        except (InputError, OSError) as error:
            return InputError(str(error))
        except SystemExit:
            return PolicyError(f"Policy {self.cell.label} called exit().")
        except Exception as error:  # a fault of ours, which must not cost the other cells either
            return RuntimeError(f"{error!r}\n{traceback.format_exc()}")
        return None

    def _measured_anew(self, workload: Workload) -> Run | None:
        """A longer window in the grid lengthens every cell's warm-up, but changes no schedule."""
        earlier = next(filter(cache.is_whole, sorted(self.home.glob("*.zip"))), None)
        config = self.cell.config
        if earlier is None or config.assume.gaming.has_players:  # whose honest twin is not kept
            return None
        was, now = (
            build(workload, config, memory_s, self.shaken)
            for memory_s in (int(earlier.stem), self.memory_s)
        )
        run = cache.load(earlier, self.cell.label, self.cell.plain_config())
        same_jobs = was.jobs.drop(columns="measured").equals(now.jobs.drop(columns="measured"))
        if not same_jobs or was.notes.assumptions != now.notes.assumptions:
            return None
        # The rule for which jobs count is tried on the earlier warm-up before it is trusted.
        before, after = (
            run.jobs.job_id.isin(one.jobs.job_id[one.jobs.measured]) for one in (was, now)
        )
        counted = (run.jobs.state != "rejected") & (run.jobs.submit <= run.info["end_s"])
        if not (run.jobs.measured == (before & counted)).all():
            return None
        stale = {*run_warnings.find(run), *was.notes.warnings}
        rest = [text for text in run.info["warnings"] if text not in stale]
        jobs = run.jobs.assign(measured=(after & counted).astype(bool))
        run = replace(run, jobs=jobs, info=run.info | {"warmup_s": now.warmup_s})
        run = replace(run, metrics=metrics.compute(run))
        warnings = [*run_warnings.find(run), *now.notes.warnings, *rest]
        return replace(run, info=run.info | {"warnings": warnings})
