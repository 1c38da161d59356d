"""What each job is billed for a second, by the weights of its partition."""

from collections import Counter

from sim.model.accounts import Accounts
from sim.model.job import Attempt, Job
from sim.policies.fair_tree.classes import JobClass
from sim.policies.fair_tree.settings import Settings
from sim.policies.fair_tree.tres import Tres
from sim.sites.slurm.billing import CPU, GPU, MEMORY, SHARD, Billing


class Bills:
    """Bills jobs, and finds what a unit of the site's RawUsage is worth in those bills."""

    def __init__(self, settings: Settings, tres: Tres, accounts: Accounts) -> None:
        self._settings = settings
        self._tres = tres
        self._known: dict[JobClass, tuple[Billing | None, Billing | None]] = {}
        used = next((account for account in accounts if account.raw_usage), None)
        self.inherits_usage = used is not None
        self._raw_per_gpu = used.raw_usage / used.usage_gpu_s if used else 1.0
        self._ours = self._sites = 0.0
        """The bills of the jobs so far: here, and as the site would have counted them."""
        self.lacking: Counter[str] = Counter()
        """By TRES, the jobs that are billed for it and do not state it. GPUs stand in for CPUs."""
        self.by_gpu = 0
        """The jobs for which nothing gives weights."""
        self.free_shards = 0
        """The jobs that share a GPU, where only whole ones have a weight."""

    def of(self, attempt: Attempt, kind: JobClass) -> float:
        job, (ours, sites) = attempt.job, self._billings(kind)
        gpus = job.gpus or job.gpu_fraction
        held = self._tres.held(job, attempt.placement) if ours else {}
        if held and not job.cpus:
            held[CPU] = gpus
        bill = ours.of_amounts(held) if ours else gpus
        if self.inherits_usage:
            self._ours += bill
            if sites is None or (_lacking(sites, job) and self._raw_per_gpu != 1):
                self._sites += gpus * self._raw_per_gpu
            else:
                self._sites += sites.of_amounts(held)
        return bill * kind.qos.usage_factor

    def count(self, job: Job, kind: JobClass) -> None:
        """Take note of a job that has arrived."""
        if billing := self._billings(kind)[0]:
            self.lacking.update(_lacking(billing, job))
            if job.gpu_fraction and billing.weighs(GPU) and not billing.weighs(SHARD):
                self.free_shards += 1
        else:
            self.by_gpu += 1

    @property
    def per_raw_usage(self) -> float:
        """It is 1 where jobs are billed as the site bills them."""
        return self._ours / self._sites if self._ours and self._sites else 1

    def _billings(self, kind: JobClass) -> tuple[Billing | None, Billing | None]:
        """The billing in force, and the site's own. None bills GPUs."""
        if (found := self._known.get(kind)) is None:
            settings, weights = self._settings, kind.partition.tres_billing_weights
            if weights is None:
                weights = settings.tres_billing_weights
            ours = None if weights is None else Billing.by(weights, settings.priority_flags)
            sites = ours
            if settings.site_billing is not None:
                sites = settings.site_billing.get(kind.partition_name, Billing.by({}))
            found = self._known[kind] = (ours, sites)
        return found


def _lacking(billing: Billing, job: Job) -> list[str]:
    stated = ((CPU, job.cpus), (MEMORY, job.memory_mb))
    return [tres for tres, amount in stated if not amount and billing.weighs(tres)]
