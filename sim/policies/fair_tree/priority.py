"""Multifactor priority, as of the latest tick."""

from collections import Counter
from typing import NamedTuple

from sim.model.job import Job
from sim.model.units import MINUTE
from sim.policies.fair_tree.classes import JobClass, JobClasses
from sim.policies.fair_tree.settings import Settings
from sim.policies.fair_tree.tree import Tree
from sim.policies.fair_tree.tres import Tres
from sim.policies.fair_tree.usage import DecayedUsage
from sim.policies.view import View
from sim.sites.slurm.billing import CPU, GPU, MEMORY, NODE, with_mps_as_shards

_HIGHEST = 2**32 - 1


class OwnTerms(NamedTuple):
    """The terms of a job's priority that neither time nor usage changes, with their weights."""

    size: float = 0
    tres: float = 0
    association: float = 0
    nice: int = 0


_NO_TERMS = OwnTerms()


class Multifactor:
    """A job's priority: the sum of its weighted factors, less its nice value."""

    def __init__(
        self,
        settings: Settings,
        tree: Tree,
        usage: DecayedUsage,
        classes: JobClasses,
        tres: Tres,
        view: View,
    ) -> None:
        self._settings = settings
        self._tree = tree
        self._usage = usage
        self._classes = classes
        self._tres = tres
        self._tres_weights = with_mps_as_shards(settings.priority_weight_tres)
        self._weighs_types = any(":" in tres for tres in self._tres_weights)
        self._weighs_requests = bool(settings.priority_weight_job_size or self._tres_weights)
        factors = (partition.priority_job_factor for partition in settings.partitions.values())
        self._top_job_factor = self._divisor("part", max(factors, default=1))
        priorities = (member.entry.priority for member in tree.associations)
        self._top_association = self._divisor("assoc", max(priorities))
        self._scales_qos, self._scales_tres = self._scales("qos"), self._scales("tres")
        self._share_changes = view.accounts.change_times()[::-1]
        self._ranked_at: int | None = None
        self._fair_shares: list[float] = []
        self.lacking: Counter[str] = Counter()
        """The jobs for which something could not be counted: `size`, `nice`, `type` or a TRES."""

    def _scales(self, factor: str) -> bool:
        return not {"no_normal_all", f"no_normal_{factor}"} & self._settings.priority_flags

    def _divisor(self, factor: str, highest: int) -> int:
        return highest if highest and self._scales(factor) else 1

    def of(self, job: Job, kind: JobClass, aging_since: int, own: OwnTerms) -> int:
        weights, total = self._settings, 0.0
        if weights.priority_weight_age:
            age_s, most_s = max(0, self._usage.tick - aging_since), weights.priority_max_age
            total += weights.priority_weight_age * (age_s / most_s if age_s < most_s else 1)
        if weights.priority_weight_fairshare:
            total += weights.priority_weight_fairshare * self._fair_share(job)
        total += own.size
        if weights.priority_weight_partition:
            factor = kind.partition.priority_job_factor / self._top_job_factor
            total += weights.priority_weight_partition * factor
        if weights.priority_weight_qos:
            low, high = self._classes.qos_range if self._scales_qos else (0, 1)
            total += weights.priority_weight_qos * (kind.qos.priority - low) / (high - low or 1)
        priority = int(total + own.tres + own.association - own.nice)
        return 1 if priority < 1 else min(priority, _HIGHEST)

    def own_terms(self, job: Job, kind: JobClass) -> OwnTerms:
        weights = self._settings
        if not (self._weighs_requests or weights.priority_weight_assoc or job.nice):
            return _NO_TERMS
        asked, user = self._tres.asked(job), self._tree.users[job.account, job.user]
        return OwnTerms(
            weights.priority_weight_job_size * self._size(job, asked),
            self._tres_term(asked, kind),
            weights.priority_weight_assoc * user.entry.priority / self._top_association,
            job.nice if weights.priority_type == "multifactor" else 0,
        )

    def count(self, job: Job) -> None:
        """Take note of a job that has arrived."""
        if job.nice and self._settings.priority_type == "basic":
            self.lacking["nice"] += 1
        if not self._weighs_requests:
            return
        if self._settings.priority_weight_job_size and not (job.cpus and self._tres.total[CPU]):
            self.lacking["size"] += 1
        if self._weighs_types and job.gpus and not (job.gpu_type or job.asked_type):
            self.lacking["type"] += 1
        for tres, amount in ((CPU, job.cpus), (MEMORY, job.memory_mb)):
            has_total = self._tres.total[tres] or not self._scales_tres
            if self._tres_weights.get(tres) and not (amount and has_total):
                self.lacking[tres] += 1

    def rank_again(self) -> None:
        """The usage of the latest tick has changed."""
        self._ranked_at = None

    def _fair_share(self, job: Job) -> float:
        """Users are ranked when a tick's ranks are first asked for, so most ticks cost nothing."""
        tick, settings = self._usage.tick, self._settings
        if self._ranked_at != tick:
            while self._share_changes and self._share_changes[-1] <= tick:
                self._tree.share_out(self._share_changes.pop())
            self._ranked_at, usage = tick, self._usage.at_tick()
            if "no_fair_tree" in settings.priority_flags:
                dampening = settings.fair_share_dampening_factor
                self._fair_shares = self._tree.classic_fair_shares(usage, dampening)
            else:
                self._fair_shares = self._tree.fair_shares(usage)
        return self._fair_shares[self._tree.users[job.account, job.user].number]

    def _size(self, job: Job, asked: dict[str, float]) -> float:
        """From the job's parts of all nodes and all CPUs. GPUs stand in for unknown CPUs."""
        total = self._tres.total
        nodes = asked[NODE] / total[NODE]
        if job.cpus and total[CPU]:
            cpus = job.cpus / total[CPU]
        else:
            cpus = (job.gpus or job.gpu_fraction) / total[GPU]
        if "small_relative_to_time" in self._settings.priority_flags:
            size = max(nodes, cpus) / max(1, -(-job.time_limit_s // MINUTE))
        else:
            size = (nodes + cpus) / 2
        return max(0, 1 - size) if self._settings.priority_favor_small else min(1, size)

    def _tres_term(self, asked: dict[str, float], kind: JobClass) -> float:
        totals, term = self._tres.of_partition(kind.partition_name), 0.0
        for tres, weight in self._tres_weights.items():
            if whole := totals.get(tres) if self._scales_tres else 1:
                term += weight * asked.get(tres, 0) / whole
        return term
