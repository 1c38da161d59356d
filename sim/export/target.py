"""What the translations for Slurm and for Kueue have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sim.config.cell import Cell
from sim.config.policy_choice import policy_keys
from sim.config.schema import AccountsKeys, LimitKeys
from sim.model.schema import defaults
from sim.model.text import printable

AFTER = "after"
"""The folder with the site's files as they will be. These are what is replayed."""
MOST_LEVELS = 16
"""A trace with more priorities than this gets no QOS or priority class for each."""


class Option(NamedTuple):
    """One way to settle something that the cell leaves open."""

    label: str
    keys: Mapping[str, Any]


class Routing(NamedTuple):
    """How jobs are submitted once the settings are deployed."""

    accounts: Mapping[str, str]
    """The account to name, by its path in the cell. Empty if nothing changes."""
    qos: Mapping[int, str] = {}
    """The QOS to name, by priority."""
    has_priorities: bool = True


@dataclass
class Translation:
    """One candidate's files, and what is to be said about them."""

    files: dict[str, str] = field(default_factory=dict)
    routing: Routing = field(default_factory=lambda: Routing({}))
    changes: list[str] = field(default_factory=list)
    """A line for each setting that changes."""
    omitted: list[str] = field(default_factory=list)
    """The cell's settings that have no counterpart."""
    notes: list[str] = field(default_factory=list)
    """What whoever deploys it must know."""
    steps: list[str] = field(default_factory=list)
    way_back: list[str] = field(default_factory=list)

    def add_scripts(self, what: str, first: list[str], do: list[str], undo: list[str]) -> None:
        """apply.sh stops at a failure. undo.sh goes on, so that it can undo a part of apply.sh."""
        tried = (f"{command} || status=1" for command in undo)
        scripts = {
            "apply.sh": ("Sets", do),
            "undo.sh": ("Undoes apply.sh, which sets", ["status=0", *tried, 'exit "$status"']),
        }
        for name, (does, commands) in scripts.items():
            purpose = f"# {does} {printable(what)}. Read README.txt first."
            self.files[name] = "\n".join(["#!/bin/sh", purpose, "set -eu", *first, *commands, ""])


class Target(Protocol):
    """A system to export to."""

    name: str
    policy: str
    present_files: list[Path]

    def choices(self) -> Sequence[Sequence[Option]]:
        """The open questions in the order to settle them, each with its simplest answer first."""

    def translate(self, keys: Mapping[str, Any]) -> Translation:
        """The files for these options' keys."""

    def reading(self, after: Path) -> Cell:
        """The cell that takes its policy and limits from the files in this folder alone."""


def under(cell: Cell, policy: str, keys: Mapping[str, Any], **groups: Mapping[str, Any]) -> Cell:
    """The cell's jobs and nodes under another policy, with none of its own limits or accounts."""
    written = {**cell.written, "accounts": defaults(AccountsKeys), "limits": defaults(LimitKeys)}
    written["policy"] = policy_keys(policy) | {"interval": cell.config.policy["interval"], **keys}
    written |= {name: {**written[name], **own} for name, own in groups.items()}
    return Cell.parse(policy, written)
