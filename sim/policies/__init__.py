"""Scheduling policies, and what a new one is written with. See docs/writing-a-policy.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sim.model.job import Attempt, Job, Placement
from sim.model.keys import duration as to_seconds
from sim.policies.base import Decision, Evict, Policy, Reserve, Start, Wake
from sim.policies.easy import Easy
from sim.policies.fair_share import FairShare
from sim.policies.fifo import Fifo
from sim.policies.partition import Partition
from sim.policies.parts.usage import Usage
from sim.policies.priority import Priority
from sim.policies.view import View
from sim.resources.victims import Plan

if TYPE_CHECKING:
    from sim.policies.fair_tree import FairTree
    from sim.policies.kueue import Kueue

__all__ = [
    "Attempt",
    "Decision",
    "Easy",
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
    "Priority",
    "Reserve",
    "Start",
    "Usage",
    "View",
    "Wake",
    "to_seconds",
]

_LARGE = {"FairTree": "sim.policies.fair_tree", "Kueue": "sim.policies.kueue"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that other policies' runs do not wait for them.
    if name not in _LARGE:
        raise AttributeError(f"module 'sim.policies' has no attribute {name!r}")
    return getattr(import_module(_LARGE[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LARGE})
