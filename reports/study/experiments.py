"""The replays behind the study. Each experiment is one `schedsim compare` of scenario files."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from reports.budgets.experiments import SEEDS
from reports.pages import CACHE
from sim.model.units import DAY

Keys = dict[str, Any]

RUNS = Path(__file__).parents[1] / "runs" / "study"
VENUS, LONESTAR, AI2, LAB = "venus", "lonestar6", "ai2", "lab"
SITES = (VENUS, LONESTAR, AI2)
WINDOWS, PROTECTIONS = ("1d", "3d", "7d", "14d"), ("0", "1h", "8h", "2d")
TACTICS = ("inflate", "protect", "split", "squat")

_CONTROLS = Path(__file__).with_name("controls.py")
POLICIES: dict[str, Keys] = {
    "submit_order": {"policy": f"{_CONTROLS}:SubmitOrder", "policy.blocking": False},
    "shortest_limit": {"policy": f"{_CONTROLS}:ShortestLimit", "policy.blocking": False},
    "no_preemption": {"policy": "fair_share", "policy.preempt": False},
    "fair_tree": {"policy": "fair_tree"},
    "kueue": {"policy": "kueue"},
    "fair_share": {"policy": "fair_share"},
    "fair_share_plus": {"policy": "fair_share_plus"},
}
_BEFORE: dict[str, Keys] = {
    VENUS: {"policy": "fair_tree", "limits.quotas": True},
    LONESTAR: {"policy": "easy"},
    AI2: {"policy": "priority"},
}
_RACKS = {"nodes_per_rack": 16, "oversubscription": 4, "uplink_contention": True}


class Site(NamedTuple):
    """A workload, with the keys that all its cells share."""

    name: str
    keys: Keys
    replicates: int
    """For each seed. A real trace has several, since a single one would not be shaken."""

    def scenario(self, topic: str, name: str, keys: Keys) -> Path:
        """Write a scenario file with these keys too."""
        path = RUNS / "scenarios" / topic / self.name / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(self.keys | keys), "utf-8")
        return path

    def compare(self, *keys: str, copies: int, out: Path) -> None:
        seeds = ",".join(map(str, SEEDS[: copies // self.replicates]))
        sampling = (f"seed={seeds}", f"replicates={self.replicates}", f"cache={CACHE}")
        _schedsim("compare", *keys, *sampling, out=out)


class Experiment(NamedTuple):
    topic: str
    site: Site
    cells: Mapping[str, Keys]
    """By name. The first is the baseline."""
    copies: int = 4
    """The replays of each cell: seeds times replicates."""
    sensitivity: bool = False

    @property
    def folder(self) -> Path:
        return RUNS / self.topic / self.site.name

    def run(self) -> None:
        files = (self.site.scenario(self.topic, name, keys) for name, keys in self.cells.items())
        self.site.compare(
            "scenario=" + ",".join(map(str, files)),
            f"sensitivity={self.sensitivity}",
            "report=false",
            copies=self.copies,
            out=self.folder,
        )


def _schedsim(*arguments: str, out: Path) -> None:
    """Run a command, and keep its summary and warnings beside its results."""
    out.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "sim", *arguments, f"out={out}"]
    with out.with_suffix(".txt").open("w", encoding="utf-8") as log:
        if subprocess.run(command, stdout=log, stderr=log, check=False).returncode:
            raise RuntimeError(f"{out.parent.name} failed on {out.name}. See {log.name}")


def lonestar(data: Path) -> Site:
    """The second half of the record, under the rules that `validate` finds."""
    record, out = data / "histories" / "lonestar6_a100.csv.gz", RUNS / "rules" / LONESTAR
    keys = ("policy=easy", "cluster.nodes=1", "cluster.gpus_per_node=80", "replicates=1")
    _schedsim("validate", str(record), *keys, "infer=true", "report=false", out=out)
    rules = yaml.safe_load((out / "site.yaml").read_text("utf-8"))
    middle_s = json.loads((out / "inference.json").read_text("utf-8"))["middle_s"]
    span = {"trace.since": f"{middle_s - 7 * DAY}s", "warmup": "7d"}
    return Site(LONESTAR, rules | {"trace.file": str(record)} | span, 2)


def example_report(site: Site) -> Path:
    """The report whose first page the README shows."""
    scenario, out = site.scenario("example", "site", {}), RUNS / "example" / site.name
    site.compare(
        f"scenario={scenario}", "policy=easy,fair_share", "sensitivity=true", copies=4, out=out
    )
    return out / "report.html"


def experiments(data: Path, lonestar: Site) -> Iterator[Experiment]:
    venus_keys = {
        "trace.file": str(data / "traces" / "helios_venus_2020-09.csv.gz"),
        "accounts.file": str(data / "traces" / "helios_venus_accounts.yaml"),
        "cluster.nodes": 135,
        "warmup": "7d",
    }
    venus, ai2 = Site(VENUS, venus_keys, 2), Site(AI2, {"trace": "ai2", "warmup": "7d"}, 1)
    sites = (venus, lonestar, ai2)
    for site in sites:
        yield Experiment("policies", site, {"before": _BEFORE[site.name], **POLICIES}, copies=8)
    budgets = {name: POLICIES[name] for name in ("fair_share", "fair_share_plus")}
    yield Experiment("tails", lonestar, {"before": _BEFORE[LONESTAR], **budgets}, copies=8)
    for site in sites:
        yield from _sensitivity(site)
        # One seed keeps so many cells within a comparison's limit. Its replicates still differ.
        one_seed = site._replace(replicates=4) if site is ai2 else site
        yield Experiment("settings", one_seed, _settings())
    yield from _hardware(venus)
    yield from _behaviour(ai2, Site(LAB, {"trace": "lab_88", "warmup": "7d"}, 16))


def _sensitivity(site: Site) -> Iterator[Experiment]:
    """Against the site's own policy, and then against the controls, from the same replays."""
    cells = {"before": _BEFORE[site.name], **POLICIES}
    for names in (
        ("before", "submit_order", "shortest_limit", "fair_share", "fair_share_plus"),
        ("submit_order", "fair_share", "fair_share_plus"),
        ("shortest_limit", "fair_share", "fair_share_plus"),
        ("fair_share", "fair_share_plus"),
    ):
        own = {name: cells[name] for name in names}
        yield Experiment(f"sensitivity_{names[0]}", site, own, sensitivity=True)


