"""The replays behind the study. Each experiment is one comparison or sweep on one site."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import sim

RUNS = Path(__file__).parents[1] / "runs" / "study"
VENUS, SMALL, LARGE, GROUP = "Venus", "Lab, 88 GPUs", "Lab, 1,024 GPUs", "Group, 32 GPUs"
SITES = (VENUS, SMALL, LARGE)
POLICIES = ["priority", "partition", "fair_tree", "kueue", "fair_share"]
WINDOWS, PROTECTIONS = ["1d", "3d", "7d", "14d"], ["0", "1h", "8h", "2d"]
RACKS = {"nodes_per_rack": 16, "oversubscription": 4, "uplink_contention": True}
TACTICS = ("inflate", "protect", "split", "squat")


class Experiment(NamedTuple):
    topic: str
    site: str
    grid: dict[str, Any]
    keys: dict[str, Any]

    @property
    def folder(self) -> Path:
        return folder(self.topic, self.site)

    def run(self, workers: int | None) -> None:
        places = {"out": self.folder, "cache": RUNS / "cache", "workers": workers}
        with warnings.catch_warnings(action="ignore"):  # each folder's report has them
            results = sim.sweep(
                grid=self.grid, interval="timing", report=False, **places, **self.keys
            )
        if failures := results.attrs.get("failures"):
            raise RuntimeError(f"{self.topic} on {self.site}: {failures}")


def folder(topic: str, site: str) -> Path:
    return RUNS / topic / "".join(filter(str.isalnum, site)).lower()


def experiments(data: Path) -> Iterator[Experiment]:
    venus = {
        "trace": data / "helios_venus_2020-09.csv.gz",
        "accounts": data / "helios_venus_accounts.yaml",
        "cluster": {"nodes": 120},
    }
    labs = {SMALL: {"trace": {"name": "lab_88"}}, LARGE: {"trace": {"span": "4w"}}}
    for site, keys in {VENUS: venus, **labs}.items():
        as_built = {"cluster": {"nodes": 135}} if site == VENUS else {}
        yield Experiment("policies", site, {"policy": POLICIES}, keys | as_built)
        yield Experiment(
            "reserve", site, {"policy.reserve": [False, True]}, keys | {"replicates": 10}
        )
        grid = {"policy.window": WINDOWS, "policy.max_protection": PROTECTIONS}
        yield Experiment("map", site, grid, keys | {"replicates": 4})
        yield from _placement(site, keys)
    yield from _regimes({GROUP: {"trace": {"name": "lab_32"}}, **labs})
    yield from _gaming(labs[SMALL])


def _placement(site: str, keys: dict[str, Any]) -> Iterator[Experiment]:
    nodes = {VENUS: 135, SMALL: 11, LARGE: 128}[site]
    racks = RACKS | ({"nodes_per_rack": 4} if site == SMALL else {})
    for name in ("a100", "pcie"):
        more = {"cluster": {"name": name, "nodes": nodes, **racks}, "replicates": 3}
        yield Experiment(
            f"placement_{name}", site, {"placement": ["best_fit", "spread"]}, keys | more
        )
    more = {"cluster": {"nodes": nodes}, "assume": {"recorded_on": "a100"}, "replicates": 3}
    yield Experiment("hardware", site, {"cluster": ["a100", "pcie"]}, keys | more)


def _regimes(labs: dict[str, dict[str, Any]]) -> Iterator[Experiment]:
    for site, keys in labs.items():
        yield Experiment("regimes", site, {"scenario": ["ai2_old", "ai2_new"]}, keys)
    remedies = {
        "assume.interactive.restorable": [False, True],
        "assume.interactive.on_cpu": [0, 0.5],
    }
    yield Experiment("remedies", SMALL, remedies, labs[SMALL] | {"scenario": "ai2_new"})


def _gaming(keys: dict[str, Any]) -> Iterator[Experiment]:
    """A fifth of the users take up one tactic, while the others ask only to reach a checkpoint."""
    for tactic in TACTICS:
        assume = {"min_runtime": "checkpoint", "gaming": {tactic: 0.2}}
        if tactic == "split":  # which renews protection, so they must ask for it
            assume["min_runtime"] = "cap"
        grid = {"policy": ["priority", "fair_share"]}
        yield Experiment(f"gaming_{tactic}", SMALL, grid, keys | {"assume": assume})
