"""Caps on the jobs or the GPUs that a user or an account may run at once."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.analysis.inference.record import Record, Rule
from sim.analysis.timeline import Floats, Steps
from sim.model.units import MINUTE, counted

_PROMPT_S = 5 * MINUTE
_LEAST_WAIT_S = MINUTE
_LEAST_RELEASES = 10
_UNITS = {"jobs": "running job", "gpus": "GPU"}


class Cap(NamedTuple):
    rule: Rule
    released: pd.Index
    """The jobs of the first half that show it."""
    bound: pd.Index
    """All the jobs that it may have held back."""


def infer(record: Record) -> list[Cap]:
    """Find caps for all users or accounts, and then those of single ones.

    A cap shows in jobs that it *released*: they had room, would have taken their owner over a peak
    that the owner never passed, and started as soon as one of the owner's jobs ended. The cap that
    released most is taken first, and its jobs are then no sign of another.
    """
    owners = record.jobs[["account", "user"]].drop_duplicates()
    has_accounts = owners.account.nunique() > 1 and not owners.nunique().eq(len(owners)).all()
    kinds = product(("user", "account")[: 1 + has_accounts], ("jobs", "gpus"))
    tables = {kind: _starts(record, *kind) for kind in kinds}
    found, explained = list[Cap](), set[int]()
    for find in (_for_all, _for_one):
        caps = (cap for kind, own in tables.items() for cap in find(own, record.middle_s, *kind))
        for cap in sorted(caps, key=lambda cap: -len(cap.released)):
            new = set(cap.released) - explained
            if len(new) >= max(_LEAST_RELEASES, len(cap.released) / 2):
                found.append(cap)
                explained |= new
    return found


def _for_all(starts: pd.DataFrame, until_s: int, whose: str, what: str) -> Iterator[Cap]:
    learned = starts[starts.start < until_s]
    if learned.empty or starts.amount.max() > (most := int(learned.reached.max())):
        return
    released = learned[learned.is_prompt & (learned.wanted > most)]
    if released.owner.nunique() > 1:
        count = learned.owner[learned.reached == most].nunique()
        evidence = (
            f"{counted(count, whose)} peak{'s' * (count == 1)} at exactly "
            f"{counted(most, _UNITS[what])}, and none goes higher. {_releases(len(released))}"
        )
        rule = Rule("caps", f"limits.{what}_per_{whose}", most, evidence)
        yield Cap(rule, released.index, starts.index[starts.wanted > most])


def _for_one(starts: pd.DataFrame, until_s: int, whose: str, what: str) -> Iterator[Cap]:
    prompt = starts.owner[starts.is_prompt & (starts.start < until_s)].value_counts()
    likely = starts[starts.owner.isin(prompt.index[prompt >= _LEAST_RELEASES])]
    for owner, own in likely.groupby("owner"):
        learned = own[own.start < until_s]
        peak = int(learned.reached.max())
        released = learned.index[learned.is_prompt & (learned.wanted > peak)]
        # One job at a time is more likely a chain of dependencies than a cap.
        overlaps = (learned.reached > learned.amount).any()
        if own.amount.max() <= peak and overlaps and 2 * len(released) > prompt[owner]:
            evidence = f"{whose.title()} {owner} peaks at {counted(peak, _UNITS[what])}."
            value = {owner: {what: peak}}
            rule = Rule("caps", f"limits.{whose}s", value, f"{evidence} {_releases(len(released))}")
            yield Cap(rule, released, own.index[own.wanted > peak])


def _releases(count: int) -> str:
    return f"{count:,} jobs had room, but started only when another of their owner's ended."


def _starts(record: Record, whose: str, what: str) -> pd.DataFrame:
    """A row for each named owner's job, at its first start.

    `reached` is what the owner then held, and `wanted` what it would have held had the job started
    before the owner's last end. `is_prompt`: it had room before that end, and started just after.
    """
    jobs = record.jobs[record.jobs[whose] != ""]
    attempts = record.attempts.loc[jobs.index]
    codes = pd.Series(pd.factorize(jobs[whose])[0], jobs.index)
    # Each owner gets a stretch of one long time line, so that all are counted at once.
    stride = record.held.times[-1] + 2
    offsets, of_attempts = codes.to_numpy() * stride, codes.loc[attempts.index].to_numpy() * stride
    amounts = attempts.gpus.to_numpy() if what == "gpus" else np.ones(len(attempts))
    held = Steps(attempts.start + of_attempts, attempts.end + of_attempts, amounts)
    ends = np.append(-np.inf, np.sort(attempts.end.to_numpy() + of_attempts))
    start = jobs.start.to_numpy()
    ended: Floats = np.maximum(
        ends[np.searchsorted(ends, start + offsets, "right") - 1] - offsets, 0
    )
    amount = jobs.gpus.to_numpy() if what == "gpus" else np.ones(len(jobs))
    had_room = record.has_room(jobs.gpus.to_numpy(), ended - 1)
    return pd.DataFrame(
        {
            "owner": jobs[whose],
            "start": start,
            "amount": amount,
            "reached": held.at(start + offsets),
            "wanted": held.at(ended - 1 + offsets) + amount,
            "is_prompt": had_room
            & (start - ended <= _PROMPT_S)
            & (ended - jobs.eligible >= _LEAST_WAIT_S),
        }
    )
