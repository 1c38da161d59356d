"""Scheduling policies, and the parts of a new one. See docs/reference/writing-a-policy.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sim.model.errors import PolicyError
from sim.model.job import Attempt, Job, Placement, Shape
from sim.model.keys import duration as to_seconds
from sim.policies.base import Decision, Displace, Evict, Policy, Reserve, Resize, Start, Wake, key
from sim.policies.view import View
from sim.resources.victims import Plan

if TYPE_CHECKING:
    from sim.policies.baselines.conservative import Conservative
    from sim.policies.baselines.drf import Drf
    from sim.policies.baselines.qssf import Qssf
    from sim.policies.baselines.round_robin import RoundRobin
    from sim.policies.baselines.sjf import Sjf
    from sim.policies.baselines.srtf import Srtf
    from sim.policies.baselines.themis import Themis
    from sim.policies.baselines.tiresias import Tiresias
    from sim.policies.easy import Easy
    from sim.policies.elastic import Elastic
    from sim.policies.fair_share import FairShare
    from sim.policies.fair_tree import FairTree
    from sim.policies.fifo import Fifo
    from sim.policies.kueue import Kueue
    from sim.policies.partition import Partition
    from sim.policies.parts.availability import Availability, Slot
    from sim.policies.parts.ranked_queue import RankedQueue
    from sim.policies.parts.usage import Usage
    from sim.policies.priority import Priority
    from sim.policies.ranked import Ranked
    from sim.policies.rounds import Rounds

__all__ = [
    "Attempt",
    "Availability",
    "Conservative",
    "Decision",
    "Displace",
    "Drf",
    "Easy",
    "Elastic",
    "Evict",
    "FairShare",
    "FairTree",
    "Fifo",
    "Job",
    "Kueue",
    "Partition",
    "Placement",
    "Plan",
    "Policy",
    "PolicyError",
    "Priority",
    "Qssf",
    "Ranked",
    "RankedQueue",
    "Reserve",
    "Resize",
    "RoundRobin",
    "Rounds",
    "Shape",
    "Sjf",
    "Slot",
    "Srtf",
    "Start",
    "Themis",
    "Tiresias",
    "Usage",
    "View",
    "Wake",
    "key",
    "to_seconds",
]

_LATER = {
    "Slot": "sim.policies.parts.availability",
    "Availability": "sim.policies.parts.availability",
    "Usage": "sim.policies.parts.usage",
    "RankedQueue": "sim.policies.parts.ranked_queue",
    "Fifo": "sim.policies.fifo",
    "Easy": "sim.policies.easy",
    "Rounds": "sim.policies.rounds",
    "Ranked": "sim.policies.ranked",
    "Priority": "sim.policies.priority",
    "Partition": "sim.policies.partition",
    "FairShare": "sim.policies.fair_share",
    "Elastic": "sim.policies.elastic",
    "FairTree": "sim.policies.fair_tree",
    "Kueue": "sim.policies.kueue",
    "Conservative": "sim.policies.baselines.conservative",
    "Drf": "sim.policies.baselines.drf",
    "Qssf": "sim.policies.baselines.qssf",
    "RoundRobin": "sim.policies.baselines.round_robin",
    "Sjf": "sim.policies.baselines.sjf",
    "Srtf": "sim.policies.baselines.srtf",
    "Themis": "sim.policies.baselines.themis",
    "Tiresias": "sim.policies.baselines.tiresias",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that other policies' runs do not wait for them.
    if name not in _LATER:
        raise AttributeError(f"module 'sim.policies' has no attribute {name!r}")
    return getattr(import_module(_LATER[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATER})
