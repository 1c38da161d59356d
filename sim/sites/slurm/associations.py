"""Reads Slurm's associations from `sacctmgr dump`, `sshare` or `sacctmgr show assoc`."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sim.model.errors import InputError
from sim.sites.slurm.conf import Line
from sim.sites.slurm.table import SlurmTable

SLURM_ROOT = "root"

_SSHARE = "sshare -a -l -P"
_DUMP = "sacctmgr dump CLUSTER file=accounts.cfg"
_DUMP_BEGINS = re.compile(r"""^[ \t]*(cluster|parent) +- +['"]?[\w.-]+['"]?(:\w+=|\s*$)""", re.I)
_NAME = r"""(?:'[^']*'|"[^"]*"|[^:'"]*)"""
_DUMP_LINE = re.compile(rf"(cluster|parent|account|user|qos)\s+-\s+({_NAME})", re.I)
# A bare value may hold colons, as in gres/gpu:a100=8 and 1-00:00:00.
_DUMP_OPTION = re.compile(
    r"""\s*:\s*(\w+)[-+]?=('.*?'(?=\s*:|$)|"[^"]*"|(?:gres/\w+:|:(?=\d)|[^:'"])*)""", re.I
)
_SAME_AS = {"share": "fairshare", "shares": "fairshare", "rawshares": "fairshare"}


class AssocRecord(NamedTuple):
    """An account, or one user in one account."""

    name: str
    parent: str
    """The account above; blank for Slurm's root."""
    is_user: bool
    line: Line
    """The association's options that have a value. Its shares are under `fairshare`."""


def read_associations(path: Path, text: str) -> list[AssocRecord] | None:
    """Parse any of Slurm's listings. Return None if the text is something else."""
    text = unicodedata.normalize("NFC", text)
    lines = text.split("\n")
    if any(map(_DUMP_BEGINS.match, lines)):
        return list(_from_dump(path, lines))
    table = SlurmTable.find(path, text, *({"account", other} for other in ("user", *_SAME_AS)))
    if table is None:
        if re.match(r"\s*(\S+\|)?root\|", text):
            raise InputError(f"{path} has no header. Run `{_SSHARE}`, without -n.")
        return None
    if "user" not in table.titles or not table.titles.keys() & {"fairshare", *_SAME_AS}:
        raise InputError(f"{path} lacks a column of users or of shares. Run `{_SSHARE}`.")
    if "fairshare" in table.titles and not table.titles.keys() & _SAME_AS:
        raise InputError(f"{path} has FairShare, a rank, but not RawShares. Run `{_SSHARE}`.")
    return list(_from_table(table))


def _from_dump(path: Path, lines: list[str]) -> Iterator[AssocRecord]:
    parent = SLURM_ROOT
    titles: dict[str, str] = {}
    for number, text in enumerate(map(str.strip, lines), 1):
        if not text or text.startswith("#"):
            continue
        options: dict[str, str] = {}
        line = Line(path, number, options, titles)
        head = _DUMP_LINE.match(text)
        if head is None:
            line.stop(f"expected Cluster, Parent, Account or User - 'name', not {text[:40]!r}.")
        kind, name, at = head[1].lower(), head[2].strip("'\" "), head.end()
        while option := _DUMP_OPTION.match(text, at):
            key, at = option[1].lower(), option.end()
            titles[key] = option[1]
            if value := option[2].strip("'\" "):
                options[_SAME_AS.get(key, key)] = value
        if text[at:].strip(": "):
            line.stop(f"expected :Option=value, with any quotes closed, at {text[at:][:40]!r}.")
        if kind == "parent":
            parent = name
        elif kind == "cluster":
            yield AssocRecord(SLURM_ROOT, "", False, line)
        elif kind != "qos":
            yield AssocRecord(name, parent, kind == "user", line)


def _from_table(table: SlurmTable) -> Iterator[AssocRecord]:
    """Take each account's parent from a column or, if there is none, from the indentation."""
    command = _SSHARE if "rawshares" in table.titles else _DUMP
    parent_column = next((key for key in ("parentname", "parname") if key in table.titles), None)
    above: list[tuple[int, str]] = []
    for row in table.rows(command):
        cells = {key: cell.strip() for key, cell in row.values.items() if key != "fairshare"}
        options = {_SAME_AS.get(key, key): cell for key, cell in cells.items() if cell}
        line = replace(row, values=options)
        account, user = cells["account"], cells["user"]
        if cut := [name for name in (account, user) if name.endswith("+")]:
            line.stop(f"the name {cut[0]} is cut short. Run `{command}`.")
        if account != SLURM_ROOT and "fairshare" not in options:
            line.stop(f"{user or account or 'this row'} has no shares. Run `{command}`.")
        if user:
            yield AssocRecord(user, account, True, line)
            continue
        indent = len(row.values["account"]) - len(account)
        above = [(depth, name) for depth, name in above if depth < indent]
        parent = cells[parent_column] if parent_column else above[-1][1] if above else ""
        if not parent and account != SLURM_ROOT:
            line.stop(f"nothing says which account {account} is under. Run `{command}`.")
        above.append((indent, account))
        yield AssocRecord(account, parent, False, line)
