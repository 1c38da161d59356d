"""The policy's keys. Precedence, lowest first: Slurm's defaults, the site's files, keys."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from sim.model import keys
from sim.model.errors import InputError
from sim.model.keys import Duration
from sim.model.resets import RESET_PERIODS
from sim.model.schema import (
    DURATION,
    FLAG,
    INPUT,
    PERIOD,
    Form,
    Group,
    Kind,
    by_name,
    declared,
    key,
    one_of,
    policy_key,
    read_keys,
    real,
    site_key,
    whole,
)
from sim.model.units import FOREVER
from sim.policies.base import Policy
from sim.sites.slurm.billing import GPU, read_weights
from sim.sites.slurm.qos import Qos

_COUNT, _POSITIVE = whole(0, 2**32), whole(1, 2**32)
PRIORITY_FLAGS = (
    "accrue_always",
    "max_tres",
    "max_tres_gres",
    "no_fair_tree",
    "small_relative_to_time",
    *(f"no_normal_{factor}" for factor in ("all", "assoc", "part", "qos", "tres")),
)


def _plugin(prefix: str, *options: str) -> Kind:
    """A choice that may also be written with Slurm's prefix, as in `sched/builtin`."""
    return one_of(*options, spelling=lambda value: str(value).lower().removeprefix(prefix))


def _names(name: str, value: Any) -> frozenset[str]:
    listed = value if keys.is_list(value) else str(value).split(",")
    return frozenset(str(text).strip().lower() for text in listed) - {""}


def _flags(name: str, value: Any) -> frozenset[str]:
    flags = _names(name, value) - {"none"}
    return frozenset(keys.choice(name, flag, PRIORITY_FLAGS) for flag in flags)


def _factor_weights(name: str, value: object) -> dict[str, float]:
    """Read weights by TRES, without those of 0. A number alone is the weight of GPUs."""
    is_listed = isinstance(value, Mapping) or "=" in str(value)
    weights = read_weights(name, value if is_listed else {GPU: value})
    return {tres: weight for tres, weight in weights.items() if weight}


def _period_or_off(name: str, value: object) -> int:
    return FOREVER if str(value) == "-1" else keys.duration(name, value, positive=True)


def _date(name: str, value: object) -> datetime:
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise InputError(f"{name}={value} is not a time such as 2026-03-01T09:30:00.") from None


_BILLING = Kind(read_weights, "by TRES", is_open=True)
_RESET = one_of(*RESET_PERIODS, spelling=lambda value: str(value).lower())


class _QosKeys(Group):
    priority: int | None = key(None, _COUNT, "The QOS factor of its jobs' priority.")
    preempt: frozenset[str] | None = key(None, Kind(_names), "The QOS that it may preempt.")
    preempt_exempt_time_s: int | None = key(None, DURATION, "How long its jobs are protected.")
    usage_factor: float | None = key(None, real(0, 10**9), "What its usage is multiplied by.")


class _PartitionKeys(Group):
    priority_tier: int | None = key(None, _COUNT, "Jobs of a higher tier go first.")
    priority_job_factor: int | None = key(None, _COUNT, "The partition factor of priority.")
    preemptible: bool | None = key(None, FLAG, "Whether its jobs may be preempted.")
    tres_billing_weights: dict[str, float] | None = key(None, _BILLING, "What its jobs are billed.")


def _changes_by_name(group: type[Group]) -> Kind:
    def read(name: str, values: object) -> dict[str, Any]:
        return {
            field: value for field, value in group.parse(name, values or {}) if value is not None
        }

    return (
        by_name(Kind(read)).or_null({})._replace(wording=f"by name: {', '.join(declared(group))}")
    )


