"""Arrays' throttles and jobs' dependencies, which follow the replay and not the record."""

import re
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import pandas as pd

from sim.model.errors import InputError, some_of
from sim.model.rules import Awaited
from sim.model.units import MINUTE, counted
from sim.model.workload import recorded_attempts
from sim.scenario.notes import Notes

_NOTICED_WITHIN_S = 5 * MINUTE
"""A job that really became eligible later than this after its dependencies had another hold too."""
_KINDS = re.compile(r"after(?:any|ok|notok)?(?=:)")


class Condition(NamedTuple):
    name: str
    """A job's id, or an array's name."""
    starts: bool = False
    delay_s: int = 0


def conditions_in(text: str, known: set[str]) -> Iterator[Condition]:
    """Read `a b`, `a,b`, or Slurm's `afterok:a:b`. `after:a+5` is five minutes after a starts."""
    for word in [text] if text in known else filter(None, re.split(r"[\s,;]+", text)):
        if word in known or not (kind := _KINDS.match(word)):
            yield Condition(word)
            continue
        for name in word.split(":")[1:]:
            delayed = (
                kind[0] == "after" and name not in known and re.fullmatch(r"(.+)\+(\d+)", name)
            )
            if delayed:
                yield Condition(delayed[1], True, int(delayed[2]) * MINUTE)
            else:
                yield Condition(name, kind[0] == "after")


def as_text(conditions: object) -> str:
    """Write a job's `awaits` as `after` would have it."""
    return " ".join(
        f"after:{name}{f'+{delay_s // MINUTE}' * bool(delay_s)}" if starts else name
        for name, starts, delay_s in (conditions if isinstance(conditions, tuple) else ())
    )


def follow(jobs: pd.DataFrame, notes: Notes, others: pd.DataFrame | None = None) -> pd.DataFrame:
    """Add `awaits`, and drop each recorded `eligible` that a throttle or a dependency explains.

    `others` are jobs already in the replay, which these may depend on too.
    """
    followed = pd.Series(False, jobs.index)
    if "throttle" in jobs and (throttled := jobs.throttle > 0).any():
        earliest = jobs.eligible.groupby(jobs["array"]).transform("min")
        jobs = jobs.assign(eligible=jobs.eligible.mask(throttled, earliest.clip(lower=jobs.submit)))
        followed |= throttled
    if "after" in jobs:
        jobs = _with_conditions(jobs, jobs if others is None else pd.concat([others, jobs]), notes)
        followed |= jobs.awaits.map(bool)
    if followed.any():
        notes.assume(
            "trace",
            f"The throttles and dependencies of {counted(int(followed.sum()), 'job')} follow the "
            "simulated schedule. A job waits for another's end, whether or not that one failed.",
        )
    if copied := int((jobs.eligible > jobs.submit).sum()):
        notes.assume(
            "trace",
            f"Holds that the trace does not explain ({copied:,}) last as long as recorded, under "
            "any policy. They are not counted as waiting.",
        )
    return jobs


def _members(jobs: pd.DataFrame) -> dict[str, list[int]]:
    """The positions of the jobs that each name stands for: a job's parts, or an array's tasks."""
    members: dict[str, list[int]] = defaultdict(list)
    whole = jobs.part_of.fillna(jobs.job_id) if "part_of" in jobs else jobs.job_id
    for position, name in enumerate(whole.tolist()):
        members[name].append(position)
    if "array" in jobs:
        for name, positions in jobs.groupby("array").indices.items():
            members[str(name)] = sorted({*members[str(name)], *positions.tolist()})
        members.pop("", None)
    return dict(members)


def _with_conditions(jobs: pd.DataFrame, every: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    every = every.reset_index(drop=True)
    members = _members(every)
    known, real = set(members), recorded_attempts(every.dropna(subset="start"))
    real_times = {
        False: real.end.groupby(level=0).max().reindex(every.index).to_numpy(float),
        True: every.start.to_numpy(float, na_value=float("nan")),
    }
    awaits: dict[int, tuple[Condition, ...]] = {}
    explained, absent = [], []
    for row, text, eligible in jobs.loc[jobs.after != "", ["after", "eligible"]].itertuples():
        stated = list(conditions_in(text, known))
        awaits[row] = found = tuple(own for own in stated if own.name in known)
        times = [real_times[own.starts][members[own.name]].max() + own.delay_s for own in found]
        if len(found) < len(stated):
            absent.append(row)
        elif pd.notna(eligible) and any(eligible <= time + _NOTICED_WITHIN_S for time in times):
            explained.append(row)
    if absent:
        notes.warnings.append(
            f"Some of what {counted(len(absent), 'job')} depend on is not replayed, so they are "
            f"eligible no earlier than the trace says: {some_of(jobs.job_id[absent], 4)}."
        )
    return jobs.assign(
        awaits=pd.Series([awaits.get(row, ()) for row in jobs.index], jobs.index, object),
        eligible=jobs.eligible.mask(jobs.index.isin(explained), jobs.submit),
    )


def ahead_of_parents(jobs: pd.DataFrame) -> list[int]:
    """The positions of the jobs that wait for a later one, directly or through others."""
    if "awaits" not in jobs:
        return []
    members, found = _members(jobs), list[int]()
    names_of, is_late = defaultdict(list), set[str]()
    for name, positions in members.items():
        for position in positions:
            names_of[position].append(name)
    for position, conditions in enumerate(jobs.awaits):
        names = [own.name for own in conditions if own.name in members]
        if any(name in is_late or members[name][-1] > position for name in names):
            found.append(position)
            is_late.update(names_of[position])
    return found


def for_engine(jobs: pd.DataFrame) -> dict[str, tuple[Awaited, ...]]:
    """Return what each job waits for, by its id. A later part of a job follows the one before."""
    if "awaits" not in jobs:
        return {}
    members, ids = _members(jobs), jobs.job_id.tolist()
    groups: dict[Condition, Awaited] = {}
    found = {}
    for job_id, conditions in zip(ids, jobs.awaits.where(jobs.part_of.isna()), strict=True):
        kept = (
            [own for own in conditions if own.name in members] if type(conditions) is tuple else []
        )
        for own in (own for own in kept if own not in groups):
            positions = members[own.name]
            if own.starts:
                positions = [at for at in positions if pd.isna(jobs.part_of.iloc[at])]
            groups[own] = Awaited(tuple(ids[at] for at in positions), own.starts, own.delay_s)
        if kept:
            found[job_id] = tuple(groups[own] for own in kept)
    _refuse_cycles(found)
    return found


def _refuse_cycles(awaited: dict[str, tuple[Awaited, ...]]) -> None:
    graph: dict[object, tuple[object, ...]] = dict(awaited.items())
    graph |= {group: group.job_ids for groups in awaited.values() for group in groups}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        ids = [name for name in reversed(error.args[1]) if isinstance(name, str)]
        loop = some_of(dict.fromkeys(ids), 6)
        raise InputError(f"These jobs wait for each other, through `after`: {loop}.") from None
