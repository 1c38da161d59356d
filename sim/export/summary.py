"""Says what an export changes and what it loses: on one screen, and in full."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from sim.analysis import intervals
from sim.export import nearest
from sim.export.nearest import Nearest
from sim.export.replays import CELL
from sim.export.subject import Subject
from sim.export.target import AFTER, Target, Translation
from sim.model.errors import some_of
from sim.model.text import printable
from sim.model.units import counted
from sim.report import numbers
from sim.store.study import ALL, PERIOD, Tables

EXPORT, PRESENT = "export", "present"
WIDTH = 100
_OVERALL = {
    "wait_mean_s": "Mean wait",
    "wait_p90_s": "p90 wait",
    "wait_gpu_weighted_s": "Wait by GPU time",
    "goodput": "Goodput",
    "fairness_worst": "Worst team, of its due",
    "preemptions": "Preemptions",
    "jobs_rejected": "Jobs rejected",
}
_BY_ACCOUNT = {"wait_mean_s": "Mean wait", "goodput_gpu_hours": "Useful GPU-hours"}
_ON_SCREEN = 5


@dataclass(frozen=True)
class Outcome:
    subject: Subject
    target: Target
    translation: Translation
    nearest: Nearest
    tables: Tables
    kept: list[str]
    """What is not exported, and yet holds in every replay."""
    warnings: list[str]
    of_replays: dict[str, list[str]]
    """The warnings of the cell's replay and of the export's."""

    @cached_property
    def distances(self) -> dict[str, float]:
        others = (label for label in self.tables.results.cell.unique() if label != CELL)
        return {label: nearest.distance(self.tables, label) for label in others}

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The export less the cell and, where that is known, less the present policy."""
        tables = self.tables
        bases = [label for label in tables.results.cell.unique() if label != EXPORT]
        found = (intervals.all_paired(tables.of_cells([base, EXPORT]), base) for base in bases)
        return pd.concat(found, ignore_index=True)


def screen(outcome: Outcome) -> list[str | pd.DataFrame]:
    translation, changes = outcome.translation, outcome.differences
    accounts = _by_account(outcome.tables, changes, "wait_mean_s")
    shown = f"{_ON_SCREEN} of {len(accounts):,} accounts" if len(accounts) > _ON_SCREEN else ""
    omitted, kept = translation.omitted, outcome.kept
    return [
        *_opening(outcome),
        "",
        _overall(outcome.tables, changes),
        accounts.head(_ON_SCREEN).rename_axis(f"Mean wait, {shown or 'by account'}"),
        *_verdicts(outcome, changes),
        _certainty(outcome.tables),
        *[f"Not exported: {_some(omitted)}."] * bool(omitted),
        *[f"Not exported, but assumed in every column: {_some(kept)}."] * bool(kept),
    ]


def readme(outcome: Outcome) -> str:
    translation, changes = outcome.translation, outcome.differences
    trials = [f"{distance:.3f}  {settings}" for settings, distance in outcome.nearest.trials]
    new = [text for text in outcome.of_replays[EXPORT] if text not in outcome.of_replays[CELL]]
    tables = [_overall(outcome.tables, changes)]
    tables += [_by_account(outcome.tables, changes, metric) for metric in _BY_ACCOUNT]
    sections = {
        "": [*map(_wrapped, _opening(outcome))],
        "Before you deploy": _listed([*outcome.warnings, *translation.notes]),
        "To deploy": _listed(translation.steps, numbered=True),
        "The way back": _listed(translation.way_back, numbered=True),
        "What changes": _listed(translation.changes),
        "Not exported, and absent from the export's replay": _listed(translation.omitted),
        "Not exported, but assumed in every replay": _listed(outcome.kept),
        "What is lost in translation": [
            _wrapped(
                f"The export's column is a replay of {AFTER}/ under {outcome.target.policy}. Every "
                "column has the cell's jobs and nodes, and is judged by the cell's shares."
            ),
            *map(_wrapped, [*_verdicts(outcome, changes), _certainty(outcome.tables)]),
            *(f"\n{_as_text(table)}" for table in tables if not table.empty),
        ],
        "Settings tried, with their distance from the cell": _listed(trials),
        "Warnings of the cell's replay": _listed(outcome.of_replays[CELL]),
        "Further warnings of the export's replay": _listed(new),
    }
    parts = (
        [title, "-" * len(title)] * bool(title) + lines
        for title, lines in sections.items()
        if lines
    )
    return "\n\n".join(map("\n".join, parts)) + "\n"


