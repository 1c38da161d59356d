"""What each team's own page says. It names no other team, so that it can be forwarded alone."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from sim.analysis import findings
from sim.analysis.findings import BETTER, GAINS, HARMS, UNCERTAIN, WORSE
from sim.model.units import counted
from sim.report import first_page, harms, picture
from sim.report.comparison import MEAN_WAIT, Change, Comparison, as_changes
from sim.report.first_page import Figure
from sim.report.picture import Picture
from sim.store.folder import TEAMS_FOLDER

_METRICS = (
    *("wait_mean_s", "wait_p90_s", "goodput_gpu_hours"),
    *("fairness", "jobs_preempted", "lost_gpu_hours"),
)
_MOST_USERS = 14


class TeamPage(NamedTuple):
    team: str
    file: str
    """Relative to the report."""
    verdict: str
    context: str
    figures: list[Figure]
    picture: Picture
    """Of the people who work for this team alone."""


def each(found: Comparison) -> Iterator[TeamPage]:
    """Yield a page for each team with measured jobs, if there are several teams."""
    table = found.tables.groups
    teams = table.group[(table.by == "team") & (table.jobs > 0)].unique()
    if len(teams) < 2:
        return
    pairs = pd.concat(
        run.jobs[["account", "user"]].drop_duplicates() for run in found.study.runs.values()
    )
    team_of = (
        pairs.drop_duplicates()
        .drop_duplicates("user", keep=False)
        .set_index("user")
        .account.to_dict()
    )
    users_of, changes_of = defaultdict(list), defaultdict(list)
    for row in picture.group_waits(found):
        if row.by == "user" and row.group in team_of:
            users_of[team_of[row.group]].append(row)
    rows = found.of_featured
    for row in as_changes(findings.graded(rows[(rows.by == "team") & rows.metric.isin(_METRICS)])):
        changes_of[row.group].append(row)
    newly = findings.newly_preempted(rows)
    newly_preempted = set(newly.group[newly.by == "team"])
    cells = (found.baseline, *found.beside)
    for team in teams:
        wanted = [("team", team, metric) for metric in _METRICS]
        wanted[1:] = [
            what for what in wanted[1:] if any(found.mean(cell, what) > 0 for cell in cells)
        ]
        yield TeamPage(
            team,
            file_of(team),
            _verdict(found, team, changes_of[team], team in newly_preempted),
            _context(found, team),
            first_page.figures(found, wanted, changes_of[team]),
            picture.of_rows(found, picture.most_telling(users_of[team], _MOST_USERS)),
        )


def file_of(team: str) -> str:
    """A name that is safe, and distinct on any file system."""
    plain = re.sub("[^a-z0-9]+", "-", team.lower()).strip("-")[:60]
    digest = hashlib.sha256(team.encode(errors="replace")).hexdigest()[:8]
    return f"{TEAMS_FOLDER}/{plain}-{digest}.html"


def _verdict(found: Comparison, team: str, changes: list[Change], is_newly_preempted: bool) -> str:
    if found.featured is None:
        wait = found.shown(found.baseline, ("team", team, "wait_mean_s"))
        return f"Under {found.name(found.baseline)}, this team's average job waits {wait}."
    start = f"Under {found.name(found.featured)}"
    preempted = ", and jobs are preempted that never were" * is_newly_preempted
    if not (row := next((row for row in changes if row.metric == "wait_mean_s"), None)):
        return f"{start}, this team's waits cannot be compared."
    said = harms.clause(found, row, subject="this team's average wait")
    if row.finding in (BETTER, WORSE):
        return f"{start}, {said}{preempted}."
    if row.finding in (*GAINS, *HARMS):
        return f"{start}, {said}, which is large but uncertain{preempted}."
    if row.finding == UNCERTAIN:
        return f"{start}, {said}, which could be chance{preempted}."
    return f"{start}, this team's average wait shows no clear change{preempted}."


def _context(found: Comparison, team: str) -> str:
    jobs = round(max(found.mean(cell, ("team", team, "jobs")) for cell in found.cells))
    cells = (found.baseline, *found.beside[:1])
    overall = [f"{found.shown(cell, MEAN_WAIT)} under {found.name(cell)}" for cell in cells]
    return (
        f"A simulated replay of the cluster's jobs, with {counted(jobs, 'job')} of this team. "
        f"Across the cluster, the average wait is {' and '.join(overall)}."
    )
