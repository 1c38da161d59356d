"""The jobs whose waits are measured, and their bands of size."""

import numpy as np
import pandas as pd

from sim.store.run import Run
from sim.store.tables import CAUSES, conform

SIZES = {
    1: "1 GPU",
    2: "2–7 GPUs",
    8: "8 GPUs",
    9: "9–32 GPUs",
    33: "33–127 GPUs",
    128: "128+ GPUs",
}
"""Bands of job size, by the smallest in each."""


def measured(run: Run) -> pd.DataFrame:
    """The jobs as the trace has them: split ones made whole, and squatters' guests put back."""
    jobs = run.jobs[run.jobs.measured]
    if run.jobs.part_of.notna().any():
        jobs = _rejoined(run.jobs)
    if len(run.guests):
        jobs = pd.concat([jobs, _guests_as_jobs(run)], ignore_index=True)
    return jobs.assign(size=size_bands(jobs.gpus))


def size_bands(gpus: pd.Series) -> pd.Categorical:
    codes = np.searchsorted(list(SIZES), gpus, "right") - 1
    return pd.Categorical.from_codes(codes, list(SIZES.values()), ordered=True)


def _rejoined(jobs: pd.DataFrame) -> pd.DataFrame:
    """The measured jobs, with the parts of each split job added up into one row."""
    parts = jobs.groupby(jobs.part_of.fillna(jobs.job_id))
    summed = ["duration", "preemptions", "wait", *(f"wait_{cause}" for cause in CAUSES)]
    failed = jobs[jobs.state != "finished"]
    states = failed.state.groupby(failed.part_of.fillna(failed.job_id)).first()
    first = jobs[jobs.measured & jobs.part_of.isna()].set_index("job_id")
    whole = first.assign(end=parts.end.max(), state=states, **parts[summed].sum())
    whole = whole.assign(end=whole.end.mask(whole.state.eq("unfinished").fillna(False)))
    return whole.fillna({"state": "finished"}).reset_index()


def _guests_as_jobs(run: Run) -> pd.DataFrame:
    """The jobs that ran inside a squatter's. They count as `held` while their host does not run."""
    guests = run.guests[run.guests.measured].reset_index(drop=True)
    hosts = run.jobs.set_index("job_id").loc[guests.host].reset_index(drop=True)
    ran = np.minimum(guests.duration, guests.end - guests.start)
    wait = guests.end - guests.submit - ran
    own = guests.drop(columns=["host", "interruptions"])
    jobs = hosts.assign(**dict.fromkeys([f"wait_{cause}" for cause in CAUSES], 0), **own)
    state = np.where(ran < guests.duration, "unfinished", "finished")
    jobs = jobs.assign(state=state, wait=wait, wait_held=wait, preemptions=guests.interruptions)
    return conform("jobs", jobs)
