"""What slurm.conf says of the jobs in each partition: their defaults, limits and access."""

from collections.abc import Collection
from dataclasses import dataclass

from sim.model import keys
from sim.model.units import FOREVER
from sim.sites.slurm.billing import Billing, read_weights
from sim.sites.slurm.conf import Line, SlurmConf, options_in, slurm_seconds

_MEMORY_DEFAULTS = ("DefMemPerGPU", "DefMemPerCPU", "DefMemPerNode")
_NO_NUMBER = ("", "unlimited", "infinite", "-1", "n/a")


@dataclass(frozen=True)
class SitePartition:
    name: str
    is_default: bool
    priority_tier: int
    state: str
    max_time_s: int
    default_time_s: int
    min_nodes: int
    max_nodes: int | None
    qos: str
    allowed: dict[str, frozenset[str]]
    """For `accounts` and `qos`: the only ones that may use it, if it names any."""
    denied: dict[str, frozenset[str]]
    exclusive: str
    """`node`, `user` or blank."""
    cpus_per_gpu: int
    default_memory: tuple[str, int] | None
    """MB for each `gpu`, `cpu` or `node` of a job that asks for none."""
    billing: Billing

    def bars(self, accounts: Collection[str], qos: str) -> str | None:
        """Why it starts no job of this QOS, in the last of these accounts, if that is so."""
        if self.state != "UP":
            return f"partition {self.name} is {self.state}"
        for kind, names in (("accounts", set(accounts)), ("qos", {qos} - {""})):
            allowed = self.allowed[kind]
            if names and (names.isdisjoint(allowed) if allowed else names & self.denied[kind]):
                what = "account" if kind == "accounts" else "QOS"
                return f"partition {self.name} does not allow its {what}"
        return None


def read_partitions(conf: SlurmConf) -> dict[str, SitePartition]:
    lines = {line.values["partitionname"]: line for line in conf.entries("partitionname")}
    return {name: _partition(name, line, conf) for name, line in lines.items()}


def without_partition(conf: SlurmConf) -> SitePartition:
    """The cluster-wide defaults, for jobs whose partition is not known."""
    return _partition("", Line(conf.path, 1, {}), conf)


def _partition(name: str, line: Line, conf: SlurmConf) -> SitePartition:
    own = {**options_in(line.values.get("jobdefaults", "")), **line.values}
    usual = options_in(conf.get("jobdefaults")) | {key: conf.get(key) for key in conf.settings}

    def number(setting: str, values: dict[str, str] = own) -> int:
        text = values.get(setting.lower(), "")
        return 0 if text.lower() in _NO_NUMBER else _count(f"{line.where}: {setting}", text)

    def names(setting: str) -> frozenset[str]:
        return frozenset(options_in(own.get(setting, ""))) - {"all"}

    def time_s(setting: str) -> int:
        return slurm_seconds(f"{line.where}: {setting}", own.get(setting.lower()) or "none")

    memory = (
        (setting.removeprefix("DefMemPer").lower(), number(setting, values))
        for values in (own, usual)
        for setting in _MEMORY_DEFAULTS
    )
    weights = read_weights(f"{line.where}: TRESBillingWeights", own.get("tresbillingweights", ""))
    return SitePartition(
        name=name,
        is_default=_is_yes(own.get("default", "")),
        priority_tier=number("PriorityTier") or number("Priority") or 1,
        state=(own.get("state") or "UP").upper(),
        max_time_s=time_s("MaxTime") or FOREVER,
        default_time_s=time_s("DefaultTime"),
        min_nodes=number("MinNodes"),
        max_nodes=number("MaxNodes") or None,
        qos="" if own.get("qos", "").lower() == "n/a" else own.get("qos", "").lower(),
        allowed={kind: names(f"allow{kind}") for kind in ("accounts", "qos")},
        denied={kind: names(f"deny{kind}") for kind in ("accounts", "qos")},
        exclusive=_exclusive(own, conf),
        cpus_per_gpu=number("DefCpuPerGPU") or number("DefCpuPerGPU", usual),
        default_memory=next((default for default in memory if default[1]), None),
        billing=Billing.by(weights, options_in(conf.get("priorityflags"))),
    )


def _count(key: str, text: str) -> int:
    """A count may end in K, for 1,024."""
    scale = 1024 if text[-1:].lower() == "k" else 1
    return keys.integer(key, text[:-1] if scale > 1 else text, 0) * scale


def _exclusive(own: dict[str, str], conf: SlurmConf) -> str:
    stated = own.get("exclusive", "").lower()
    sharing = own.get("oversubscribe", own.get("shared", "")).lower()
    is_linear = conf.get("selecttype").lower().endswith("linear") and not sharing.startswith(
        "force"
    )
    if stated in ("node", "topo") or sharing == "exclusive" or is_linear:
        return "node"
    return "user" if stated == "user" or _is_yes(own.get("exclusiveuser", "")) else ""


def _is_yes(text: str) -> bool:
    return text.lower() in ("yes", "true", "up", "1")
