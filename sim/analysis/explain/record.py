"""Why a real job, or an account's real jobs, waited: what a recorded run can and cannot say."""

import pandas as pd

from sim.analysis import recorded_waits
from sim.analysis.explain.history import History
from sim.analysis.explain.site import needs
from sim.analysis.explain.text import Columns, Page, percent
from sim.analysis.limit_use import LimitUse
from sim.analysis.run_data import RunData
from sim.model import limits
from sim.model.text import listed
from sim.model.units import counted, human_time


def tell_recorded_job(page: Page, history: History, job_id: str) -> None:
    job, data = history.job(job_id), RunData(history.run)
    user = f"user {job.user}, " if job.user else ""
    began = (
        f"started {human_time(job.start - job.submit)} later"
        if pd.notna(job.start) and job.wait
        else "started at once"
    )
    page.paragraph(
        f"Job {job_id} ({user}account {job.account}) needed {needs(history, job)} for",
        f"{human_time(job.duration)}. It was submitted at {history.when(job.submit)}, and",
        f"really {began}." if pd.notna(job.start) else "had not started by the end.",
    )
    if not job.wait or pd.isna(job.start):
        return
    page.paragraph(f"Why it waited {human_time(job.wait)}, going by the record:")
    _cause_table(page, recorded_waits.by_job(data, pd.Series([job_id])).sum())
    if job.start > job.eligible:
        jobs, held = history.run.jobs, data.held.averages([job.eligible, job.start])[0]
        passed = int(((jobs.submit > job.submit) & (jobs.start < job.start)).sum())
        page.paragraph(
            f"Until its start, a mean of {held:,.0f} GPUs were in use, and",
            f"{counted(passed, 'job')} submitted after it started.",
            *_rules_broken(history, job_id, job.eligible, job.start),
        )
    _unknowns(page, history)


def tell_recorded_account(page: Page, history: History, path: str) -> None:
    jobs = history.run.jobs
    jobs = jobs[(jobs.account == path) | jobs.account.str.startswith(f"{path}/")]
    page.paragraph(
        f"Account {path} really ran {counted(len(jobs), 'job')}, which waited "
        f"{human_time(jobs.wait.sum())} in all."
    )
    if jobs.wait.any():
        _cause_table(page, recorded_waits.by_job(RunData(history.run), jobs.job_id).sum())
        _unknowns(page, history)


def _cause_table(page: Page, seconds: pd.Series) -> None:
    parts = seconds[seconds > 0].sort_values(ascending=False)
    columns: Columns = {
        "Cause": parts.index,
        "Time": map(human_time, parts),
        "Share": map(percent, parts / parts.sum()),
        "Meaning": map(recorded_waits.MEANINGS.get, parts.index),
    }
    page.table("<>><", columns)


def _rules_broken(history: History, job_id: str, start: int, end: int) -> list[str]:
    if history.request(job_id) is None:
        return []
    return [
        f"For {human_time(seconds)}, with room or without, starting it would have broken "
        f"{claim.limit} ({claim.setting})."
        for claim, seconds in LimitUse(history.run).holds_on(job_id, start, end)
        if claim.kind != limits.NODES
    ]


def _unknowns(page: Page, history: History) -> None:
    run = history.run
    unknown = ["priorities", "which nodes were free", "jobs that the trace lacks"]
    unknown += ["outages"] * (not run.capacity.closed_gpus.any()) + ["limits"] * run.limits.empty
    page.paragraph(
        f"The record cannot show {listed(unknown, 'or', most=6)}.",
        "So idle GPUs may not have been usable.",
        "schedsim validate infer=true finds outages and limits."
        * (len(unknown) > 3 and not run.config.get("infer")),
    )
