"""Composes each cell's configuration with Hydra."""

from collections.abc import Mapping
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import QuotedString
from omegaconf import OmegaConf

from sim.config import presets
from sim.config.cell import Cell
from sim.config.grid import Grid, Overrides, nested

__all__ = ["cells_for", "nested", "plain_overrides", "plain_value", "with_hydra"]


def cells_for(overrides: Overrides, *, sweep: bool = False) -> list[Cell]:
    """One cell per combination of values. A key applies to the cells that have it."""
    return Grid(with_hydra).cells(plain_overrides(overrides), sweep=sweep)


def plain_overrides(overrides: Overrides) -> dict[str, list[Any]]:
    """The commas of `require` list its limits; they do not vary it."""
    plain = {key: list(map(plain_value, values)) for key, values in overrides.items()}
    if len(plain.get("require", [])) > 1:
        plain["require"] = [plain["require"]]
    return plain


def plain_value(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(plain_value, value))
    if isinstance(value, dict):
        return {key: plain_value(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def with_hydra(groups: Mapping[str, str]) -> dict[str, Any]:
    choices = [f"{group}={name}" for group, name in groups.items()]
    with initialize_config_dir(str(presets.CONFIG_DIR), version_base="1.3"):
        return cast(dict[str, Any], OmegaConf.to_container(compose("config", choices)))
