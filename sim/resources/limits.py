"""Limits on the GPUs and jobs that a user or account has running."""

import math
from dataclasses import dataclass

from sim.model.accounts import Accounts, lineage
from sim.model.job import Job
from sim.model.rules import Limits


@dataclass(slots=True, eq=False)
class _Limit:
    """One user's or account's limit, and what is running against it."""

    name: str
    max_gpus: float
    max_jobs: float
    gpus: int = 0
    jobs: int = 0


class LimitTracker:
    """Counts running work against the site's limits and those in the accounts file."""

    def __init__(self, limits: Limits, accounts: Accounts) -> None:
        self._limits = limits
        self._accounts = accounts
        self._by_name: dict[str, _Limit] = {}
        self._by_owner: dict[tuple[str, str], list[_Limit]] = {}
        self.has_limits = limits != Limits() or any(account.limited for account in accounts)

    def emptied(self) -> "LimitTracker":
        """The same limits, with nothing running."""
        return LimitTracker(self._limits, self._accounts)

    def exceeded_by(self, job: Job, beside: Job | None = None) -> str | None:
        """The limit that starting this job now would break, if any; with `beside` running too."""
        for limit in self._limits_on(job):
            both = [job, beside] if beside and limit in self._limits_on(beside) else [job]
            if (
                limit.gpus + sum(each.gpus for each in both) > limit.max_gpus
                or limit.jobs + len(both) > limit.max_jobs
            ):
                return limit.name
        return None

    def count(self, job: Job, change: int) -> None:
        """Count a start (1) or a stop (-1)."""
        for limit in self._limits_on(job):
            limit.gpus += change * job.gpus
            limit.jobs += change

    def _limits_on(self, job: Job) -> list[_Limit]:
        owner = (job.account, job.user)
        if owner not in self._by_owner:
            self._by_owner[owner] = self._find(*owner)
        return self._by_owner[owner]

    def _find(self, account: str, user: str) -> list[_Limit]:
        site = self._limits
        found = [
            (f"the limit per account ({account})", site.gpus_per_account, site.jobs_per_account)
        ]
        if user:
            found.append((f"the limit per user ({user})", site.gpus_per_user, site.jobs_per_user))
        for path in filter(self._accounts.__contains__, lineage(account)):
            own = self._accounts[path]
            found.append((f"the limit of account {path}", own.max_gpus, own.max_jobs))
        return [
            self._by_name.setdefault(name, _Limit(name, _or_unlimited(gpus), _or_unlimited(jobs)))
            for name, gpus, jobs in found
            if gpus is not None or jobs is not None
        ]


def _or_unlimited(limit: int | None) -> float:
    return math.inf if limit is None else limit
