"""From the way a user names a policy to its configuration keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sim.config import presets
from sim.config.cell import Cell
from sim.io.yaml_file import YamlFile
from sim.model.errors import InputError, suggest
from sim.policies import loading, recorded
from sim.policies.base import Policy
from sim.policies.loading import TARGET

PolicyChoice = str | Policy | loading.Maker | Mapping[str, Any]
"""A name or target, a policy, its class, an ordering function, or `name` with the policy's keys."""


def policy_keys(name: str) -> dict[str, Any]:
    """`_target_` and every key's default, for a built-in or installed name, a target or a file."""
    if name in presets.names("policy"):
        return presets.preset("policy", name)
    if name == recorded.NAME:
        return {TARGET: f"{recorded.__name__}.{recorded.Recorded.__name__}"}
    if name.endswith((".yaml", ".yml")):
        return _from_file(Path(name).expanduser())
    installed = loading.installed()
    if name not in installed and "." not in name and ":" not in name:
        hint = suggest(name, [*presets.names("policy"), recorded.NAME, *installed])
        raise InputError(f"policy={name} is not known. {hint}")
    target = installed.get(name, name)
    return {TARGET: target, **loading.default_keys(loading.locate(target))}


def label_of(name: str) -> str:
    """A short name for reports."""
    if name.endswith((".yaml", ".yml")):
        return Path(name).stem
    return name.rpartition(":")[2].rpartition(".")[2]


def _from_file(path: Path) -> dict[str, Any]:
    file = YamlFile(path)
    nodes = file.mapping(file.root, "a policy file")
    if TARGET not in nodes:
        raise InputError(f"{path} needs a {TARGET}, which names the policy's class or function.")
    target = file.text(nodes.pop(TARGET), TARGET)
    if target.endswith((".yaml", ".yml")):
        raise InputError(f"{path}: {TARGET} must name a class or function, not another YAML file.")
    if ".py:" in target:
        target = str(path.parent / target)
    values = policy_keys(target)
    for key, node in nodes.items():
        if key not in values:
            file.stop(node, f"unknown key {key}. {suggest(key, list(values)[1:])}")
        values[key] = file.value(node)
    return values


class Picked(NamedTuple):
    name: str
    label: str
    in_full: str
    """Tells it from a namesake."""
    values: dict[str, Any]
    changes: dict[str, Any]
    """The keys that came with the choice."""
    given: Policy | loading.Maker | None

    @property
    def preset(self) -> str | None:
        is_preset = self.given is None and self.in_full in presets.names("policy")
        return self.in_full if is_preset else None

    @property
    def is_built(self) -> bool:
        return isinstance(self.given, Policy)


def pick(choice: PolicyChoice, label: str | None = None) -> Picked:
    changes: dict[str, Any] = {}
    if isinstance(choice, Mapping):
        changes = dict(choice)
        choice = changes.pop("name", None) or changes.pop(loading.TARGET, "fair_share")
    given: Policy | loading.Maker | None = None
    if isinstance(choice, str):
        name, values = label_of(choice), policy_keys(choice)
    elif isinstance(choice, Policy) and not changes:
        given, (name, values) = choice, _describe(type(choice))
        values |= {key: getattr(choice, key, "unknown") for key in list(values)[1:]}
    elif callable(choice) and loading.is_maker(choice):
        given, (name, values) = choice, _describe(choice)
    else:
        raise InputError(f"policy={choice!r} is not a name, a Policy or an ordering function.")
    if label is None:
        label = " ".join([name, *(f"{key}={value}" for key, value in changes.items())])
    in_full = choice if isinstance(choice, str) else values[TARGET]
    return Picked(name, str(label), in_full, values, changes, given)


def cell_for(choice: PolicyChoice, config: Mapping[str, Any]) -> Cell:
    """`config` has everything but the policy."""
    one = pick(choice)
    keys = one.values | one.changes
    return Cell(one.label, {**config, "policy": keys}, {"policy": one.name}, one.given)


def _describe(maker: loading.Maker) -> tuple[str, dict[str, Any]]:
    """The name and keys of a class or function; a built-in one has its usual name."""
    for name in presets.names("policy"):
        if loading.locate((values := policy_keys(name))[loading.TARGET]) is maker:
            return name, values
    target = f"{maker.__module__}.{maker.__qualname__}"
    return maker.__name__, {loading.TARGET: target, **loading.default_keys(maker)}
