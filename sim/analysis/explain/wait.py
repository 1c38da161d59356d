"""One wait of a job: its causes in order, and the cluster as it then was."""

from collections import Counter
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.analysis.explain import site
from sim.analysis.explain.budget import Use
from sim.analysis.explain.history import History, Row, gpus_under
from sim.analysis.explain.text import Columns, Page, top
from sim.analysis.timeline import least_size, under_way
from sim.model.accounts import lineage
from sim.model.text import listed
from sim.model.units import counted, human_time

_MOST_SPELLS = 6
_MOST_HOLDERS = 5
_LEAST_FOR_A_SNAPSHOT_S = 60
"""The cluster is not described for a shorter wait, unless it is the job's longest."""


class Spell(NamedTuple):
    """A stretch of a wait that has one cause."""

    start: int
    end: int
    cause: str
    stranded_gpus: int = 0
    """The GPUs that were available but formed no placement, as the spell began."""

    @property
    def seconds(self) -> int:
        return self.end - self.start


def spells_of(history: History, job: Row, start: int, end: int) -> list[Spell]:
    """The causes from start to end, without gaps: whatever was not spent in the queue is `held`."""
    waits, causes = history.run.waits, history.run.causes
    waits = waits[(waits.start >= start) & (waits.end <= end)]
    spells: list[Spell] = []

    def add(until: int, cause: str, stranded_gpus: int = 0) -> None:
        since = spells[-1].end if spells else start
        if spells and spells[-1].cause == cause:
            spells[-1] = spells[-1]._replace(end=until)
        elif until > since:
            spells.append(Spell(since, until, cause, stranded_gpus))

    for wait in waits[waits.job_id == job.job_id].itertuples():
        add(wait.start, "held")
        overlapping = (causes.start < wait.end) & (causes.end > wait.start)
        for row in causes[overlapping & (causes.job_class == wait.job_class)].itertuples():
            add(min(row.end, wait.end), row.cause, row.stranded_gpus)
    add(end, "held")
    return spells


def tell_wait(
    page: Page, history: History, job: Row, start: int, attempt: Row, longest: bool
) -> None:
    """Tell one wait. `attempt` is the one that ended it, or None if the replay's end did."""
    end = attempt.start if attempt else history.end
    spells = spells_of(history, job, start, end)
    if len(spells) > 1 and spells[0].cause == "held" and spells[0].seconds == 1:
        spells = spells[1:]  # a victim's second out of the queue
    seconds: Counter[str] = Counter()
    for spell in spells:
        seconds[spell.cause] += spell.seconds
    causes = (+seconds).most_common()
    sole = f" ({causes[0][0]})" if len(causes) == 1 else ""
    still = "" if attempt else ", until the replay ended"
    page.paragraph(f"{history.when(start)}  Waited {human_time(end - start)}{sole}{still}.")
    if len(spells) > _MOST_SPELLS:
        totals = listed([f"{cause} {human_time(part)}" for cause, part in causes], most=7)
        page.say(f"The cause changed {len(spells) - 1:,} times. In all: {totals}.")
    elif len(spells) > 1:
        order = ", then ".join(f"{spell.cause} {human_time(spell.seconds)}" for spell in spells)
        page.say(f"By cause: {order}.")
    if start < job.eligible:
        page.say(site.hold(history, job))
    for sentence in site.limits_and_reservations(history, job, max(start, job.eligible), end):
        page.say(sentence)
    if attempt and attempt.handover_s:
        launch_s = history.rules.launch_delay_s
        parts = ["jobs were saving on its GPUs"] * (attempt.handover_s != launch_s)
        parts += ["it was being launched"] * bool(launch_s)
        page.say(f"For the last {human_time(attempt.handover_s)}, {', and then '.join(parts)}.")
    _reservations(page, history, job, start, end)
    if not longest and end - start < _LEAST_FOR_A_SNAPSHOT_S:
        return
    queued = [(cause, part) for cause, part in causes if cause != "held"]
    main = [cause for cause, part in queued[:2] if 3 * part >= queued[0][1]]
    for spell in sorted(_longest(spells, cause) for cause in main):
        repeats = sum(other.cause == spell.cause for other in spells) > 1
        which = f"as {'its longest' if repeats else 'the'} spell of {spell.cause} began"
        which = which if len(spells) > 1 else "as it queued"
        tell_cluster(page, history, job, spell, which)
        if longest and spell.cause == main[0]:
            tell_holders(page, history, spell.start, attempt)


def _longest(spells: list[Spell], cause: str) -> Spell:
    return max((spell for spell in spells if spell.cause == cause), key=attrgetter("seconds"))


def _reservations(page: Page, history: History, job: Row, start: int, end: int) -> None:
    table = history.run.reservations
    own = list(table[(table.job_id == job.job_id) & table.made.between(start, end)].itertuples())
    if own:
        last = own[-1]
        page.say(
            f"At {history.when(last.made)} it reserved {history.nodes(last.nodes)} for "
            f"{history.when(last.due)}.",
            f"That was the last of {len(own):,} reservations." * (len(own) > 1),
        )


def _holders(history: History, time: int) -> pd.DataFrame:
    holders = history.holders(time)
    return holders.assign(protected=holders.gpus * (holders.protected_until > time))


