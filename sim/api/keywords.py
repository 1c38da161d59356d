"""From Python's arguments to the overrides and cells that the command line would have."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import pandas as pd

from sim.config import presets
from sim.config.cell import Cell
from sim.config.compose import Composer
from sim.config.grid import make_cells
from sim.config.policy_choice import ChosenPolicy, PolicyChoice, choose_policy
from sim.config.scenario_file import dotted
from sim.config.schema import Config
from sim.io.inputs import one_command
from sim.model import keys
from sim.model.errors import InputError
from sim.model.generator_keys import BacklogKeys
from sim.model.schema import declared
from sim.model.workload import Workload

P = ParamSpec("P")
R = TypeVar("R")
Policies = Sequence[PolicyChoice] | Mapping[str, PolicyChoice]


def entry_point(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function a command of the Python interface, which never writes over its inputs.

    It also takes OmegaConf's containers, and `f(config)` in place of `f(**config)`.
    """
    first = next(iter(inspect.signature(function).parameters))

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> R:
        args, keywords = tuple(map(_resolved, args)), _resolved(keywords)
        if args and _is_whole_config(args[0], first):
            named = dict([*inspect.signature(function).bind_partial(*args).arguments.items()][1:])
            keywords = args[0] | named | keywords
            args = ()
        with one_command():
            return function(*args, **keywords)

    return call


def _resolved(value: Any) -> Any:
    """Copy a DictConfig or ListConfig to plain containers. Reading one resolves its `${...}`."""
    if type(value) in (dict, list) or type(value).__module__.startswith("omegaconf."):
        if isinstance(value, Mapping):
            return {key: _resolved(value[key]) for key in value}
        return [_resolved(item) for item in value]
    return value


def _is_whole_config(value: object, parameter: str) -> bool:
    """Tell a mapping of top-level keys from one of `trace` keys."""
    if not isinstance(value, dict):
        return False
    names = {str(key).partition(".")[0] for key in value}
    is_trace = names & {"file", *declared(BacklogKeys)}
    is_config = names & {*declared(Config), "policies", "grid", "traces"}
    return parameter != "trace" or bool(is_config and not is_trace)


class Keywords(NamedTuple):
    """The arguments of a call, as dotted overrides."""

    overrides: dict[str, list[Any]]
    workload: Workload | None
    """The jobs, if they came as a DataFrame."""

    def cells(self, varied: Mapping[str, list[Any]], *, kind: str = "run") -> list[Cell]:
        composer = Composer(generated=bool(self.workload and self.workload.source.generated))
        return make_cells(self.overrides | dict(varied), composer, kind=kind)


def read_keywords(
    trace: Mapping[str, Any], workload: Workload | None, settings: Mapping[str, Any]
) -> Keywords:
    if "policy" in settings:
        raise InputError("compare takes policies, a list, and no policy.")
    undotted = {key: value for key, value in settings.items() if "." not in key}
    keys.section("", undotted, declared(Config))
    values: dict[str, Any] = {"trace": trace}
    for key, value in settings.items():
        if key in presets.GROUPS and not isinstance(value, Mapping):
            is_file = key == "accounts" or (key == "cluster" and "." in str(value))
            value = {"file" if is_file else "name": value} if value else {}
        values[key] = value
    overrides = {key: [value] for key, value in dotted(values).items()}
    for key, (value,) in overrides.items():
        refuse_tables(key, value)
    if isinstance(scenarios := settings.get("scenario"), list | tuple):
        overrides["scenario"] = list(scenarios) or [None]
    return Keywords(overrides, workload)


def refuse_tables(key: str, *values: object) -> None:
    if any(isinstance(value, pd.DataFrame) for value in values):
        raise InputError(
            f"{key} cannot be a DataFrame. To replay several tables of jobs, label them in the "
            'grid: {"trace": {"busy": jobs, ...}}.'
        )


def choose_policies(policies: Policies) -> list[ChosenPolicy]:
    if isinstance(policies, str) or not isinstance(policies, Sequence | Mapping) or not policies:
        raise InputError("policies must be a list of policies, or a mapping from labels to them.")
    labelled = policies.items() if isinstance(policies, Mapping) else ((None, p) for p in policies)
    chosen = [choose_policy(policy, label) for label, policy in labelled]
    if len({policy.label for policy in chosen}) < len(chosen):
        raise InputError(
            'Two policies have the same name. Label them: {"short": ..., "long": ...}.'
        )
    return chosen
