"""Which values of a configuration name input files, and how they move with their file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

_ALWAYS = ("policy.slurm_conf", "policy.manifests", "policy.qos_file", "assume.maintenance")
_NAME_OR_FILE = ("scenario", "policy", "policy._target_", "assume.recorded_on")
_NEVER = ("accounts.unknown", "objective", "require", "out", "cache")


def map_paths(key: str, value: Any, folder: Path, change: Callable[[str], str]) -> Any:
    """The value with `change` applied to each path in it. Relative paths start in `folder`."""
    if isinstance(value, Mapping):
        return {
            name: map_paths(f"{key}.{name}".lstrip("."), item, folder, change)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [map_paths(key, item, folder, change) for item in value]
    if isinstance(value, os.PathLike):
        return change(os.fspath(value))
    if not isinstance(value, str) or key in _NEVER:
        return value
    if key.removesuffix(".name") in _NAME_OR_FILE:
        home, colon, name = value.rpartition(".py:")
        if colon:
            return f"{change(home + '.py')}:{name}"
        return change(value) if value.lower().endswith((".yaml", ".yml")) else value
    if key in _ALWAYS or key.endswith(".file"):
        return change(value)
    # A word that is a file's name by chance may be a preset's or a team's; not so a plug-in's key.
    may_be = key.startswith("policy.") or ("." in value and not key.startswith("trace"))
    return change(value) if may_be and _is_there(value, folder) else value


def _is_there(text: str, folder: Path) -> bool:
    """For any other key, such as a plug-in's. A bare word is not taken for a folder."""
    path = folder / os.path.expanduser(text)  # noqa: PTH111, as Path's raises on an unknown user
    try:
        return path.is_file() or ("/" in text[1:] and path.is_dir())
    except (OSError, ValueError):
        return False


def read_from(folder: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """Keys of a file in `folder`, with paths that hold in the working directory."""

    def moved(text: str) -> str:
        return text if text.startswith("~") else str(folder / text)

    return dict(map_paths("", values, folder, moved))


def written_in(folder: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `read_from`."""

    def moved(text: str) -> str:
        path = Path(text).expanduser()
        # The file itself may be a link, which should stay one.
        relative = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
        return Path(relative).as_posix()

    return dict(map_paths("", values, Path(), moved))
