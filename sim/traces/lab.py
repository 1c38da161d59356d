"""Generates the default workload: a research lab whose teams compete for one cluster.

Sizes, durations and the daily rhythm are shaped after the Helios Venus trace (Hu et al., SC '21).
The head count, the budgets by program and project, and the peaks of demand follow what Ai2 has
said of its lab. Everything else is invented.
"""

from fractions import Fraction
from heapq import heappop, heappush

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.model.accounts import Account, Accounts
from sim.model.generator_keys import LabKeys
from sim.model.units import DAY, HOUR, MINUTE, WEEK
from sim.model.workload import Source, Workload
from sim.traces.assembly import as_columns
from sim.traces.reader import digest_of

_PROGRAMS = {  # name: (weight, its projects' weights)
    "language": (8, {"pretraining": 5, "post-training": 3, "data": 1, "evaluation": 1}),
    "multimodal": (4, {"vision": 3, "video": 2, "speech": 1}),
    "science": (3, {"climate": 2, "biology": 1, "literature": 1}),
    "embodied": (3, {"robotics": 2, "simulation": 1}),
    "foundations": (2, {"efficiency": 1, "interpretability": 1, "safety": 1}),
}
_SIZES = {1: 57, 2: 6, 4: 8, 8: 19, 16: 4.5, 24: 1, 32: 2.5, 64: 0.6, 128: 0.2, 256: 0.03}
_BY_HOUR = [8, 7, 6, 5, 3, 3, 3, 3, 5, 8, 11, 13, 13, 13, 16, 17, 17, 16, 13, 12, 12, 12, 10, 8]
_BY_DAY = [10, 12, 12, 12, 10, 5, 4]  # time 0 is a Monday, at midnight
_PRIORITIES = [0.2, 0.6, 0.2]

_LOAD = 1.2
"""The offered load if nobody were put off by a long queue."""
_BURST_SHARE = 0.2
"""The share of GPU time that comes in bursts."""
_BURST_EVERY = 4 * DAY
_INTERACTIVE_SHARE = 0.06
_CROWDED = 2.8
"""Demand, over capacity, at which people hold their jobs back."""
_USABLE = 0.9
"""The part of the cluster that is left after fragmentation and lost work."""
_JOB_POOL = 4096


def lab_accounts() -> Accounts:
    accounts = []
    for program, (weight, projects) in _PROGRAMS.items():
        accounts.append(Account(program, Fraction(weight)))
        accounts += [Account(f"{program}/{name}", Fraction(w)) for name, w in projects.items()]
    return Accounts(accounts)


def generate(lab: LabKeys, rng: np.random.Generator) -> Workload:
    staff = _staff(lab, rng)
    jobs = pd.concat([_daily_work(lab, staff, rng), *_bursts(lab, staff, rng)])
    jobs = jobs.sort_values("submit", kind="stable")
    jobs = jobs[_submitted(jobs, lab)].reset_index(drop=True)
    jobs = jobs.assign(
        job_id=[f"gen-{number}" for number in range(1, len(jobs) + 1)],
        submit=jobs.submit - jobs.submit.iloc[0],
        user=staff.user.to_numpy()[jobs.owner],
        account=staff.account.to_numpy()[jobs.owner],
    )
    jobs = as_columns(jobs)
    source = Source(
        "the generated lab", "generated", digest_of(jobs), generated=True, gpus=lab.gpus
    )
    return Workload(jobs, source)


def _staff(lab: LabKeys, rng: np.random.Generator) -> pd.DataFrame:
    """Draw each researcher's project, and their share of the lab's daily work."""
    shares = {path: float(share) for path, share in lab_accounts().shares().items() if "/" in path}
    projects = pd.Series(shares).sort_values(ascending=False, kind="stable")
    # Every project has someone; larger budgets have more people, but less than in proportion.
    size = np.sqrt(projects.to_numpy())
    others = rng.choice(projects.index, max(0, lab.users - len(projects)), p=size / size.sum())
    staff = pd.DataFrame({"account": [*projects.index[: lab.users], *others]})
    staff["user"] = [f"user{number:03d}" for number in range(1, lab.users + 1)]
    activity = pd.Series(rng.lognormal(0, 1.1, lab.users))
    need = projects * rng.lognormal(0, 0.35, len(projects))  # budgets never match needs
    part = activity / activity.groupby(staff.account).transform("sum") * staff.account.map(need)
    return staff.assign(part=part / part.sum())


