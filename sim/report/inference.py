"""What `validate infer=true` found, and how far a comparison's baseline is from the record."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from sim.analysis import agreement
from sim.analysis.inference import KINDS, hours
from sim.analysis.statistics import share
from sim.model.text import listed
from sim.model.units import human_time
from sim.report.validation import relative
from sim.store.run import Run
from sim.store.study import Inference

_MOST_OF_A_KIND = 8


def sentences(found: Inference) -> Iterator[str]:
    """Each rule with its evidence, and what was not sought or not found."""
    for kind in KINDS:
        rules = [rule for rule in found.rules if rule["kind"] == kind]
        yield from (f"{kind.capitalize()}: {rule['evidence']}" for rule in rules[:_MOST_OF_A_KIND])
        if len(rules) > _MOST_OF_A_KIND:
            yield f"site.yaml has {len(rules) - _MOST_OF_A_KIND:,} more {kind}."
        if kind in found.stated:
            yield f"{kind.capitalize()}: not sought, but taken from {found.stated[kind]}."
    seen = {*found.stated, *(rule["kind"] for rule in found.rules)}
    if found.middle_s < hours.LEAST_S and "start hours" not in seen:
        seen.add("start hours")
        yield f"Start hours: not sought, as the first half is under {human_time(hours.LEAST_S)}."
    if absent := [kind for kind in KINDS if kind not in seen]:
        yield f"The record shows no sign of: {listed(absent, 'or')}.".replace(
            "capacity", "lower capacity"
        )


def method(found: Inference) -> str:
    return (
        f"Turnaround, caps and start hours are learned on the first half of the jobs (the first "
        f"{human_time(found.middle_s)}), and the replay is judged on the second. Capacity and "
        "outages are read from the whole record, so the verdict does not test those."
    )


def effects(found: Inference) -> pd.DataFrame:
    """The error of the waits for a first start, as each kind of rule is added to those above."""
    rows = {
        "No rules" if name == "nothing" else f"+ {name}": [
            _error(own, metric) for metric in ("wait_mean_s", "wait_p90_s")
        ]
        for name, own in found.effects.items()
        if own
    }
    index = pd.Index(rows, name="Error of a replay with")
    return pd.DataFrame(list(rows.values()), index, ["Mean wait", "p90 wait"])


def _error(against: dict[str, Any], metric: str) -> str:
    real, ours = against[metric]
    return relative(share(ours - real, real))


def distance(run: Run, name: str) -> list[str]:
    """How far the run is from its trace's recorded waits, if it has any."""
    if not (against := run.info.get("against_record")):
        return []
    real, ours = against["wait_mean_s"]
    error = f" ({_error(against, 'wait_mean_s')})" * (real > 0)
    said = (
        f"These jobs really waited {human_time(real)} on average to start; replayed under {name}, "
        f"they wait {human_time(ours)}{error}."
    )
    if agreement.grade_total(real, ours, agreement.NOISE_S) != agreement.CLOSE:
        has_rules = any(own["key"].startswith("site.") for own in run.info["assumptions"])
        advice = " beyond the rules that it has" if has_rules else ": see validate infer=true"
        said += f" If that is today's policy, the replay lacks something{advice}."
    return [said]
