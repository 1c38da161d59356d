"""From the way a user names a policy to its keys, and from those to the policy."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sim.config import presets
from sim.io.yaml_file import YamlFile
from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.policies import loading, recorded
from sim.policies.base import Policy
from sim.policies.loading import TARGET

PolicyChoice = str | Policy | loading.Maker | Mapping[str, Any]
"""A name or target, a policy, its class, an ordering function, or `name` with the policy's keys."""


class ChosenPolicy(NamedTuple):
    name: str
    label: str
    full_name: str
    """The path or target, which tells apart two policies of one name."""
    values: dict[str, Any]
    """`_target_`, and every key's default."""
    changes: dict[str, Any]
    """The keys that came with the choice."""
    given: Policy | loading.Maker | None
    """The object, class or function, if Python passed one."""


def choose_policy(
    choice: PolicyChoice, label: str | None = None, config_dirs: Sequence[Path] = ()
) -> ChosenPolicy:
    changes: dict[str, Any] = {}
    if isinstance(choice, Mapping):
        changes = dict(choice)
        choice = changes.pop("name", None) or changes.pop(TARGET, presets.GROUPS["policy"])
    given: Policy | loading.Maker | None = None
    if isinstance(choice, str):
        name, values = short_name(choice), policy_keys(choice, config_dirs)
    elif isinstance(choice, Policy) and not changes:
        given, (name, values) = choice, _describe(type(choice))
        values |= {key: getattr(choice, key, "unknown") for key in list(values)[1:]}
    elif callable(choice) and loading.is_maker(choice):
        given, (name, values) = choice, _describe(choice)
    else:
        raise InputError(f"policy={choice!r} is not a name, a Policy or an ordering function.")
    if label is None:
        label = " ".join([name, *(f"{key}={value}" for key, value in changes.items())])
    full_name = choice if isinstance(choice, str) else values[TARGET]
    return ChosenPolicy(name, str(label), full_name, values, changes, given)


def build_policy(
    label: str, values: Mapping[str, Any], given: Policy | loading.Maker | None
) -> Policy:
    if isinstance(given, Policy):
        with loading.blamed_on(given, lambda: f"Policy {label}, when copied,"):
            return copy.deepcopy(given)
    return loading.construct(given or loading.locate(values[TARGET]), values)


def policy_keys(name: str, config_dirs: Sequence[Path] = ()) -> dict[str, Any]:
    """Return `_target_` and each default, for a preset, an installed name, a target or a file."""
    known = presets.names("policy", config_dirs)
    if name in known:
        values = presets.preset("policy", name, config_dirs)
        if TARGET not in values:
            raise InputError(f"The preset policy={name} needs a {TARGET}, or a `defaults` list.")
        return policy_keys(str(values.pop(TARGET))) | values
    if name == recorded.NAME:
        return {TARGET: f"{recorded.__name__}.{recorded.Recorded.__name__}"}
    if keys.is_yaml(name):
        return _from_file(Path(name).expanduser())
    target = name
    if not name.startswith("sim."):  # looking through the installed packages takes time
        installed = loading.installed()
        if name not in installed and "." not in name and ":" not in name:
            hint = suggest(name, [*known, recorded.NAME, *installed])
            raise InputError(f"policy={name} is not known. {hint}")
        target = installed.get(name, name)
    return {TARGET: target, **loading.default_keys(loading.locate(target))}


def short_name(name: str) -> str:
    return Path(name).stem if keys.is_yaml(name) else name.rpartition(":")[2].rpartition(".")[2]


def built_in(name: str) -> loading.Maker:
    return loading.locate(presets.preset("policy", name)[TARGET])


def _from_file(path: Path) -> dict[str, Any]:
    file = YamlFile(path)
    nodes = file.mapping(file.root, "a policy file")
    if TARGET not in nodes:
        raise InputError(f"{path} needs a {TARGET}, which names the policy's class or function.")
    target = file.text(nodes[TARGET], TARGET)
    if keys.is_yaml(target):
        raise InputError(f"{path}: {TARGET} must name a class or function, not another YAML file.")
    if ".py:" in target:
        target = str(path.parent / target)
    values = policy_keys(target)
    return values | file.values("a policy file", values) | {TARGET: values[TARGET]}


def _describe(maker: loading.Maker) -> tuple[str, dict[str, Any]]:
    """Return the name and keys of a class or function. A built-in one has its preset's name."""
    for name in presets.names("policy"):
        if built_in(name) is maker:
            return name, policy_keys(name)
    target = f"{maker.__module__}.{maker.__qualname__}"
    return maker.__name__, {TARGET: target, **loading.default_keys(maker)}
