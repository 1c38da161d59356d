"""Multifactor priority, as of the latest tick."""

from sim.model.job import Job
from sim.policies.fair_tree.classes import JobClass, JobClasses
from sim.policies.fair_tree.settings import Settings
from sim.policies.fair_tree.tree import Tree
from sim.policies.fair_tree.usage import DecayedUsage
from sim.policies.view import View


class Multifactor:
    """A job's priority: a weighted sum of age, fair share, size, partition, QOS and GPUs."""

    def __init__(
        self, settings: Settings, tree: Tree, usage: DecayedUsage, classes: JobClasses, view: View
    ) -> None:
        self._settings = settings
        self._tree = tree
        self._usage = usage
        self._classes = classes
        self._nodes, self._gpus = view.cluster.nodes, view.cluster.gpus
        self._node_gpus = view.cluster.gpus_per_node
        factors = (partition.priority_job_factor for partition in settings.partitions.values())
        self._top_job_factor = max(factors, default=1) or 1
        self._share_changes = view.accounts.change_times()[::-1]
        self._ranked_at = -1
        self._fair_shares: list[float] = []

    def of(self, job: Job, kind: JobClass, eligible: int) -> int:
        weights, total = self._settings, 0.0
        if weights.priority_weight_age:
            age_s = max(0, self._usage.tick - eligible)
            total += weights.priority_weight_age * min(1, age_s / weights.priority_max_age)
        if weights.priority_weight_fairshare:
            total += weights.priority_weight_fairshare * self._fair_share(job)
        if weights.priority_weight_job_size:
            total += weights.priority_weight_job_size * self._size(job)
        if weights.priority_weight_partition:
            factor = kind.partition.priority_job_factor / self._top_job_factor
            total += weights.priority_weight_partition * factor
        if weights.priority_weight_qos:
            low, high = self._classes.qos_range
            total += weights.priority_weight_qos * (kind.qos.priority - low) / (high - low or 1)
        if weights.priority_weight_tres:
            total += weights.priority_weight_tres * job.gpus / self._gpus
        return int(total) or 1

    def _fair_share(self, job: Job) -> float:
        """Users are ranked when a tick's ranks are first asked for, so most ticks cost nothing."""
        tick = self._usage.tick
        if self._ranked_at != tick:
            while self._share_changes and self._share_changes[-1] <= tick:
                self._tree.share_out(self._share_changes.pop())
            self._ranked_at, self._fair_shares = tick, self._tree.fair_shares(self._usage.at_tick())
        return self._fair_shares[self._tree.users[job.account, job.user].number]

    def _size(self, job: Job) -> float:
        """Slurm averages the job's parts of the nodes and of the CPUs. GPUs stand in for CPUs."""
        nodes = -(-job.gpus // self._node_gpus) if job.shape.shares_nodes else job.shape.nodes
        size = (nodes / self._nodes + job.gpus / self._gpus) / 2
        return 1 - size if self._settings.priority_favor_small else size
