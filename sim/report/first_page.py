"""The parts of a first page: its figures, who waits, and what could overturn the verdict."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from sim.analysis import findings, timeline
from sim.model.text import listed
from sim.model.units import counted, human_time
from sim.report import certainty, inference, names, numbers, picture, sensitivity, summary
from sim.report.comparison import Change, Comparison, What, as_changes
from sim.scenario.checkpoints import ALL_RESUME
from sim.store.run import Run
from sim.store.study import ALL, TIMING, Study

WORDS = {
    findings.BETTER: "better",
    findings.WORSE: "worse",
    findings.MAY_BE_BETTER: "large but uncertain",
    findings.MAY_BE_WORSE: "large but uncertain",
    findings.CHANGED: "changed",
    findings.MAY_CHANGE: "large but uncertain",
    findings.SMALL: "about the same",
    findings.UNCERTAIN: "uncertain",
    findings.UNCLEAR: "no clear change",
}
_DUE = "A team's due is its share of the cluster, as far as it has work for it."
_MEANINGS = {
    "wait_gpu_weighted_s": "Weighted by GPU time, large and long jobs count for more.",
    "goodput": "Useful work leaves out idle GPUs, restarts and lost work.",
    "fairness_worst": _DUE,
    "fairness": _DUE,
}
_MOST_RISKS, _LONGEST_RISK = 4, 190
_QUIET = 0.02
"""A trace in which a smaller share of the jobs wait hardly tries a policy."""
_FASTER = 0.005
"""Hardware that saves a smaller share of capacity hardly raises goodput."""
_GRAVE = re.compile(
    "failed, and is left out|[Nn]ot modelled|not of the same jobs|Rejected|Abandoned|its own error"
    "|an oracle"
)
"""Marks the warnings that belong on a first page."""
OF_A_WHAT_IF = re.compile(
    "stood idle|bring no quota|changes no schedule|More nodes may not help|added nodes is predicted"
)
"""Marks those that come first there, and whole, as they end in the key to change."""
_OF_HARDWARE = "The cells differ in hardware"
"""Begins those that come before even them."""
_BECAUSE = {
    "held": "jobs were not yet eligible, or had just been interrupted",
    "policy": "there was room, but the policy's order, quotas or timing held jobs back",
    "outage": "nodes were closed for repair",
    "cpu_memory": "there were GPUs, but their nodes had run out of CPUs or memory",
    "fragmentation": "there were enough GPUs, but scattered over nodes",
    "protection": "the jobs in the way were protected",
    "budget": "teams were over budget",
    "capacity": "the cluster was full",
}
_ASSUMED = {
    "cluster.nodes": "the cluster's size",
    "accounts.file": "the teams' budgets",
    "assume.priorities": "priorities",
    "assume.min_runtime": "the protection that jobs ask for",
    "assume.time_limit": "time limits",
    "assume.non_resumable": "that jobs can resume",
    "assume.checkpoint_interval": "how often jobs save",
    "assume.restart_cost": "the cost of a restart",
    "assume.profiles": "the models that jobs train",
    "assume.interactive.share": "which jobs are interactive",
    "assume.outages": "outages",
    "assume.closed_loop": "how users react to waiting",
    "assume.backlog": "a standing backlog",
    "assume.gaming": "who games the rules",
}


class Figure(NamedTuple):
    """One row of a before-and-after table."""

    title: str
    values: list[str]
    """The baseline's, and then those of the cells beside it."""
    change: str = ""
    """The featured cell's change, as the range of its interval."""
    finding: str = ""


def headlines(found: Comparison) -> list[Figure]:
    changes = as_changes(found.of_headlines(found.featured)) if found.featured else []
    whose = (
        "" if by == ALL else f", for {names.of_group(by, group)}"
        for by, group, _ in found.headlines
    )
    rows = figures(found, found.headlines, changes)
    return [row._replace(title=row.title + own) for row, own in zip(rows, whose, strict=True)]


def figures(found: Comparison, wanted: Sequence[What], changes: Sequence[Change]) -> list[Figure]:
    """A row for each of `wanted`, with the featured cell's graded `changes`."""
    by_what = {row.what: row for row in changes}
    rows = []
    for what in wanted:
        title = names.of_metric(what[2])
        title = names.capital(title) if title != what[2] else title  # a user's name stays as it is
        row = by_what.get(what)
        margin = row.margin if row else float("nan")
        values = found.side_by_side(found.beside, what, margin)
        change = (numbers.rough_range(what[2], row.difference, margin), row.finding) if row else ()
        rows.append(Figure(title, values, *change))
    return rows


def glossary(shown: Sequence[What]) -> str:
    return " ".join(dict.fromkeys(_MEANINGS[what[2]] for what in shown if what[2] in _MEANINGS))


def how_sure(found: Comparison) -> list[str]:
    """The plain answer, what the intervals cover, and how far the baseline is from the record."""
    study, method = found.study, certainty.sentences(found.study)
    method += inference.distance(study.first, found.name(found.baseline))
    if found.featured is None or not certainty.has_intervals(study):
        return method
    if study.basis.interval == TIMING:
        return ["Not sure: “clearly” holds only for these very jobs.", *method]
    changes = found.of_headlines(found.featured).finding
    if clear := int(changes.isin([findings.BETTER, findings.WORSE]).sum()):
        marked = f"the {counted(clear, 'change')} marked better or worse"
        return [f"Fairly sure of {marked}, for work like this.", *method]
    return ["Not sure: no overall figure clearly gets better or worse.", *method]


