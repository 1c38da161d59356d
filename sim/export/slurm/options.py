"""For each policy, the keys of `fair_tree` that come nearest, and the questions left open."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from sim.config.cell import Cell
from sim.export import omissions
from sim.export.target import Option
from sim.model.schema import read_keys
from sim.model.units import DAY, FOREVER, HOUR, MINUTE, human_time
from sim.policies import Easy, FairShare, FairTree, Fifo, Kueue, Partition, Priority
from sim.policies.fair_tree.settings import KEYS, WEIGHTS, Settings
from sim.scenario.build import Scenario
from sim.sites.slurm.billing import GPU, SHARD

BY_PRIORITY = "by_priority"
"""Not a key of `fair_tree`: it asks for QOS that rank, and preempt, as the jobs' priorities do."""
_FULL_WEIGHT, _TIE_BREAK = 100_000, 10
_HALF_LIVES = (math.log(2), 1 / 4, 2)
"""In windows. With the first, usage counts for as long on average as it does in the window."""
_RESETS = {DAY: "daily", 7 * DAY: "weekly"}


class SlurmOptions:
    """`site` has the settings of the files that the cell ran with."""

    def __init__(self, cell: Cell, scenario: Scenario, site: Settings) -> None:
        self._cell, self._scenario, self._site = cell, scenario, site
        self.omitted: list[str] = []
        self.choices = list(self._choices())

    def _choices(self) -> Iterator[list[Option]]:
        policy = self._cell.new_policy()
        if isinstance(policy, FairTree):
            yield [Option("", {key: getattr(policy, key) for key in KEYS})]
            return
        yield [Option("", self._plain())]
        if isinstance(policy, FairShare):
            yield from self._for_budgets(read_keys(policy, FairShare))
        elif isinstance(policy, Kueue):
            self.omitted += ["nominal quotas, and borrowing beyond them: Slurm gets the weights"]
            self.omitted += omissions.of_policy(self._cell, ())
            yield [Option("", self._by_fair_share({}, {}))]
            yield [_half_life(seconds) for seconds in (DAY, HOUR, 7 * DAY)]
        elif isinstance(policy, Priority):
            self.omitted.append("passing over a job that does not fit: Slurm reserves nodes for it")
            weight = {"priority_weight_qos": _FULL_WEIGHT, "youngest_first": True}
            yield [Option("", weight | _preempting(0) | {"priority_type": "multifactor"})]
        elif isinstance(policy, Partition):
            self.omitted.append("nodes and a queue for each account: Slurm caps its GPUs instead")
            yield [Option("no backfill", {"scheduler_type": "builtin"}), Option("backfill", {})]
            return
        elif isinstance(policy, Fifo):
            self.omitted.append(
                "one queue for the cluster: in Slurm a job blocks only its partition"
            )
            yield [Option("", {"scheduler_type": "builtin"})]
            return
        one = Option("one reservation in a partition", {"bf_job_part_count_reserve": 1})
        if isinstance(policy, Easy):
            self.omitted.append("backfill at every event, and by GPU: Slurm reserves whole nodes")
            yield [one, Option("a reservation for every job", {"bf_job_part_count_reserve": 0})]
        elif self._site.bf_job_part_count_reserve != 1:
            yield [Option("", {}), one]

    def _plain(self) -> dict[str, Any]:
        """Submit order with backfill: none of the site's own factors, tiers or preemption."""
        tiers = {own.priority_tier for own in self._site.partitions.values()}
        level = {name: {"priority_tier": 1} for name in self._site.partitions if len(tiers) > 1}
        return dict.fromkeys(WEIGHTS, 0) | {
            "priority_type": "basic",
            "scheduler_type": "backfill",
            "preempt_type": "none",
            "partitions": level,
        }

    def _for_budgets(self, keys: Mapping[str, Any]) -> Iterator[list[Option]]:
        window_s, charge = keys["window"], keys["charge"]
        yield [Option("", self._by_fair_share(keys["gpu_weights"], charge))]
        parts = (1, 1 / 2, 2) if keys["usage"] == "decay" else _HALF_LIVES
        lengths = dict.fromkeys(
            _rounded(part * window_s) if part != 1 else window_s for part in parts
        )
        memories = list(map(_half_life, lengths))
        if keys["usage"] == "tumbling" and window_s in _RESETS:
            reset = {
                "priority_decay_half_life": "0s",
                "priority_usage_reset_period": _RESETS[window_s],
            }
            memories.insert(0, Option(f"usage reset {_RESETS[window_s]}", reset))
        yield memories
        if keys["usage"] != "decay":
            self.omitted.append(f"the {keys['usage']} window of {human_time(window_s)} as such")
        if keys["large_first"]:
            size = {"priority_weight_job_size": _FULL_WEIGHT}
            yield [Option("", {}), Option("a weight on job size", size)]
        if keys["preempt"]:
            protection = omissions.typed(
                "policy.max_protection", self._cell.config.policy["max_protection"]
            )
            self.omitted.append("preemption by budget, as fair share never evicts a job in Slurm")
            self.omitted.append(
                f"protection that each job asks for and is funded for ({protection})"
            )
            if keys["max_protection"] < FOREVER:
                exempt = f"preemption by QOS after {human_time(keys['max_protection'])}"
                yield [
                    Option("no preemption", {}),
                    Option(exempt, _preempting(keys["max_protection"])),
                ]
        self.omitted += (
            [omissions.typed("policy.charge.kind", charge["kind"])] if "kind" in charge else []
        )
        carried = ("window", "usage", "gpu_weights", "charge", "preempt", "max_protection")
        self.omitted += omissions.of_policy(self._cell, carried)

    def _by_fair_share(
        self, gpu_weights: Mapping[str, float], charge: Mapping[str, Mapping[str, float]]
    ) -> dict[str, Any]:
        """Fair Tree alone, with usage billed as the cell charges it. A QOS only breaks ties."""
        weights, partitions = self._gpu_billing(gpu_weights), self._plain()["partitions"]
        for name, factor in charge.get("partition", {}).items():
            scaled = {tres: weight * factor for tres, weight in weights.items()}
            partitions[name] = partitions.get(name, {}) | {"tres_billing_weights": scaled}
        factors = dict.fromkeys(self._site.qos, 1.0) | dict(charge.get("qos", {}))
        has_qos = self._scenario.jobs.qos.nunique() > 1
        return {
            "priority_type": "multifactor",
            "priority_weight_fairshare": self._site.priority_weight_fairshare or _FULL_WEIGHT,
            "priority_weight_qos": _TIE_BREAK * has_qos,
            "priority_flags": sorted(self._site.priority_flags & {"accrue_always"}),
            "priority_usage_reset_period": "none",
            "tres_billing_weights": weights,
            "partitions": partitions,
            "qos": {name: {"usage_factor": factor} for name, factor in factors.items()},
        } | ({"priority_weight_fairshare": _FULL_WEIGHT} if has_qos else {})

    def _gpu_billing(self, by_type: Mapping[str, float]) -> dict[str, float]:
        """A typed GPU pays both the general weight and that of its type."""
        nodes = self._scenario.cluster.every_node
        given = {name.lower(): weight for name, weight in by_type.items()}
        types = {kind.lower() for node in nodes for kind, _ in node.type_counts}
        each = {kind: given.get(kind, 1) for kind in sorted(types)}
        general = each.pop("", min(each.values()))
        weights = {f"{GPU}:{kind}": own - general for kind, own in each.items() if own != general}
        shards = max(node.shards_per_gpu for node in nodes)
        return {GPU: general, **weights} | ({SHARD: 1 / shards} if shards else {})


def _rounded(seconds: float) -> int:
    unit = HOUR if seconds >= 10 * HOUR else MINUTE
    return max(1, round(seconds / unit)) * unit


def _half_life(seconds: int) -> Option:
    return Option(
        f"a half-life of {human_time(seconds)}", {"priority_decay_half_life": f"{seconds}s"}
    )


def _preempting(exempt_s: int) -> dict[str, Any]:
    return {"preempt_type": "qos", "preempt_exempt_time": f"{exempt_s}s", BY_PRIORITY: True}
