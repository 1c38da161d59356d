"""`validate infer=true`: learns a site's rules from its record, and measures what each is worth."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sim.analysis import inference
from sim.analysis.inference import KINDS, Record, Rule
from sim.config import presets
from sim.config.cell import Cell
from sim.experiments.runner import Runner
from sim.scenario import recorded
from sim.scenario.build import Scenario
from sim.store.study import Inference


class Learned(NamedTuple):
    given: Cell
    """The cell as the user gave it, but measured on the second half."""
    rules: list[Rule]
    stated: dict[str, str]
    """The kinds of rule that were not sought, each with the key that states it."""
    middle_s: int
    nodes: int | None
    """The size of the cluster, if that too was taken from the trace."""

    def cell(self, kinds: Iterable[str] = KINDS) -> Cell:
        """The cell with the rules of these kinds."""
        kinds = list(kinds)
        return self.given.with_keys(keys_of([rule for rule in self.rules if rule.kind in kinds]))


def learn(cell: Cell, runner: Runner) -> Learned:
    scenario = recorded.scenario_of(cell.config, runner.workload(cell), memory_s=0)
    record = Record(scenario.jobs, scenario.source, scenario.cluster.gpus)
    stated = dict(_stated(cell, scenario))
    rules = inference.infer(record, [kind for kind in KINDS if kind not in stated])
    rules = [rule for rule in rules if not _is_set(rule.key, cell.written)]
    is_sized = cell.config.cluster.nodes or cell.config.cluster.listing or scenario.source.flat
    nodes = None if is_sized else -(-scenario.cluster.gpus // cell.config.cluster.gpus_per_node)
    warmup_s = max(record.middle_s, cell.config.warmup_s or 0)
    return Learned(
        cell.with_keys({"warmup": f"{warmup_s}s"}), rules, stated, record.middle_s, nodes
    )


def _stated(cell: Cell, scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Yield each kind of rule on which the site's files or the user's keys speak, and which do."""
    site, assume, limits = cell.config.site, cell.config.assume, cell.config.limits
    speaking: dict[str, dict[str, object]] = {
        "turnaround": {"assume.turnaround": assume.turnaround},
        "outages": {
            "site.outages": site.outages,
            "site.events": site.events,
            "assume.maintenance": assume.maintenance,
        },
        "capacity": {
            "site.capacity": site.capacity,
            "the cluster's file": cell.config.cluster.listing,
        },
        "caps": {
            "the site's QOS and associations": scenario.site.qos or scenario.site.associations,
            "accounts.file": any(account.limited for account in scenario.accounts),
            "limits.quotas": limits.quotas,
        },
        "start hours": {"site.start_hours": site.start_hours},
    }
    for kind, sources in speaking.items():
        if names := [name for name, value in sources.items() if value]:
            yield kind, " and ".join(names)


def _is_set(key: str, written: Mapping[str, Any]) -> bool:
    group, name = key.split(".")
    return group == "limits" and bool(written[group][name])


def keys_of(rules: Sequence[Rule]) -> dict[str, Any]:
    """The dotted keys that state the rules."""
    found: dict[str, Any] = {}
    for rule in rules:
        if isinstance(rule.value, list):
            found[rule.key] = [*found.get(rule.key, ()), *rule.value]
        else:
            found = presets.overlay(found, {rule.key: rule.value})
    return found


def with_effects(learned: Learned, runner: Runner, end: float) -> Inference:
    """Replay the trace with no rule, and then with one more kind at a time."""
    kinds = [kind for kind in KINDS if any(rule.kind == kind for rule in learned.rules)]
    steps = {name: learned.cell(kinds[:n]) for n, name in enumerate(["nothing", *kinds])}
    cells = [replace(cell, label=name) for name, cell in steps.items()]
    batch = runner.run([task for cell in cells for task in runner.tasks(cell, [None], 0)], end=end)
    if batch.failures:
        raise next(iter(batch.failures.values()))
    return Inference(
        middle_s=learned.middle_s,
        rules=[rule._asdict() for rule in learned.rules],
        stated=learned.stated,
        effects={name: own[0].info["against_record"] for name, own in batch.results.items()},
    )
