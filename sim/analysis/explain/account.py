"""How an account fared, with all the accounts below it."""

import numpy as np
import pandas as pd

from sim.analysis.explain import text
from sim.analysis.explain.history import History, among, gpus_under, under
from sim.analysis.explain.text import Page, gpu_hours, hours, lost_work, percent, tally, times
from sim.analysis.run_data import without_holds
from sim.analysis.timeline import last_arrival
from sim.model.accounts import lineage, parent_of
from sim.model.text import listed
from sim.model.units import counted, human_time
from sim.store.tables import CAUSES

_MOST_ROWS = 5
_MOMENTS = 8


def tell_account(page: Page, history: History, path: str) -> None:
    jobs = without_holds(history.run.jobs)
    jobs = jobs[under(jobs.account, path) & (jobs.submit <= history.end)]
    attempts = history.attempts[under(history.attempts.account, path)]
    attempts = attempts.assign(gpu_s=attempts.gpus * (attempts.end - attempts.start))
    page.paragraph(*_standing(history, path), *_work(history, jobs, attempts))
    if jobs.empty:
        return
    if len(accepted := jobs[jobs.state != "rejected"]):
        _waits(page, history, accepted)
    _over_time(page, history, path)
    _interruptions(page, history, jobs, attempts)
    _members(page, history, path, accepted, attempts)


def _standing(history: History, path: str) -> list[str]:
    accounts, quota = history.run.accounts, history.quota(path)
    own = accounts[accounts.account == path]
    first, *later = own[own.share != own.share.shift()].itertuples()
    changes = [f"{percent(row.share)} at {history.when(row.since)}" for row in later]
    gpus = history.installed_gpus(0)
    varies = history.run.capacity.gpus.nunique() > 1
    return [
        f"Account {path} has a share of {percent(first.share)} of the cluster, or "
        f"{round(first.share * gpus, 1):,g} of {counted(gpus, 'GPU')}{' at first' * varies}.",
        f"That becomes {listed(changes)}." if changes else "",
        f"Its quota is {counted(quota, 'GPU')}." if quota is not None else "",
        "This policy takes no notice of shares." * history.rules.ignores_shares,
    ]


def _work(history: History, jobs: pd.DataFrame, attempts: pd.DataFrame) -> list[str]:
    if jobs.empty:
        return ["It submitted no jobs."]
    states = [f"{count:,} {state}" for state, count in jobs.state.value_counts().items()]
    held, every = attempts.gpu_s.sum(), history.attempts
    everyone = every.gpus @ (every.end - every.start)
    borrowed = attempts.gpu_s[~attempts.funded].sum()
    reasons = tally(jobs.rejected_as)
    return [
        f"It submitted {counted(len(jobs), 'job')}: {listed(states)}.",
        f"Rejected as: {reasons}." if reasons else "",
        f"They held {gpu_hours(held)}, {percent(held / everyone)} of what all jobs held."
        if held
        else "",
        f"Attempts that began by borrowing make up {percent(borrowed / held)}." if borrowed else "",
    ]


def _waits(page: Page, history: History, jobs: pd.DataFrame) -> None:
    waited = jobs[jobs.wait > 0]
    if waited.empty:
        page.paragraph("None of them waited.")
        return
    everyone = without_holds(history.run.jobs)
    everyone = everyone.wait[(everyone.state != "rejected") & (everyone.submit <= history.end)]
    page.paragraph(
        f"{len(waited):,} of them waited. The mean wait was {human_time(jobs.wait.mean())} and the "
        f"90th percentile {human_time(jobs.wait.quantile(0.9))}, against "
        f"{human_time(everyone.mean())} and {human_time(everyone.quantile(0.9))} for all jobs.",
        "These figures include the warm-up, which the metrics leave out."
        * (not jobs.measured.all()),
        "Summed over its jobs:",
    )
    text.cause_table(page, jobs)
    page.paragraph("The longest waits:")
    longest = waited.nlargest(_MOST_ROWS, "wait")
    causes = longest[[f"wait_{cause}" for cause in CAUSES]].idxmax(axis=1)
    columns = {
        "Job": longest.job_id,
        "User": longest.user,
        "GPUs": longest.gpus,
        "Submitted": map(history.when, longest.submit),
        "Wait": map(human_time, longest.wait),
        "Main cause": causes.str.removeprefix("wait_"),
    }
    page.table("<<><><", columns)


def _over_time(page: Page, history: History, path: str) -> None:
    """Tabulate the account while jobs arrive; or to the replay's end, if that is much later."""
    last = last_arrival(history.run)
    span_s = last if 2 * last > history.end else history.end
    moments = np.unique((np.arange(_MOMENTS) + 0.5) * span_s // _MOMENTS).astype(int).tolist()
    uses = [history.budgets.at(time)[path] if history.budgets else None for time in moments]
    columns: text.Columns = {
        "At": map(history.when, moments),
        "GPUs held": (gpus_under(history.holders(time), path) for time in moments),
        "GPUs waited for": (gpus_under(history.queue(time), path) for time in moments),
        "Budget used": (use or "" for use in uses),
        "GPU-hours": (f"{hours(use.used)} of {hours(use.budget)}" if use else "" for use in uses),
    }
    page.paragraph(history.budgets.rule() if history.budgets else "", "At evenly spaced moments:")
    page.table("<>>>>", columns)


def _interruptions(
    page: Page, history: History, jobs: pd.DataFrame, attempts: pd.DataFrame
) -> None:
    def cost(ended: pd.DataFrame) -> str:
        return f"{times(len(ended))}, and lost {lost_work(ended)}"

    sentences = []
    if len(victims := attempts[attempts.outcome == "preempted"]):
        rivals = tally(history.preemptors(victims))
        sentences.append(f"Its jobs were preempted {cost(victims)}. The preemptors: {rivals}.")
    others = history.attempts[history.attempts.outcome == "preempted"]
    if len(others := others[among(others.preempted_by, jobs.job_id)]):
        sentences.append(
            f"Its jobs preempted {counted(len(others), 'attempt')}, which lost "
            f"{lost_work(others)}. The victims: {tally(others.account)}."
        )
    verbs = {
        "drained": "left a draining node",
        "failed": "met a failure",
        "resized": "were resized",
    }
    for outcome, verb in verbs.items():
        if len(ended := attempts[attempts.outcome == outcome]):
            sentences.append(f"Its jobs {verb} {cost(ended)}.")
    if sentences:
        page.paragraph("Interruptions:")
    for sentence in sentences:
        page.say(sentence)


def _members(
    page: Page, history: History, path: str, jobs: pd.DataFrame, attempts: pd.DataFrame
) -> None:
    """Tabulate the accounts just below it, and the users who are charged to it directly."""
    child_of = {
        below: above
        for below in history.paths
        for above in lineage(below)
        if parent_of(above) == path
    }

    def member(table: pd.DataFrame) -> pd.Series:
        users = "user " + table.user.replace("", "unknown")
        return table.account.map(child_of).astype("string").fillna(users)

    waits = jobs.wait.groupby(member(jobs)).agg(["size", "mean"])
    held = attempts.gpu_s.groupby(member(attempts)).sum().reindex(waits.index, fill_value=0)
    if len(waits) < 2:
        return
    names = held.nlargest(2 * _MOST_ROWS).index
    page.paragraph(f"Within it{text.top(len(names), len(waits))}:")
    columns = {
        "Who": names,
        "Jobs": waits["size"][names],
        "GPU-hours": map(hours, held[names]),
        "Mean wait": map(human_time, waits["mean"][names]),
    }
    page.table("<>>>", columns)
