"""Writes the settings of `fair_tree` in the words of slurm.conf."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sim.model.errors import InputError
from sim.model.units import DAY, FOREVER, HOUR, MINUTE
from sim.policies.fair_tree.settings import PRIORITY_FLAGS, WEIGHTS, PartitionSettings, Settings
from sim.sites.slurm.billing import GPU, MEMORY
from sim.sites.slurm.conf import SlurmConf

IN_MINUTES = ("priority_decay_half_life", "priority_calc_period", "priority_max_age", "bf_window")
PARAMETERS = {
    "sched_interval": range(-1, 2**31),
    "default_queue_depth": range(2**31),
    "bf_interval": range(1, 10_801),
    "bf_window": range(1, 43_201),
    "bf_resolution": range(1, 3601),
    "bf_window_linear": range(2**31),
    "bf_max_job_test": range(1, 1_000_001),
    "bf_max_job_user": range(2**31),
    "bf_max_job_array_resv": range(2**31),
    "bf_job_part_count_reserve": range(100_001),
}
"""Those of SchedulerParameters, each with the values that Slurm takes."""
_ENFORCING = ("limits", "safe", "all", "2")

Lines = dict[tuple[str, str], str]
"""Values by partition and key. The cluster's have a blank partition."""


def minutes(seconds: float) -> int:
    """Rounded up, as Slurm does."""
    return math.ceil(seconds / MINUTE)


def clock(seconds: int) -> str:
    """As in `7-00:00:00`."""
    time = f"{seconds % DAY // HOUR:02}:{seconds % HOUR // MINUTE:02}:{seconds % MINUTE:02}"
    return f"{seconds // DAY}-{time}" if seconds >= DAY else time


def word(what: str, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.:/+-]*", name) or name.upper() == "DEFAULT":
        raise InputError(f"The {what} {name!r} cannot be written in slurm.conf. Rename it.")
    return name


