"""Who pays and who gains under the featured cell, in sentences, with the gravest first."""

import math
from collections.abc import Iterator

import pandas as pd

from sim.analysis import findings
from sim.analysis.findings import BETTER, GAINS, NEVER_RUN, WORSE
from sim.model.text import listed
from sim.model.units import counted
from sim.report import names, numbers
from sim.report.comparison import Change, Comparison, as_changes
from sim.store.study import ALL

_MOST_NAMED = 3
_DOUBT = 3
"""An uncertain rise in waiting ranks with a clear one that is this many times smaller."""
_NEVER_WERE, _UNCERTAIN = ": none was ever stopped for another job", " (large but uncertain)"
_BY_CLASS = ("qos", "partition", "kind", "gpu_type", "size", "team")
"""Groupings, from the one that says most about which jobs were meant to be safe."""


def clause(found: Comparison, change: Change, subject: str = "") -> str:
    """`the average wait of batch jobs rises from 2 min to 1 h`, with `may` if it is uncertain."""
    before, after = found.before_and_after(change)
    subject = subject or names.of_measure(change.by, change.group, change.metric)
    if before == after:
        return f"{subject} stays at about {after}"
    verb = "rise" if change.difference > 0 else "fall"
    return (
        f"{subject} {f'{verb}s' if change.detectable else f'may {verb}'} from {before} to {after}"
    )


def gravest(found: Comparison) -> list[str]:
    """A clause for each of the worst harms that a director should hear of."""
    harms = found.harms
    never_run = harms[harms.metric.isin(NEVER_RUN)]
    return [
        *(clause(found, row) for row in as_changes(never_run)),
        *_newly_preemptible(found),
        *(clause(found, row) + _doubt(row) for row in as_changes(_longer_waits(harms))),
    ]


def in_brief(found: Comparison) -> str:
    """The gravest harm of all, in the fewest words; nothing if no group or total has one."""
    totals = (clause(found, row) for row in as_changes(found.harms[found.harms.by == ALL]))
    return (
        next(iter([*gravest(found), *totals]), "")
        .partition(_NEVER_WERE)[0]
        .removesuffix(_UNCERTAIN)
    )


def _doubt(change: Change) -> str:
    return "" if change.detectable else _UNCERTAIN


def _longer_waits(harms: pd.DataFrame) -> pd.DataFrame:
    """The worst of each grouping first, so that teams cannot crowd out sizes or QOS."""
    rows = harms[~harms.by.isin([ALL, "user"]) & harms.metric.str.startswith("wait")]
    if (rows.metric == "wait_mean_s").any():
        rows = rows[rows.metric == "wait_mean_s"]
    rows = rows.assign(gravity=rows.difference.where(rows.detectable, rows.difference / _DOUBT))
    rows = rows.sort_values("gravity", ascending=False, kind="stable")
    rows = rows.drop_duplicates(["before", "after"])  # two names for the same jobs
    return rows.iloc[rows.groupby("by").cumcount().argsort(kind="stable")].head(_MOST_NAMED)


def _newly_preemptible(found: Comparison) -> Iterator[str]:
    rows = findings.newly_preempted(found.of_featured)
    sizes = found.of_featured.groupby("by").group.nunique()
    classes = (rows[rows.by == by] for by in _BY_CLASS if sizes.get(by, 0) > 1)
    some = next(filter(len, classes), rows.iloc[:0]).sort_values("jobs", ascending=False)
    whole = rows[rows.by == ALL]
    if len(whole) and not some.by.isin(_BY_CLASS[:3]).any():
        some = whole
    if len(some):
        each = [
            f"{_about(row.jobs)} {names.of_group(row.by, row.group)}" for row in some.itertuples()
        ]
        preempted = numbers.rough("jobs", max(1, round(some.after.sum())), math.nan)
        yield (
            f"{listed(each, most=_MOST_NAMED + 1)} become preemptible{_NEVER_WERE}, and now "
            f"{preempted} of them {'is' if preempted == '1' else 'are'}"
        )


def _about(count: float) -> str:
    """A count, rounded if it differs between replicates."""
    return (
        f"{count:,.0f}" if count.is_integer() else f"about {numbers.rough('jobs', count, math.nan)}"
    )


def who_pays(found: Comparison) -> list[str]:
    harms = found.harms
    said = [f"{names.capital(text)}." for text in gravest(found)]
    totals = harms[(harms.by == ALL) & ~harms.metric.isin([*NEVER_RUN, "jobs_preempted"])]
    for is_clear, start in (
        (True, "Worse for the cluster as a whole"),
        (False, "Perhaps much worse, but uncertain"),
    ):
        each = [
            f"the {names.of_metric(row.metric)}, {' → '.join(found.before_and_after(row))}"
            for row in as_changes(totals[totals.detectable == is_clear])
        ]
        each[_MOST_NAMED:] = [f"and {len(each) - _MOST_NAMED} more in the details"] * (
            len(each) > _MOST_NAMED
        )
        said += [f"{start}: {'; '.join(each)}."] * bool(each)
    if counts := _counts(found, WORSE):
        said.append(f"The average wait is clearly longer for {counts}.")
    elif len(harms) and not said:
        first = as_changes(harms)[0]
        said.append(f"{names.capital(clause(found, first))}{_doubt(first)}.")
    return said or ["Nothing gets clearly or much worse, overall or for any group."]


def who_gains(found: Comparison) -> list[str]:
    rows = found.group_waits
    rows = rows[rows.finding.isin(GAINS) & (rows.by != "user")]
    best = as_changes(rows.sort_values(["detectable", "difference"], ascending=[False, True]))[:1]
    said = [f"{names.capital(clause(found, row))}{_doubt(row)}." for row in best]
    if counts := _counts(found, BETTER):
        said.append(f"The average wait is clearly shorter for {counts}.")
    return said or ["No group's average wait is clearly or much shorter."]


def _counts(found: Comparison, finding: str) -> str:
    """`3 of 15 teams and 12 of 118 users`, or nothing if there are none."""
    each = [
        f"{count:,} of {counted(len(own), by)}"
        for by in ("team", "user")
        for own in [found.group_waits[found.group_waits.by == by]]
        if (count := int((own.finding == finding).sum()))
    ]
    return listed(each)


def table(found: Comparison, most: int) -> pd.DataFrame:
    """The harms, as a table of text."""
    rows = {
        (
            names.capital(names.of_group(row.by, row.group)) if row.by != ALL else "All jobs",
            row.metric,
        ): [
            names.capital(names.of_metric(row.metric)),
            *found.before_and_after(row),
            "clear" if row.detectable else "uncertain",
        ]
        for row in as_changes(found.harms.head(most))
    }
    index = pd.Index([whose for whose, _ in rows], name="For whom")
    cells = pd.DataFrame(list(rows.values()), index, ["What", "Before", "After", "How sure"])
    cells.attrs["left_out"] = len(found.harms) - len(cells)
    return cells