@dataclass(kw_only=True, eq=False)
class FairTreeKeys(Policy):
    slurm_conf: str | Path | None = policy_key(None, INPUT, "The site's slurm.conf.")
    qos_file: str | Path | None = policy_key(None, INPUT, "The output of sacctmgr -P show qos.")
    qos: Mapping[str, Mapping[str, Any]] | None = policy_key(
        None, _changes_by_name(_QosKeys), "Like {high:{priority:100,preempt:[low]}}."
    )
    partitions: Mapping[str, Mapping[str, Any]] | None = policy_key(
        None, _changes_by_name(_PartitionKeys), "Like {urgent:{priority_tier:2}}."
    )
    priority_decay_half_life: Duration | None = site_key("7d", DURATION, "0s turns decay off.")
    priority_calc_period: Duration | None = site_key("5m", PERIOD, "The time between ticks.")
    controller_started: str | datetime | None = policy_key(
        None, Kind(_date, "a date and time", Form.TEXT), "When the ticks began."
    )
    priority_usage_reset_period: str | None = site_key("none", _RESET, "When usage is zeroed.")
    tres_billing_weights: Mapping[str, Any] | str | None = policy_key(
        None, _BILLING, "What jobs are billed, like {cpu:1,mem:0.25G,gres/gpu:8}."
    )
    priority_flags: Collection[str] | None = site_key(
        "none", Kind(_flags, ", ".join(PRIORITY_FLAGS), Form.NAMES), "Slurm's PriorityFlags."
    )
    fair_share_dampening_factor: int | None = site_key(1, _POSITIVE, "Softens no_fair_tree.")
    enforce_limits: bool | None = site_key(True, FLAG, "Bill a job's time since the last tick.")
    priority_type: str | None = site_key(
        "multifactor", _plugin("priority/", "multifactor", "basic"), "basic zeroes the weights."
    )
    priority_weight_fairshare: int | None = site_key(100_000, _COUNT, "The weight of fair share.")
    priority_weight_age: int | None = site_key(0, _COUNT, "The weight of time in the queue.")
    priority_weight_job_size: int | None = site_key(0, _COUNT, "The weight of a job's size.")
    priority_weight_partition: int | None = site_key(0, _COUNT, "The weight of the partition.")
    priority_weight_qos: int | None = site_key(0, _COUNT, "The weight of the QOS.")
    priority_weight_assoc: int | None = site_key(0, _COUNT, "The weight of the association.")
    priority_weight_tres: Mapping[str, Any] | str | float | None = site_key(
        0,
        Kind(_factor_weights, "a number, or by TRES", is_open=True),
        "The weight of gres/gpu, or weights like {cpu:1000,gres/gpu:3000}.",
    )
    priority_max_age: Duration | None = site_key("7d", DURATION, "When the age factor is full.")
    priority_favor_small: bool | None = site_key(False, FLAG, "Smaller jobs rank higher.")
    scheduler_type: str | None = site_key(
        "backfill", _plugin("sched/", "backfill", "builtin"), "builtin does not backfill."
    )
    sched_interval: Duration | None = site_key(
        "60s",
        Kind(_period_or_off, f"{PERIOD.wording}, or -1"),
        "The time between full passes. -1 turns the main scheduler off.",
    )
    default_queue_depth: int | None = site_key(100, _POSITIVE, "Jobs tried after an event.")
    bf_interval: Duration | None = site_key("30s", PERIOD, "The time between backfill passes.")
    bf_window: Duration | None = site_key("1d", PERIOD, "How far ahead backfill plans.")
    bf_resolution: Duration | None = site_key("60s", PERIOD, "The time step of backfill's plan.")
    bf_window_linear: Duration | None = site_key(
        "0s", DURATION, "The step by which batches of job ends grow. 0s doubles them."
    )
    bf_max_job_test: int | None = site_key(500, _POSITIVE, "Jobs tested in a backfill pass.")
    bf_max_job_user: int | None = site_key(0, _COUNT, "Jobs tested for each user. 0: all.")
    bf_max_job_array_resv: int | None = site_key(20, _COUNT, "Tasks of an array that reserve.")
    bf_job_part_count_reserve: int | None = site_key(
        0, _COUNT, "Reservations in each partition. 0: no limit."
    )
    preempt_type: str | None = site_key(
        "none", _plugin("preempt/", "none", "qos", "partition_prio"), "What decides who preempts."
    )
    preempt_exempt_time: Duration | None = site_key("0s", DURATION, "How long jobs are protected.")
    youngest_first: bool | None = site_key(False, FLAG, "Preempt the latest starts first.")
    requeue_delay: Duration | None = site_key("121s", PERIOD, "How long a victim is held back.")


KEYS = declared(FairTreeKeys)
WEIGHTS = tuple(name for name in KEYS if name.startswith("priority_weight_"))
NO_WEIGHTS = {name: KEYS[name].read(name, 0) for name in WEIGHTS}


class Settings(SimpleNamespace):
    """The typed value in force of each key. Durations are in seconds.

    With them are `default_partition`, and `site_billing`: by partition, the billing in slurm.conf
    before any key changed it, or None without that file.
    """


class PartitionSettings(NamedTuple):
    priority_tier: int = 1
    priority_job_factor: int = 1
    preemptible: bool = True
    tres_billing_weights: Mapping[str, float] | None = None
    """None leaves it to the setting of that name."""


def resolve(policy: FairTreeKeys, site: Mapping[str, Any]) -> Settings:
    """Lay the policy's keys over `site`, the typed values that the site's files set."""
    own = {name: v for name, v in read_keys(policy, FairTreeKeys).items() if v is not None}
    values = {
        name: key.read(name, key.fallback) for name, key in KEYS.items() if key.default is None
    }
    values |= {"default_partition": "", "site_billing": None, **site}
    if (values | own)["priority_type"] == "basic":
        values |= NO_WEIGHTS
    qos, partitions = dict(values["qos"]), dict(values["partitions"])
    if "tres_billing_weights" in own:
        partitions = {
            name: partition._replace(tres_billing_weights=None)
            for name, partition in partitions.items()
        }
    for name, changes in own["qos"].items():
        qos[name.lower()] = qos.get(name.lower(), Qos())._replace(**changes)
    for name, changes in own["partitions"].items():
        partitions[name] = partitions.get(name, PartitionSettings())._replace(**changes)
    _refuse_loops(qos)
    return Settings(**values | own | {"qos": qos, "partitions": partitions})


def _refuse_loops(qos: Mapping[str, Qos]) -> None:
    victims = {name: sorted(level.preempt - {name}) for name, level in qos.items()}
    try:
        TopologicalSorter(victims).prepare()
    except CycleError as error:
        loop = " preempts ".join(reversed(error.args[1]))
        raise InputError(
            f"In policy.qos or policy.qos_file, {loop}. Slurm allows no loop."
        ) from error
