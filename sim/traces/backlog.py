"""Generates `trace=ai2`: teams that each keep a backlog of sweeps, beside their daily work.

The table has the times at which people would submit if no job ever waited. In a replay, each
sweep follows the end of its owner's last, as `scenario.feedback` arranges.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.model.errors import InputError, suggest
from sim.model.generator_keys import USUAL_BACKLOG, BacklogKeys, DailyWork, JobMix
from sim.model.units import DAY
from sim.model.workload import Source, Workload
from sim.traces.assembly import as_columns
from sim.traces.lab import lab_accounts, office_hours
from sim.traces.reader import digest_of

_GPUS_PER_USER = 7
_LARGEST = 1 / 8
"""Sizes above this part of the cluster are left out."""
_WITHIN_A_SWEEP = 0.3
"""The spread of the logarithms of durations among the jobs of one sweep."""
_MOST_JOBS = 2 * 10**7

_Ints = NDArray[np.int64]


def generate(keys: BacklogKeys, rng: np.random.Generator) -> Workload:
    teams = _teams(keys, rng)
    daily = {"small": keys.small, "debug": keys.debug, "interactive": keys.interactive}
    if (
        count := sum(mix.rate for mix in daily.values()) * keys.gpus * keys.span_s / DAY
    ) > _MOST_JOBS:
        raise InputError(f"These rates give {count:,.0f} jobs. Lower them, or trace.span.")
    work = {name: _daily_work(name, mix, keys, rng) for name, mix in daily.items()}
    load = sum((jobs.gpus * jobs.duration).sum() for jobs in work.values()) / keys.span_s
    staff = _staff(teams, _sweeps_at_once(keys, float(load), rng), keys, rng)
    parts = [
        jobs.assign(owner=rng.choice(len(staff), len(jobs), p=staff.part)) for jobs in work.values()
    ]
    jobs = pd.concat([*parts, *_sweeps(staff, keys, rng)]).sort_values("submit", kind="stable")
    if jobs.empty:
        raise InputError("These trace keys give no jobs. Raise trace.backlog or trace.span.")
    jobs = as_columns(
        jobs.assign(
            submit=jobs.submit - jobs.submit.iloc[0],
            user=staff.user.to_numpy()[jobs.owner],
            account=staff.account.to_numpy()[jobs.owner],
        ).reset_index(drop=True)
    )
    source = Source(
        "the generated backlog of sweeps",
        "generated",
        digest_of(jobs),
        generated=True,
        gpus=keys.gpus,
        teams=teams.weight.to_dict(),
        has_sweeps=True,
    )
    return Workload(jobs, source)


def _teams(keys: BacklogKeys, rng: np.random.Generator) -> pd.DataFrame:
    """Each team's `weight`, and its `part` of all demand. Budgets never match needs."""
    shares = lab_accounts().shares()
    weights = pd.Series(keys.teams or {team: float(shares[team]) for team in shares if "/" in team})
    for team in set(keys.appetites).difference(weights.index):
        hint = suggest(team, list(weights.index))
        raise InputError(f"trace.appetites: there is no team {team}. {hint}")
    drawn = rng.lognormal(0, keys.appetite_spread, len(weights))
    wants = weights * [keys.appetites.get(*pair) for pair in zip(weights.index, drawn, strict=True)]
    if not wants.any():
        raise InputError("trace.appetites gives every team 0.")
    return pd.DataFrame({"weight": weights, "part": wants / wants.sum()})


def _sweeps_at_once(keys: BacklogKeys, daily_gpus: float, rng: np.random.Generator) -> float:
    """The summed width of one sweep for each of their owners, which gives the demand asked for.

    Some of it is queued or running. By Little's law, the rest is the GPUs that sweeps get times
    the time to think, over a job's duration.
    """
    wanted = max(0, (keys.backlog or USUAL_BACKLOG) * keys.gpus - daily_gpus)
    served = max(0, min(wanted, keys.gpus - daily_gpus))
    mean_s = _durations(keys.sweeps, 10_000, rng).mean()
    return float(wanted + served * keys.sweeps.think_s / mean_s)