def _opening(outcome: Outcome) -> Iterator[str]:
    target, changes = outcome.target, outcome.translation.changes
    what = f"{outcome.subject.cell.label} for {target.name}"
    files = some_of(target.present_files)
    if not files:
        yield f"{what}: complete settings, as none of {target.name}'s present files were given."
    else:
        yield f"{what}: {counted(len(changes), 'change')} to {files}."
    if trials := outcome.nearest.trials:
        yield f"The nearest of {len(trials)} settings tried: {outcome.nearest.settings}."
    yield "Nothing has been applied."


def _verdicts(outcome: Outcome, changes: pd.DataFrame) -> Iterator[str]:
    distances, lost = outcome.distances, changes[changes.baseline == CELL]
    shown = lost[(lost.by == ALL) & lost.metric.isin(list(_OVERALL))]
    if not lost[lost.metric.isin([*_OVERALL, *_BY_ACCOUNT])].difference.any():
        yield "In these replays the export gives exactly the cell's results."
    elif clear := [_OVERALL[metric] for metric in shown.metric[shown.detectable]]:
        yield f"The export clearly differs from the cell in: {'; '.join(clear)}."
    elif shown.margin.notna().any():
        yield "No overall difference from the cell is clear, though there may be one."
    teams = lost[(lost.by == "team") & lost.metric.isin(list(_BY_ACCOUNT)) & lost.detectable]
    if len(teams):
        yield f"It clearly changes the wait or the work of: {some_of(teams.group.unique(), 4)}."
    today = f", and the present policy's {distances[PRESENT]:.2f}" if PRESENT in distances else ""
    yield f"Its distance from the cell is {distances[EXPORT]:.2f}{today} (from 0 to 1)."
    if outcome.translation.changes and distances.get(PRESENT, 2) <= distances[EXPORT] + nearest.TIE:
        yield "So these replays do not show that deploying it brings the site nearer to the cell."
    if shown.difference[shown.metric == "jobs_rejected"].any():
        yield "The two reject different numbers of jobs, so their waits are not of the same jobs."


def _certainty(tables: Tables) -> str:
    count = tables.results.replicate.nunique()
    if count == 1 and tables.basis.interval != PERIOD:
        return "This is one replay of each, so any difference may be noise."
    covers = (
        "also cover other periods like this one"
        if tables.basis.interval == PERIOD
        else "say nothing of other periods"
    )
    return f"± is a 95% interval, from {counted(count, 'replay')} of each. The intervals {covers}."


def _overall(tables: Tables, changes: pd.DataFrame) -> pd.DataFrame:
    means = tables.results.groupby("cell")[list(_OVERALL)].mean()
    own = changes[changes.by == ALL]
    rows = {title: _row(metric, means[metric], own) for metric, title in _OVERALL.items()}
    return pd.DataFrame.from_dict(rows, orient="index")


def _by_account(tables: Tables, changes: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Those whom the translation changes most come first."""
    teams, own = tables.groups[tables.groups.by == "team"], changes[changes.by == "team"]
    means = teams.groupby(["group", "cell"])[metric].mean().unstack()
    means = means.reindex(columns=tables.results.cell.unique())
    order = (means[EXPORT] - means[CELL]).abs().sort_values(ascending=False, kind="stable").index
    rows = {name: _row(metric, means.loc[name], own[own.group == name]) for name in order}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(_BY_ACCOUNT[metric])


def _row(metric: str, means: pd.Series, changes: pd.DataFrame) -> dict[str, str]:
    labels = [label for label in (PRESENT, CELL, EXPORT) if label in means]
    row = {label.title(): numbers.shown(metric)(means[label]) for label in labels}
    for base in reversed(labels[:-1]):
        found = changes[(changes.baseline == base) & (changes.metric == metric)]
        written = (
            numbers.interval(metric, one.difference, one.margin, change=True)
            for one in found.itertuples()
        )
        row[f"Export − {base}"] = next(written, "n/a")
    return row


def _as_text(table: pd.DataFrame) -> str:
    titled = table.rename(index=printable).rename_axis(index=None, columns=table.index.name)
    return str(titled.to_string())


def _some(items: list[str]) -> str:
    rest = len(items) - _ON_SCREEN
    return "; ".join(items[:_ON_SCREEN]) + f"; and {rest} more" * (rest > 0)


def _wrapped(text: str, lead: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _listed(items: Iterable[str], *, numbered: bool = False) -> list[str]:
    return [_wrapped(text, f"{at}. " if numbered else "- ") for at, text in enumerate(items, 1)]
