"""The jobs that a replay did not run as the trace has them, and whether there are new ones."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import NamedTuple, Self

import pandas as pd

from sim.analysis.objectives import Verdict
from sim.config.cell import Progress
from sim.experiments.task import Result, Task
from sim.model.errors import some_of
from sim.store.cache import RunSummary
from sim.store.run import Run

KINDS = {
    "rejected": "rejected",
    "abandoned": "abandoned",
    "unfinished": "left unfinished",
    "waiting": "not started when the replay stops",
    "capped": "over a cap on time",
    "skipped": "skipped",
}
"""Each kind's name in a baseline, and its words in a sentence."""
MOST_IDS = 200
"""A baseline lists so many jobs of a kind. Of more, it keeps a digest."""
_INFO_KEY = "not_run"
_IDS_SHOWN = 5


class Found(NamedTuple):
    """One replay's jobs of one kind."""

    jobs: int
    reasons: dict[str, str]
    """By job id; blank if the kind says it all. A skipped job has no id."""


@dataclass(frozen=True, eq=False)
class ListingTask(Task):
    """Adds the jobs that did not run to a replay's summary, so that its tables can be let go."""

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls(**vars(replace(task, keep_run=True)))

    def __call__(self, progress: Progress) -> Result | Exception:
        result = super().__call__(progress)
        if isinstance(result, Exception) or result.run is None:
            return result
        info = result.summary.info | {_INFO_KEY: self._not_run(result.run)}
        return result._replace(summary=result.summary._replace(info=info), run=None)

    def _not_run(self, run: Run) -> dict[str, Found]:
        jobs, config = run.jobs, self.cell.config
        ids = jobs.part_of.fillna(jobs.job_id)
        unfinished, stops = jobs.state == "unfinished", config.until_s is not None
        waiting = unfinished & jobs.start.isna() & (jobs.submit <= run.info["end_s"])
        marked = {
            "rejected": jobs.state == "rejected",
            "abandoned": jobs.state == "abandoned",
            "unfinished": unfinished & (not stops),
            "waiting": waiting & stops,
            "capped": self._capped(run, ids),
        }
        found = {"skipped": Found(sum(run.info["trace"]["skipped"].values()), {})}
        for kind, own in marked.items():
            why = jobs.rejected_as[own].fillna("") if kind == "rejected" else [""] * own.sum()
            reasons = dict(zip(ids[own], why, strict=True))
            found[kind] = Found(len(reasons), reasons)
        return found

    def _capped(self, run: Run, ids: pd.Series) -> pd.Series:
        """Mark the jobs that a cap has split, killed, or given a lower time limit."""
        jobs, asked = run.jobs, self.workload.jobs.set_index("job_id")
        durations = jobs.duration
        limits = jobs.job_id.map(run.requests.set_index("job_id").time_limit)
        is_lowered = (limits < ids.map(asked.time_limit)).fillna(False)
        if self.cell.config.assume.gaming.has_players:  # who split their jobs by choice
            durations = durations.groupby(ids).transform("sum")
            is_lowered &= ~ids.duplicated(keep=False)
        is_cut = (durations < ids.map(asked.duration)).fillna(False)
        return (is_cut | is_lowered) & (jobs.state != "rejected")


class NotRun(NamedTuple):
    """A scenario's jobs of one kind, as a baseline records them."""

    jobs: float = 0
    """How many different ones there are in all replicates; with a tolerance, the mean of one."""
    ids: tuple[str, ...] | None = ()
    """None if they are too many, or not known, or a matter of timing."""
    sha256: str | None = None
    """Of the ids, if they are too many."""
    tolerance: float | None = None
    """Only where the mean number is judged, as timing decides which jobs these are."""


