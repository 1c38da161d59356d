"""Users who game the policy: they inflate priorities, ask for protection, squat or split jobs."""

from heapq import heappop, heappush

import numpy as np
import pandas as pd

from sim.config.assume import Assume, Gaming
from sim.model.errors import InputError
from sim.model.units import FOREVER, counted, human_time
from sim.scenario import checkpoints, feedback
from sim.scenario.draws import ranks
from sim.scenario.limits import LimitRules
from sim.scenario.notes import Notes
from sim.scenario.parts import new_ids
from sim.scenario.requests import BLANKS

TACTICS = ("inflate", "protect", "split", "squat")
_OF_NO_HOST = (
    BLANKS | {"part_s": FOREVER} | dict.fromkeys(["awaits", "too_long", "min_gpus", "max_gpus"])
)
"""An idle job asks for GPUs alone, whatever its user's first job did."""


def choose_tactics(jobs: pd.DataFrame, gaming: Gaming, seed: int, notes: Notes) -> pd.DataFrame:
    """Return, for each job, the tactics that its user has adopted by its submission."""
    named = jobs.user != ""
    if not named.any():
        raise InputError("assume.gaming needs users, and the trace names none.")
    elapsed = jobs.submit / max(1, jobs.submit.max())
    inflating = gaming.inflate + (gaming.inflate_final - gaming.inflate) * elapsed
    shares = dict(
        zip(TACTICS, (inflating, gaming.protect, gaming.split, gaming.squat), strict=True)
    )
    chosen = pd.DataFrame(
        {
            name: ranks(jobs.user[named], seed, name).reindex(jobs.index) < share
            for name, share in shares.items()
        }
    )
    growing = gaming.inflate_final > gaming.inflate
    descriptions = {
        "inflate": f"{'come to ' * growing}ask for the top priority and not to be preempted",
        "protect": "ask for the longest protection",
        "split": f"cut resumable jobs into parts of {human_time(gaming.split_length_s)}",
        "squat": f"hold {counted(gaming.squat_gpus, 'GPU')} each with an idle job, in which they "
        "do the interactive work that fits",
    }
    for name in TACTICS:
        if np.any(shares[name]):
            users = f"{jobs.user[chosen[name]].nunique():,} of {jobs.user[named].nunique():,} users"
            notes.assume(f"assume.gaming.{name}", f"{users} {descriptions[name]}.")
            if not chosen[name].any():
                notes.warnings.append(f"assume.gaming.{name} is too small a share: {users}.")
    if chosen.protect.any() and (jobs.min_runtime[chosen.protect] >= FOREVER).all():
        notes.warnings.append(
            "assume.gaming.protect does nothing while honest users also ask for the longest "
            "protection. Try assume.min_runtime=checkpoint."
        )
    return chosen


def ask_for_more(jobs: pd.DataFrame, tactics: pd.DataFrame, limits: LimitRules) -> pd.DataFrame:
    """A job keeps its own QOS if the top one would refuse it, or cut its time."""
    top = jobs[jobs.priority == jobs.priority.max()]
    qos = top.qos.mode().iloc[0]
    return jobs.assign(
        priority=jobs.priority.mask(tactics.inflate, top.priority.iloc[0]),
        qos=jobs.qos.mask(tactics.inflate & limits.allow_qos(jobs, qos), qos),
        preemptible=jobs.preemptible & ~tactics.inflate,
        min_runtime=jobs.min_runtime.mask(tactics.inflate | tactics.protect, FOREVER),
    )


def squat(
    jobs: pd.DataFrame, squatting: pd.Series, assume: Assume, notes: Notes
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each squatter's idle job (the host), and the jobs that run inside those (guests).

    A host lasts from its user's first submission to the end of the trace.
    """
    gpus, own = assume.gaming.squat_gpus, jobs[squatting]
    guests = own.loc[_fit_inside(own[own.kind == "interactive"], gpus)]
    hosts = own.drop_duplicates("user").set_index("user", drop=False)
    ids = new_ids("squat:" + hosts.user, jobs)
    by_user = guests.assign(
        end=guests.submit + guests.duration, used=guests.gpus * guests.duration * guests.busy
    ).groupby("user")
    end = by_user.end.max().reindex(hosts.index, fill_value=0).clip(lower=jobs.submit.max())
    duration = (end - hosts.submit).astype("int64")
    hosts = feedback.unlinked(hosts).assign(
        job_id=ids,
        duration=duration,
        time_limit=duration,
        gpus=gpus,
        nodes=pd.Series(None, hosts.index, "Int64"),
        model=pd.Series(None, hosts.index, "string"),
        eligible=hosts.submit,
        kind="interactive",
        busy=(by_user.used.sum() / (duration * gpus)).reindex(hosts.index).fillna(0).astype(float),
        min_runtime=FOREVER,
        resumable=True,
        measured=False,
        **checkpoints.as_columns(checkpoints.restorable(assume)),
        **{name: blank for name, blank in _OF_NO_HOST.items() if name in hosts},
    )
    notes.generated += len(hosts)
    notes.skip("run inside a squatter's idle job", len(guests))
    return hosts, guests.assign(host=guests.user.map(ids))


def _fit_inside(jobs: pd.DataFrame, gpus: int) -> list[int]:
    """Return the rows of the jobs that fit in their user's `gpus`, at the trace's times."""
    rows = []
    for _, own in jobs.groupby("user"):
        spare = gpus
        running: list[tuple[int, int]] = []
        for row, submit, duration, asked in own[["submit", "duration", "gpus"]].itertuples():
            while running and running[0][0] <= submit:
                spare += heappop(running)[1]
            if asked <= spare:
                spare -= asked
                heappush(running, (submit + duration, asked))
                rows.append(row)
    return sorted(rows)


def part_lengths(jobs: pd.DataFrame, splitting: pd.Series, length_s: int) -> pd.Series:
    """The length of each part of the jobs that these users cut up; FOREVER for the others."""
    cut = splitting & jobs.resumable & (jobs.kind == "batch") & (jobs.duration > length_s)
    if (jobs.restart_s[cut] >= length_s).any():
        raise InputError("assume.gaming.split_length must be longer than a restart.")
    return pd.Series(np.where(cut, length_s, FOREVER), jobs.index)
