"""Which differences matter: those that are clear and material, and those large but uncertain."""

from functools import partial

import numpy as np
import pandas as pd

from sim.analysis.metrics import Unit, named, worsening
from sim.model.units import MINUTE
from sim.store.study import ALL

BETTER, WORSE = "better", "worse"
MAY_BE_BETTER, MAY_BE_WORSE = "may be much better", "may be much worse"
SMALL, UNCERTAIN, UNCLEAR = "small", "uncertain", "unclear"
"""A change that is only detectable; one that is only material; and one that is neither."""
CHANGED, MAY_CHANGE = "changed", "may change much"
"""For a metric that has no better direction."""
GAINS, HARMS = (BETTER, MAY_BE_BETTER), (WORSE, MAY_BE_WORSE)

_MATERIAL = 1.1, {Unit.SECONDS: MINUTE, Unit.SHARE: 0.01, Unit.NUMBER: 1}
_LARGE = 1.5, {Unit.SECONDS: MINUTE, Unit.SHARE: 0.1, Unit.NUMBER: 10}
"""The least ratio of the two values, and for each unit the least change. A share needs no ratio."""
NEVER_RUN = ("jobs_rejected", "jobs_skipped", "jobs_abandoned")
"""Any rise in these is material, and none is small."""
_OF_THE_RUN = (
    *NEVER_RUN,
    *("wait_mean_s", "wait_p90_s", "wait_p99_s", "wait_gpu_weighted_s", "debug_wait_p90_s"),
    *("goodput", "fairness_worst", "lost_gpu_hours", "preemptions", "jobs_unfinished"),
    *("repairs_needing_person", "interactive_interrupted_share"),
)
_OF_GROUPS = ("wait_mean_s", "wait_p90_s", "goodput_gpu_hours")
_NEVER_BY_LUCK = 5
"""With fewer jobs preempted than this, a group that had none may just have been lucky."""


def is_material(metric: str, before: float, after: float) -> bool:
    return _exceeds(metric, before, after, *_MATERIAL)


def is_worth_a_change(metric: str, before: float, after: float) -> bool:
    """Material in proportion, however small: the user has chosen this metric to decide by."""
    return _exceeds(metric, before, after, _MATERIAL[0], {Unit.SHARE: _MATERIAL[1][Unit.SHARE]})


def is_large(metric: str, before: float, after: float) -> bool:
    return _exceeds(metric, before, after, *_LARGE)


def _exceeds(
    metric: str, before: float, after: float, ratio: float, least: dict[Unit, float]
) -> bool:
    unit, change = named(metric).unit, abs(after - before)
    if metric in NEVER_RUN or not change > 0:
        return change > 0
    small, big = sorted([abs(before), abs(after)])
    return change >= least.get(unit, 0) and (unit is Unit.SHARE or big >= ratio * small)


def finding(metric: str, before: float, after: float, detectable: bool, worse: str = "") -> str:
    """Grade one change. `worse` is the direction, if that is not the metric's own."""
    clear, uncertain = CHANGED, MAY_CHANGE
    if worse := worse or named(metric).worse:
        clear, uncertain = HARMS if worsening(worse, after - before) > 0 else GAINS
    if detectable:
        return clear if is_material(metric, before, after) else SMALL
    if is_large(metric, before, after):
        return uncertain
    return UNCERTAIN if is_material(metric, before, after) else UNCLEAR


def graded(changes: pd.DataFrame, worse: str = "") -> pd.DataFrame:
    """Rows of `intervals.paired`, each with its `finding`."""
    columns = (changes[name].tolist() for name in ("metric", "before", "after", "detectable"))
    return changes.assign(
        finding=pd.array(list(map(partial(finding, worse=worse), *columns)), object)
    )


def with_large_but_uncertain(changes: pd.DataFrame) -> pd.DataFrame:
    large = map(is_large, *(changes[name].tolist() for name in ("metric", "before", "after")))
    return changes.assign(large_but_uncertain=np.fromiter(large, bool) & ~changes.detectable)


def harms(changes: pd.DataFrame) -> pd.DataFrame:
    """What gets materially worse in one cell, or may get much worse: the run's, then groups'.

    A group's p90 is listed only if its mean is not. The waits that grow most come first.
    """
    is_total = changes.by == ALL
    watched = np.where(is_total, changes.metric.isin(_OF_THE_RUN), changes.metric.isin(_OF_GROUPS))
    sizes = changes.groupby("by").group.transform("nunique")  # a lone group repeats the total
    rows = graded(changes[watched & (is_total | (sizes > 1))])
    rows = rows[rows.finding.isin(HARMS)]
    waits = rows[(rows.by != ALL) & rows.metric.str.startswith("wait")]
    waits = waits.sort_values("metric", kind="stable").drop_duplicates(["by", "group"])
    waits = waits.sort_values(["metric", "difference"], ascending=[True, False], kind="stable")
    totals = rows[rows.by == ALL].sort_values("metric", key=lambda own: own.map(_OF_THE_RUN.index))
    work = rows[rows.metric == "goodput_gpu_hours"].sort_values("difference", kind="stable")
    preempted = (
        newly_preempted(changes[is_total | (sizes > 1)]).drop(columns="jobs").assign(finding=WORSE)
    )
    return pd.concat([totals, preempted, waits, work], ignore_index=True)


def newly_preempted(changes: pd.DataFrame) -> pd.DataFrame:
    """The groups of which the baseline preempts no job and the cell does, with all their `jobs`."""
    rows = changes[changes.metric == "jobs_preempted"]
    totals = changes[(changes.by == ALL) & (changes.metric == "preemptions")]
    preempts_none = (totals.before == 0).all()
    least = np.finfo(float).tiny if preempts_none else _NEVER_BY_LUCK
    rows = rows[(rows.before == 0) & (rows.after >= least)]
    jobs = changes[changes.metric.isin(["jobs", "jobs_measured"])]
    return rows.merge(jobs[["by", "group", "after"]].rename(columns={"after": "jobs"}))
