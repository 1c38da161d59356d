"""A job or an account at one moment of a run. Nothing that happened later is told."""

from sim.analysis.explain import site
from sim.analysis.explain.history import History, Row, under
from sim.analysis.explain.text import Page
from sim.analysis.explain.wait import Spell, spells_of, tell_cluster, tell_holders
from sim.model.text import listed
from sim.model.units import counted, human_time


def tell_job_at(page: Page, history: History, job_id: str, time: int) -> None:
    job, attempts = history.job(job_id), history.attempts_of(job_id)
    begun, then = attempts[attempts.start <= time], f"At {history.when(time)}, job {job_id}"
    if job.submit > time:
        page.paragraph(f"{then} had not been submitted.")
    elif job.state == "rejected":
        page.paragraph(f"{then} had been rejected, since it could never start.")
    elif len(begun) and time < (last := begun.iloc[-1]).end:
        where = "" if history.run.is_recorded else f" on {history.nodes(last.nodes)}"
        is_protected = bool(last.protected_until > time) and not history.run.is_recorded
        page.paragraph(
            f"{then} had been running{where} for {human_time(time - last.start)}.",
            "It was protected from preemption." * is_protected,
            f"That was attempt {len(begun):,}." * (len(begun) > 1),
        )
    elif len(begun) == len(attempts) > 0 and job.state != "unfinished":
        how = "had finished" if job.state == "finished" else "had been abandoned"
        page.paragraph(f"{then} {how}, {human_time(time - begun.end.max())} earlier.")
    else:
        since = int(begun.end.max()) if len(begun) else job.submit
        page.paragraph(
            f"{then} ({site.needs(history, job)}, account {job.account}) had been waiting for "
            f"{human_time(time - since)}{', since it was interrupted' * bool(len(begun))}."
        )
        later = attempts.start[attempts.start > time]
        _waiting(page, history, job, since, int(later.min()) if len(later) else history.end, time)


def _waiting(page: Page, history: History, job: Row, since: int, until: int, time: int) -> None:
    if time < job.eligible:
        page.say("It was not yet eligible: a dependency, a throttle or a hold kept it back.")
        return
    if history.run.is_recorded:
        held, installed = history.holders(time).gpus.sum(), history.installed_gpus(time)
        page.say(f"Other jobs held {held:,} of {counted(installed, 'GPU')}.")
        return
    spells = [own for own in spells_of(history, job, since, until) if own.start <= time]
    spells[-1:] = [own._replace(end=time) for own in spells[-1:]]
    seconds = {own.cause: 0 for own in spells}
    for spell in spells:
        seconds[spell.cause] += spell.seconds
    so_far = listed(
        [f"{cause} {human_time(part)}" for cause, part in seconds.items() if part], most=7
    )
    now = spells[-1]._replace(start=time) if spells else Spell(time, time, "held")
    page.say(f"The cause then was {now.cause}.", f"So far: {so_far}." * bool(so_far))
    for sentence in site.limits_and_reservations(history, job, time, time + 1):
        page.say(sentence)
    tell_cluster(page, history, job, now, "as it waited")
    tell_holders(page, history, time, None, with_ends=False)


def tell_account_at(page: Page, history: History, path: str, time: int) -> None:
    holders, jobs = history.holders(time), history.run.jobs
    own = holders[under(holders.account, path)]
    is_over = (jobs.end <= time).fillna(False).astype(bool) | (jobs.state == "rejected")
    waiting = jobs[under(jobs.account, path) & (jobs.submit <= time) & ~is_over]
    waiting = waiting[~waiting.job_id.isin(own.job_id)]
    page.paragraph(
        f"At {history.when(time)}, account {path} held {own.gpus.sum():,} of "
        f"{counted(history.installed_gpus(time), 'GPU')}, in {counted(len(own), 'job')}.",
        f"It had {counted(len(waiting), 'job')} waiting, for {counted(waiting.gpus.sum(), 'GPU')}; "
        f"the oldest was {waiting.job_id.iloc[0]}."
        if len(waiting)
        else "None of its jobs was waiting.",
        history.budgets.sentence(path, history.budgets.at(time)) if history.budgets else "",
    )
    if not history.run.is_recorded:
        tell_holders(page, history, time, None, with_ends=False)
