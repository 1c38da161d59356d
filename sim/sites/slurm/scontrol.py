"""Reads what `scontrol show` prints of the configuration, as the lines of a slurm.conf.

What scontrol shows as unset is left out, as it would be from the file.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sim.model.errors import InputError

Record = tuple[int, dict[str, str]]
"""The number of the line on which it begins, and its values by key, as slurm.conf spells them."""


class NodeState(NamedTuple):
    name: str
    state: str
    since: str | None
    """When it was drained or set down, as Slurm prints that beside the reason."""
    gpus_in_use: int | None
    """None where Slurm does not count GPUs."""


_SINCE = re.compile(r"Reason=.*\[[^]@]*@([^]]+)\]")
_HEADER = r"^[ \t]*Configuration data as of\b"
_CONFIG = re.compile(
    rf"{_HEADER}|^[ \t]*(BOOT_TIME +=|SLURM_VERSION +=|\w+ += \(null\))", re.I | re.M
)
_LISTING = re.compile(r"^\s*(NodeName|PartitionName)=[^#]*?\b(CPUTot|TotalNodes)=", re.MULTILINE)
_SETTING = re.compile(r"(\w+)(?:\[[0-9]+\])?\s*=\s*(.*)")
_END = re.compile(r"[\w ]+ Configuration:?|Slurmctld\(.*", re.IGNORECASE)
"""The plug-ins' own files follow these lines, and bear on no schedule."""
_PROMPT = re.compile(r"#|.*([$#%>]$|\bscontrol\s)")
_UNIT = re.compile(r"(?<=[0-9]) (sec|usec|min|percent|nodes/min)$")
_FIELD = re.compile(r"(?<!\S)([A-Za-z]\w*)=(\S*)")
_FREE_TEXT = re.compile(r"(?<!\S)(Reason|Comment|Extra)=.*")
_UNSET = ("", "(null)", "(null type)", "n/a")
_UNSET_AS = {
    **dict.fromkeys(["defmempernode", "maxmempernode"], "unlimited"),
    **dict.fromkeys(["accountingstorageenforce", "selecttypeparameters"], "none"),
    **dict.fromkeys(["defaulttime", "overtimelimit"], "none"),
}
_RENAMED = {"CPUTot": "CPUs", "AvailableFeatures": "Features"}


def is_config(text: str) -> bool:
    return bool(_CONFIG.search(text))


def is_listing(text: str) -> bool:
    """Tell whether this is the output of `scontrol show nodes` or `scontrol show partitions`."""
    return bool(_LISTING.search(text[:10_000]))


def settings(path: Path, text: str) -> Iterator[Record]:
    """Yield a record for each setting in the output of `scontrol show config`."""
    header = re.search(_HEADER, text, re.IGNORECASE | re.MULTILINE)
    skipped = text.count("\n", 0, header.end()) + 1 if header else 0
    for number, line in enumerate(map(str.strip, text.split("\n")[skipped:]), skipped + 1):
        if setting := _SETTING.fullmatch(line):
            if values := _as_in_the_file({setting[1]: _UNIT.sub("", setting[2])}):
                yield number, values
        elif _END.fullmatch(line):
            return
        elif line and not _PROMPT.match(line):
            raise InputError(
                f"{path}, line {number}: expected `Key = value` at {line[:40]!r}. "
                "Save the output of `scontrol show config` as it is."
            )


def nodes(path: Path, text: str) -> Iterator[Record]:
    """Yield a record for each node. Of its present state, only FUTURE says anything of the past."""
    for number, values in _records(path, text, "NodeName", "nodes"):
        if "FUTURE" in values.pop("State"):
            values["State"] = "FUTURE"
        yield number, _as_in_the_file(values)


def node_states(path: Path, text: str) -> list[NodeState]:
    """Return each node's present state."""
    lines, records, found = text.split("\n"), _records(path, text, "NodeName", "nodes"), []
    for (number, values), (until, _) in zip(records, [*records[1:], (0, {})], strict=True):
        since = _SINCE.search("\n".join(lines[number - 1 : until - 1 if until else None]))
        held = dict(item.partition("=")[::2] for item in values.get("AllocTRES", "").split(","))
        gpus = held.get("gres/gpu", "" if "gres/gpu" not in values.get("CfgTRES", "") else "0")
        found.append(
            NodeState(
                values["NodeName"],
                values["State"],
                since[1] if since else None,
                int(gpus) if gpus.isdecimal() else None,
            )
        )
    return found


def partitions(path: Path, text: str) -> Iterator[Record]:
    if text.strip() != "No partitions in the system":
        for number, values in _records(path, text, "PartitionName", "partitions"):
            yield number, _as_in_the_file(values)


def _records(path: Path, text: str, first: str, what: str) -> list[Record]:
    """Split a listing, with or without `--oneliner`, at each key `first`."""
    records: list[Record] = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("#"):
            continue
        for key, value in _FIELD.findall(_FREE_TEXT.sub("", line)):
            if key == first:
                records.append((number, {}))
            if records:
                records[-1][1].setdefault(key, value)
    if not records:
        raise InputError(f"{path} is not the output of `scontrol show {what}`: it has no {first}.")
    for number, values in records:
        if "State" not in values:
            raise InputError(
                f"{path}, line {number}: {values[first]} has no State, so the file is damaged or "
                f"cut short. Run `scontrol show {what}` again."
            )
    return records


def _as_in_the_file(shown: dict[str, str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for key, value in shown.items():
        if value.lower() in (*_UNSET, _UNSET_AS.get(key.lower())):
            continue
        if key.lower() == "jobdefaults":
            values |= dict(item.partition("=")[::2] for item in value.split(","))
        else:
            values[_RENAMED.get(key, key)] = value
    return values
