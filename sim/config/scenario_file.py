"""`scenario=`: a file of keys that lie beneath the command's own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sim.config import paths, presets
from sim.io.yaml_file import YamlFile
from sim.model.errors import InputError, suggest

_OF_THE_COMMAND = ("scenario", "out", "cache")


class ScenarioFile(NamedTuple):
    label: str
    path: Path
    keys: dict[str, Any]
    """Dotted, with paths that hold in the working directory."""


def read_scenario(name: object) -> ScenarioFile:
    """`name` is a preset's, or the path of a YAML file."""
    text, known = str(name), presets.names("scenario")
    if text.lower().endswith((".yaml", ".yml")):
        path = Path(text).expanduser()
    elif text in known:
        path = presets.CONFIG_DIR / "scenario" / f"{text}.yaml"
    else:
        hint = f" {suggest(text, known)}" if known else ""
        raise InputError(f"scenario={text} is neither a preset nor a .yaml file.{hint}")
    file = YamlFile(path)
    nodes = file.mapping(file.root, "a scenario")
    for key in _OF_THE_COMMAND:
        if key in nodes:
            file.stop(nodes[key], f"{key} belongs on the command line, not in a scenario.")
    values = dotted({key: file.value(node) for key, node in nodes.items()})
    return ScenarioFile(path.stem, path, paths.read_from(path.parent, values))


def dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    """Groups' keys as the command line spells them. A group's `name` chooses its preset."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if key in presets.GROUPS and isinstance(value, Mapping):
            flat |= {key if name == "name" else f"{key}.{name}": v for name, v in value.items()}
        else:
            flat[key] = value
    if "policy._target_" in flat:
        flat["policy"] = flat.pop("policy._target_")
    return flat
