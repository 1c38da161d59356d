"""The `assume` keys, checked and typed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.config import clusters, presets
from sim.config.clusters import cluster_settings
from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.model.units import FOREVER
from sim.network.hardware import Hardware
from sim.network.profiles import Profile, parse_profiles


@dataclass(frozen=True)
class Checkpoints:
    interval_s: int
    save_s: int
    restart_s: int
    storage_gbytes_per_s: float | None
    most_overhead: float
    non_resumable: float
    grace_s: int


@dataclass(frozen=True)
class OutageRates:
    maintenance: Path | None
    failures_per_node_day: float
    drains_per_node_day: float
    repair_s: int
    patience_s: int
    evict_after_s: int


@dataclass(frozen=True)
class Interactive:
    share: float
    busy: float
    restorable: bool
    on_cpu: float


@dataclass(frozen=True)
class Gaming:
    """Shares of the users."""

    inflate: float
    inflate_final: float
    protect: float
    split: float
    split_length_s: int
    squat: float
    squat_gpus: int

    def __bool__(self) -> bool:
        return any([self.inflate_final, self.protect, self.split, self.squat])


@dataclass(frozen=True)
class Assume:
    checkpoints: Checkpoints
    abandon_after: int
    outages: OutageRates
    interactive: Interactive
    gaming: Gaming
    closed_loop: bool
    backlog: float | None
    priorities: tuple[float, ...]
    non_preemptible: float
    min_runtime: str | int
    time_limit: str | int
    recorded_on: Hardware | None
    """None if durations hold anywhere."""
    profiles: tuple[Profile, ...]


class _Group:
    """`assume`, or a group within it. Calling it gives a key's full name and its value."""

    def __init__(self, assume: Mapping[str, Any], name: str | None = None) -> None:
        known = presets.preset("assume", "default")
        self._key = f"assume.{name}" if name else "assume"
        values, known = (assume[name], known[name]) if name else (assume, known)
        self._values = keys.section(self._key, values, known)

    def __call__(self, name: str) -> tuple[str, object]:
        return f"{self._key}.{name}", self._values[name]

    def share(self, name: str) -> float:
        return keys.number(*self(name), 0, 1)

    def optional_number(self, name: str, least: float, most: float) -> float | None:
        return None if self._values[name] is None else keys.number(*self(name), least, most)


def assume_settings(assume: Mapping[str, Any], simulated: Hardware) -> Assume:
    at = _Group(assume)
    backlog = at.optional_number("backlog", 0.01, 100)
    closed_loop = keys.flag(*at("closed_loop"))
    if closed_loop and backlog:
        raise InputError("assume.closed_loop and assume.backlog both time submissions. Choose one.")
    return Assume(
        checkpoints=_checkpoints(at),
        abandon_after=keys.integer(*at("abandon_after"), 1, 100_000),
        outages=_outages(_Group(assume, "outages"), keys.path(assume["maintenance"])),
        interactive=_interactive(_Group(assume, "interactive")),
        gaming=_gaming(_Group(assume, "gaming")),
        closed_loop=closed_loop,
        backlog=backlog,
        priorities=_shares(*at("priorities")),
        non_preemptible=at.share("non_preemptible"),
        min_runtime=_name_or_duration(*at("min_runtime"), ("cap", "checkpoint")),
        time_limit=_name_or_duration(*at("time_limit"), ("padded", "exact")),
        recorded_on=_recorded_on(*at("recorded_on"), simulated),
        profiles=parse_profiles(*at("profiles")),
    )


def _checkpoints(at: _Group) -> Checkpoints:
    checkpoints = Checkpoints(
        interval_s=keys.duration(*at("checkpoint_interval")),
        save_s=keys.duration(*at("checkpoint_save")),
        restart_s=keys.duration(*at("restart_cost")),
        storage_gbytes_per_s=at.optional_number("storage_gbytes_per_s", 0.001, 10**6),
        most_overhead=keys.number(*at("checkpoint_overhead"), 0.001, 1),
        non_resumable=at.share("non_resumable"),
        grace_s=keys.duration(*at("grace")),
    )
    if checkpoints.save_s and not checkpoints.interval_s:
        raise InputError("assume.checkpoint_save needs an assume.checkpoint_interval above 0s.")
    return checkpoints


def _outages(at: _Group, maintenance: Path | None) -> OutageRates:
    key, evict_after = at("evict_after")
    if evict_after == "unlimited":
        evict_after = None
    rates = OutageRates(
        maintenance=maintenance,
        failures_per_node_day=keys.number(*at("failures_per_node_day"), 0, 100),
        drains_per_node_day=keys.number(*at("drains_per_node_day"), 0, 100),
        repair_s=keys.duration(*at("repair")),
        patience_s=keys.duration(*at("patience"), unlimited=True),
        evict_after_s=FOREVER if evict_after is None else keys.duration(key, evict_after),
    )
    if evict_after is not None and rates.evict_after_s <= rates.patience_s:
        raise InputError(f"{key}={evict_after} must be longer than assume.outages.patience.")
    return rates


def _interactive(at: _Group) -> Interactive:
    restorable = keys.flag(*at("restorable"))
    return Interactive(at.share("share"), at.share("busy"), restorable, at.share("on_cpu"))


def _gaming(at: _Group) -> Gaming:
    inflate = at.share("inflate")
    return Gaming(
        inflate=inflate,
        inflate_final=at.optional_number("inflate_final", inflate, 1) or inflate,
        protect=at.share("protect"),
        split=at.share("split"),
        split_length_s=keys.duration(*at("split_length"), positive=True),
        squat=at.share("squat"),
        squat_gpus=keys.integer(*at("squat_gpus"), 1, 10**6),
    )


def _shares(key: str, value: object) -> tuple[float, ...]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise InputError(f"{key}={value} must be a list of shares, like [0.2,0.6,0.2].")
    shares = tuple(keys.number(key, share, 0, 1) for share in value)
    if abs(sum(shares) - 1) > 0.011:
        raise InputError(f"{key}={list(value)} adds up to {sum(shares):g}. It must add up to 1.")
    return shares


def _name_or_duration(key: str, value: object, names: Sequence[str]) -> str | int:
    if isinstance(value, str) and value in names:
        return value
    if isinstance(value, str) and value[:1].isalpha():
        raise InputError(f"{key}={value} is not known. {suggest(value, [*names, 'a duration'])}")
    return keys.duration(key, value)


def _recorded_on(key: str, value: object, simulated: Hardware) -> Hardware | None:
    if not str(value).lower().endswith((".yaml", ".yml")):
        keys.choice(key, value, ["same", "anywhere", *presets.names("cluster")])
    if value in ("same", "anywhere"):
        return simulated if value == "same" else None
    return cluster_settings(clusters.named(str(value))).hardware
