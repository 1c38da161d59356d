"""The scheduling settings in a site's slurm.conf, and those in it that are not modelled."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sim.model import keys
from sim.model.errors import InputError, some_of
from sim.model.units import MINUTE
from sim.policies.fair_tree.settings import KEYS, WEIGHTS, PartitionSettings
from sim.sites.slurm.conf import Line, SlurmConf, options_in, slurm_seconds

_GPU = "gres/gpu"
_TIMES = (
    "priority_decay_half_life",
    "priority_calc_period",
    "priority_max_age",
    "preempt_exempt_time",
)
_PARAMETERS = {  # of SchedulerParameters, with the seconds in their unit
    "sched_interval": 1,
    "bf_interval": 1,
    "bf_window": MINUTE,
    "bf_resolution": 1,
    "bf_window_linear": 1,
    "default_queue_depth": None,
    "bf_max_job_test": None,
    "bf_max_job_user": None,
    "bf_job_part_count_reserve": None,
}
# What bears on scheduling and is not modelled, with the values or options that are harmless.
_UNMODELLED = {
    "PriorityFlags": "fair_tree max_tres max_tres_gres",
    "PriorityUsageResetPeriod": "none",
    "PriorityWeightAssoc": "0",
    "PriorityWeightTRES": _GPU,
    "PrioritySiteFactorPlugin": "site_factor/none",
    "SchedulerParameters": " ".join(_PARAMETERS)
    + " batch_sched_delay=0 bf_continue requeue_delay preempt_youngest_first",
    "SelectType": "select/cons_tres select/cons_res",
    "SelectTypeParameters": "cr_core cr_core_memory cr_cpu cr_cpu_memory cr_one_task_per_core "
    "cr_core_default_dist_block",
    "TopologyPlugin": "topology/none topology/default topology/flat",
    "PreemptMode": "off requeue",
    "PreemptParameters": "youngest_first send_user_signal",
    "JobRequeue": "1",
    "OverTimeLimit": "0",
    "CompleteWait": "0",
    "SuspendTime": "-1 infinite none",
    "Licenses": "",
}
_UNMODELLED_IN_PARTITIONS = {
    "QOS": "",
    "OverSubscribe": "no",
    "ExclusiveUser": "no",
    "LLN": "no",
    "GraceTime": "0",
    "PreemptMode": "off requeue",
    "OverTimeLimit": "0",
    "State": "up",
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
        self.values: dict[str, Any] = dict.fromkeys(WEIGHTS, 0)  # unless the file sets them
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
        name = key.title().replace("_", "").replace("Qos", "QOS")
        if text := self._conf.get(name.lower()):
            where = self._where(name)
            value = f"{slurm_seconds(where, text)}s" if key in _TIMES else text
            self.values[key] = KEYS[key].read(where, value)

    def _read_priority(self) -> None:
        for key in ("priority_type", *_TIMES, *WEIGHTS):
            if key != "priority_weight_tres":
                self._read(key)
        if weight := self._options("PriorityWeightTRES").get(_GPU):
            where = f"{self._where('PriorityWeightTRES')} {_GPU}"
            self.values["priority_weight_tres"] = keys.integer(where, weight, 0)
        self.values["priority_favor_small"] = _is_yes(self._conf.get("priorityfavorsmall"))
        enforced = self._options("AccountingStorageEnforce").keys()
        self.values["enforce_limits"] = bool(enforced & {"limits", "safe", "all"})

    def _read_scheduler(self) -> None:
        self._read("scheduler_type")
        for key, text in self._options("SchedulerParameters").items():
            if key == "bf_interval" and text == "-1":
                self.values["scheduler_type"] = "builtin"
            elif key in _PARAMETERS:
                where, unit = f"{self._where('SchedulerParameters')} {key}", _PARAMETERS[key]
                number = keys.integer(where, text, 0)
                if key == "sched_interval":
                    number = max(1, number)  # 0 runs it as often as can be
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
        self.values["partitions"] = {
            name: _partition(one) for name, one in self._partitions.items()
        }
        for name, line in self._partitions.items():
            if _is_yes(line.values.get("default", "")):
                self.values["default_partition"] = name

    def unmodelled(self) -> Iterator[str]:
        for name, harmless in _UNMODELLED.items():
            if rest := _beyond(self._conf.get(name.lower()), harmless):
                yield f"{name}={rest}"
        for name, harmless in _UNMODELLED_IN_PARTITIONS.items():
            lines = self._partitions.items()
            if having := [
                one for one, line in lines if _beyond(line.values.get(name.lower(), ""), harmless)
            ]:
                yield f"{name} of partition {some_of(having, 4)}"

    def billed_otherwise(self) -> list[str]:
        """The partitions whose bill is not simply their GPUs, at one rate for all."""
        rates = {}
        for name, line in self._partitions.items():
            weights = options_in(line.values.get("tresbillingweights", ""))
            rates[name] = {
                tres: weight for tres, weight in weights.items() if weight.strip("0.kmgtKMGT")
            }
        usual = next((rate for rate in rates.values() if rate.keys() == {_GPU}), None)
        return [name for name, rate in rates.items() if rate != usual]


def _partition(line: Line) -> PartitionSettings:
    def number(name: str) -> int:
        text = line.values.get(name.lower(), line.values.get("priority", "1"))
        return keys.integer(f"{line.where}: {name}", text, 0)

    preemptible = line.values.get("preemptmode", "").lower() != "off"
    return PartitionSettings(number("PriorityTier"), number("PriorityJobFactor"), preemptible)


def _is_yes(text: str) -> bool:
    return text.lower() in ("yes", "true", "up", "1")


def _beyond(text: str, harmless: str) -> str:
    """The options in the text that are not among the harmless ones."""
    options = (option.strip() for option in text.split(","))
    return ",".join(
        option
        for option in options
        if option
        and {option.lower(), option.lower().partition("=")[0]}.isdisjoint(harmless.split())
    )
