"""The replays behind the tables of Ai2's regimes and `fair_share_plus`, seed by seed."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

import sim
from reports.pages import CACHE
from sim.analysis import fairness
from sim.analysis.run_data import RunData
from sim.config import presets

SEEDS = range(200, 208)
"""The workload was fitted, and the policy chosen, on seeds 0 to 7. Seeds from 100 were seen too."""
RULE_SEEDS = SEEDS[:4]
VENUS, LAB, AI2, LONESTAR = "Venus", "Lab", "`trace=ai2`", "Lonestar6"
PLUS = presets.preset("policy", "fair_share_plus")
RULES = {
    "holding": ["holding"],
    "large_first": ["large_first"],
    "fast_lane": ["fast_lane"],
    "small_first": ["small_first"],
    "defragment": ["defragment"],
    "backoff": ["backoff"],
    "victims": ["victims"],
    "max_loss": ["max_loss"],
    "eviction_cost": ["victims", "eviction_cost"],  # which does nothing by itself
}


def workloads(data: Path) -> dict[str, dict[str, Any]]:
    return {
        VENUS: {
            "trace": data / "traces" / "helios_venus_2020-09.csv.gz",
            "accounts": data / "traces" / "helios_venus_accounts.yaml",
            "cluster": {"nodes": 120},
        },
        LAB: {"trace": {"span": "4w"}},
        AI2: {"trace": {"name": "ai2"}},
        LONESTAR: {
            "trace": {
                "file": data / "histories" / "lonestar6_a100.csv.gz",
                "since": "100d",
                "load": 0.9,
            },
            "cluster": {"nodes": 72, "gpus_per_node": 3},
        },
    }


def _mean_wait(run: sim.Run, least: int, most: float) -> float:
    jobs = RunData(run).jobs
    return jobs.wait[jobs.gpus.between(least, most)].mean()


def wait_small_s(run: sim.Run) -> float:
    return _mean_wait(run, 0, 7)


def wait_node_s(run: sim.Run) -> float:
    return _mean_wait(run, 8, 8)


def wait_medium_s(run: sim.Run) -> float:
    return _mean_wait(run, 9, 32)


def wait_largest_s(run: sim.Run) -> float:
    return _mean_wait(run, 33, float("inf"))


def wait_small_long_s(run: sim.Run) -> float:
    jobs = RunData(run).jobs
    return jobs.wait[(jobs.gpus < 8) & (jobs.duration > 3600)].mean()


def teams_served(run: sim.Run) -> float:
    return (fairness.by_account(RunData(run)).owed_delivered >= 0.95).sum()


_OWN = (wait_small_s, wait_node_s, wait_medium_s, wait_largest_s, wait_small_long_s, teams_served)


def _by_seed(key: str, values: Any, seeds: range, **keys: Any) -> pd.DataFrame:
    """The results by the label of each value of `key`, and then by seed."""
    with warnings.catch_warnings(action="ignore"):
        table = sim.sweep(
            grid={key: values, "seed": seeds},
            replicates=1,
            warmup="7d",
            metrics={function.__name__: function for function in _OWN},
            cache=CACHE,
            workers=None,
            **keys,
        )
    if failures := table.attrs.get("failures"):
        raise RuntimeError(failures)
    return table.set_index([table.cell.str.split().str[0], "seed"])


def regimes() -> pd.DataFrame:
    return _by_seed("scenario", ["ai2_old", "ai2_new", "ai2_plus"], SEEDS, trace={"name": "ai2"})


def policies(name: str, keys: dict[str, Any]) -> pd.DataFrame:
    names = ["fair_share", "fair_share_plus", *["fair_tree"] * (name == VENUS)]
    return _by_seed("policy", names, SEEDS, **keys)


def rules_alone(keys: dict[str, Any]) -> pd.DataFrame:
    alone = {rule: {key: PLUS[key] for key in own} for rule, own in RULES.items()}
    return _by_seed("policy", {"fair_share": "fair_share"} | alone, RULE_SEEDS, **keys)
