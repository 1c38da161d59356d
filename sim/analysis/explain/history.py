"""A run's tables, arranged to say quickly who held or wanted what at any moment."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim.analysis import timeline
from sim.analysis.explain.budget import Budgets
from sim.analysis.explain.text import ranges
from sim.model import dates
from sim.model.errors import InputError
from sim.model.policy_rules import PolicyRules
from sim.model.text import listed
from sim.model.units import DAY
from sim.model.workload import Source
from sim.store.run import Run

Row = Any
"""One row of a table, with its columns as attributes."""


class History:
    """Answers questions about a run at a given time, and puts times and nodes into words."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.end: int = run.info["end_s"]
        self.gpus = timeline.capacity(run)
        self.rules = (
            PolicyRules() if run.is_recorded else PolicyRules.from_json(run.info["policy_rules"])
        )
        self.paths: list[str] = run.accounts.account.unique().tolist()
        origin = run.info["trace"]["origin"]
        self._origin = datetime.fromisoformat(origin) if origin else None

    @cached_property
    def budgets(self) -> Budgets | None:
        rules = self.rules.budgets
        return Budgets(self.run, self.attempts, rules) if rules else None

    @cached_property
    def attempts(self) -> pd.DataFrame:
        """The attempts and their jobs. To the policy, each lasted from `granted` to `released`."""
        attempts = timeline.attempts_with(self.run, "account", "user", "priority")
        granted, released = attempts.start - attempts.handover_s, attempts.end - attempts.grace_s
        return attempts.assign(granted=granted, released=released)

    def preemptors(self, attempts: pd.DataFrame) -> pd.Series:
        """The account behind each preemption of these attempts."""
        return timeline.jobs_of(self.run, attempts.preempted_by.dropna(), "account").account

    def job(self, job_id: str) -> Row:
        return next(self.run.jobs[self.run.jobs.job_id == job_id].itertuples())

    def request(self, job_id: str) -> Row:
        """What the job asked for besides GPUs; None if no job asked for anything."""
        return next(self.run.requests[self.run.requests.job_id == job_id].itertuples(), None)

    def has_assumed_model(self, job_id: str) -> bool:
        if not any(note["key"] == "assume.profiles" for note in self.run.info["assumptions"]):
            return False
        request = self.request(job_id)
        return request is None or pd.isna(request.model) or not request.model

    def attempts_of(self, job_id: str) -> pd.DataFrame:
        return self.attempts[self.attempts.job_id == job_id]

    def sizes_of(self, job_id: str) -> list[int]:
        """The sizes at which an elastic job can run; none for any other."""
        return sorted(self.run.sizes.gpus[self.run.sizes.job_id == job_id].tolist())

    def holders(self, time: int) -> pd.DataFrame:
        """The attempts that had GPUs once the policy had run at this time."""
        return self.attempts[(self.attempts.granted <= time) & (time < self.attempts.released)]

    def queue(self, time: int) -> pd.DataFrame:
        """The jobs that were left waiting at this time, the oldest first."""
        ids = timeline.under_way(self.run.waits, time).job_id
        return self.run.jobs[among(self.run.jobs.job_id, ids)].sort_values("submit", kind="stable")

    def installed_gpus(self, time: int) -> int:
        dated = self.run.capacity.gpus[self.run.capacity.time <= time]
        return int(dated.iloc[-1]) if len(dated) else self.gpus

    def offline_gpus(self, time: int) -> int:
        """Those under repair, and those that are idle on draining nodes or not installed."""
        offline = self.run.offline
        return int(offline[offline.time <= time].tail(1)[["repair_gpus", "drain_gpus"]].sum().sum())

    def quota(self, path: str) -> int | None:
        """The account's quota, if it has one and the policy goes by it."""
        quota = self.run.accounts.quota[self.run.accounts.account == path].iloc[0]
        return int(quota) if self.rules.uses_account_quotas and pd.notna(quota) else None

    # In words.

    def when(self, time: int) -> str:
        if self._origin:
            return f"{self._origin + timedelta(seconds=int(time)):%Y-%m-%d %H:%M:%S}"
        return f"{time // DAY}d {datetime.min + timedelta(seconds=int(time % DAY)):%H:%M:%S}"

    def nodes(self, numbers: Iterable[int]) -> str:
        numbers, names = sorted(set(numbers)), self.run.info.get("node_names")
        shown = [names[n] or str(n) for n in numbers] if names else ranges(numbers)
        if len(shown) > 6:
            return f"{len(numbers):,} nodes ({', '.join(shown[:4])} and others)"
        return f"node{'s' * (len(numbers) > 1)} {listed(shown, most=6)}"

    def moment(self, at: object) -> int:
        """Read a time within the run. A date without a zone is in that of the times told."""
        time = dates.moment_in("at", at, Source("", "", "", origin=self._origin))
        if not 0 <= time <= self.end:
            raise InputError(f"at={at} is not within {self.when(0)} to {self.when(self.end)}.")
        return time

    def footnote(self) -> str:
        info = self.run.info
        clock = f"are in {self._origin:%Z}" if self._origin else "count from the first submission"
        if self.run.is_recorded:
            return f"This is the record in {info['trace']['name']}, not a replay. Times {clock}."
        copy = "" if info["shaken"] is None else f"shaken copy {info['shaken']} of "
        return (
            f"This is one replay of {copy}{info['trace']['name']} under {info['policy']}, and not "
            f"a record of what happened. Times {clock}."
        )


def among(ids: pd.Series, others: pd.Series) -> NDArray[np.bool_]:
    """Which ids are among the others. Unlike `isin`, it makes no Python string of each."""
    return np.asarray(pc.is_in(*(pa.array(own, pa.large_string()) for own in (ids, others))), bool)


def under(accounts: pd.Series, path: str) -> NDArray[np.bool_]:
    """Which of the accounts are this one, or lie below it."""
    return np.asarray((accounts == path) | accounts.str.startswith(f"{path}/"), bool)


def gpus_under(table: pd.DataFrame, path: str) -> int:
    return int(table.gpus[under(table.account, path)].sum())
