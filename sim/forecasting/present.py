"""The jobs as they stood at one moment, with nothing that happened after it."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sim.config.cell import Cell
from sim.experiments.replaying import replay_cell
from sim.model.errors import some_of
from sim.model.units import counted
from sim.model.workload import Workload, optional, recorded_attempts
from sim.scenario.dependencies import conditions_in
from sim.scenario.notes import Notes
from sim.scenario.requests import pauses

OVER, RUNNING, PENDING, HELD, GONE = "over", "running", "pending", "held", "gone"
"""A held job waits for something that no forecast knows. One that is gone never started."""
A_HOLD = "a hold, until somebody releases it"
_TASKS = re.compile(r"(\d+)_\[([^]%]*)(?:%\d+)?\]?")
_RANGE = re.compile(r"(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d{0,6}))?)?")


@dataclass(frozen=True)
class Present:
    now: int
    workload: Workload
    """The jobs submitted so far. Each has a `state`, and its `duration` is its run time so far.

    A running job's `start` is that of its present attempt, and `seen` is when a record last had it
    running. A held one's `hold` says what holds it.
    """
    ended: pd.DataFrame
    """The `job_id`, `start` and `end` of each attempt that is over."""
    nodes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Where running jobs are, by id, if a replay put them there."""

    @property
    def jobs(self) -> pd.DataFrame:
        return self.workload.jobs

    def with_jobs(self, jobs: pd.DataFrame) -> "Present":
        return replace(self, workload=replace(self.workload, jobs=jobs))

    def holding(self, which: pd.Series, why: pd.Series | str) -> "Present":
        """The same, with those of these jobs that are pending held."""
        jobs = self.jobs
        which = which.fillna(False).astype(bool) & (jobs.state == PENDING)
        held = jobs.assign(state=jobs.state.mask(which, HELD), hold=jobs.hold.mask(which, why))
        return self.with_jobs(held)

    def with_dependents(self, which: pd.Series) -> "Present":
        """These jobs still await others. Hold any whose wait a replay could not end."""
        jobs = self.jobs
        arrays = optional(jobs, "array").dropna().str.replace(r"%\d+$", "", regex=True)
        stated = optional(jobs, "after")[which & (jobs.state == PENDING)].fillna("")
        known = {*jobs.job_id, *arrays} if len(stated) else set()
        why = pd.Series(None, jobs.index, "string")
        for row, text in stated.items():
            if not text:
                why[row] = "dependency: in a form that is not modelled"
            elif absent := [
                own.name for own in conditions_in(text, known) if own.name not in known
            ]:
                why[row] = f"dependency: on {some_of(absent, 3)}, which is not replayed"
        return self.holding(why.notna(), why)


def last_event(workload: Workload) -> int:
    """The latest time that the record has."""
    jobs = workload.jobs
    return int(
        max([jobs.submit.max(), *recorded_attempts(jobs.dropna(subset="start")).end.nlargest(1)])
    )


def without_pauses(workload: Workload, unfinished: pd.DataFrame) -> Workload:
    """A running job's suspensions use none of its time limit, so it counts as started later."""
    jobs = workload.jobs
    is_running = jobs.job_id.isin(unfinished.index[unfinished.state == RUNNING])
    is_paused = is_running & jobs.runs.str.fullmatch(r"\d+\+\d+").fillna(False).astype(bool)
    start = jobs.start + pauses(jobs).where(is_paused, 0)
    return replace(workload, jobs=jobs.assign(start=start, runs=jobs.runs.mask(is_paused)))


def as_recorded(workload: Workload, unfinished: pd.DataFrame, now: int, notes: Notes) -> Present:
    """Cut a record at `now`. `unfinished` is as in a Workload."""
    jobs = workload.jobs[workload.jobs.submit <= now]
    attempts = recorded_attempts(jobs.dropna(subset="start"))
    fates = unfinished.reindex(jobs.job_id).set_axis(jobs.index)
    if workload.source.format == "sacct":
        jobs = jobs.assign(job_id=_latest_keeps_its_id(jobs.job_id))
        attempts["job_id"] = jobs.job_id[attempts.index].array
    jobs = jobs.assign(seen=attempts.end.groupby(level=0).max().clip(upper=now))
    runs_on = ~attempts.index.duplicated(keep="last") & (fates.state == RUNNING)[attempts.index]
    attempts["end"] = attempts.end.mask(runs_on.to_numpy(), now + 1).clip(lower=attempts.end)
    is_over = (attempts.end.groupby(level=0).max() <= now).reindex(jobs.index, fill_value=False)
    state = pd.Series(PENDING, jobs.index).mask(is_over & (fates.state != PENDING), OVER)
    state = state.mask(jobs.submit + fates.left_after_s <= now, GONE)
    unknown = jobs.start.isna() & (fates.state != PENDING) & fates.left_after_s.isna()
    begun = attempts[attempts.start <= now]
    longest_s = (begun.start - begun.submit).max() if len(begun) else now
    state = state.mask(unknown & (now - jobs.submit > longest_s), GONE)
    if unknown.any():
        notes.warnings.append(
            f"The trace does not say when {counted(int(unknown.sum()), 'job')} started or left. "
            "Those that would have waited longer than any other "
            f"({(unknown & (state == GONE)).sum():,}) are left out, and the rest count as pending."
        )
    return _with_tasks(_cut(replace(workload, jobs=jobs), begun, state, now), notes)


def _latest_keeps_its_id(ids: pd.Series) -> pd.Series:
    """Slurm reuses ids, and a requeued job has a row for each attempt. An id means the latest."""
    plain = ids.str.replace(r"#\d+$", "", regex=True)
    later = plain.groupby(plain).cumcount(ascending=False)
    return plain.mask(later > 0, plain + "#" + later.astype(ids.dtype))


