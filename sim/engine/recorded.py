"""`policy=recorded`: the run tables of what really happened, straight from the trace."""

import pandas as pd

from sim.engine.setup import Outcome
from sim.model.units import FOREVER
from sim.model.workload import recorded_attempts
from sim.store.tables import SCENARIO_TABLES, SCHEMAS, empty, padded


def recorded_outcome(jobs: pd.DataFrame, until_s: int | None) -> Outcome:
    attempts = _attempts(jobs)
    end = int(min(attempts.end.max(), FOREVER if until_s is None else until_s))
    jobs = jobs.assign(eligible=jobs.eligible.clip(upper=attempts.groupby("row").start.min()))
    attempts = _cut(attempts, end)
    placed = attempts.assign(
        nodes=[(0,)] * len(attempts),
        node_gpus=[(gpus,) for gpus in attempts.gpus.tolist()],
        funded=True,
        protected_until=attempts.start,
    ).sort_values(["start", "row"])
    tables = {name: empty(name) for name in SCHEMAS.keys() - set(SCENARIO_TABLES)}
    tables["jobs"] = padded("jobs", _jobs(jobs, attempts, end))
    tables["attempts"] = padded("attempts", placed)
    return Outcome(tables, end, {})


def _attempts(jobs: pd.DataFrame) -> pd.DataFrame:
    """List each job's attempts in order. One is longer than its work if it was suspended."""
    attempts = recorded_attempts(jobs).reset_index(names="row")
    last = ~attempts.row.duplicated(keep="last")
    done = attempts.groupby("row").length.cumsum().clip(upper=attempts.duration)
    done = done.mask(last, attempts.duration)
    return attempts.assign(
        work_s=done - done.groupby(attempts.row).shift(fill_value=0),
        outcome=last.map({True: "finished", False: "interrupted"}),
    )


def _cut(attempts: pd.DataFrame, end: int) -> pd.DataFrame:
    attempts = attempts[(attempts.start < end) | (attempts.end <= end)]
    beyond = (attempts.end - end).clip(lower=0)
    return attempts.assign(
        end=attempts.end - beyond,
        work_s=(attempts.work_s - beyond).clip(lower=0),
        outcome=attempts.outcome.mask(beyond > 0, "unfinished"),
    )


def _jobs(jobs: pd.DataFrame, attempts: pd.DataFrame, end: int) -> pd.DataFrame:
    """A wait's causes must add up to it, so all but the time held is put down to the policy."""
    last = attempts[attempts.outcome == "finished"].set_index("row").end
    last = last.astype("Int64").reindex(jobs.index)
    ran = (attempts.end - attempts.start).groupby(attempts.row).sum()
    ran = ran.reindex(jobs.index, fill_value=0)
    wait = (last.fillna(end) - jobs.submit).clip(lower=0) - ran
    held = (jobs.eligible.clip(upper=end) - jobs.submit).clip(lower=0)
    return jobs.assign(
        gpu_fraction=jobs.get("gpu_fraction", 0.0),
        start=attempts.groupby("row").start.min().astype("Int64").reindex(jobs.index),
        end=last,
        state=last.notna().map({True: "finished", False: "unfinished"}),
        measured=jobs.measured & (jobs.submit <= end),
        wait=wait,
        hold=held,
        wait_held=held,
        wait_policy=wait - held,
    )
