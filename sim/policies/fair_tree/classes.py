"""What a job's QOS and partition give it: factors of priority, and rights to preempt."""

from dataclasses import dataclass

from sim.model.job import Job
from sim.policies.fair_tree.settings import PartitionSettings, Settings
from sim.sites.slurm.qos import Qos


@dataclass(frozen=True, slots=True, eq=False)
class JobClass:
    """The jobs of one QOS, partition and reservation. There is one object for each."""

    qos_name: str
    """Blank where the job's `priority` stands in for a QOS."""
    qos: Qos
    partition_name: str
    partition: PartitionSettings
    reservation: str

    @property
    def queue(self) -> tuple[str, str]:
        """A job that does not fit blocks the others of its reservation, or else its partition."""
        return (self.reservation, "" if self.reservation else self.partition_name)


class JobClasses:
    """Gives each job its class, and says which classes may preempt which."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._type = settings.preempt_type
        self._ranks_matter = bool(settings.priority_weight_qos) or self._type == "qos"
        self._known: dict[tuple[str, int, str, str], JobClass] = {}
        self.qos_range = (0, max((qos.priority for qos in settings.qos.values()), default=0))
        """The lowest and highest priority among the QOS, and the jobs without one seen so far."""
        self.undefined: set[str] = set()
        """QOS that jobs name and the settings do not."""
        self.stood_in = False
        """Whether any job's `priority` has stood in for a QOS."""

    def of(self, job: Job, partition: str = "") -> JobClass:
        """Its class in one of its partitions: by default, the first."""
        level = job.priority if self._ranks_matter and not job.qos else 0
        key = (job.qos, level, partition or job.partition, job.reservation)
        found = self._known.get(key)
        if found is None:
            first, several, _ = key[2].partition(",")
            found = (
                self.of(job, first) if several and first else self._new(job.qos.lower(), *key[1:])
            )
            self._known[key] = found
        return found

    def _new(self, qos_name: str, priority: int, partition_name: str, reservation: str) -> JobClass:
        settings = self._settings
        qos = settings.qos.get(qos_name, Qos(priority))
        if self._ranks_matter and qos_name and qos_name not in settings.qos:
            self.undefined.add(qos_name)
        self.stood_in |= self._ranks_matter and not qos_name
        self.qos_range = (min(self.qos_range[0], priority), max(self.qos_range[1], priority))
        partition_name = partition_name or settings.default_partition
        partition = settings.partitions.get(partition_name, PartitionSettings())
        return JobClass(qos_name, qos, partition_name, partition, reservation)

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

    def tier(self, kind: JobClass) -> tuple[int, ...]:
        """What orders the queue ahead of priority, the lowest first."""
        stands_in = self._type == "qos" and not kind.qos_name
        return (
            -kind.qos.priority if stands_in else 0,
            not kind.reservation,
            -kind.partition.priority_tier,
        )

    def victim_rank(self, kind: JobClass) -> int:
        return kind.qos.priority if self._type == "qos" else kind.partition.priority_tier

    def exempt_s(self, kind: JobClass) -> int:
        own = kind.qos.preempt_exempt_time_s
        return self._settings.preempt_exempt_time if own is None else own
