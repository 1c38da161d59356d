"""sacct's field names, and what their values look like."""

import re
from collections.abc import Iterable

from sim.io.table import plain
from sim.model.errors import InputError

COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct --allusers --allocations --duplicates --parsable2 "
    "--starttime=now-90days --endtime=now --format=JobID,User,Account,Partition,QOS,Submit,"
    "Eligible,Start,End,Elapsed,Suspended,Timelimit,State,NNodes,ReqTRES,AllocTRES > jobs.txt"
)
TIMES = ("Submit", "Eligible", "Start", "End")
TRES = ("ReqTRES", "AllocTRES")
USED = (
    *("JobID", "JobIDRaw", "Cluster", "User", "UID", "Account", "Partition", "QOS", "State"),
    *("Elapsed", "ElapsedRaw", "Suspended", "Timelimit", "TimelimitRaw", "Restarts"),
    *("NNodes", "AllocNodes", "NCPUS", "AllocCPUS", *TIMES, *TRES),
)
DISTINCTIVE = (
    *("JobIDRaw", "Elapsed", "ElapsedRaw", "TimelimitRaw", "ExitCode", "NNodes", "NodeList"),
    *("NCPUS", "AllocCPUS", *TRES),
)
"""Fields that other tables of jobs seldom have."""
MANY_LINES = ("SubmitLine", "Comment", "AdminComment", "SystemComment", "Extra")
FREE_TEXT = (*MANY_LINES, "JobName", "WorkDir", "Constraints", "StdIn", "StdOut", "StdErr")
"""sacct does not escape the delimiter in these."""
_SPELLED = {plain(name): name for name in (*USED, *DISTINCTIVE, *FREE_TEXT, "Flags")}


class UnusableExport(InputError):  # noqa: N818
    """An export that must be made again. The reader adds the sacct command to the message."""


def spelled(header: str) -> str:
    """Return a known field's name as sacct's manual spells it, and any other as it is."""
    return _SPELLED.get(plain(re.sub(r"%-?\d+$", "", header)), header.strip())


def are_sacct(headers: Iterable[str]) -> bool:
    headers = list(headers)
    names = set(map(spelled, headers))
    others = set(map(plain, headers))
    if {"gpus", "duration"} <= others:
        return False
    if others & {"gpus", "gpunum"}:
        return bool(names.intersection(TRES))
    if names & {"JobID", "JobIDRaw"} and names.intersection(DISTINCTIVE):
        return True
    return bool(names.intersection(TRES)) or ("JobID" in headers and "State" in headers)
