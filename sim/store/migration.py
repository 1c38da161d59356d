"""Fills in what a run folder lacks because an earlier version wrote it."""

from dataclasses import asdict
from typing import Any

from sim.model import keys
from sim.model.policy_rules import BudgetRules, PolicyRules


def complete_info(info: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """The content of run.json, with every field that a new run would have."""
    added: dict[str, Any] = {"jobs_generated": 0}
    if "policy_rules" not in info and not info.get("recorded"):
        added["policy_rules"] = asdict(_policy_rules(config["policy"]))
    return added | info


def _policy_rules(policy: dict[str, Any]) -> PolicyRules:
    """Infer the rules from a built-in policy's class and keys. Nothing is known of any other."""
    target = str(policy.get("_target_"))
    match target.rpartition(".")[2] if target.startswith("sim.policies.") else None:
        case "Fifo" | "Easy":
            return PolicyRules(ignores_shares=True, ignores_priority=True)
        case "Priority":
            return PolicyRules(ignores_shares=True, preempts_by_priority=True)
        case "Partition":
            return PolicyRules(
                ignores_priority=True, uses_account_quotas=True, queues_by_account=True
            )
        case "Kueue":
            beyond = "its queue's nominal quota"
            return PolicyRules(
                uses_account_quotas=not policy.get("manifests"), borrows_beyond=beyond
            )
        case "FairShare":
            budgets = BudgetRules(
                window_s=keys.duration("policy.window", policy["window"]),
                usage=policy["usage"],
                borrowed_charge=float(policy["borrowed_charge"]),
                margin=float(policy["margin"]) if policy["preempt"] else None,
                rebalance_surplus=bool(policy["rebalance_surplus"]),
            )
            return PolicyRules(budgets=budgets)
    return PolicyRules()
