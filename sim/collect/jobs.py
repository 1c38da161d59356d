"""Asks sacct for the jobs of a period, a part at a time, and joins the answers."""

from collections import defaultdict
from functools import partial
from operator import itemgetter

from sim.collect.commands import CommandFailed, Slurm, slurm_date
from sim.collect.listing import SEPARATOR, Listing, Row
from sim.model.errors import InputError

_NEEDED = ("JobID", "JobIDRaw", "Submit", "Start", "End", "AllocTRES")
_FIELDS = (
    *("JobID", "JobIDRaw", "JobName", "User", "Account", "Partition", "QOS", "Submit", "Eligible"),
    *("Start", "End", "Elapsed", "Suspended", "Timelimit", "State", "Priority", "NNodes"),
    *("NodeList", "Reservation", "Constraints", "Flags", "Reason", "ReqTRES", "AllocTRES"),
    "SubmitLine",
)
"""Times or resources stand between the fields of free text, so that a `|` in one is no riddle."""


def fetch_jobs(slurm: Slurm, since: int, before: int | None, now: int, chunk_s: int) -> Listing:
    """Return each attempt of each job once. With no `before`, the last query runs up to then."""
    starts = [slurm_date(start) for start in range(since, before or now, chunk_s)]
    ends = [*starts[1:], slurm_date(before) if before else "now"]
    fields, jobs = list(_FIELDS), Listing(())
    attempts: dict[Row, list[Row]] = {}
    for start, end in zip(starts, ends, strict=True):
        try:
            part = slurm.listing_of(fields, partial(_sacct, start, end), SEPARATOR)
        except CommandFailed as failure:
            is_large = any(word in str(failure) for word in ("Too wide", "size limit", "timeout"))
            hint = " Ask for less at a time, as with chunk=1d." * is_large
            raise InputError(
                f"Cannot get the jobs, so nothing is written. {failure}{hint}"
            ) from None
        if missing := [name for name in _NEEDED if name not in part.header]:
            raise InputError(f"Cannot get the jobs: sacct's answer has no {', '.join(missing)}.")
        jobs.header = part.header
        jobs.unreadable += part.unreadable
        attempts |= _by_attempt(part)  # a job that spans two parts is newer in the second
    jobs.rows = [row for rows in attempts.values() for row in rows]
    if not jobs.rows:
        raise InputError(
            f"sacct shows you no jobs from {starts[0]} to {ends[-1]} (UTC), so nothing is written. "
            "Set an earlier since, or run this as a user who may see everyone's jobs."
        )
    return jobs


def _sacct(start: str, end: str, fields: list[str]) -> list[str]:
    return [
        *("sacct", "--allusers", "--allocations", "--duplicates", "--parsable"),
        *(f"--delimiter={SEPARATOR}", f"--starttime={start}", f"--endtime={end}"),
        f"--format={','.join(fields)}",
    ]


def _by_attempt(part: Listing) -> dict[Row, list[Row]]:
    """Group the rows by id and submission: a requeued job is submitted anew, and ids are reused."""
    identity = itemgetter(part.header.index("JobIDRaw"), part.header.index("Submit"))
    attempts = defaultdict(list)
    for row in part.rows:
        attempts[identity(row)].append(row)
    return attempts
