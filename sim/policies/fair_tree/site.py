"""The scheduling settings in a site's slurm.conf."""

from pathlib import Path
from typing import Any

from sim.model import keys
from sim.model.cluster import Node
from sim.model.errors import InputError
from sim.model.units import MINUTE
from sim.policies.fair_tree.settings import (
    KEYS,
    NO_WEIGHTS,
    PRIORITY_FLAGS,
    WEIGHTS,
    PartitionSettings,
)
from sim.sites.slurm.billing import Billing, read_weights
from sim.sites.slurm.conf import Line, SlurmConf, options_in, slurm_seconds
from sim.sites.slurm.nodes import read_nodes

_TIMES = (
    "priority_decay_half_life",
    "priority_calc_period",
    "priority_max_age",
    "preempt_exempt_time",
)
_ANY = 2**31 - 1
_PARAMETERS = {  # of SchedulerParameters: the seconds in their unit, and the range that Slurm takes
    "sched_interval": (1, 0, _ANY),
    "bf_interval": (1, 1, 10_800),
    "bf_window": (MINUTE, 1, 43_200),
    "bf_resolution": (1, 1, 3600),
    "bf_window_linear": (1, 0, _ANY),
    "default_queue_depth": (None, 0, _ANY),
    "bf_max_job_test": (None, 1, 1_000_000),
    "bf_max_job_user": (None, 0, _ANY),
    "bf_max_job_array_resv": (None, 0, _ANY),
    "bf_job_part_count_reserve": (None, 0, 100_000),
}


class SlurmConfSettings:
    """What a slurm.conf sets. `values` holds the typed value of each of those keys."""

    def __init__(self, path: Path) -> None:
        self._conf = conf = SlurmConf(path)
        if not conf.settings.keys() & {
            "clustername",
            "slurmctldhost",
            "controlmachine",
        } and not any(key.startswith(("priority", "sched", "preempt")) for key in conf.settings):
            raise InputError(f"{path} has no ClusterName or scheduling setting. Is it slurm.conf?")
        self._partitions = {
            one.values["partitionname"]: one for one in conf.entries("partitionname")
        }
        self.values: dict[str, Any] = dict(NO_WEIGHTS)  # unless the file sets them
        self.out_of_range: list[str] = []
        self._read_priority()
        self._read_scheduler()
        self._read_preemption()
        self._read_partitions()

    def _where(self, name: str) -> str:
        return f"{self._conf.settings[name.lower()].where}: {name}"

    def _options(self, name: str) -> dict[str, str]:
        return options_in(self._conf.get(name.lower()))

    def _read(self, key: str) -> None:
        """Sets the key from the setting that it is named after, if the file has that."""
        name = key.title().replace("_", "").replace("Qos", "QOS").replace("Tres", "TRES")
        if text := self._conf.get(name.lower()):
            where = self._where(name)
            value = f"{slurm_seconds(where, text)}s" if key in _TIMES else text
            self.values[key] = KEYS[key].read(where, value)

    def _read_priority(self) -> None:
        for key in ("priority_type", "fair_share_dampening_factor", *_TIMES, *WEIGHTS):
            self._read(key)
        if self._conf.get("priorityusageresetperiod").lower() != "now":  # once, at the start
            self._read("priority_usage_reset_period")
        flags = set(self._options("PriorityFlags"))
        if "depth_oblivious" in flags:
            flags.add("no_fair_tree")
        self.values["priority_flags"] = frozenset(flags.intersection(PRIORITY_FLAGS))
        if started := self._conf.get("boot_time"):
            read = KEYS["controller_started"].read
            self.values["controller_started"] = read(self._where("BOOT_TIME"), started)
        self.values["priority_favor_small"] = _is_yes(self._conf.get("priorityfavorsmall"))
        enforced = self._options("AccountingStorageEnforce").keys()
        self.values["enforce_limits"] = bool(enforced & {"limits", "safe", "all", "2"})

    def _read_scheduler(self) -> None:
        self._read("scheduler_type")
        for key, text in self._options("SchedulerParameters").items():
            if key == "bf_interval" and text == "-1":
                self.values["scheduler_type"] = "builtin"
            elif key == "sched_interval" and text == "-1":
                self.values[key] = KEYS[key].read(key, text)
            elif key in _PARAMETERS:
                self._read_parameter(key, text)

    def _read_parameter(self, key: str, text: str) -> None:
        where, (unit, least, most) = f"{self._where('SchedulerParameters')} {key}", _PARAMETERS[key]
        number = keys.integer(where, text, -(2**53))
        if not least <= number <= most:
            self.out_of_range.append(f"{key}={text}")
            return
        if key in ("sched_interval", "default_queue_depth"):
            number = max(1, number)  # 0 is as often, or as few, as can be
        self.values[key] = KEYS[key].read(where, f"{number * unit}s" if unit else number)

    def _read_preemption(self) -> None:
        self._read("preempt_type")
        if self._conf.get("preemptmode").lower() == "off":
            self.values["preempt_type"] = "none"
        parameters = self._options("SchedulerParameters")
        self.values["youngest_first"] = (
            "preempt_youngest_first" in parameters
            or "youngest_first" in self._options("PreemptParameters")
        )
        for name, key in (("AuthInfo", "cred_expire"), ("SchedulerParameters", "requeue_delay")):
            if text := self._options(name).get(key):
                delay = keys.integer(f"{self._where(name)} {key}", text, 0, 10**9)
                self.values["requeue_delay"] = delay + 1

    def _read_partitions(self) -> None:
        partitions = {name: _partition(line) for name, line in self._partitions.items()}
        self.values |= {"partitions": partitions, "tres_billing_weights": {}}
        self.values["site_billing"] = {
            name: Billing.by(partition.tres_billing_weights or {}, self.values["priority_flags"])
            for name, partition in partitions.items()
        }
        for name, line in self._partitions.items():
            if _is_yes(line.values.get("default", "")):
                self.values["default_partition"] = name

    def nodes(self) -> dict[str, Node]:
        """Every node in service by name, with the CPUs and memory that Slurm counts on it."""
        return {
            name: Node(
                node.gpus,
                partitions=frozenset(node.partitions),
                cpus=node.cpus,
                memory_mb=node.memory_mb,
            )
            for name, node in read_nodes(self._conf).items()
        }


def _partition(line: Line) -> PartitionSettings:
    def number(name: str) -> int:
        text = line.values.get(name.lower(), line.values.get("priority", "1"))
        return keys.integer(f"{line.where}: {name}", text, 0)

    preemptible = line.values.get("preemptmode", "").lower() != "off"
    weights = line.values.get("tresbillingweights", "")
    return PartitionSettings(
        number("PriorityTier"),
        number("PriorityJobFactor"),
        preemptible,
        read_weights(f"{line.where}: TRESBillingWeights", weights),
    )


def _is_yes(text: str) -> bool:
    return text.lower() in ("yes", "true", "up", "1")
