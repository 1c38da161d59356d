"""The limits that a QOS or an association sets, in one form whichever listing they come from."""

import re
from collections.abc import Collection
from typing import NamedTuple

from sim.model.units import MINUTE
from sim.sites.slurm.billing import MEMORY, is_counted
from sim.sites.slurm.conf import Line, options_in, slurm_seconds

JOBS = "jobs"
"""Stands beside Slurm's TRES, so that GrpJobs is a kind of GrpTRES, and MaxWall of MaxTRESMins."""

_BY_TRES = {
    "GrpTRES": "",
    "GrpTRESMins": "",
    "GrpTRESRunMins": "",
    "MaxTRES": "maxtresperjob",
    "MaxTRESPerNode": "maxtrespn",
    "MaxTRESMins": "maxtresminsperjob",
    "MinTRES": "mintresperjob",
    "MaxTRESPerUser": "maxtrespu",
    "MaxTRESPerAccount": "maxtrespa",
    "MaxTRESRunMinsPerUser": "maxtresrunminspu",
    "MaxTRESRunMinsPerAccount": "maxtresrunminspa",
}
_ON_JOBS = {
    "GrpJobs": ("", "GrpTRES"),
    "GrpWall": ("", "GrpTRESMins"),
    "MaxWall": ("maxwalldurationperjob", "MaxTRESMins"),
    "MaxJobs": ("", "MaxJobs"),
    "MaxJobsPerUser": ("maxjobspu", "MaxTRESPerUser"),
    "MaxJobsPerAccount": ("maxjobspa", "MaxTRESPerAccount"),
}
"""Each setting, with its other spelling; and, for those without a TRES, the kind that it is."""
_SPELLED = {key: name for name, other in _BY_TRES.items() for key in (name.lower(), other)} | {
    key: name for name, (other, _) in _ON_JOBS.items() for key in (name.lower(), other)
}
_UNSET = ("", "-1", "4294967295", "18446744073709551615", "none", "unlimited", "infinite")
_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d+)?)([kmgtp]?)")


class Cap(NamedTuple):
    most: float
    """Memory is in MB, and time in minutes."""
    written: str
    """Such as `MaxTRESPerUser=gres/gpu=8`."""


Caps = dict[tuple[str, str], Cap]
"""By the kind of setting and the TRES."""


def read_caps(line: Line, read_elsewhere: Collection[str]) -> tuple[Caps, list[str]]:
    """Return the line's limits, and the names of its other settings, which are not modelled."""
    caps: Caps = {}
    others = []
    for key, cell in line.values.items():
        text, name = cell.strip(), _SPELLED.get(key) if key else None
        if text.lower() in _UNSET or key in read_elsewhere:
            continue
        if name is None:
            others.append(line.titles.get(key, key))
        elif text.endswith("+"):
            line.stop(f"{name}={text} is cut short. Add -P to the command.")
        elif name in _ON_JOBS:
            is_time = name.endswith("Wall")
            where = f"{line.where}: {name}"
            most = slurm_seconds(where, text) / MINUTE if is_time else _amount(line, name, text)
            caps[_ON_JOBS[name][1], JOBS] = Cap(most, f"{name}={text}")
        else:
            for tres, amount in options_in(text).items():
                if not (is_counted(tres) or tres == "billing"):
                    others.append(f"{name} of {tres}")
                elif amount.lower() not in _UNSET:
                    most = _amount(line, f"{name} of {tres}", amount, in_mb=tres == MEMORY)
                    counted_as = tres.replace("gres/mps", "gres/shard")
                    caps[name, counted_as] = Cap(most, f"{name}={tres}={amount}")
    return caps, others


def _amount(line: Line, what: str, text: str, in_mb: bool = False) -> float:
    if not (found := _AMOUNT.fullmatch(text.lower())):
        line.stop(f"{what} is {text[:40]!r}, and not an amount like 8 or 500G.")
    power = "kmgtp".index(found[2]) + 1 - 2 * in_mb if found[2] else 0
    return float(float(found[1]) * 1024**power)
