"""A resolved configuration, checked and typed. The defaults are in the YAML presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.config import presets
from sim.config.assume import Assume, assume_settings
from sim.config.clusters import ClusterSettings, cluster_settings
from sim.model import keys
from sim.model.errors import InputError
from sim.model.rules import Limits
from sim.resources.placement import PLACERS
from sim.scenario.workloads import TraceSettings, trace_settings

Config = Mapping[str, Any]

MOST_REPLICATES = 1000


@dataclass(frozen=True)
class Settings:
    trace: TraceSettings
    cluster: ClusterSettings
    accounts_file: Path | None
    unknown_account: str | None
    placement: str
    max_wait_s: int
    assume: Assume
    limits: Limits
    seed: int
    warmup_s: int | None
    """None chooses one."""
    until_s: int | None
    exact_causes: bool
    replicates: int
    shake_s: int
    resample: str
    price: float | None
    workers: int | None
    cache: Path | bool
    report: bool
    figures: bool
    csv: bool


def parse(config: Config) -> Settings:
    keys.section("", config, [*presets.GROUPS, *presets.top_level()])
    accounts = keys.section("accounts", config["accounts"], presets.preset("accounts", "default"))
    rule = keys.choice("placement.rule", config["placement"].get("rule"), PLACERS)
    if rule != "pack" and "max_wait" in config["placement"]:
        raise InputError("placement.max_wait does not apply here. It belongs to placement=pack.")
    placement = keys.section("placement", config["placement"], presets.preset("placement", rule))
    limits = keys.section("limits", config["limits"], presets.top_level()["limits"])
    warmup, until = config["warmup"], config["until"]
    price, cache = config["price"], config["cache"]
    cluster = cluster_settings(config["cluster"])
    return Settings(
        trace=trace_settings(config["trace"]),
        cluster=cluster,
        accounts_file=keys.path(accounts["file"]),
        unknown_account=None if accounts["unknown"] is None else str(accounts["unknown"]),
        placement=rule,
        max_wait_s=keys.duration("placement.max_wait", placement.get("max_wait", 0)),
        assume=assume_settings(config["assume"], cluster.hardware),
        limits=Limits(**{k: keys.optional_integer(f"limits.{k}", v, 1) for k, v in limits.items()}),
        seed=keys.integer("seed", config["seed"], 0),
        warmup_s=None if warmup == "auto" else keys.duration("warmup", warmup),
        until_s=None if until is None else keys.duration("until", until, positive=True),
        exact_causes=keys.flag("exact_causes", config["exact_causes"]),
        replicates=keys.integer("replicates", config["replicates"], 1, MOST_REPLICATES),
        shake_s=keys.duration("shake", config["shake"], positive=True),
        resample=keys.choice("resample", config["resample"], ("none", "users")),
        price=None if price is None else keys.number("price", price, 0),
        cache=cache if isinstance(cache, bool) else keys.path(cache) or False,
        workers=keys.optional_integer("workers", config["workers"], 1),
        report=keys.flag("report", config["report"]),
        figures=keys.flag("figures", config["figures"]),
        csv=keys.flag("csv", config["csv"]),
    )
