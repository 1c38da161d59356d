"""What elastic jobs buy: `make elastic` rewrites those tables in the manual.

Usage: python -m reports.elastic FOLDER    (the one that holds the public traces)
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import sim
from reports.pages import CACHE, MANUAL, fill, markdown
from sim.report import numbers

_NETWORKS = {"a100": "NVLink", "pcie": "PCIe"}
_COMMON = {"jct_mean_s": "Mean completion time"}
_RESTARTS = {"restart_gpu_hours": "GPU-hours of restarts"}
_COLUMNS = {
    "elastic": _COMMON | {"jct_p90_s": "p90 completion time", "goodput": "Goodput"} | _RESTARTS,
    "fair_share": _COMMON
    | {"preemptions": "Preemptions", "lost_gpu_hours": "GPU-hours of lost work"}
    | _RESTARTS,
}


def _cases(data: Path, policy: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield the name of a workload and of a network, and their keys."""
    venus = {
        "trace": data / "helios_venus_2020-09.csv.gz",
        "accounts": data / "helios_venus_accounts.yaml",
        "replicates": 3,
    }
    for cluster, network in _NETWORKS.items():
        yield "Lab", network, {"trace": {"span": "4w"}, "cluster": cluster, "replicates": 4}
    for cluster, network in _NETWORKS.items():
        yield "Venus", network, venus | {"cluster": {"name": cluster, "nodes": 120}}
    if policy == "fair_share":
        keys = {"cluster": {"name": "a100", "nodes": 120}, "assume.elastic.keeps_work": False}
        yield "Venus, `keeps_work=false`", _NETWORKS["a100"], venus | keys


def _cell(row: pd.Series) -> str:
    change = numbers.interval(str(row.name), row.difference, row.margin, change=True)
    bold = "**" * bool(row.detectable)
    return f"{numbers.shown(str(row.name))(row.before)}: {bold}{change}{bold}"


def table(data: Path, policy: str) -> str:
    rows, grid = [], {"assume.elastic.share": [0, 0.5]}
    for workload, network, keys in _cases(data, policy):
        results = sim.sweep(
            grid=grid, policy=policy, warmup="7d", cache=CACHE, workers=None, **keys
        )
        changes = sim.differences(results).set_index("metric")
        rows.append([workload, network, *(_cell(changes.loc[name]) for name in _COLUMNS[policy])])
    return markdown([f"`{policy}`", "Network", *_COLUMNS[policy].values()], rows, labels=2)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore", sim.ReplayWarning)
    fill(MANUAL / "elastic.md", {policy: table(Path(sys.argv[1]), policy) for policy in _COLUMNS})