def _settings() -> dict[str, Keys]:
    """Ai2's window and protection first, then the other pairs, and then `policy.reserve`."""
    pairs = dict.fromkeys([("7d", "8h"), *product(WINDOWS, PROTECTIONS)])
    cells = {
        f"{window}_{cap}": {"policy.window": window, "policy.max_protection": cap}
        for window, cap in pairs
    }
    cells["reserve"] = {"policy.reserve": True}
    return {name: {"policy": "fair_share"} | keys for name, keys in cells.items()}


def _hardware(site: Site) -> Iterator[Experiment]:
    racks = {f"cluster.{key}": value for key, value in _RACKS.items()}
    for name in ("a100", "pcie"):
        rules = {rule: {"cluster": name, "placement": rule} for rule in ("best_fit", "spread")}
        yield Experiment(f"placement_{name}", site._replace(keys=site.keys | racks), rules)
    moved = {name: {"cluster": name, "assume.recorded_on": "a100"} for name in ("a100", "pcie")}
    yield Experiment("hardware", site, moved)


def _behaviour(ai2: Site, lab: Site) -> Iterator[Experiment]:
    """Ai2's regimes, its remedies for sessions, and a fifth of the users taking up one tactic."""
    old, new = (_preset(name) for name in ("ai2_old", "ai2_new"))
    regimes = {"old": old, "new": new, "old_habits": old | {"policy": new["policy"]}}
    yield Experiment("regimes", ai2, regimes, copies=8)
    yield Experiment("regimes", lab, regimes, copies=lab.replicates)
    restorable, on_cpu = {"assume.interactive.restorable": True}, {"assume.interactive.on_cpu": 0.5}
    remedies = {"neither": new, "on_cpu": new | on_cpu, "restorable": new | restorable}
    yield Experiment("remedies", ai2, remedies)
    for tactic in TACTICS:
        asked = "cap" if tactic == "split" else "checkpoint"  # splitting renews protection
        keys = {"assume.min_runtime": asked, f"assume.gaming.{tactic}": 0.2}
        cells = {name: keys | {"policy": name} for name in ("priority", "fair_share")}
        yield Experiment(f"gaming_{tactic}", lab, cells, copies=lab.replicates)


def _preset(scenario: str) -> Keys:
    path = Path(__file__).parents[2] / "configs" / "scenario" / f"{scenario}.yaml"
    return dict(yaml.safe_load(path.read_text("utf-8")))
