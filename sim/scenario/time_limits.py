"""Time limits from the site's partitions, and what becomes of the jobs that outlast a cap."""

import pandas as pd

from sim.model.errors import some_of
from sim.model.units import FOREVER, HOUR, MINUTE, counted, human_time
from sim.model.workload import PARTITION_LIMIT, Source, gpus_of
from sim.scenario.notes import Notes
from sim.scenario.requests import rules_of
from sim.sites.slurm.site import SlurmSite

_OVERRUN_S = 5 * MINUTE
"""A job that reached its own time limit ran up to this much longer before Slurm had killed it."""


def from_partitions(jobs: pd.DataFrame, source: Source, site: SlurmSite, notes: Notes) -> pd.Series:
    """Give a job without a time limit its partition's, where the trace does record limits."""
    blank = jobs.time_limit.isna()
    is_stated = PARTITION_LIMIT in source.noted
    if not (site.partitions and blank.any() and (is_stated or not blank.all())):
        return jobs.time_limit
    found = {}
    for name, own in jobs[blank].groupby(jobs.partition.fillna("")):
        if (rules := rules_of(str(name), site)) and rules.name:
            default_s = 0 if is_stated else rules.default_time_s
            found[name] = (own.duration < default_s).map({True: default_s, False: rules.max_time_s})
    if not found:
        return jobs.time_limit
    limits = pd.concat(found.values())
    text = (
        f"Their partition's DefaultTime or MaxTime is the limit of {counted(len(limits), 'job')}."
    )
    notes.assume("site.slurm_conf", text)
    return jobs.time_limit.fillna(limits)


def capped(jobs: pd.DataFrame, caps: pd.DataFrame, action: str, notes: Notes) -> pd.DataFrame:
    """Lower time limits to their caps, and deal with each job that then runs too long.

    Each is marked `outlasts_cap`. One to be split gets its `part_s`, and one to be rejected its
    `too_long`.
    """
    lowered = jobs.time_limit > caps.cap_s
    over = jobs.duration > caps.cap_s + _OVERRUN_S * ~lowered
    jobs = jobs.assign(time_limit=jobs.time_limit.clip(upper=caps.cap_s))
    if count := int((lowered & ~over).sum()):
        text = (
            f"The time limit of {counted(count, 'job')} is lowered to a cap, within which they end."
        )
        notes.assume("limits.max_time", text)
    if not over.any():
        return jobs
    jobs = jobs.assign(outlasts_cap=over)
    split = over & (action == "split") & jobs.resumable & (caps.cap_s > jobs.restart_s)
    killed = over & ~split & (action != "reject")
    if split.any():
        _warn(caps[split], "are resubmitted in parts, each with a restart", notes)
        jobs = jobs.assign(part_s=caps.cap_s.where(split, FOREVER))
    if killed.any():
        hours = (gpus_of(jobs) * (jobs.duration - caps.cap_s))[killed].sum() / HOUR
        why = "cannot resume, and " * (action == "split")
        what = f"{why}are killed there. That drops {hours:,.0f} GPU-hours and flatters the waits"
        _warn(caps[killed], what, notes)
        jobs = jobs.assign(duration=jobs.duration.mask(killed, caps.cap_s))
    if action == "reject":
        _warn(caps[over], "are rejected, which flatters the waits", notes)
        jobs = jobs.assign(too_long=("longer than " + caps.set_by).astype("string").where(over))
    return jobs


def _warn(caps: pd.DataFrame, what: str, notes: Notes) -> None:
    listed = (f"{name}, {human_time(cap_s)}" for cap_s, name in caps.value_counts().index)
    notes.warnings.append(
        f"Jobs that outlast a cap on time ({len(caps):,}) {what}. The cap is "
        f"{some_of(listed, 3)}. assume.over_limit chooses split, kill or reject."
    )
