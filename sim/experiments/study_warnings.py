"""Warnings about a study as a whole, which no single replay could give."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sim.experiments import idle_nodes
from sim.experiments.runner import Batch
from sim.model.errors import some_of
from sim.model.units import counted, human_time

Varied = Mapping[str, Mapping[str, str]]
_NO_EFFECT = re.compile("stood idle|bring no quota|changes no schedule|More nodes may not help")
"""Marks a replay's warnings that say why a what-if changes nothing."""


def find(kind: str, batch: Batch, varied: Varied, memories_s: Iterable[int]) -> Iterator[str]:
    spans_s = {label: own[0].span_s for label, own in batch.results.items()}
    if kind != "validate":
        yield from _idle_new_nodes(batch)
        yield from _same_schedules(batch, varied)
        yield from _other_demands(varied)
    if kind == "sweep":
        span_s = next(iter(spans_s.values()))
        longest_s = 1.1 * span_s  # a week's arrivals span a little less than a week
        if windows := sorted({memory_s for memory_s in memories_s if memory_s > longest_s}):
            yield (
                f"The trace is too short to judge a window of {some_of(map(human_time, windows))}: "
                f"only {human_time(span_s)} of it is measured."
            )
    elif max(spans_s.values()) > 1.01 * min(spans_s.values()):  # users who wait submit later
        listed = some_of((f"{human_time(s)} under {label}" for label, s in spans_s.items()), 4)
        yield (
            f"The measured spans differ ({listed}), and goodput in GPU-hours or money grows with "
            "the span. Compare throughput_gpu_hours_per_day, or end them together with until=."
        )
    if kind == "compare" and len({own[0].info["recorded"] for own in batch.results.values()}) > 1:
        yield (
            "A replay differs from the record by its own error as well as by its policy, and the "
            "intervals do not cover that error. schedsim validate measures it."
        )


def of_made_traces(batch: Batch) -> Iterator[str]:
    """What can go wrong when a user's function makes each replicate's trace."""
    infos = [result.info for result in next(iter(batch.results.values()))]
    if (distinct := len({info["digests"]["trace"] for info in infos})) < len(infos):
        yield (
            f"The trace function made {counted(distinct, 'distinct trace')} for {len(infos)} "
            "replicates, so the intervals are too narrow. It must draw its jobs from its seed."
        )
    if len(sizes := {sum(info["node_gpus"]) for info in infos}) > 1:
        yield (
            f"Each replicate's cluster was sized to its own trace, from {min(sizes):,} to "
            f"{max(sizes):,} GPUs. Set cluster.nodes."
        )


def _idle_new_nodes(batch: Batch) -> Iterator[str]:
    """Where the cells' own lists of nodes differ. A replay itself speaks of `cluster.add`."""
    listing = (label for label, cell in batch.cells.items() if not cell.config.cluster.add.nodes)
    infos, said = {label: batch.results[label][0].info for label in listing}, set[str]()
    smallest = min(infos.values(), key=lambda info: len(info["node_gpus"]), default={})
    for label, info in infos.items():
        for text in idle_nodes.of_larger_cluster(info, smallest):
            if (nodes := text.partition(" stood")[0]) not in said:
                said.add(nodes)
                yield f"{label}: {text}"


def _other_demands(varied: Varied) -> Iterator[str]:
    if any(key.startswith("trace.demand") for own in varied.values() for key in own):
        yield (
            "The cells differ in demand. They share the span, the warm-up and the times of the "
            "jobs that they have in common, but each is measured on all its own jobs. So counts "
            "and GPU-hours grow with the work."
        )


def _same_schedules(batch: Batch, varied: Varied) -> Iterator[str]:
    schedules = {label: tuple(r.schedule for r in own) for label, own in batch.results.items()}
    if len(schedules) > 1 and len(set(schedules.values())) == 1:
        has_cause = any(_idle_new_nodes(batch)) or any(
            _NO_EFFECT.search(text)
            for own in batch.results.values()
            for text in own[0].info["warnings"]
        )
        yield "Every cell gives the same schedule" + (
            "."
            if has_cause
            else ", so these settings do not matter here. If jobs hardly wait, try a smaller "
            "cluster or a higher trace.load."
        )
        return
    for key in dict.fromkeys(key for own in varied.values() for key in own if key != "policy"):
        lines = defaultdict(list)  # the schedules of cells that differ in this key alone
        for label, own in varied.items():
            if key in own:
                rest = tuple(item for item in own.items() if item[0] != key)
                lines[rest].append(schedules[label])
        if {len(set(line)) for line in lines.values() if len(line) > 1} == {1}:
            yield f"Every value of {key} gives the same schedule."
