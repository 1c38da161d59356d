"""What a study's intervals cover, and what they do not, in sentences."""

from sim.analysis import blocks, timeline
from sim.model import keys
from sim.model.units import counted, human_time
from sim.store.study import PERIOD, TIMING, USERS, Study

_NAMES = {PERIOD: "95% interval", TIMING: "95% timing interval", USERS: "95% interval over users"}


def has_intervals(study: Study) -> bool:
    return study.replicates > 1 or study.basis.blocks is not None


def name(study: Study) -> str:
    return _NAMES[study.basis.interval]


def shortfall(study: Study) -> list[str]:
    """Say so, if the trace is too short for the intervals that were asked for."""
    needed = (
        f"{human_time(blocks.LEAST_SPAN_S)} after the warm-up, with over {blocks.LEAST_JOBS} jobs "
        "spread across them"
    )
    said = f"The trace is too short to say anything of other periods: that takes {needed}."
    return [said] * study.basis.too_short


def sentences(study: Study) -> list[str]:
    if not has_intervals(study):
        more = " A comparison gives intervals." * (study.kind == "run")
        return [
            f"One replay is one sample: moving submissions by a minute can change it.{more}",
            *shortfall(study),
        ]
    if study.basis.too_short:
        return [*shortfall(study), _of_timing(study)]
    if study.basis.interval == TIMING:
        return [_of_timing(study), "They say nothing of other periods."]
    if study.basis.interval == USERS:
        return [
            f"The 95% intervals are over {study.replicates} copies of the trace with its users "
            "drawn anew. They cover who submits and when, among users like these."
        ]
    return [f"The 95% intervals cover accidents of timing, and {_periods(study)}"]


def _of_timing(study: Study) -> str:
    shake = human_time(keys.duration("shake", study.first.config["shake"]))
    if study.seeds:
        return f"The timing intervals are over {study.seeds} seeds, paired seed by seed."
    return (
        f"The intervals cover timing alone: {study.replicates} copies of the trace, each with its "
        f"submissions moved by up to {shake}."
    )


def _periods(study: Study) -> str:
    if study.basis.blocks is None:
        drawn = (
            counted(study.seeds, "seed")
            if study.seeds
            else counted(study.replicates, "random version")
        )
        return f"other work of this kind: each setting ran on the same {drawn} of the workload."
    start, end = timeline.measured_span(study.first)
    return (
        f"which weeks were seen, judging by the changes within these {human_time(end - start)}. "
        "They do not cover a busier or quieter time than any seen here."
    )
