"""Fills in what a run folder lacks because an earlier version wrote it."""

from dataclasses import asdict
from typing import Any

import pyarrow as pa

from sim.model import keys
from sim.model.policy_rules import BudgetRules, PolicyRules
from sim.store.tables import SCHEMAS, arrow_schema

FIRST_TABLES = ("jobs", "attempts", "waits", "causes", "supply", "reservations", "accounts")
"""The tables of a folder whose run.json does not list them."""
_BLANKS: dict[str, object] = {"int": 0, "bool": False, "ints": [], "busy": 1.0, "gpu_fraction": 0.0}
"""What a column that is newer than a folder holds there, by its name or else its type."""


def complete_table(name: str, stored: pa.Table | None) -> pa.Table:
    """The table with any newer columns blank, or an empty one if the folder predates it."""
    schema = arrow_schema(name)
    if stored is None:
        return schema.empty_table()
    if schema.names[0] not in stored.column_names:
        raise ValueError(f"{name}.parquet has no column {schema.names[0]}")
    for field in schema:
        if field.name not in stored.column_names:
            blank = _BLANKS.get(field.name, _BLANKS.get(SCHEMAS[name][field.name]))
            stored = stored.append_column(field, pa.array([blank] * len(stored), field.type))
    return stored


def complete_info(info: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """The content of run.json, with every field that a new run would have."""
    added: dict[str, Any] = {"jobs_generated": 0}
    if "policy_rules" not in info and not info.get("recorded"):
        added["policy_rules"] = asdict(_policy_rules(config["policy"]))
    return info | added | info  # in the order in which it was written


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