def tell_cluster(page: Page, history: History, job: Row, spell: Spell, which: str) -> None:
    """Describe the cluster as the spell began."""
    holders = _holders(history, time := spell.start)
    held, protected = holders.gpus.sum(), holders.protected.sum()
    installed, offline = history.installed_gpus(time), history.offline_gpus(time)
    down = offline - (history.gpus - installed)
    uses = history.budgets.at(time) if history.budgets else {}
    closed = under_way(history.run.outages, time).node
    gpus = least_size(history.run, job.job_id) or job.gpus
    states = [f"{held:,} held ({f'{protected:,}' if protected else 'none'} protected)"]
    states += [f"{down:,} offline"] * (down > 0)
    states.append(f"{max(0, history.gpus - held - offline) or 'none'} free")
    page.say(
        f"At {history.when(time)}, {which}: of {counted(installed, 'GPU')}, {listed(states)}.",
        f"Draining or under repair: {history.nodes(closed)}." if len(closed) else "",
        f"{counted(spell.stranded_gpus, 'GPU')} were free or reclaimable, but gave no placement "
        f"for {gpus:,}." * (spell.cause == "fragmentation"),
        f"Nodes with {counted(spell.stranded_gpus, 'GPU')} to spare lacked the CPUs or memory for "
        "it." * (spell.cause == "cpu_memory" and spell.stranded_gpus > 0),
        _ahead(history, job, time),
    )
    page.say(
        history.budgets.sentence(job.account, uses)
        if history.budgets
        else _holding(history, job, holders),
        _limits(history, job, holders)
        if spell.cause == "policy" and history.run.limits.empty
        else "",
    )


def tell_holders(
    page: Page, history: History, time: int, attempt: Row, with_ends: bool = True
) -> None:
    """Add tables of who held the GPUs; with `attempt`, those on its nodes."""
    if len(holders := _holders(history, time)):
        _groups(page, history, holders, history.budgets.at(time) if history.budgets else {})
        _jobs(page, history, holders, attempt, with_ends)


def _ahead(history: History, job: Row, time: int) -> str:
    queue = history.queue(time)
    older = queue[: int(np.argmax(queue.job_id == job.job_id))]
    if older.empty:
        return "No older job was waiting."
    own = older[older.account == job.account]
    oldest = next((own if len(own) and history.rules.queues_by_account else older).itertuples())
    which = "oldest of its account" if oldest.Index != older.index[0] else "oldest"
    about = f"job {oldest.job_id} ({counted(oldest.gpus, 'GPU')}, {oldest.account})"
    if len(older) == 1:
        return f"One older job was waiting: {about}."
    return (
        f"{len(older):,} older jobs were waiting, {len(own) or 'none'} from its account; the "
        f"{which} was {about}."
    )


def _holding(history: History, job: Row, holders: pd.DataFrame) -> str:
    """Say what the nearest account with a quota in force held, or else the job's own account."""
    quotas = {path: history.quota(path) for path in lineage(job.account)[::-1]}
    path = next((path for path, quota in quotas.items() if quota is not None), job.account)
    held = counted(gpus_under(holders, path), "GPU")
    quota = "" if quotas[path] is None else f", and has a quota of {quotas[path]:,}"
    return f"Account {path} held {held}{quota}."


def _limits(history: History, job: Row, holders: pd.DataFrame) -> str:
    """Name the `limits` keys that starting the job would have broken.

    This serves the stored runs that have no table of limits.
    """
    broken = []
    for what, whose in (
        (what, whose) for whose in ("user", "account") for what in ("gpus", "jobs")
    ):
        most = history.run.config["limits"][key := f"{what}_per_{whose}"]
        own = holders[holders[whose] == getattr(job, whose)]
        wanted = own.gpus.sum() + job.gpus if what == "gpus" else len(own) + 1
        if most is not None and getattr(job, whose) and wanted > int(most):
            broken.append(f"limits.{key}={most}")
    return f"Starting it beside those would have broken {listed(broken)}." if broken else ""


def _groups(page: Page, history: History, holders: pd.DataFrame, uses: dict[str, Use]) -> None:
    by = "priority" if history.rules.preempts_by_priority else "account"
    sizes = holders.groupby(by).gpus.sum().sort_values(ascending=False, kind="stable")
    names = sizes.index[:_MOST_HOLDERS]
    groups = [holders[holders[by] == name] for name in names]
    columns: Columns = {
        by.capitalize(): map(str, names),
        "GPUs": sizes[names],
        "Jobs": map(len, groups),
        "Budget used": (uses.get(name, "") for name in names),
        "Quota": (str(history.quota(name) or "") if by == "account" else "" for name in names),
        "Protected": (own.protected.sum() or "" for own in groups),
        "Until, at the latest": (_until(history, own) for own in groups),
    }
    page.say(f"Who held the GPUs{top(len(names), len(sizes))}:")
    page.table("<>>>>><", columns, depth=2)


def _jobs(
    page: Page, history: History, holders: pd.DataFrame, attempt: Row, with_ends: bool
) -> None:
    which, order = "The largest jobs", ["gpus"]
    if attempt:
        there = holders[[not set(attempt.nodes).isdisjoint(nodes) for nodes in holders.nodes]]
        if len(there):
            which = f"The jobs on {history.nodes(attempt.nodes)}, where it later ran"
            holders, order = there, ["protected", "gpus"]
    shown = holders.sort_values(order, ascending=False, kind="stable")[:_MOST_HOLDERS]
    page.say(f"{which}{top(len(shown), len(holders))}:")
    left = shown.end.map(history.when) + ", " + shown.outcome
    columns = {
        "Job": shown.job_id,
        "Account": shown.account,
        "GPUs": shown.gpus,
        "Protected until": (_until(history, shown.loc[[row]]) for row in shown.index),
        "Left": left.mask(shown.outcome == "unfinished", "never").where(
            with_ends & left.notna(), ""
        ),
    }
    page.table("<<><<", columns, depth=2)


def _until(history: History, holders: pd.DataFrame) -> str:
    """When the last of these attempts loses its protection, if any has some."""
    if (protected := holders[holders.protected > 0]).unlimited.any():
        return "no limit"
    return history.when(protected.protected_until.max()) if len(protected) else ""
