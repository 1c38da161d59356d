"""Slurm's associations and QOS as plain data: read from listings, and written as listings."""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sim.io.files import read_text
from sim.sites.slurm.associations import SLURM_ROOT, read_associations
from sim.sites.slurm.conf import slurm_seconds
from sim.sites.slurm.qos import qos_rows
from sim.sites.slurm.site import DEFAULT_QOS

Options = dict[str, str]
"""By the setting's name in lower case, as `sacctmgr show` spells it."""

PARENT = "parent"
"""The option that holds the account above, and the value of shares that defer to it."""
_PLACING = ("account", "user", "partition", "cluster", "parentname", "parname", "id", "name")
_SPELLINGS = {
    "maxwalldurationperjob": "maxwall",
    "defqos": "defaultqos",
}
_INHERITED = re.compile(r"max.*|priority|qos|defaultqos")


class Holder(NamedTuple):
    """Whose association it is."""

    account: str
    user: str = ""
    partition: str = ""


ROOT = Holder(SLURM_ROOT)


@dataclass
class Database:
    associations: dict[Holder, Options] = field(default_factory=lambda: {ROOT: {}})
    qos: dict[str, Options] = field(default_factory=lambda: {DEFAULT_QOS: {}})
    cluster: str = ""
    is_listed: bool = False
    """Whether the associations come from a file."""
    columns: frozenset[str] | None = None
    """If that file is a table: the settings that it has a column for. A dump has them all."""
    qos_columns: frozenset[str] | None = None

    def copy(self) -> "Database":
        return deepcopy(self)

    def from_the_top(self) -> list[Holder]:
        """Each account's users and the accounts below it come after it."""
        below: dict[str, list[Holder]] = {}
        for holder, options in self.associations.items():
            if holder != ROOT:
                above = holder.account if holder.user else options[PARENT]
                below.setdefault(above, []).append(holder)
        found = [ROOT]
        for holder in found:
            found += [] if holder.user else below.get(holder.account, [])
        return found

    def dump(self) -> str:
        """The associations, in the form of `sacctmgr dump`."""
        lines, parent = [], ""
        for holder in self.from_the_top():
            options = dict(self.associations[holder], partition=holder.partition)
            above = holder.account if holder.user else options.pop(PARENT, "")
            if above != parent:
                lines.append(f"Parent - '{(parent := above)}'")
            kind = "Cluster" if holder == ROOT else "User" if holder.user else "Account"
            name = (self.cluster or "cluster") if holder == ROOT else holder.user or holder.account
            pairs = (f":{title(key)}='{value}'" for key, value in options.items() if value)
            lines.append(f"{kind} - '{name}'{''.join(pairs)}")
        return "\n".join([*lines, ""])

    def qos_table(self) -> str:
        """The QOS, in the form of `sacctmgr -P show qos`."""
        keys = list(dict.fromkeys(["priority", *(key for own in self.qos.values() for key in own)]))
        rows = [[name, *(own.get(key, "") for key in keys)] for name, own in self.qos.items()]
        return "".join("|".join(row) + "\n" for row in [["Name", *map(title, keys)], *rows])


def title(key: str) -> str:
    """`grptresmins` gives `GrpTRESMins`."""
    words = (
        "tres|qos|p[ua]$|grp|max|admin|mins?|run|jobs|wall|submit|per|node|default|preempt|exempt"
    )
    parts = filter(None, re.split(f"({words}|time|usage|mode|account|level)", key))
    return "".join(p.upper() if p in ("tres", "qos", "pu", "pa") else p.title() for p in parts)


def read_database(accounts: Path | None, qos: Path | None) -> Database:
    """What the files do not give is as in a new Slurm. `accounts` may be YAML, and is then none."""
    found = Database()
    if accounts:
        _read_associations(accounts, found)
    if qos:
        rows = [{key: cell.strip() for key, cell in row.values.items()} for row in qos_rows(qos)]
        found.qos = {row["name"].lower(): _options(row) for row in rows}
        found.qos_columns = frozenset(spelled(key) for row in rows for key in row)
    return found


def _read_associations(path: Path, database: Database) -> None:
    text = read_text(path)
    records = read_associations(path, text) or []
    for name, parent, is_user, line in records:
        holder = Holder(parent, name, line.values.get("partition", "")) if is_user else Holder(name)
        above = {} if is_user or holder == ROOT else {PARENT: parent}
        database.associations[holder] = above | _options(dict(line.values))
        database.cluster = database.cluster or line.values.get("cluster", "")
        database.is_listed = True
    if named := re.search(r"""(?im)^\s*cluster +- +['"]?([\w.-]+)""", text if records else ""):
        database.cluster = named[1]
    elif records and "account" in (titles := records[0].line.titles):
        database.columns = frozenset(map(spelled, titles))
        _forget_inherited(database)


def _forget_inherited(database: Database) -> None:
    """A table shows what an association inherits as if it were its own. A dump does not."""
    shown = deepcopy(database.associations)
    for holder, options in database.associations.items():
        above = shown.get(Holder(holder.account if holder.user else options.get(PARENT, "")), {})
        for key, value in shown[holder].items():
            if _INHERITED.fullmatch(key) and above.get(key) == value:
                del options[key]


def spelled(key: str) -> str:
    """The shortest of the names that Slurm has for a setting."""
    key = _SPELLINGS.get(key, key).removesuffix("perjob").replace("submitjobs", "submit")
    return key.replace("peruser", "pu").replace("peraccount", "pa")


def _options(values: Options) -> Options:
    found = {spelled(key): text for key, text in values.items() if text and key not in _PLACING}
    if found.get("fairshare", "").lower() in (PARENT, str(2**31 - 1)):
        found["fairshare"] = PARENT
    if ":" in found.get("gracetime", ""):  # it is shown as a time, and set in seconds
        found["gracetime"] = str(slurm_seconds("GraceTime", found["gracetime"]))
    return found
