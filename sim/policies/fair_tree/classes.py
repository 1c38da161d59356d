"""What a job's QOS and partition give it: factors of priority, and rights to preempt."""

from dataclasses import dataclass

from sim.model.job import Job
from sim.policies.fair_tree.settings import PartitionSettings, Settings
from sim.sites.slurm.qos import Qos


@dataclass(frozen=True, slots=True, eq=False)
class JobClass:
    """The jobs of one QOS in one partition. There is one object for each."""

    qos_name: str
    """Blank where the job's `priority` stands in for a QOS."""
    qos: Qos
    partition_name: str
    partition: PartitionSettings


class JobClasses:
    """Gives each job its class, and says which classes may preempt which."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._type = settings.preempt_type
        self._ranks_matter = bool(settings.priority_weight_qos) or self._type == "qos"
        self._known: dict[tuple[str, int, str], JobClass] = {}
        self.qos_range = (0, max((qos.priority for qos in settings.qos.values()), default=0))
        """The lowest and highest priority among the QOS, and the jobs without one seen so far."""
        self.undefined: set[str] = set()
        """QOS that jobs name and the settings do not."""
        self.stood_in = False
        """Whether any job's `priority` has stood in for a QOS."""

    def of(self, job: Job) -> JobClass:
        key = (job.qos, job.priority if self._ranks_matter and not job.qos else 0, job.partition)
        found = self._known.get(key)
        if found is None:
            found = self._known[key] = self._new(job.qos.lower(), key[1], job.partition)
        return found

    def _new(self, qos_name: str, priority: int, partition_name: str) -> JobClass:
        settings = self._settings
        qos = settings.qos.get(qos_name, Qos(priority))
        if self._ranks_matter and qos_name and qos_name not in settings.qos:
            self.undefined.add(qos_name)
        self.stood_in |= self._ranks_matter and not qos_name
        self.qos_range = (min(self.qos_range[0], priority), max(self.qos_range[1], priority))
        partition_name = partition_name or settings.default_partition
        partition = settings.partitions.get(partition_name, PartitionSettings())
        return JobClass(qos_name, qos, partition_name, partition)

    def preempts(self, ours: JobClass, theirs: JobClass) -> bool:
        """Whether our jobs may preempt theirs. Fair share plays no part in this."""
        if self._type == "partition_prio":
            higher = ours.partition.priority_tier > theirs.partition.priority_tier
            return higher and theirs.partition.preemptible
        if self._type != "qos":
            return False
        if ours.qos_name or theirs.qos_name:
            return theirs.qos_name in ours.qos.preempt and theirs.qos_name != ours.qos_name
        return ours.qos.priority > theirs.qos.priority

    def tier(self, kind: JobClass) -> tuple[int, int]:
        """What orders the queue ahead of priority, the lowest first."""
        stands_in = self._type == "qos" and not kind.qos_name
        return (-kind.qos.priority if stands_in else 0, -kind.partition.priority_tier)

    def victim_rank(self, kind: JobClass) -> int:
        return kind.qos.priority if self._type == "qos" else kind.partition.priority_tier

    def exempt_s(self, kind: JobClass) -> int:
        own = kind.qos.preempt_exempt_time_s
        return self._settings.preempt_exempt_time if own is None else own