def _staff(
    teams: pd.DataFrame, width: float, keys: BacklogKeys, rng: np.random.Generator
) -> pd.DataFrame:
    """Each researcher's team, the `width` of their sweeps (or 0) and their `part` of daily work.

    A team has at least as many people as it has sweeps going.
    """
    users, people = keys.users or keys.gpus / _GPUS_PER_USER, []
    for team, part in teams.part[teams.part > 0].items():
        sweeping = max(1, round(width * part / keys.sweeps.width))
        activity = rng.lognormal(0, 1.1, max(sweeping, round(users * part)))
        widths = np.where(np.arange(len(activity)) < sweeping, width * part / sweeping, 0)
        own = {"account": team, "width": widths, "part": part * activity / activity.sum()}
        people.append(pd.DataFrame(own))
    staff = pd.concat(people, ignore_index=True)
    return staff.assign(user=[f"user{number:03d}" for number in range(1, len(staff) + 1)])


def _sizes(mix: JobMix, count: int, most: float, rng: np.random.Generator) -> _Ints:
    """Draw from the sizes of up to `most` GPUs, or else take the smallest."""
    sizes = np.array(mix.gpus)
    odds = np.array(mix.odds or np.ones(len(sizes))) * (sizes <= max(most, sizes.min()))
    return np.asarray(rng.choice(sizes, count, p=odds / odds.sum()))


def _durations(mix: JobMix, count: int, rng: np.random.Generator) -> _Ints:
    return _in_range(mix.duration_s * rng.lognormal(0, mix.spread, count), mix)


def _in_range(seconds: NDArray[np.float64], mix: JobMix) -> _Ints:
    return np.asarray(seconds.round().clip(1, mix.longest_s), np.int64)


def _daily_work(
    name: str, mix: DailyWork, keys: BacklogKeys, rng: np.random.Generator
) -> pd.DataFrame:
    count = round(mix.rate * keys.gpus * keys.span_s / DAY)
    return pd.DataFrame(
        {
            "job_id": [f"{name}-{number}" for number in range(1, count + 1)],
            "submit": np.sort(office_hours(count, 0, keys.span_s, rng)),
            "gpus": _sizes(mix, count, keys.gpus * _LARGEST, rng),
            "duration": _durations(mix, count, rng),
            "kind": "interactive" if name == "interactive" else "batch",
            "min_runtime": mix.longest_s if name == "debug" else np.nan,
        }
    )


def _sweeps(
    staff: pd.DataFrame, keys: BacklogKeys, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    """Yield each owner's sweeps, one after another until the span ends."""
    mix, total = keys.sweeps, 0
    for owner, width in staff.width[staff.width > 0].items():
        sweeps, time = [], rng.uniform(0, mix.think_s)
        while time < keys.span_s:
            (gpus,) = _sizes(mix, 1, min(1.5 * width, keys.gpus * _LARGEST), rng)
            count = max(1, math.floor(width / gpus + rng.random()))
            factors = rng.lognormal(0, min(_WITHIN_A_SWEEP, mix.spread), count)
            durations = _in_range(_durations(mix, 1, rng) * factors, mix)
            sweeps.append((int(time), gpus, durations))
            time = int(time) + durations.max() + rng.exponential(mix.think_s)
            if (total := total + count) > _MOST_JOBS:
                raise InputError(f"trace.sweeps gives over {_MOST_JOBS:,} jobs. Lengthen them.")
        rows = [
            (f"{name}_{task}", name, submit, gpus, duration)
            for number, (submit, gpus, durations) in enumerate(sweeps, 1)
            for name in [f"sweep-{owner + 1}-{number}"]
            for task, duration in enumerate(durations.tolist())
        ]
        if rows:
            table = pd.DataFrame(rows, columns=["job_id", "array", "submit", "gpus", "duration"])
            yield table.assign(kind="batch", owner=owner)
