"""What a policy records about its own rules, so that an explanation need not know it by name."""

import math
from dataclasses import dataclass, replace
from typing import Any

from sim.model.units import WEEK

SLURM_MEMORY_S = WEEK / math.log(2)
"""The usage that Slurm, with its default half-life, shows for one GPU held for ever."""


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

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "PolicyRules":
        budgets = stored["budgets"] and BudgetRules(**stored["budgets"])
        return replace(cls(**stored), budgets=budgets)