def as_replayed(cell: Cell, workload: Workload, now: int, notes: Notes) -> Present:
    """For a trace without starts: the state that the cell's policy would have led to."""
    jobs = workload.jobs[workload.jobs.submit <= now]
    jobs = jobs.assign(duration=jobs.duration.clip(upper=now + 1 - jobs.submit))
    workload = replace(workload, jobs=jobs)
    stopping = replace(cell, config=cell.config.replace(until_s=now + 1, warmup_s=0))
    run = replay_cell(stopping, workload).run
    notes.assume("at", "The trace has no recorded starts, so the state is that of a replay.")
    rows = pd.Series(jobs.index, jobs.job_id)
    attempts = run.attempts[run.attempts.job_id.isin(rows.index) & (run.attempts.start <= now)]
    attempts = attempts.set_axis(rows[attempts.job_id].to_numpy()).sort_index(kind="stable")
    fates = run.jobs.set_index("job_id").reindex(jobs.job_id).set_axis(jobs.index)
    state = pd.Series(GONE, jobs.index).mask(fates.state.isin(["unfinished"]), PENDING)
    state = state.mask(fates.state.isin(["finished"]), OVER)
    nodes = {row.job_id: tuple(row.nodes) for row in attempts[attempts.end > now].itertuples()}
    return replace(_cut(workload, attempts, state, now), nodes=nodes)


def _cut(workload: Workload, begun: pd.DataFrame, state: pd.Series, now: int) -> Present:
    """`begun` has the attempts that had started by now, indexed by their jobs' rows."""
    jobs, current = workload.jobs, begun[begun.end > now]
    state = state.mask(jobs.index.isin(current.index), RUNNING)
    ran_s = (begun.end.clip(upper=now) - begun.start).groupby(level=0).sum()
    first = begun.start.groupby(level=0).min().reindex(jobs.index).where(state == OVER)
    jobs = jobs.assign(
        state=state,
        hold=pd.Series(None, jobs.index, "string"),
        duration=ran_s.reindex(jobs.index, fill_value=0).astype("int64"),
        start=current.start.reindex(jobs.index).fillna(first).astype("Int64"),
        runs=jobs.runs.where(state == OVER),
    )
    if "node_list" in jobs:
        jobs["node_list"] = jobs.node_list.where(state.isin([OVER, RUNNING]))
    ended = begun.loc[begun.end <= now, ["job_id", "start", "end"]].reset_index(drop=True)
    return Present(now, replace(workload, jobs=jobs), ended.astype({"start": int, "end": int}))


def without_later_releases(present: Present) -> Present:
    """Forget later times of eligibility. A job whose wait nothing explains is then held."""
    jobs = present.jobs
    later = (jobs.eligible > present.now).fillna(False).astype(bool)
    if present.workload.source.format == "sacct" and jobs.eligible.notna().any():
        later |= jobs.eligible.isna()  # it never became so
    throttled = optional(jobs, "array").str.contains("%", regex=False).fillna(False).astype(bool)
    depends = optional(jobs, "after").notna()
    explained = throttled | depends | optional(jobs, "reservation").notna()
    present = present.with_jobs(jobs.assign(eligible=jobs.eligible.mask(later)))
    return present.holding(later & ~explained, A_HOLD).with_dependents(later & depends)


def task_ids(job_id: str) -> list[str] | None:
    """The tasks that an id like `9_[3-5,8%2]` stands for. None if its list cannot be read."""
    if "[" not in job_id or not (found := _TASKS.fullmatch(job_id.partition("#")[0])):
        return [job_id]
    ranges = [_RANGE.fullmatch(part) for part in found[2].split(",")]
    if None in ranges or not found[0].endswith("]"):
        return None
    spans = (range(int(r[1]), int(r[2] or r[1]) + 1, int(r[3] or 1)) for r in ranges if r)
    return [f"{found[1]}_{task}" for span in spans for task in span]


def _with_tasks(present: Present, notes: Notes) -> Present:
    """Slurm lists an array's pending tasks in one row. Give each a row of its own."""
    jobs = present.jobs
    listed = jobs.job_id[jobs.job_id.str.contains("_[", regex=False) & (jobs.state == PENDING)]
    tasks = {row: task_ids(job_id) for row, job_id in listed.items()}
    if unread := [jobs.job_id[row] for row, ids in tasks.items() if ids is None]:
        notes.warnings.append(
            f"These lists of pending tasks are cut short, so each counts as one job: "
            f"{some_of(unread, 3)}. Set SLURM_BITSTR_LEN=0, as `schedsim collect` does."
        )
    ids = jobs.job_id.astype(object)
    ids.update(pd.Series({row: own for row, own in tasks.items() if own}, dtype=object))
    ids = ids.explode()
    is_task = ids.index.isin(listed.index)
    has_own_row = is_task & (ids.isin(ids[~is_task]) | ids.duplicated()).to_numpy()
    ids = ids[~has_own_row]
    jobs = jobs.loc[ids.index].assign(job_id=pd.array(np.asarray(ids), jobs.job_id.dtype))
    jobs = jobs.reset_index(drop=True)
    paired = optional(jobs, "after").str.contains("_[", regex=False).fillna(False).astype(bool)
    for row, job_id, text in jobs.loc[paired].reindex(columns=["job_id", "after"]).itertuples():
        task = job_id.partition("_")[2]  # under aftercorr, it awaits the task of its own number
        jobs.loc[row, "after"] = re.sub(r"_\[[^]]*\]", f"_{task}", text)
    return present.with_jobs(jobs)