class Outcomes:
    """The jobs that did not run in the replicates of one scenario."""

    def __init__(self, name: str, results: Sequence[RunSummary]) -> None:
        self._name, self._results = name, results
        self._found: dict[str, list[Found]] = {
            kind: [result.info[_INFO_KEY][kind] for result in results] for kind in KINDS
        }

    def record(self) -> dict[str, NotRun]:
        """Return the kinds that have any jobs."""
        records = {kind: self._record(kind) for kind in KINDS}
        return {kind: record for kind, record in records.items() if record.jobs}

    def _record(self, kind: str) -> NotRun:
        if not self._is_timing(kind):
            return self._exactly(kind)
        counts = [found.jobs for found in self._found[kind]]
        noise = 3 * stdev(counts) * math.sqrt(5 / len(counts)) if len(counts) > 1 else 0
        tolerance = max(noise, 0.05 * fmean(counts), 1)
        return NotRun(round(fmean(counts), 3), None, tolerance=round(tolerance, 3))

    def _is_timing(self, kind: str) -> bool:
        """Whether another order of ties would change these jobs."""
        if kind == "skipped" and self._results[0].info["trace"]["has_sweeps"]:
            return True
        first, *others = self._found[kind]
        varies = any(found != first for found in others)
        return kind == "waiting" or (varies and kind not in ("rejected", "capped"))

    def _exactly(self, kind: str) -> NotRun:
        if kind == "skipped":
            return NotRun(max(found.jobs for found in self._found[kind]), None)
        ids = tuple(self._reasons(kind))
        if len(ids) <= MOST_IDS:
            return NotRun(len(ids), ids)
        return NotRun(len(ids), None, hashlib.sha256(json.dumps(ids).encode()).hexdigest()[:16])

    def _reasons(self, kind: str) -> dict[str, str]:
        """Return the jobs of all replicates, with numbered ids in numerical order."""
        reasons = {job: why for found in self._found[kind] for job, why in found.reasons.items()}
        return {job: reasons[job] for job in sorted(reasons, key=lambda job: (len(job), job))}

    def judge(self, recorded: Mapping[str, NotRun]) -> Iterator[Verdict]:
        """Yield a failure for each of the recorded kinds that has new jobs."""
        for kind, old in recorded.items():
            if kind == "waiting" and old.tolerance is None:
                old = old._replace(tolerance=1)
            if detail := self._worse(kind, old):
                yield Verdict(self._name, f"{kind} jobs", "jobs", detail=detail)

    def _worse(self, kind: str, old: NotRun) -> str:
        new, reasons = self._exactly(kind), self._reasons(kind)
        if old.tolerance is not None:
            mean = fmean(found.jobs for found in self._found[kind])
            if round(mean, 3) <= old.jobs + old.tolerance:
                return ""
            what = f"The mean number that are {KINDS[kind]} rose from {old.jobs:,g} to {mean:,g}"
            what += f", beyond the tolerance of {old.tolerance:,g}" * bool(old.tolerance)
        elif old.ids is not None and kind != "skipped":
            if not (reasons := {job: why for job, why in reasons.items() if job not in old.ids}):
                return ""
            count = f"{len(reasons):,} {'job is' if len(reasons) == 1 else 'jobs are'}"
            what = f"{count} newly {KINDS[kind]}: {some_of(reasons, _IDS_SHOWN)}"
        elif new.jobs > old.jobs:
            what = f"The number that are {KINDS[kind]} rose from {old.jobs:,g} to {new.jobs:,g}"
        elif old.sha256 and new.jobs == old.jobs and new.sha256 != old.sha256:
            what = f"As many are {KINDS[kind]} as before, {new.jobs:,g}, but not the same ones"
        else:
            return ""
        counts = Counter(filter(None, reasons.values()))
        if kind == "skipped":
            counts = Counter(self._results[0].info["trace"]["skipped"])
        why = some_of((f"{reason} ({count:,})" for reason, count in counts.most_common()), 4)
        return f"{what}. Why: {why}." if why else f"{what}."

    def unchecked(self, recorded: Mapping[str, NotRun]) -> Iterator[str]:
        """Warn of the kinds in which a new job could go unnoticed."""
        for kind, words in KINDS.items():
            count, old = self._exactly(kind).jobs, recorded.get(kind)
            if count and old is None:
                yield (
                    f"The baseline does not say how many jobs were {words}, so the {count:,g} that "
                    "are now are not checked. update=true records them."
                )
            elif old and old.sha256 and 0 < count < old.jobs:
                yield (
                    f"Fewer jobs are {words}: {count:,g}, from {old.jobs:,g}. The baseline does "
                    "not list so many, so some may be new. update=true records them."
                )
