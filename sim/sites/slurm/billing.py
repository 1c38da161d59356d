"""Slurm's trackable resources (TRES): weights on them, and what a job is billed."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.sites.slurm.conf import options_in

CPU, MEMORY, NODE, GPU, SHARD = "cpu", "mem", "node", "gres/gpu", "gres/shard"

_MPS = "gres/mps"
_PLAIN = (CPU, MEMORY, NODE, "billing", "energy", "pages", "pids", "vmem")
_NAMED = re.compile(r"(gres|license|bb|fs|ic)/\S+")
_SUFFIXES = "kmgtp"


def read_weights(key: str, value: object) -> dict[str, float]:
    """Parse `CPU=1,Mem=0.25G,GRES/gpu=8`, or a mapping like it. Memory's weight is then per MB."""
    written = value if isinstance(value, Mapping) else options_in(str(value))
    weights = {}
    for name, weight in written.items():
        tres, text = str(name).lower(), str(weight).lower()
        if tres not in _PLAIN and not _NAMED.fullmatch(tres):
            raise InputError(f"{key}: {name} is not a TRES. {suggest(tres, [*_PLAIN, GPU])}")
        power = 0
        if suffixed := re.fullmatch(rf"(.*[\d.])([{_SUFFIXES}])i?b?", text):
            in_mb = tres == MEMORY or tres.startswith("bb/")
            text, power = suffixed[1], max(0, _SUFFIXES.index(suffixed[2]) + 1 - 2 * in_mb)
        weights[tres] = keys.number(f"{key}: {name}", text, -(2**53), 2**53) / 1024**power
    return weights


def is_counted(tres: str) -> bool:
    """Whether a replay knows how much of it a job holds."""
    return tres.partition(":")[0] in (CPU, MEMORY, NODE, GPU, SHARD, _MPS)


def amounts(
    *,
    cpus: float = 0,
    memory_mb: float = 0,
    nodes: int = 0,
    gpus: float = 0,
    gpu_type: str = "",
    shards: float = 0,
) -> dict[str, float]:
    """The amounts by the names of their TRES. GPUs and shards count under their type as well."""
    found = {CPU: cpus, MEMORY: memory_mb, NODE: nodes, GPU: gpus, SHARD: shards}
    if gpu_type:
        found |= {f"{GPU}:{gpu_type.lower()}": gpus, f"{SHARD}:{gpu_type.lower()}": shards}
    return found


def with_mps_as_shards(weights: Mapping[str, float]) -> dict[str, float]:
    """A trace does not tell the two apart. Where both have a weight, that of shards is kept."""
    renamed = {tres.replace(_MPS, SHARD): weight for tres, weight in weights.items()}
    return renamed | {tres: weight for tres, weight in weights.items() if tres.startswith(SHARD)}


@dataclass(frozen=True)
class Billing:
    """One partition's TRESBillingWeights."""

    summed: Mapping[str, float]
    largest_of: Mapping[str, float]
    """The weights of which only the largest product counts."""

    @classmethod
    def by(cls, weights: Mapping[str, float], flags: Collection[str] = ()) -> "Billing":
        """Without weights, CPUs are billed. `flags` are the PriorityFlags, in lower case."""
        rivals: tuple[str, ...] = ()
        if "max_tres" in flags or "max_tres_gres" in flags:
            rivals = (CPU, MEMORY, NODE, *["gres/"] * ("max_tres" in flags))
        used = {tres: w for tres, w in with_mps_as_shards(weights or {CPU: 1}).items() if w}
        largest_of = {tres: weight for tres, weight in used.items() if tres.startswith(rivals)}
        return cls({tres: used[tres] for tres in used if tres not in largest_of}, largest_of)

    def weighs(self, tres: str) -> bool:
        return tres in self.summed or tres in self.largest_of

    def of(
        self,
        *,
        cpus: float = 0,
        memory_mb: float = 0,
        nodes: int = 0,
        gpus: float = 0,
        gpu_type: str = "",
        shards: float = 0,
    ) -> float:
        """A job's bill for each second. Slurm's limits on `billing` count it rounded down."""
        return self.of_amounts(
            amounts(
                cpus=cpus,
                memory_mb=memory_mb,
                nodes=nodes,
                gpus=gpus,
                gpu_type=gpu_type,
                shards=shards,
            )
        )

    def of_amounts(self, held: Mapping[str, float]) -> float:
        """As `of`, for amounts by TRES. Negative weights cannot take a bill below 0."""
        largest = max([0, *(w * held.get(tres, 0) for tres, w in self.largest_of.items())])
        return max(0, largest + sum(w * held.get(tres, 0) for tres, w in self.summed.items()))
