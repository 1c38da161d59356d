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
TELLING = (
    *("JobIDRaw", "Elapsed", "ElapsedRaw", "TimelimitRaw", "ExitCode", "NNodes", "NodeList"),
    *("NCPUS", "AllocCPUS", *TRES),
)
"""Fields that other tables of jobs seldom have."""
MANY_LINES = ("SubmitLine", "Comment", "AdminComment", "SystemComment", "Extra")
FREE_TEXT = (*MANY_LINES, "JobName", "WorkDir", "Constraints", "StdIn", "StdOut", "StdErr")
"""sacct does not escape the delimiter in these."""
_SPELLED = {plain(name): name for name in (*USED, *TELLING, *FREE_TEXT, "Flags")}


class UnusableExport(InputError):  # noqa: N818
    """Its cure is to run sacct again, so the message gets the command."""


def spelled(header: str) -> str:
    """As sacct's manual has it, if it is a field that matters here."""
    return _SPELLED.get(plain(re.sub(r"%-?\d+$", "", header)), header.strip())


def are_sacct(headers: Iterable[str]) -> bool:
    headers = list(headers)
    names = set(map(spelled, headers))
    others = set(map(plain, headers))
    if {"gpus", "duration"} <= others:
        return False
    if others & {"gpus", "gpunum"}:
        return bool(names.intersection(TRES))
    has_id = bool(names & {"JobID", "JobIDRaw"})
    return (
        bool(names.intersection(TRES))
        or (has_id and bool(names.intersection(TELLING)))
        or ("JobID" in headers and "State" in headers)
    )
