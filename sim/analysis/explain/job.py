"""The story of one job: a summary, and then its waits and attempts in order."""

from itertools import groupby

import numpy as np
import pandas as pd

from sim.analysis.explain.attempt import kept_and_lost, tell_attempt
from sim.analysis.explain.history import History, Row
from sim.analysis.explain.site import needs
from sim.analysis.explain.text import Page, cause_table, gpu_hours, tally, times
from sim.analysis.explain.wait import tell_wait
from sim.model.text import listed
from sim.model.units import counted, human_time

_MOST_ROUNDS = 5
"""A round is a wait and the attempt that ends it. Of more, only this many are told."""
_INTERRUPTIONS = {
    "preempted": "preempted",
    "drained": "drained",
    "failed": "hit by a failure",
    "resized": "resized",
}


def tell_job(page: Page, history: History, job_id: str) -> None:
    job, attempts = history.job(job_id), history.attempts_of(job_id)
    page.paragraph(
        _asked(history, job),
        _sizes(history, job),
        _fate(history, job, attempts),
        _interruptions(history, attempts),
    )
    page.paragraph(*_context(history, job))
    if job.state == "rejected" or job.submit > history.end:
        return
    if job.wait:
        page.paragraph(f"Why it waited {human_time(job.wait)}:")
        cause_table(page, history.run.jobs.loc[[job.Index]])
    _rounds(page, history, job, attempts)
    notes = {note["key"]: note["text"] for note in history.run.info["assumptions"]}
    page.paragraph(history.budgets.rule() if history.budgets else "")
    if not history.rules.ignores_priority:
        page.paragraph(notes.get("assume.priorities", ""))


def tell_guest(page: Page, history: History, job_id: str) -> None:
    guests = history.run.guests
    guest = next(guests[guests.job_id == job_id].itertuples())
    delay = guest.start - guest.submit
    ran = f"It began {f'after {human_time(delay)}' if delay else 'at once'}, and ran until "
    page.paragraph(
        f"Job {job_id} never went to the scheduler: its user was squatting, and meant it to run "
        f"inside job {guest.host}. It was ready at {history.when(guest.submit)}.",
        f"{ran}{history.when(guest.end)}." if guest.start < history.end else "It never ran.",
        f"It was interrupted {times(guest.interruptions)}." * bool(guest.interruptions),
        f"Explain {guest.host} to see why." * bool(delay or guest.interruptions),
    )


def _asked(history: History, job: Row) -> str:
    user = f"user {job.user}, " if job.user else ""
    return (
        f"Job {job.job_id} ({user}account {job.account}, {job.kind}, priority {job.priority}) "
        f"needed {needs(history, job)} for {human_time(job.duration)}."
    )


def _sizes(history: History, job: Row) -> str:
    if not (sizes := history.sizes_of(job.job_id)):
        return ""
    return (
        f"It is elastic, with {len(sizes):,} valid sizes from {sizes[0]:,} to {sizes[-1]:,} GPUs."
    )


def _fate(history: History, job: Row, attempts: pd.DataFrame) -> str:
    if job.state == "rejected":
        reason = f": {job.rejected_as}" if pd.notna(job.rejected_as) else ""
        return f"It was rejected, since it could never start{reason}. It held up no other job."
    if job.submit > history.end:
        return f"The replay ended at {history.when(history.end)}, before it was submitted."
    text = f"It was submitted at {history.when(job.submit)}"
    if attempts.empty:
        return f"{text}, and had not started when the replay ended {human_time(job.wait)} later."
    first_s = job.start - job.submit
    text += f", started {f'after {human_time(first_s)}' if first_s else 'at once'}"
    if job.state == "finished":
        text += f", and finished {human_time(job.end - job.submit)} after its submission."
        return text + " It never waited." * (not job.wait)
    done = f"with {human_time(attempts.work_s.sum())} of its work done"
    if job.state == "unfinished":
        return f"{text}, and was unfinished when the replay ended, {done}."
    futile = counted(int(history.run.config["assume"]["abandon_after"]), "attempt")
    return f"{text}, and was abandoned {done}, after {futile} in a row that kept nothing."


