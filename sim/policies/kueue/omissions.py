"""Counts the jobs that are touched by what a replay leaves out of a site's manifests."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from sim.model.cohorts import CPU, MEMORY
from sim.model.errors import some_of
from sim.model.job import Job
from sim.model.units import counted
from sim.policies.kueue.quota import ClusterQueue
from sim.sites.kueue.manifests import Manifests
from sim.sites.kueue.settings import CONFIGURATION, Subject


class Omissions:
    """The settings that are not modelled, and the jobs whose CPUs or memory no quota counts."""

    def __init__(self, manifests: Manifests, queue_of: Mapping[str, ClusterQueue]) -> None:
        self._manifests = manifests
        self._queue_of = queue_of
        self._covered = {
            queue: {quota.resource for quota in queue.member.quotas} for queue in queue_of.values()
        }
        self._mismatched: dict[tuple[str, bool], set[str]] = defaultdict(set)
        """Job ids, by resource and by whether it is the job that has it or only its queue."""

    def note(self, job: Job) -> None:
        covered = self._covered[self._queue_of[job.account]]
        for resource, asks in ((CPU, job.cpus > 0), (MEMORY, job.memory_mb > 0)):
            if asks != (resource in covered):
                self._mismatched[resource, asks].add(job.job_id)

    def sentences(self, jobs: pd.DataFrame) -> list[str]:
        by_account = jobs.account.value_counts()
        accounts = [
            (self._subjects(account), int(by_account[account]))
            for account in self._queue_of
            if account in by_account
        ]
        found = []
        for setting, subjects in self._manifests.settings.unmodelled.items():
            if count := sum(count for own, count in accounts if not own.isdisjoint(subjects)):
                found.append(
                    f"Not modelled: {self._manifests.settings.describe(setting)}. It bears on "
                    f"{counted(count, 'job')}."
                )
        for (resource, asks), ids in sorted(self._mismatched.items()):
            touched = jobs[jobs.job_id.isin(ids)]
            if len(touched) and not (asks and self._manifests.settings.needs_no_quota(resource)):
                found.append(self._mismatch(resource, asks, touched))
        return found

    def _mismatch(self, resource: str, asks: bool, jobs: pd.DataFrame) -> str:
        queues = some_of(sorted({self._queue_of[account].name for account in set(jobs.account)}))
        count = counted(len(jobs), "job")
        if asks:
            return (
                f"Kueue admits no job that asks for {resource} to a ClusterQueue without a quota "
                f"for it ({queues}). The replay ignores that request for {count}."
            )
        return (
            f"The trace gives no {resource} for {count}, so the {resource} quota of their "
            f"ClusterQueue ({queues}) does not hold them."
        )

    def _subjects(self, account: str) -> set[Subject]:
        """The objects whose settings bear on an account's jobs."""
        queue = self._queue_of[account]
        return {
            CONFIGURATION,
            ("ClusterQueue", queue.name),
            *(("Cohort", cohort.name) for cohort in queue.path[1:]),
            *(("ResourceFlavor", quota.flavor) for quota in queue.member.quotas),
            *(("LocalQueue", name) for name in self._manifests.local_queues(account, queue.name)),
        }