class ConfLines:
    """The lines that turn the settings `was` into `wanted`. Without a `conf`, all of them."""

    def __init__(self, conf: SlurmConf | None, was: Settings, wanted: Settings) -> None:
        self._conf, self._was, self._wanted = conf, was, wanted
        self.lines: Lines = {}
        self.inexact: list[str] = []
        for key, value in vars(wanted).items():
            is_idle = key in WEIGHTS and wanted.priority_type == "basic"
            is_revived = key in WEIGHTS and was.priority_type == "basic"
            if not is_idle and (not conf or is_revived or value != getattr(was, key)):
                self._write(key, value)
        if self.lines.get(("", "PriorityDecayHalfLife")) == "0":  # Slurm then needs this stated
            self._write("priority_usage_reset_period", wanted.priority_usage_reset_period)

    def set_partitions(self, names: Iterable[str]) -> None:
        for name in names:
            was = _of_partition(self._was, name) if self._conf else {}
            for key, value in _of_partition(self._wanted, name).items():
                if value != was.get(key) and (was or value not in ("1", "")):
                    self.lines[word("partition", name), key] = value
            if self._wanted.priority_type != "basic" and (name, "TRESBillingWeights") in self.lines:
                self.track(_billing(self._wanted, name))

    def track(self, resources: Iterable[str]) -> None:
        """Slurm refuses a weight or a limit on a resource that it keeps no account of."""
        for tres in resources:
            if tres.startswith(("gres/", "license/", "bb/", "ic/")):
                self._option("AccountingStorageTRES", word("TRES", tres), "")

    def enforce_limits(self) -> None:
        if not set(self._listed("AccountingStorageEnforce")) & set(_ENFORCING):
            self._option("AccountingStorageEnforce", "none", None)
            self._option("AccountingStorageEnforce", "associations", "")
            self._option("AccountingStorageEnforce", "limits", "")

    def _write(self, key: str, value: Any) -> None:
        title = key.title().replace("_", "").replace("Qos", "QOS").replace("Tres", "TRES")
        if key in IN_MINUTES and value % MINUTE:
            self.inexact.append(f"policy.{key}={value}s, which is rounded up to whole minutes")
        if key in PARAMETERS:
            self._parameter(key, minutes(value) if key in IN_MINUTES else value)
        elif key in IN_MINUTES:
            # PriorityCalcPeriod is a count of minutes, where the others also take a clock time.
            is_count = key == "priority_calc_period" or not value
            self.lines["", title] = str(minutes(value)) if is_count else clock(minutes(value) * 60)
        elif key == "priority_weight_tres":
            self.lines["", title] = _weights(value)
            self.track(value)
        elif key in (*WEIGHTS, "fair_share_dampening_factor", "priority_usage_reset_period"):
            self.lines["", title] = str(value).upper()
        elif key in ("priority_type", "scheduler_type", "preempt_type"):
            self._plug_in(key, title, value)
        elif key == "preempt_exempt_time":
            self.lines["", title] = clock(value)
        elif key == "priority_favor_small":
            self.lines["", title] = "YES" if value else "NO"
        else:
            self._switch(key, value)

    def _plug_in(self, key: str, title: str, value: str) -> None:
        self.lines["", title] = f"{key.partition('_')[0].removesuffix('uler')}/{value}"
        if key == "preempt_type":
            self.lines["", "PreemptMode"] = "OFF" if value == "none" else "REQUEUE"
        if value == "backfill" and self._listed("SchedulerParameters").get("bf_interval") == (
            "bf_interval=-1"
        ):
            self._parameter("bf_interval", self._wanted.bf_interval)

    def _switch(self, key: str, value: Any) -> None:
        """Write the settings that are options in a list."""
        if key == "priority_flags":
            for flag in (*PRIORITY_FLAGS, *["depth_oblivious"] * ("no_fair_tree" not in value)):
                self._option("PriorityFlags", flag.upper(), "" if flag in value else None)
        elif key == "enforce_limits" and value:
            self.enforce_limits()
        elif key == "enforce_limits":
            self.inexact.append("policy.enforce_limits=false, as the cell's limits stayed in force")
        elif key == "youngest_first":
            self._option("SchedulerParameters", "preempt_youngest_first", "" if value else None)
            self._option("PreemptParameters", "youngest_first", None)
        elif key == "requeue_delay" and value != self._was.requeue_delay:
            if "requeue_delay" in self._listed("SchedulerParameters"):
                self._option("SchedulerParameters", key, f"={value - 1}")
            else:
                self.inexact.append(
                    f"policy.requeue_delay={value}s, which this Slurm may take only from the "
                    "lifetime of its credentials (AuthInfo's cred_expire)"
                )

    def _parameter(self, key: str, value: int) -> None:
        allowed, value = PARAMETERS[key], -1 if value == FOREVER else value
        if value not in allowed:
            self.inexact.append(f"policy.{key}, which is lowered to Slurm's most, {allowed[-1]:,}")
        is_off = key == "bf_window_linear" and not value  # Slurm logs an error for a 0 there
        self._option("SchedulerParameters", key, None if is_off else f"={min(value, allowed[-1])}")

    def _listed(self, title: str) -> dict[str, str]:
        """The options of a setting so far, as written, by their names in lower case."""
        text = self.lines.get(("", title), self._conf.get(title.lower()) if self._conf else "")
        options = filter(None, map(str.strip, text.split(",")))
        return {option.partition("=")[0].lower(): option for option in options}

    def _option(self, title: str, name: str, suffix: str | None) -> None:
        """Add or replace one option of a setting; or, without a `suffix`, remove it."""
        options = self._listed(title)
        was = options.get(name.lower(), "")
        if suffix is None:
            options.pop(name.lower(), None)
        else:
            options[name.lower()] = name + suffix
        if options.get(name.lower(), "").lower() != was.lower():
            self.lines["", title] = ",".join(options.values())


def _billing(settings: Settings, name: str) -> Mapping[str, float]:
    own = settings.partitions.get(name, PartitionSettings()).tres_billing_weights
    weights = settings.tres_billing_weights if own is None else own
    return {GPU: 1} if weights is None else weights


def _of_partition(settings: Settings, name: str) -> dict[str, str]:
    own = settings.partitions.get(name, PartitionSettings())
    weights = _billing(settings, name)
    return {
        "PriorityTier": str(own.priority_tier),
        "PriorityJobFactor": str(own.priority_job_factor),
        "PreemptMode": "" if own.preemptible else "OFF",
        "TRESBillingWeights": _weights({"cpu": 0, **weights}) if weights else "",
    }


def _weights(weights: Mapping[str, float]) -> str:
    def pairs() -> Iterator[str]:
        for tres, weight in sorted(weights.items()):
            kind, slash, name = word("TRES", tres).partition("/")
            amount = (
                f"{weight:.15f}".rstrip("0").rstrip(".") if tres == MEMORY else f"{weight:.12g}"
            )
            yield f"{kind.upper()}{slash}{name}={amount}"

    return ",".join(pairs())