def office_hours(count: int, start: int, end: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Draw times from `start` to `end`, more of them in the afternoon and on weekdays."""
    edges = np.unique(np.clip(np.arange(start // HOUR, end // HOUR + 2) * HOUR, start, end))
    rate = np.outer(_BY_DAY, _BY_HOUR).ravel()[edges[:-1] % WEEK // HOUR]
    mass = np.append(0, np.cumsum(rate * np.diff(edges)))
    return np.asarray(np.interp(rng.random(count) * mass[-1], mass, edges), np.int64)


def _sizes(count: int, most: int, rng: np.random.Generator) -> NDArray[np.int64]:
    odds = pd.Series({size: odds for size, odds in _SIZES.items() if size <= max(1, most)})
    return np.asarray(rng.choice(odds.index, count, p=odds / odds.sum()))


def _draw_jobs(count: int, lab: LabKeys, rng: np.random.Generator) -> pd.DataFrame:
    """Draw jobs: mostly quick trials, and a few training runs that use nearly all the time."""
    gpus = _sizes(count, lab.gpus // 4, rng)
    is_run = rng.random(count) < np.select([gpus == 1, gpus <= 32], [0.14, 0.24], 0.45)
    trial = rng.lognormal(np.log(150), 1.3, count)
    run = rng.lognormal(np.log(4 * HOUR), 1.6, count)
    duration = np.where(is_run, run, trial)
    # The longest runs are cut into parts, as people do: 10 days, or a sixth of a cluster-day.
    duration = np.minimum(duration, np.minimum(10 * DAY, lab.gpus * DAY / 6 / gpus))
    interactive = (gpus <= 8) & (rng.random(count) < _INTERACTIVE_SHARE)
    session = np.minimum(rng.lognormal(np.log(1.5 * HOUR), 0.9, count), DAY)
    return pd.DataFrame(
        {
            "gpus": gpus,
            "duration": np.ceil(np.where(interactive, session, duration)).astype(np.int64),
            "kind": np.where(interactive, "interactive", "batch"),
            "priority": np.where(interactive, 2, rng.choice(3, count, p=_PRIORITIES)),
        }
    )


def _daily_work(lab: LabKeys, staff: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Draw each week's jobs up to a total of GPU time, so that all seeds give a similar load."""
    weeks = []
    for start in range(0, lab.span_s, WEEK):
        end = min(start + WEEK, lab.span_s)
        wanted = _LOAD * (1 - _BURST_SHARE) * lab.gpus * (end - start)
        pools, drawn = [], 0
        while drawn < wanted:
            pools.append(_draw_jobs(_JOB_POOL, lab, rng))
            drawn += (pools[-1].gpus * pools[-1].duration).sum()
        jobs = pd.concat(pools, ignore_index=True)
        gpu_s = jobs.gpus * jobs.duration
        jobs = jobs[gpu_s.cumsum() - gpu_s < wanted]
        owners = rng.choice(len(staff), len(jobs), p=staff.part)
        weeks.append(jobs.assign(owner=owners, submit=office_hours(len(jobs), start, end, rng)))
    return pd.concat(weeks)


def _bursts(lab: LabKeys, staff: pd.DataFrame, rng: np.random.Generator) -> list[pd.DataFrame]:
    """Draw bursts: every few days, one project's sweeps ask for about the whole cluster."""
    bursts = []
    for start in range(0, lab.span_s, _BURST_EVERY):
        end = min(start + _BURST_EVERY, lab.span_s)
        team = np.flatnonzero(staff.account == rng.choice(staff.account))
        begin = int(office_hours(1, start, end, rng)[0])
        sweeps = int(rng.integers(3, 7))
        gpu_s = _LOAD * _BURST_SHARE * lab.gpus * (end - start) / sweeps
        asked = lab.gpus * rng.uniform(0.6, 1.2) / sweeps
        for _ in range(sweeps):
            gpus = int(min(rng.choice([1, 2, 4, 8, 8, 8, 16, 32]), max(1, lab.gpus // 8)))
            count = max(1, round(asked / gpus))
            spread = rng.lognormal(0, 0.3, count)
            launched = begin + rng.integers(6 * HOUR) + rng.integers(10 * MINUTE, size=count)
            sweep = {
                "gpus": gpus,
                "duration": np.ceil(gpu_s / gpus * spread / spread.sum()).astype(np.int64),
                "kind": "batch",
                "priority": rng.choice(3, p=_PRIORITIES),
                "owner": rng.choice(team),
                "submit": np.minimum(launched, lab.span_s),
            }
            bursts.append(pd.DataFrame(sweep))
    return bursts


def _submitted(jobs: pd.DataFrame, lab: LabKeys) -> list[bool]:
    """Tell which jobs are submitted: users hold back those that would meet a long queue.

    The queue is that of a first-in, first-out pool, so it does not depend on the replay's policy.
    """
    free, demand, last_start = max(1, round(lab.gpus * _USABLE)), 0, 0
    holding: list[tuple[int, int]] = []  # (end, GPUs), until a later job needs them
    present: list[tuple[int, int]] = []  # (end, GPUs), until the end is reached
    submitted = []
    for submit, duration, gpus in jobs[["submit", "duration", "gpus"]].to_numpy().tolist():
        while present and present[0][0] <= submit:
            demand -= heappop(present)[1]
        submitted.append(demand + gpus <= _CROWDED * lab.gpus)
        if not submitted[-1]:
            continue
        last_start = max(last_start, submit)
        while free < gpus:
            end, freed = heappop(holding)
            last_start, free = max(last_start, end), free + freed
        free, demand = free - gpus, demand + gpus
        heappush(holding, (last_start + duration, gpus))
        heappush(present, (last_start + duration, gpus))
    return submitted
