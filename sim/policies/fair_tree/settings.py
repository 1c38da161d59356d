"""The policy's keys. A key that is given wins over slurm.conf, which wins over the default."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from sim.model import keys
from sim.model.errors import InputError
from sim.model.units import DAY, MINUTE, WEEK
from sim.sites.slurm.qos import Qos

Check = Callable[[str, Any], Any]


class Partition(NamedTuple):
    priority_tier: int = 1
    priority_job_factor: int = 1
    preemptible: bool = True


@dataclass(frozen=True)
class Settings:
    """Slurm's defaults. Durations are in seconds."""

    priority_decay_half_life: int = WEEK
    priority_calc_period: int = 5 * MINUTE
    enforce_limits: bool = True
    priority_type: str = "multifactor"
    priority_weight_fairshare: int = 0
    priority_weight_age: int = 0
    priority_weight_job_size: int = 0
    priority_weight_partition: int = 0
    priority_weight_qos: int = 0
    priority_weight_tres: int = 0
    priority_max_age: int = WEEK
    priority_favor_small: bool = False
    scheduler_type: str = "backfill"
    sched_interval: int = MINUTE
    default_queue_depth: int = 100
    bf_interval: int = 30
    bf_window: int = DAY
    bf_resolution: int = MINUTE
    bf_window_linear: int = 0
    bf_max_job_test: int = 500
    bf_max_job_user: int = 0
    bf_job_part_count_reserve: int = 0
    preempt_type: str = "none"
    preempt_exempt_time: int = 0
    youngest_first: bool = False
    requeue_delay: int = 121
    qos: Mapping[str, Qos] = field(default_factory=dict)
    partitions: Mapping[str, Partition] = field(default_factory=dict)
    default_partition: str = ""


def _one_of(prefix: str, *options: str) -> Check:
    """Slurm's spelling with its prefix, as in `sched/builtin`, is taken too."""
    return lambda key, value: keys.choice(key, str(value).lower().removeprefix(prefix), options)


def _names(key: str, value: object) -> frozenset[str]:
    listed = value if isinstance(value, list | tuple | set | frozenset) else str(value).split(",")
    return frozenset(str(name).strip().lower() for name in listed) - {""}


_count = partial(keys.integer, least=0, most=2**32)
_positive = partial(keys.integer, least=1, most=2**32)
_period = partial(keys.duration, positive=True)

WEIGHTS = tuple(
    f"priority_weight_{name}"
    for name in ("fairshare", "age", "job_size", "partition", "qos", "tres")
)
CHECKS: dict[str, Check] = {
    "priority_decay_half_life": keys.duration,
    "priority_calc_period": _period,
    "enforce_limits": keys.flag,
    "priority_type": _one_of("priority/", "multifactor", "basic"),
    **dict.fromkeys(WEIGHTS, _count),
    "priority_max_age": _period,
    "priority_favor_small": keys.flag,
    "scheduler_type": _one_of("sched/", "backfill", "builtin"),
    "sched_interval": _period,
    "default_queue_depth": _positive,
    "bf_interval": _period,
    "bf_window": _period,
    "bf_resolution": _period,
    "bf_window_linear": keys.duration,
    "bf_max_job_test": _positive,
    "bf_max_job_user": _count,
    "bf_job_part_count_reserve": _count,
    "preempt_type": _one_of("preempt/", "none", "qos", "partition_prio"),
    "preempt_exempt_time": keys.duration,
    "youngest_first": keys.flag,
    "requeue_delay": _period,
}
_QOS_CHECKS: dict[str, Check] = {
    "priority": _count,
    "preempt": _names,
    "preempt_exempt_time": keys.duration,
    "usage_factor": partial(keys.number, least=0, most=10**9),
}
_PARTITION_CHECKS: dict[str, Check] = {
    "priority_tier": _count,
    "priority_job_factor": _count,
    "preemptible": keys.flag,
}


def resolve(given: Mapping[str, Any], site: Mapping[str, Any]) -> Settings:
    """`given` has the policy's keys, None where unset; `site` has what the site's files set."""
    own = {
        key: check(f"policy.{key}", given[key])
        for key, check in CHECKS.items()
        if given[key] is not None
    }
    values = dict(site)
    if (values | own).get("priority_type") == "basic":
        values |= dict.fromkeys(WEIGHTS, 0)
    qos, partitions = dict(site.get("qos", {})), dict(site.get("partitions", {}))
    for name, changes in _groups("policy.qos", given["qos"], _QOS_CHECKS).items():
        if "preempt_exempt_time" in changes:
            changes["preempt_exempt_time_s"] = changes.pop("preempt_exempt_time")
        qos[name.lower()] = qos.get(name.lower(), Qos())._replace(**changes)
    named = _groups("policy.partitions", given["partitions"], _PARTITION_CHECKS)
    for name, changes in named.items():
        partitions[name] = partitions.get(name, Partition())._replace(**changes)
    _refuse_loops(qos)
    values |= own | {"qos": qos, "partitions": partitions}
    return Settings(**values)


def _groups(key: str, value: object, checks: Mapping[str, Check]) -> dict[str, dict[str, Any]]:
    groups = {}
    for name, group in keys.section(key, {} if value is None else value).items():
        items = keys.section(f"{key}.{name}", group or {}, checks).items()
        groups[str(name)] = {
            one: checks[one](f"{key}.{name}.{one}", item) for one, item in items if item is not None
        }
    return groups


def _refuse_loops(qos: Mapping[str, Qos]) -> None:
    try:
        TopologicalSorter(
            {name: sorted(one.preempt - {name}) for name, one in qos.items()}
        ).prepare()
    except CycleError as error:
        loop = " preempts ".join(reversed(error.args[1]))
        raise InputError(
            f"In policy.qos or policy.qos_file, {loop}. Slurm allows no loop."
        ) from error