def _interruptions(history: History, attempts: pd.DataFrame) -> str:
    counts = attempts.outcome.value_counts()
    what = [f"{word} {times(counts[key])}" for key, word in _INTERRUPTIONS.items() if key in counts]
    if not what:
        return ""
    lost_s, restart_s = attempts.lost_s.sum(), attempts.restart_s.sum()
    gpu_s = (attempts.lost_s + attempts.restart_s) @ attempts.gpus
    costs = {"of lost work": lost_s, "of restarts": restart_s}
    cost = listed([f"{human_time(seconds)} {of}" for of, seconds in costs.items() if seconds])
    cost = f"{cost} ({gpu_hours(gpu_s)})" if cost else "no work"
    text = f"It was {listed(what)}, which cost {cost}."
    if counts.get("preempted", 0) >= _MOST_ROUNDS:
        text += f" The preemptions came from {tally(history.preemptors(attempts))}."
    return text


def _context(history: History, job: Row) -> list[str]:
    """Say what the assumptions made of the job, and whether the metrics count it."""
    run, sentences = history.run, []
    whole = job.job_id if pd.isna(job.part_of) else job.part_of
    parts = run.jobs[(run.jobs.job_id == whole) | (run.jobs.part_of == whole).fillna(False)]
    if len(parts) > 1:
        ids, done = parts.job_id.tolist(), parts.state == "finished"
        games = run.gaming.tactics[run.gaming.job_id == whole].str.contains("split").any()
        why = "renew its protection" if games else "keep within a cap on time"
        sentences += [
            f"This is part {ids.index(job.job_id) + 1:,} of {len(ids):,}: its user split job "
            f"{whole} to {why}. The parts are {listed(ids)}. Together they waited "
            f"{human_time(parts.wait.sum())}, and",
            f"the last finished at {history.when(parts.end.max())}."
            if done.all()
            else f"{done.sum():,} of them finished.",
        ]
    guests = int((run.guests.host == job.job_id).sum())
    if guests or (job.job_id.startswith("squat:") and len(run.gaming)):
        inside = counted(guests, "job")
        sentences.append(f"It is a squatter's idle job, which holds GPUs for {inside} of theirs.")
    elif job.state != "rejected" and job.submit <= history.end and not job.measured:
        sentences.append("It belongs to the warm-up, so the metrics leave it out.")
    for row in run.gaming[(run.gaming.job_id == whole) & (run.gaming.tactics != "")].itertuples():
        sentences.append(
            f"Its user is assumed to game the rules ({listed(row.tactics.split())}). Its delay in "
            f"all was {human_time(row.delay)}, against {human_time(row.honest_delay)} with "
            "everyone honest."
        )
    return sentences


def _rounds(page: Page, history: History, job: Row, attempts: pd.DataFrame) -> None:
    """Tell the first and last rounds, and those with the longest waits or the greatest loss."""
    rounds: list[Row] = list(attempts.itertuples())
    begins, ends = [job.submit, *attempts.end], [*attempts.start]
    if job.state == "unfinished" and begins[-1] < history.end:
        rounds, ends = [*rounds, None], [*ends, history.end]
    if not rounds:
        return
    waits = np.subtract(ends, begins[: len(ends)])
    longest = np.argsort(-waits, kind="stable").tolist()
    costliest = [int(attempts.lost_s.argmax())] if len(attempts) else []
    told = list(dict.fromkeys([0, len(rounds) - 1, longest[0], *costliest, *longest]))
    before = None
    for tell, group in groupby(range(len(rounds)), set(told[:_MOST_ROUNDS]).__contains__):
        numbers = list(group)
        if not tell:
            _skip(page, history, attempts.iloc[numbers], begins[numbers[0]], waits[numbers].sum())
            continue
        for number in numbers:
            since, attempt = begins[number], rounds[number]
            if waits[number] > (number > 0):  # every victim is out of the queue for a second
                tell_wait(page, history, job, since, attempt, longest=number == longest[0])
            if attempt:
                tell_attempt(page, history, attempt, since, before)
                before = attempt


def _skip(page: Page, history: History, attempts: pd.DataFrame, since: int, wait_s: int) -> None:
    page.paragraph(f"{history.when(since)}  {counted(len(attempts), 'more attempt')}, in short.")
    ran_s = (attempts.end - attempts.start).sum()
    page.say(
        f"It waited {human_time(wait_s)} and ran {human_time(ran_s)}.",
        kept_and_lost(
            attempts.work_s.sum(), attempts.lost_s.sum(), attempts.lost_s @ attempts.gpus
        ),
    )
