"""Warnings about a study as a whole, which no single replay could give."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from sim.analysis import timeline
from sim.experiments.runner import Batch
from sim.model.errors import some_of
from sim.model.units import human_time
from sim.store.run import Run


def same_schedules(batch: Batch, varied: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    schedules = {
        label: tuple(digest.schedule for digest in digests)
        for label, digests in batch.digests.items()
    }
    if len(schedules) > 1 and len(set(schedules.values())) == 1:
        yield (
            "Every cell gives the same schedule, so these settings do not matter here. If jobs "
            "hardly wait, try a smaller cluster or a higher trace.load."
        )
        return
    for key in dict.fromkeys(key for own in varied.values() for key in own if key != "policy"):
        lines = defaultdict(list)  # of cells that differ in this key alone
        for label, own in varied.items():
            if key in own:
                rest = tuple(item for item in own.items() if item[0] != key)
                lines[rest].append(schedules[label])
        if any(len(line) > 1 for line in lines.values()) and all(
            len(set(line)) == 1 for line in lines.values()
        ):
            yield f"Every value of {key} gives the same schedule."


def unlike_spans(runs: Mapping[str, Run]) -> Iterator[str]:
    """Users who wait longer submit later, which gives a slow policy more time to add up work."""
    spans = {label: timeline.measured_span(run) for label, run in runs.items()}
    lengths = {label: end - start for label, (start, end) in spans.items()}
    if max(lengths.values()) > 1.01 * min(lengths.values()):
        listed = some_of((f"{human_time(s)} under {label}" for label, s in lengths.items()), 4)
        yield (
            f"The measured spans differ ({listed}), and goodput in GPU-hours or money grows with "
            "the span. Compare throughput_gpu_hours_per_day, or end them together with until=."
        )


def beside_the_record(runs: Mapping[str, Run]) -> Iterator[str]:
    if len({run.is_recorded for run in runs.values()}) > 1:
        yield (
            "A replay differs from the record by its own error as well as by its policy, and the "
            "intervals do not cover that error. schedsim validate measures it."
        )


def long_windows(memories_s: Mapping[str, int], run: Run) -> Iterator[str]:
    start, end = timeline.measured_span(run)
    longest_s = 1.1 * (end - start)  # a week's arrivals span a little less than a week
    if windows := sorted({memory_s for memory_s in memories_s.values() if memory_s > longest_s}):
        yield (
            f"The trace is too short to judge a window of {some_of(map(human_time, windows))}: "
            f"only {human_time(end - start)} of it is measured."
        )
