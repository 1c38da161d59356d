"""Reads the accounts file: a YAML tree of weights, quotas and limits, or a listing from Slurm."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

import yaml

from sim.io.files import read_bytes, read_text
from sim.io.yaml_file import YamlFile, is_null
from sim.model import keys
from sim.model.accounts import MAX_DEPTH, ROOT, Account, Accounts
from sim.model.errors import some_of
from sim.model.units import seconds_in
from sim.sites.slurm.accounts import SlurmAccounts
from sim.sites.slurm.association_limits import AssociationLimits
from sim.sites.slurm.associations import read_associations

_COUNTS = ("quota", "borrowing_limit", "lending_limit", "max_gpus", "max_jobs")
_KEYS = ("weight", "weight_changes", "children", "max_protection", *_COUNTS)


class AccountsFile:
    """The accounts in a file. `origin` is the date of time 0, in the zone of the file's dates."""

    def __init__(self, path: Path, origin: datetime | None) -> None:
        self.without_weight: list[str] = []
        self.assumptions: list[str] = []
        self.limits: AssociationLimits | None = None
        """All those of a listing from Slurm, of which an Account can hold only two."""
        self.default_accounts: dict[str, str] = {}
        """Each user's account for jobs that name none."""
        data = read_bytes(path)
        self.sha256 = hashlib.sha256(data).hexdigest()
        listing = read_associations(path, text := read_text(path, data))
        self.from_slurm = listing is not None
        if listing is not None:
            slurm = SlurmAccounts(path, listing)
            self.accounts, self.assumptions = slurm.accounts, slurm.assumptions
            self.default_accounts = slurm.default_accounts
            self.limits = AssociationLimits(listing)
            return
        self._file, self._origin = YamlFile(path, text), origin
        self.accounts = Accounts(self._siblings(self._file.root, ROOT))
        if listed := some_of(self.without_weight):
            self.assumptions.append(f"Accounts that the file gives no weight have 1: {listed}.")

    def _siblings(self, node: yaml.Node, parent: str) -> Iterator[Account]:
        """Yield the accounts of a YAML mapping, each followed by its descendants."""
        file, siblings = self._file, []
        if parent.count("/") + 1 >= MAX_DEPTH:
            file.stop(node, f"the tree is more than {MAX_DEPTH} levels deep.")
        what = f"children of {parent}" if parent else "the file"
        for name, body in file.mapping(node, what).items():
            if not name or "/" in name:
                file.stop(body, f"{name!r} is not a valid name. Nest accounts under `children`.")
            path = f"{parent}/{name}" if parent else name
            fields = self._fields(body, path)
            siblings.append(self._account(path, fields))
            yield siblings[-1]
            if "children" in fields:
                yield from self._siblings(fields["children"], path)
        if not siblings and not parent:
            file.stop(node, "there are no accounts.")
        for time in {0, *(max(at, 0) for account in siblings for at, _ in account.weight_changes)}:
            if siblings and not any(account.weight_at(time) for account in siblings):
                where = f"under {parent}" if parent else "at the top level"
                file.stop(node, f"every weight {where} is 0. At least one must be above 0.")

    def _fields(self, body: yaml.Node, path: str) -> dict[str, yaml.Node]:
        if isinstance(body, yaml.ScalarNode) and not is_null(body):
            return {"weight": body}
        fields = self._file.fields(body, path, _KEYS, f" in {path}")
        return {key: value for key, value in fields.items() if not is_null(value)}

    def _account(self, path: str, fields: dict[str, yaml.Node]) -> Account:
        values: dict[str, Any] = {"weight": Fraction(1)}
        if "weight" not in fields:
            self.without_weight.append(path)
        for key, node in fields.items():
            if key == "weight":
                values[key] = self._weight(node)
            elif key == "weight_changes":
                changes = self._file.mapping(node, key).items()
                dated = ((self._time(when, new), self._weight(new)) for when, new in changes)
                values[key] = tuple(sorted(dated))
            elif key == "max_protection":
                values["max_protection_s"] = keys.duration(*self._value(node, key), unlimited=True)
            elif key in _COUNTS:
                values[key] = keys.integer(*self._value(node, key), 0)
        return Account(path, **values)

    def _value(self, node: yaml.Node, key: str) -> tuple[str, str]:
        """Return the key with its file and line, as errors name it, and the value's text."""
        return f"{self._file.where(node)}: {key}", self._file.text(node, key)

    def _weight(self, node: yaml.Node) -> Fraction:
        return Fraction(str(keys.number(*self._value(node, "weight"), 0, 10**30)))

    def _time(self, text: str, node: yaml.Node) -> int:
        """Parse a date or a duration, as seconds from the first submission."""
        offset = float(text) if text.isdecimal() else seconds_in(text)
        if offset is not None:
            return round(offset)
        try:
            date = datetime.fromisoformat(text)
        except ValueError:
            self._file.stop(node, f"{text} is neither a date like 2024-03-01 nor a time like 14d.")
        if self._origin is None:
            why = "is a date, but the trace has none. Write a time like 14d."
            self._file.stop(node, f"{text} {why}")
        date = date.replace(tzinfo=date.tzinfo or self._origin.tzinfo)
        return round(date.timestamp() - self._origin.timestamp())
