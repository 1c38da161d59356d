"""What the commands that replay have in common: Hydra's options, a trace, and overrides."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from sim.config.cell import Cell
from sim.config.combination import Overrides
from sim.config.compose import Composer
from sim.config.grid import make_cells
from sim.model.errors import InputError

_SHORT = {"-m": "--multirun", "-c": "--cfg", "-cd": "--config-dir"}


class Options(NamedTuple):
    composer: Composer
    show_keys: bool
    multirun: bool

    def cells(self, overrides: Overrides, *, kind: str = "run") -> list[Cell]:
        """Return the cells to replay. With `--keys`, print them and return none."""
        cells = make_cells(overrides, self.composer, kind=kind)
        if not self.show_keys:
            return cells
        configs = (cell.plain_config() for cell in cells)
        print(yaml.safe_dump_all(configs, sort_keys=False, allow_unicode=True), end="")
        return []


def split_options(args: Sequence[str]) -> tuple[Options, list[str]]:
    """Return the options, and the other arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--keys", action="store_true")
    parser.add_argument("--cfg", choices=["job"])
    parser.add_argument("--multirun", action="store_true")
    parser.add_argument("--config-dir", action="append", default=[])
    try:
        found, rest = parser.parse_known_args([_SHORT.get(arg, arg) for arg in args])
    except argparse.ArgumentError as error:
        raise InputError(f"{error.argument_name}: {error.message}.") from None
    folders = [Path(folder).expanduser() for folder in found.config_dir]
    for folder in folders:
        if not any(folder.glob("*/*.yaml")):
            raise InputError(f"--config-dir {folder} has no presets, like cluster/NAME.yaml.")
    return Options(Composer(folders), found.keys or bool(found.cfg), found.multirun), rest
