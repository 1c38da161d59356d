"""Finds nodes that stood idle while jobs waited that were pinned to other nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from sim.model.cluster import Node
from sim.model.constraints import nodes_matching
from sim.model.errors import some_of
from sim.model.text import listed
from sim.model.units import counted
from sim.scenario.build import Scenario

_MOSTLY = 0.5
_PINS = ["gpu_type", "partition", "constraint"]
_NOUNS = {"gpu_type": "GPU type", "partition": "partition", "constraint": "constraint"}
_CHIEF = 0.1
"""A pin is named if it holds this share of the waiting."""

Idle = Mapping[str, Any]
"""An entry of `idle_nodes` in run.json. docs/reference/outputs.md has its fields."""


def find(scenario: Scenario, tables: Mapping[str, pd.DataFrame]) -> list[dict[str, Any]]:
    """The kinds of node that were mostly idle, and closed to most of the waiting."""
    nodes, jobs, attempts = scenario.cluster.listed, tables["jobs"], tables["attempts"]
    own = (scenario.own_cluster or scenario.cluster).nodes
    kinds = defaultdict(list)
    for number, node in enumerate(nodes):
        kinds[node.gpu_type, node.partitions, number >= own].append(number)
    if len(kinds) < 2 or not (waits := (jobs.wait - jobs.hold).set_axis(jobs.job_id)).sum() > 0:
        return []
    asked = scenario.jobs.reindex(columns=_PINS, fill_value="")
    asked["share"] = scenario.jobs.job_id.map(waits).fillna(0) / waits.sum()
    asked = asked.groupby(_PINS, as_index=False).share.sum().query("share > 0")
    found, busy, hold_to = [], None, scenario.listing.hold_to if scenario.listing else ()
    for (gpu_type, partitions, is_added), numbers in kinds.items():
        barred = _barred(asked, nodes, numbers)
        if (pinned := float(asked.share[barred.any(axis=1)].sum())) < _MOSTLY:
            continue
        busy = _gpus_busy(attempts) if busy is None else busy
        used = sum(busy[number] for number in numbers) / sum(nodes[n].gpus for n in numbers)
        if used < _MOSTLY:
            by = [pin for pin in _PINS if asked.share[barred[pin]].sum() >= _CHIEF]
            found.append(
                {
                    "nodes": numbers,
                    "gpu_type": gpu_type,
                    "partitions": sorted(partitions),
                    "added": is_added,
                    "busy_share": used,
                    "pinned_share": pinned,
                    "pins": {pin: sorted(set(asked[pin][barred[pin]])) for pin in by},
                    "hold_to": [pin for pin in hold_to if pin not in by],
                }
            )
    return found


def _barred(asked: pd.DataFrame, nodes: Sequence[Node], numbers: list[int]) -> pd.DataFrame:
    """For each kind of request and each of its pins, whether that keeps it off these nodes."""
    node, known = nodes[numbers[0]], {name for own in nodes for name in own.partitions}
    types = {node.gpu_type, *(name for name, _ in node.type_counts)}
    tests = {
        "gpu_type": lambda text: types.isdisjoint([text, *text.split(",")]),
        "partition": lambda text: (
            not known.isdisjoint(text.split(",")) and node.partitions.isdisjoint(text.split(","))
        ),
        "constraint": lambda text: nodes_matching(text, nodes).isdisjoint(numbers),
    }
    barred = {pin: [bool(text) and tests[pin](text) for text in asked[pin]] for pin in _PINS}
    return pd.DataFrame(barred, asked.index, dtype=bool)


def _gpus_busy(attempts: pd.DataFrame) -> Mapping[int, float]:
    """Each node's mean GPUs in use, until the last start: after that, nothing was waiting."""
    end = max(int(attempts.start.max()), 1) if len(attempts) else 1
    busy: dict[int, float] = defaultdict(float)
    shares = ((attempts.end.clip(upper=end + 1) - attempts.start) / (end + 1)).tolist()
    for nodes, gpus, share in zip(attempts.nodes, attempts.node_gpus, shares, strict=True):
        for node, count in zip(nodes, gpus, strict=True):
            busy[node] += count * share
    return busy


def sentence(idle: Idle, count: int, trace_format: str) -> str:
    """Say why `count` new nodes of this kind stood idle, and which key lets the jobs move."""
    pins, used = idle["pins"], idle["busy_share"]
    which = counted(count, " ".join(filter(None, ["new", idle["gpu_type"], "node"])))
    how_long = f" for {min(1 - used, 0.99):.0%} of the time" * (used > 0)
    to = listed([f"{_NOUNS[pin]} {some_of(names, 3)}" for pin, names in pins.items()])
    text = (
        f"The {which} stood idle{how_long}, because the jobs are pinned: {idle['pinned_share']:.0%}"
        f" of the waiting left is by jobs held to {to or 'other nodes'}."
    )
    if pins.keys() - {"constraint"}:
        kept = ",".join(idle["hold_to"])
        text += f" 'cluster.hold_to=[{kept}]' lets them move."
    if "partition" in pins and "gpu_type" not in pins and idle["added"]:
        names = {name for text in pins["partition"] for name in text.split(",")}
        every = ",".join(sorted({*names, *idle["partitions"]}))
        text += f" 'cluster.add.partitions=[{every}]' would do too."
    if "gpu_type" in pins and trace_format == "sacct":
        text += " trace.gpu_type=requested frees only those that did not ask for their type."
    if "constraint" in pins:
        text += " No key lifts a job's constraint: cluster.add.like copies a node's features."
    return text


def of_larger_cluster(info: Mapping[str, Any], baseline: Mapping[str, Any]) -> Iterator[str]:
    """Speak of the idle nodes that a run has beyond the baseline's."""
    more = _kinds(info) - _kinds(baseline)
    is_larger = len(info["node_gpus"]) > len(baseline["node_gpus"])
    for idle in info["idle_nodes"] if is_larger else ():
        if count := more[idle["gpu_type"], tuple(idle["partitions"])]:
            yield sentence(idle, min(count, len(idle["nodes"])), info["trace"]["format"])


def _kinds(info: Mapping[str, Any]) -> Counter[tuple[str, tuple[str, ...]]]:
    count, declared = len(info["node_gpus"]), info["node_resources"]
    types, partitions = declared.get("gpu_type", [""] * count), declared.get("partitions")
    return Counter(zip(types, map(tuple, partitions or [()] * count), strict=True))
