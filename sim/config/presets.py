"""Presets: YAML files that name a group's values. Each holds only what differs from defaults."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from sim.io.yaml_file import YamlFile, read_yaml
from sim.model import keys
from sim.model.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has the presets inside the package; a checkout has them beside it.
CONFIG_DIR = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
)
GROUPS = {
    "trace": "lab",
    "cluster": "h100",
    "accounts": "default",
    "policy": "fair_share",
    "placement": "best_fit",
    "assume": "default",
}
"""The groups that have presets, each with its default one."""

_read_built_in = cache(read_yaml)


def files(group: str, config_dirs: Sequence[Path] = ()) -> dict[str, Path]:
    """Find a group's presets by name. One in the user's `config_dirs` replaces a built-in one."""
    folders = (folder / group for folder in (CONFIG_DIR, *config_dirs))
    return {path.stem: path for folder in folders for path in folder.glob("*.yaml")}


def names(group: str, config_dirs: Sequence[Path] = ()) -> list[str]:
    return sorted(files(group, config_dirs))


def preset(
    group: str, name: object, config_dirs: Sequence[Path] = (), heirs: Sequence[object] = ()
) -> dict[str, Any]:
    """Read a preset, with those that its Hydra `defaults` list names.

    `heirs` are the presets whose lists led here. To name one of them again means the built-in one.
    """
    found = files(group, () if name in heirs else config_dirs)
    path = found[keys.choice(group, name, sorted(found))]
    if path.is_relative_to(CONFIG_DIR):
        return deepcopy(_read_built_in(path))
    own = YamlFile(path).values("a preset")
    if "${" in str(own):
        raise InputError(f"{path}: a preset cannot use ${{...}}. Write the value itself.")
    bases = keys.listed(own.pop("defaults", None))
    merged: dict[str, Any] = {}
    for base in bases if "_self_" in bases else [*bases, "_self_"]:
        try:
            values = own if base == "_self_" else preset(group, base, config_dirs, [*heirs, name])
        except InputError as error:
            raise InputError(f"{path}, defaults: {error}") from error
        merged = overlay(merged, values)
    return merged


def overlay(
    base: Mapping[str, Any],
    changes: Mapping[str, Any],
    is_whole: Callable[[str, Mapping[str, Any]], bool] = lambda key, value: False,
) -> dict[str, Any]:
    """Merge `changes` into a copy of `base`, at every depth, but for the tables that are whole."""
    merged = dict(base)
    for key, value in changes.items():
        is_group = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        is_merged = is_group and not is_whole(key, value)
        merged[key] = overlay(base[key], value, is_whole) if is_merged else value
    return merged


def nested(key: str, value: Any) -> dict[str, Any]:
    """Turn `a.b` and a value into `{"a": {"b": value}}`."""
    head, _, rest = key.partition(".")
    return {head: nested(rest, value) if rest else value}
