"""The YAML presets, read without Hydra."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from sim.io.packaged import read_yaml
from sim.model import keys

_PACKAGE = Path(__file__).parents[1]
# A wheel has the presets inside the package; a checkout has them beside it.
CONFIG_DIR = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
)
GROUPS = ("trace", "cluster", "accounts", "policy", "placement", "assume")


def names(group: str) -> list[str]:
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))


def preset(group: str, name: object) -> dict[str, Any]:
    values = _read(CONFIG_DIR / group / f"{keys.choice(group, name, names(group))}.yaml")
    inherited: dict[str, Any] = {}
    for base in values.pop("defaults", [])[:-1]:  # the last is _self_
        inherited |= preset(group, base)
    return inherited | values


def top_level() -> dict[str, Any]:
    """The keys outside the groups, with their defaults."""
    return {
        key: value for key, value in _read(CONFIG_DIR / "config.yaml").items() if key != "defaults"
    }


def default_choices(*, has_trace: bool) -> dict[str, str]:
    listed = _read(CONFIG_DIR / "config.yaml")["defaults"][:-1]
    choices = {group: name for entry in listed for group, name in entry.items()}
    return choices | ({"trace": "file"} if has_trace else {"cluster": "lab"})


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, at every depth."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = overlay(base[key], value) if nested else value
    return merged


def _read(path: Path) -> dict[str, Any]:
    return deepcopy(_parsed(path))


@cache
def _parsed(path: Path) -> dict[str, Any]:
    return read_yaml(path)
