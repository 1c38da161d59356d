"""One attempt of a job: where it ran and how fast, on whose budget, and how it ended."""

import pandas as pd

from sim.analysis.explain.budget import Use
from sim.analysis.explain.history import History, Row
from sim.analysis.explain.text import Page, gpu_hours, lost_work, percent
from sim.model.accounts import lineage
from sim.model.text import listed
from sim.model.units import counted, human_micros, human_time

_LEAST_CHANGE = 0.005


def tell_attempt(page: Page, history: History, attempt: Row, since: int, before: Row) -> None:
    """Tell one attempt. Its job began to wait at `since`; `before` is the last attempt told."""
    length = human_time(attempt.end - attempt.start)
    page.paragraph(f"{history.when(attempt.start)}  Ran {length} on {_place(history, attempt)}.")
    victims = _victims(history, attempt, since)
    page.say(_funding(history, attempt), _protection(history, attempt), victims)
    if before is None or _pace(history, attempt) != _pace(history, before):
        page.say(_pace(history, attempt))
    page.say(_ending(history, attempt), _spent(attempt))


def _place(history: History, attempt: Row) -> str:
    sizes, per_rack = sorted(set(attempt.node_gpus)), history.run.info["nodes_per_rack"]
    gpus = counted(sizes[-1], "GPU")
    if len(attempt.nodes) > 1:
        gpus = f"{sizes[0]} to " * (len(sizes) > 1) + f"{gpus} on each"
    racks = len({node // per_rack for node in attempt.nodes}) if per_rack else 1
    return f"{history.nodes(attempt.nodes)}, with {gpus}" + f", across {racks} racks" * (racks > 1)


def _pace(history: History, attempt: Row) -> str:
    """The step time of an assumed model says nothing of the job, unless it changed its duration."""
    if attempt.gpus != attempt.asked_gpus:
        model = "a model assumed from its size" * history.has_assumed_model(attempt.job_id)
        return (
            f"On {counted(attempt.gpus, 'GPU')} in place of {attempt.asked_gpus:,}, "
            f"{model or 'its model'} trains at {1 / attempt.slowdown:.3g} times the recorded speed."
        )
    if pd.isna(attempt.step_time_s):
        return ""
    change, way = abs(attempt.slowdown - 1), "longer" if attempt.slowdown > 1 else "shorter"
    differs = f"{percent(change)} {way} than where its duration was recorded."
    differs = (differs + _causes_of_pace(attempt)) * (change >= _LEAST_CHANGE)
    if history.has_assumed_model(attempt.job_id):
        return differs and f"Its model is assumed from its size. If so, it takes {differs}"
    text = f"A training step is predicted to take {human_micros(attempt.step_time_s * 1e6)}"
    if pd.notna(attempt.algorithm):
        text += f", with gradients exchanged by {attempt.algorithm}"
    return f"{text}. That is {differs}" if differs else f"{text}."


def _causes_of_pace(attempt: Row) -> str:
    """Tell hardware from placement, if hardware has a part."""
    factors = {"hardware": attempt.hardware_slowdown, "placement": attempt.placement_slowdown}
    parts = {
        cause: f"{percent(abs(factor - 1))} {'longer' if factor > 1 else 'shorter'}"
        for cause, factor in factors.items()
        if abs(factor - 1) >= _LEAST_CHANGE
    }
    if "hardware" not in parts:
        return ""
    if "placement" not in parts:
        return " That is due to the hardware, not the placement."
    return f" The hardware makes it {parts['hardware']}, and the placement {parts['placement']}."


def _funding(history: History, attempt: Row) -> str:
    if not history.budgets:
        beyond = history.rules.borrows_beyond and f" beyond {history.rules.borrows_beyond}"
        return "" if attempt.funded else f"It borrowed GPUs{beyond}."
    use = history.budgets.at(attempt.granted, attempt.turn)[attempt.account]
    verdict = "It was funded" if attempt.funded else "It borrowed"
    if attempt.funded and use.ratio >= 1 and _reservation(history, attempt):
        return f"{verdict} by its reservation, though its account was at {use} of its budget."
    if not history.budgets.rules.funds_by_usage:
        return f"{verdict}. Its account " + (
            f"was at {use} of its budget." if use.budget else "had no budget."
        )
    if attempt.funded != (use.ratio < 1):  # see the limits in docs/reference/explain.md
        return f"{verdict}. The tables do not give its account's exact use at that instant."
    state = f"was at {use} of its budget" if use.budget else "had no budget"
    return f"{verdict}: its account {state}."


def _reservation(history: History, attempt: Row) -> Row:
    """The reservation that the job held as this attempt began, or None."""
    table, own = history.run.reservations, history.attempts_of(attempt.job_id)
    since = max(own.end[own.start < attempt.start], default=0)
    held = table[(table.job_id == attempt.job_id) & table.made.between(since, attempt.granted)]
    return next(held.tail(1).itertuples(), None)


def _protection(history: History, attempt: Row) -> str:
    if attempt.unlimited:
        return "It was protected for as long as it ran."
    seconds = attempt.protected_until - attempt.start
    if seconds <= bool(attempt.handover_s):
        return "It had no protection." if history.budgets else ""
    table = history.run.reservations
    others = table[(table.due == attempt.protected_until) & (table.made <= attempt.granted)]
    holders = [row.job_id for row in others.itertuples() if set(row.nodes) & set(attempt.nodes)]
    reason = f", when job {holders[0]} had reserved its place" if holders else ""
    until = history.when(attempt.protected_until)
    return f"It was protected for {human_time(seconds)}, until {until}{reason}."


def _victims(history: History, attempt: Row, since: int) -> str:
    attempts = history.attempts
    attempts = attempts[attempts.released.between(since, attempt.granted)]
    victims = attempts[(attempts.preempted_by == attempt.job_id).fillna(False)]
    if victims.empty:
        return ""
    names = listed([f"{row.job_id} ({row.account})" for row in victims.itertuples()], most=4)
    return f"It preempted job{'s' * (len(victims) > 1)} {names}, which lost {lost_work(victims)}."


def _ending(history: History, attempt: Row) -> str:
    when = history.when(attempt.released)
    if attempt.outcome == "finished":
        return f"It finished at {when}."
    if attempt.outcome == "unfinished":
        return f"It was still running when the replay ended, at {history.when(attempt.end)}."
    if attempt.outcome == "resized":
        own = history.attempts_of(attempt.job_id)
        gpus = own.gpus[own.granted == attempt.released].tolist()
        if gpus == [attempt.gpus]:
            return f"At {when} it was moved to other GPUs."
        size = f" from {attempt.gpus:,} to {counted(gpus[0], 'GPU')}" if gpus else ""
        return f"At {when} it was resized{size}."
    grace = f" It stayed {human_time(attempt.grace_s)} more to save." * bool(attempt.grace_s)
    if attempt.outcome == "preempted":
        rival = history.job(attempt.preempted_by)
        return (
            f"At {when} it was preempted by job {rival.job_id} ({counted(rival.gpus, 'GPU')}, "
            f"{rival.account}){_justification(history, attempt, rival)}.{grace}"
        )
    outages = history.run.outages
    outages = outages[outages.node.isin(list(attempt.nodes)) & (outages.start <= attempt.released)]
    outages = outages[outages.emptied.fillna(attempt.released) >= attempt.released]
    if attempt.outcome == "failed":
        failed = outages[(outages.kind == "failure") & (outages.start == attempt.released)]
        return f"At {when} it was killed by the failure of {history.nodes(failed.node)}."
    drain = next(outages[outages.kind != "failure"].itertuples())
    why = "closed for maintenance" if drain.kind == "maintenance" else "was found degraded"
    forced = attempt.unlimited or attempt.released < attempt.protected_until
    return (
        f"At {when} it {'was removed, though protected, from' if forced else 'had to leave'} "
        f"{history.nodes([drain.node])}, which {why} at {history.when(drain.start)}.{grace}"
    )


def _justification(history: History, attempt: Row, rival: Row) -> str:
    """Why the policy let the rival do it, where its rule is known."""
    if history.rules.preempts_by_priority:
        return f", whose priority is {rival.priority} against its {attempt.priority}"
    theirs = history.attempts_of(rival.job_id)
    taking = next(theirs[theirs.granted == attempt.released].itertuples(), None)
    if not history.budgets or taking is None:
        return ""
    if (reserved := _reservation(history, taking)) and reserved.due <= attempt.released:
        return ", whose reservation had come due"
    sides = ([*lineage(job.account), f"user {job.user or 'unknown'}"] for job in (attempt, rival))
    parted = next((pair for pair in zip(*sides, strict=False) if pair[0] != pair[1]), None)
    if parted is None or (margin := history.budgets.rules.margin) is None:
        return ""
    uses = history.budgets.at(attempt.released, taking.turn)
    borrower, funded = uses[attempt.account], uses[rival.account]
    as_borrower = ""
    if history.budgets.rules.by_accounts and funded.ratio < 1 <= borrower.ratio:
        as_borrower = (
            f", as funded work may preempt any account that is over budget: {rival.account} was at "
            f"{funded} of its own, and {attempt.account} {_state(borrower)}"
        )
    if not set(parted) <= set(history.paths):  # users' shares are not stored
        shared = min(attempt.account, rival.account, key=len)
        within = f": within {shared}, {parted[1]} had used less of their share than {parted[0]}"
        return as_borrower or within
    ours, other = (uses[path] for path in parted)
    if ours.ratio < other.ratio * margin:  # see the limits in docs/reference/explain.md
        return as_borrower
    return f": {parted[1]} was at {other} of its budget, and {parted[0]} {_state(ours)}"


def _state(use: Use) -> str:
    return f"at {use}" if use.budget else "had none"


def _spent(attempt: Row) -> str:
    costs = {"restarting": attempt.restart_s, "saving checkpoints": attempt.save_s}
    spent = [f"{human_time(seconds)} {what}" for what, seconds in costs.items() if seconds]
    text = f"It had spent {listed(spent)}. " if spent else ""
    if attempt.outcome in ("finished", "unfinished"):
        return text.strip()
    return text + kept_and_lost(attempt.work_s, attempt.lost_s, attempt.lost_s * attempt.gpus)


def kept_and_lost(work_s: int, lost_s: int, lost_gpu_s: int) -> str:
    kept = f"{human_time(work_s)} of work" if work_s else "no work"
    lost = f"{human_time(lost_s)} ({gpu_hours(lost_gpu_s)})" if lost_s else "none"
    return f"It kept {kept}, and lost {lost}."
