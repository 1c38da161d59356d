"""The arguments that would repeat a command, for its report to quote."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sim.config.cell import as_plain
from sim.config.policy_choice import ChosenPolicy, short_name
from sim.store.study import NO_PART_IN_A_PAGE

_BARE = re.compile(r"(?!(\d+|true|false|null)$)[\w.:/~%*@+-]+")


def arguments(
    overrides: Mapping[str, Sequence[Any]], config_dirs: Sequence[Path]
) -> tuple[str, ...] | None:
    """Return None if Python gave something that cannot be typed: a table, a policy or a metric."""
    given = {key: list(own) for key, own in overrides.items() if key not in NO_PART_IN_A_PAGE}
    policies = [policy for policy in given.get("policy", []) if isinstance(policy, ChosenPolicy)]
    if policies:
        shared = policies[0].changes if len(policies) == 1 else {}
        if any(policy.given is not None or policy.changes != shared for policy in policies):
            return None
        if len(policies) > 1 and any(
            policy.label != short_name(policy.full_name) for policy in policies
        ):
            return None
        given["policy"] = [policy.full_name for policy in policies]
        given = {f"policy.{key}": [value] for key, value in shared.items()} | given
    if len(given.get("trace.file", [])) > 1 or isinstance(given.get("metrics", [0])[0], Mapping):
        return None
    files: list[Any] = []
    for value in given.pop("trace.file", []):
        files += value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(file, str | os.PathLike) for file in files):
        return None
    if "require" in given and isinstance(given["require"][0], list | tuple):
        given["require"] = list(given["require"][0])
    keys = [f"{key}={_values(key, as_plain(own))}" for key, own in given.items()]
    return (*map(os.fspath, files), *keys, *(f"--config-dir={folder}" for folder in config_dirs))


def _values(key: str, values: list[Any]) -> str:
    return ",".join(map(str if key in ("objective", "require") and values[0] else as_typed, values))


def as_typed(value: Any) -> str:
    """Write a value in Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(as_typed, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_typed(item)}" for key, item in value.items()) + "}"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f'"{value}"' if isinstance(value, str) and not _BARE.fullmatch(value) else str(value)
