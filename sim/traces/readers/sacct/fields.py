"""sacct's field names, and what their values look like."""

import re
from collections.abc import Iterable

from sim.io.table import plain
from sim.model.errors import InputError

COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct --allusers --allocations --duplicates --parsable2 "
    "--starttime=now-90days --endtime=now --format=JobID,User,Account,Partition,QOS,Submit,"
    "Eligible,Start,End,Elapsed,Suspended,Timelimit,State,NNodes,NodeList,Reservation,Constraints,"
    "ReqTRES,AllocTRES,SubmitLine > jobs.txt"
)
TIMES = ("Submit", "Eligible", "Start", "End")
TRES = ("ReqTRES", "AllocTRES")
USED = (
    *("JobID", "JobIDRaw", "Cluster", "User", "UID", "Account", "Partition", "QOS", "State"),
    *("Elapsed", "ElapsedRaw", "Suspended", "Timelimit", "TimelimitRaw", "Restarts"),
    *("NNodes", "AllocNodes", "NCPUS", "AllocCPUS", *TIMES, *TRES),
)
OPTIONAL = ("SubmitLine", "JobName", "NodeList", "Constraints", "Reservation")
"""Fields that are used too. A job is kept without them if they are cut short or ambiguous."""
DISTINCTIVE = (
    *("JobIDRaw", "Elapsed", "ElapsedRaw", "TimelimitRaw", "ExitCode", "NNodes", "NodeList"),
    *("NCPUS", "AllocCPUS", *TRES),
)
"""Fields that other tables of jobs seldom have."""
FREE_TEXT = (
    *("SubmitLine", "Comment", "AdminComment", "SystemComment", "Extra", "JobName", "WorkDir"),
    *("Constraints", "StdIn", "StdOut", "StdErr"),
)
"""sacct escapes neither the delimiter nor a line break in these."""
SELDOM_FREE_TEXT = ("WCKey", "Container", "Licenses", "Reservation", "McsLabel", "Reason")
STEP = r"\d[\d_+]*\."
"""How the id of a job step begins."""
_OTHERS = ("Flags", "Priority", "Group", "GID", "ReqCPUS")
_SPELLED = {plain(n): n for n in (*USED, *DISTINCTIVE, *FREE_TEXT, *SELDOM_FREE_TEXT, *_OTHERS)}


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