def context(found: Comparison) -> str:
    """What was replayed, and on whose hardware its durations hold if that differs."""
    said = [_replayed(found), found.study.durations]
    if (found.study.results.reindex(columns=["hardware_share"]) < -_FASTER).any(axis=None):
        said.append(
            "On faster hardware, useful work counts for its recorded time, so it may pass 100%."
        )
    return " ".join(filter(None, said))


def _replayed(found: Comparison) -> str:
    study, run = found.study, found.study.first
    start, end = timeline.measured_span(run)
    jobs = counted(int(run.metrics["jobs_measured"]), "job")
    said = f"{jobs} submitted over {human_time(end - start)} of {run.info['trace']['name']}"
    gpus = " or ".join(dict.fromkeys(f"{timeline.capacity(own):,}" for own in study.runs.values()))
    if study.search:
        return f"The first setting is a replay of {said}, on {timeline.capacity(run):,} GPUs."
    said = f"A replay of {said}, on {gpus} GPUs."
    if found.featured and found.is_a_choice:
        role = "The present policy is" if study.incumbent else "The baseline is"
        said += f" {role} {found.name(found.baseline)}."
    others: int = study.results.cell.nunique() - 1 - len(found.beside)
    return said + f" The details have {counted(others, 'more setting')}." * (others > 0)


def who_waits(found: Comparison) -> list[str]:
    """For a lone cell: who waits longest, and why."""
    waits, values, said = picture.group_waits(found), found.study.first.metrics, []
    for by in ("size", "team"):
        own = sorted((row for row in waits if row.by == by), key=lambda row: row.after)
        if own and own[0].after < own[-1].after:
            least, most = (
                f"{names.of_group(by, row.group)} ({human_time(row.after)})"
                for row in (own[0], own[-1])
            )
            said.append(f"The average wait is longest for {most} and shortest for {least}.")
    shares = pd.Series(
        {cause: values.get(f"queued_share_{cause}") for cause in _BECAUSE}, dtype=float
    )
    if shares.max() > 0:
        said.append(f"For {shares.max():.0%} of the queued GPU time, {_BECAUSE[shares.idxmax()]}.")
    return said


def risks(found: Comparison) -> list[str]:
    """The few things that could overturn the verdict, the gravest first."""
    study = found.study
    said = [*(() if study.search else saturation(found)), *_grave_warnings(found)]
    said += _quietness(found)
    if study.first.info["trace"]["generated"]:
        said.append("The jobs are generated. They are not the record of any real cluster.")
    if tested := sensitivity.sentences(found):
        return [*tested, *said[: max(1, _MOST_RISKS - len(tested))]]
    hint = " A run with sensitivity=true tests the main ones." * bool(found.featured)
    return [*said[: _MOST_RISKS - 1], *(text + hint for text in assumed(study))]


def _grave_warnings(found: Comparison) -> Iterator[str]:
    """The gravest warnings about the two cells that the verdict is about, by their names."""
    study, cells = found.study, [found.baseline, *found.beside[:1]]
    two = replace(
        study,
        results=study.results[study.results.cell.isin(cells)],
        warnings={cell: study.warnings[cell] for cell in cells},
    )
    labels = "|".join(map(re.escape, sorted(cells, key=len, reverse=True)))
    every = [*summary.failures(study), *summary.warnings(two)]
    first = [text for text in every if text.startswith(_OF_HARDWARE)]
    first += [] if study.search else filter(OF_A_WHAT_IF.search, every)  # which has its own
    for text in dict.fromkeys([*first, *filter(_GRAVE.search, every)]):
        longest = len(text) * 2 if text in first else _LONGEST_RISK
        text = re.sub(f"^({labels}): ", r"Under \1: ", text)
        text = re.sub(f"(?<=nder )({labels})(?=[:,.])", lambda label: found.name(label[0]), text)
        yield textwrap.shorten(text, longest, placeholder=" …")


def saturation(found: Comparison) -> Iterator[str]:
    cells = [cell for cell in (found.baseline, *found.beside) if found.is_saturated(cell)]
    if cells:
        yield (
            f"The cluster is saturated under {listed([found.name(cell) for cell in cells])}: its "
            "queue keeps growing, so waits would go on rising."
        )


def _quietness(found: Comparison) -> Iterator[str]:
    runs = found.study.runs.values()
    waiting = max((run.jobs.wait > run.jobs.hold)[run.jobs.measured].mean() for run in runs)
    if found.featured and waiting < _QUIET:
        yield f"Under {_QUIET:.0%} of these jobs wait at all, so this says nothing of busier times."


def assumed(study: Study) -> list[str]:
    noted = {key for run in study.runs.values() for key in _assumed_keys(run)}
    each = [what for key, what in _ASSUMED.items() if any(k.startswith(key) for k in noted)]
    return [f"These are assumed, not taken from the trace: {listed(each, most=len(each))}."] * bool(
        each
    )


def _assumed_keys(run: Run) -> set[str]:
    """The keys with a note of an assumption, less those whose note describes the user's input."""
    cluster, given = run.config["cluster"], set()
    if any(cluster.get(key) for key in ("nodes", "file", "node_groups")):
        given.add("cluster.nodes")
    if run.config["accounts"]["file"]:
        given.add("accounts.file")
    if all(note["text"] != ALL_RESUME for note in run.info["assumptions"]):
        given.add("assume.non_resumable")
    return {note["key"] for note in run.info["assumptions"]} - given
