"""A Slurm site's rules, from whichever of its files are given, and their precedence."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sim.sites.slurm.association_limits import AssociationLimits
from sim.sites.slurm.caps import JOBS, Cap, Caps
from sim.sites.slurm.conf import SlurmConf, options_in, slurm_seconds
from sim.sites.slurm.nodes import SiteNode, read_nodes
from sim.sites.slurm.partitions import SitePartition, read_partitions, without_partition
from sim.sites.slurm.qos import QosFile

DEFAULT_QOS = "normal"


@dataclass(frozen=True)
class Applied:
    """One of the site's caps, as it bears on a job."""

    kind: str
    tres: str
    cap: Cap
    scope: str
    """Whose cap it is, such as `QOS high for user ann`. Jobs with the same one share it."""
    enforced: bool
    """False where another takes precedence. The job still counts against it."""
    decays: bool = True


@dataclass(frozen=True)
class SlurmSite:
    conf: SlurmConf | None = None
    qos: QosFile | None = None
    associations: AssociationLimits | None = None

    @cached_property
    def partitions(self) -> dict[str, SitePartition]:
        return read_partitions(self.conf) if self.conf else {}

    @cached_property
    def usual(self) -> SitePartition | None:
        """The cluster-wide defaults, which hold where a job's partition is not known."""
        return without_partition(self.conf) if self.conf else None

    @cached_property
    def nodes(self) -> dict[str, SiteNode]:
        return read_nodes(self.conf) if self.conf else {}

    def setting(self, name: str) -> str:
        return self.conf.get(name.lower()) if self.conf else ""

    @cached_property
    def enforcement(self) -> set[str] | None:
        """The options of AccountingStorageEnforce; None if no file speaks of accounting."""
        if not (self.setting("AccountingStorageEnforce") or self.setting("AccountingStorageType")):
            return None
        return set(options_in(self.setting("AccountingStorageEnforce")))

    @cached_property
    def enforces_limits(self) -> bool:
        return self.enforcement is None or bool(self.enforcement & {"limits", "safe", "all", "2"})

    @cached_property
    def half_life_s(self) -> int:
        return slurm_seconds(
            "PriorityDecayHalfLife", self.setting("PriorityDecayHalfLife") or "7-0"
        )

    def every_cap(self) -> Iterator[tuple[str, str]]:
        """Yield the kind and the TRES of each cap that the files set."""
        for caps in self.qos.caps.values() if self.qos else ():
            yield from caps
        for caps in self.associations.every() if self.associations else ():
            yield from caps

    def qos_flags(self, qos: str) -> frozenset[str]:
        return (
            self.qos.flags.get(qos.lower() or DEFAULT_QOS, frozenset()) if self.qos else frozenset()
        )

    def caps_on(self, account: str, user: str, qos: str, partition: str) -> Iterator[Applied]:
        """Yield every cap that such a job counts against.

        For each kind and TRES, the first that sets it is enforced: the partition's QOS, the job's
        QOS, and then the associations. OverPartQOS swaps the first two.
        """
        if not self.enforces_limits:
            return
        taken: set[tuple[str, str]] = set()
        for name, caps in self._qos_caps(qos, partition):
            decays = "nodecay" not in self.qos_flags(name)
            for (kind, tres), cap in caps.items():
                whose = f" for user {user}" * kind.endswith("PerUser")
                whose += f" for account {account}" * kind.endswith("PerAccount")
                yield Applied(
                    kind, tres, cap, f"QOS {name}{whose}", (kind, tres) not in taken, decays
                )
            taken.update(caps)
        if taken & {("MaxTRESPerUser", JOBS), ("MaxTRESPerAccount", JOBS)}:
            taken.add(("MaxJobs", JOBS))
        chain = list(self.associations.chain(account, user, partition)) if self.associations else []
        inherited: Caps = {}
        for name, caps in chain:
            for key, cap in caps.items():
                if key[0].startswith("Grp"):
                    yield Applied(*key, cap, name, key not in taken)
                else:  # the nearest holds, for each user separately
                    inherited.setdefault(key, cap)
        for key, cap in inherited.items():
            yield Applied(*key, cap, chain[0][0], key not in taken)

    def _qos_caps(self, qos: str, partition: str) -> list[tuple[str, Caps]]:
        own = self.partitions.get(partition)
        names = [own.qos if own else "", qos.lower() or DEFAULT_QOS]
        if "overpartqos" in self.qos_flags(qos):
            names.reverse()
        known = self.qos.caps if self.qos else {}
        return [(name, known[name]) for name in dict.fromkeys(names) if name in known]
