"""What a policy records about its own rules, so that an explanation need not know it by name."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from sim.model.units import WEEK

SLURM_MEMORY_S = WEEK / math.log(2)
"""The usage that Slurm, with its default half-life, shows for one GPU held for ever."""
PARTS_OF_A_GPU = 504_000
"""A share of a GPU is charged to the nearest such part, which is exact for the usual shares."""


@dataclass(frozen=True, kw_only=True)
class ChargeRules:
    """How charges differ from plain GPU time, with what the run's tables cannot tell of them."""

    gpu_weights: dict[str, float]
    factors: dict[str, dict[str, float]]
    """By `qos`, `partition` or `kind`, and then by name. A QOS is in lower case."""
    node_weights: list[float]
    """The weight of all the GPUs of each node. Empty, like `offline`, without `gpu_weights`."""
    offline: list[tuple[int, float]]
    """From each time on, the weight of the GPUs that were out of service."""
    by_turn: list[tuple[int, float]]
    """The charge for a second of each attempt that had several GPU types or partitions open."""


@dataclass(frozen=True, kw_only=True)
class BudgetRules:
    """How GPU time is charged against the accounts' budgets, and who may preempt whom."""

    window_s: int
    usage: str
    """`sliding`, `decay` or `tumbling`."""
    borrowed_charge: float
    margin: float | None
    """How many times the preemptor's ratio a victim's must exceed. None if that is not the rule."""
    rebalance_surplus: bool
    """Whether jobs that are over budget may preempt too."""
    by_accounts: bool = False
    """Whether funded jobs may preempt any account that is over budget, whatever its parents."""
    charges: ChargeRules | None = None
    funds_by_usage: bool = True
    """Whether a job is funded exactly if its account's usage is under its budget."""
    other_rules: list[str] = field(default_factory=list)
    """Sentences on the further rules in force."""


@dataclass(frozen=True, kw_only=True)
class PolicyRules:
    """Stored in run.json. The defaults claim nothing, which is right for an unknown policy."""

    ignores_shares: bool = False
    ignores_priority: bool = False
    preempts_by_priority: bool = False
    uses_account_quotas: bool = False
    queues_by_account: bool = False
    """Whether a job waits only behind the jobs of its own account."""
    borrows_beyond: str = ""
    """What an unfunded job exceeds, such as `its queue's nominal quota`."""
    budgets: BudgetRules | None = None
    launch_delay_s: int = 0

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "PolicyRules":
        budgets = stored["budgets"] and BudgetRules(**stored["budgets"])
        if budgets and budgets.charges:
            budgets = replace(budgets, charges=ChargeRules(**stored["budgets"]["charges"]))
        return replace(cls(**stored), budgets=budgets)
