"""From Python's arguments to the keys and cells that the command line would have."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sim.api.traces import Trace, trace_keys
from sim.config import presets
from sim.config.cell import Cell
from sim.config.grid import Grid
from sim.config.policy_choice import Picked, PolicyChoice, pick
from sim.config.scenario_file import dotted
from sim.model import keys
from sim.model.errors import InputError
from sim.model.workload import Workload

Policies = Sequence[PolicyChoice] | Mapping[str, PolicyChoice]


class Request(NamedTuple):
    overrides: dict[str, list[Any]]
    workload: Workload | None
    """The jobs, if they came as a DataFrame."""

    def cells(self, varied: Mapping[str, list[Any]], *, sweep: bool = False) -> list[Cell]:
        generated = bool(self.workload and self.workload.source.generated)
        return Grid(generated=generated).cells(self.overrides | dict(varied), sweep=sweep)


def read_keywords(trace: Trace, settings: Mapping[str, Any]) -> Request:
    groups = [name for name in presets.GROUPS if name not in ("trace", "policy")]
    plain = {key: value for key, value in settings.items() if "." not in key}
    keys.section("", plain, [*groups, *presets.top_level()])
    group, workload = trace_keys(trace)
    stated = trace if isinstance(trace, Mapping) else () if trace is None else ("file",)
    values: dict[str, Any] = {"trace": {key: group[key] for key in stated}}
    for key, value in settings.items():
        if key in groups and not isinstance(value, Mapping):
            is_file = key == "accounts" or (key == "cluster" and "." in str(value))
            value = {"file" if is_file else "name": value} if value else {}
        values[key] = value
    overrides = {key: [value] for key, value in dotted(values).items()}
    if isinstance(scenarios := settings.get("scenario"), list | tuple):
        overrides["scenario"] = list(scenarios) or [None]
    return Request(overrides, workload)


def picks(policies: Policies) -> list[Picked]:
    if isinstance(policies, str) or not isinstance(policies, Sequence | Mapping) or not policies:
        raise InputError("policies must be a list of policies, or a mapping from labels to them.")
    labelled = policies.items() if isinstance(policies, Mapping) else ((None, p) for p in policies)
    picked = [pick(policy, label) for label, policy in labelled]
    if len({one.label for one in picked}) < len(picked):
        raise InputError(
            'Two policies have the same name. Label them: {"short": ..., "long": ...}.'
        )
    return picked


def out_of(cell: Cell) -> Path | None:
    return keys.path(cell.config["out"])
