"""`scenario=`: a YAML file of keys, which the command's own override."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sim.config import paths, presets
from sim.io.yaml_file import YamlFile
from sim.model import keys
from sim.model.errors import InputError, suggest

_COMMAND_LINE_ONLY = ("scenario", "out", "cache")


class ScenarioFile(NamedTuple):
    path: Path
    keys: dict[str, Any]
    """Dotted, with paths relative to the working directory."""


def read_scenario(name: object, config_dirs: Sequence[Path] = ()) -> ScenarioFile:
    """Read a scenario, given a preset's name or the path of a YAML file."""
    text, known = str(name), presets.files("scenario", config_dirs)
    if keys.is_yaml(text):
        path = Path(text).expanduser()
    elif text in known:
        path = known[text]
    else:
        hint = suggest(text, sorted(known))
        raise InputError(f"scenario={text} is neither a preset nor a .yaml file. {hint}")
    file = YamlFile(path)
    nodes = file.mapping(file.root, "a scenario")
    for key in _COMMAND_LINE_ONLY:
        if key in nodes:
            file.stop(nodes[key], f"{key} belongs on the command line, not in a scenario.")
    return ScenarioFile(path, paths.read_from(path.parent, dotted(file.values("a scenario"))))


def dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    """Spell groups' keys as the command line does. A group's `name` chooses its preset."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if key in presets.GROUPS and isinstance(value, Mapping):
            flat |= {key if name == "name" else f"{key}.{name}": v for name, v in value.items()}
        else:
            flat[key] = value
    return with_target_as_policy(flat)


def with_target_as_policy(values: Mapping[str, Any]) -> dict[str, Any]:
    """Treat Hydra's `policy._target_=X` as `policy=X`."""
    values = dict(values)
    if "policy._target_" in values:
        values["policy"] = values.pop("policy._target_")
    return values
