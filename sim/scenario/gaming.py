"""Users who game the policy: they inflate priorities, ask for protection, squat or split jobs."""

from heapq import heappop, heappush

import numpy as np
import pandas as pd

from sim.config.assume import Assume, Gaming
from sim.model.errors import InputError
from sim.model.units import FOREVER, counted, human_time
from sim.scenario import checkpoints, feedback
from sim.scenario.draws import ranks
from sim.scenario.notes import Notes

TACTICS = ("inflate", "protect", "split", "squat")
_MOST_PARTS = 10**7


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


def ask_for_more(jobs: pd.DataFrame, tactics: pd.DataFrame) -> pd.DataFrame:
    top = jobs[jobs.priority == jobs.priority.max()]
    return jobs.assign(
        priority=jobs.priority.mask(tactics.inflate, top.priority.iloc[0]),
        qos=jobs.qos.mask(tactics.inflate, top.qos.mode().iloc[0]),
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
    ids = _new_ids("squat:" + hosts.user, jobs)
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


def split(jobs: pd.DataFrame, splitting: pd.Series, length_s: int, notes: Notes) -> pd.DataFrame:
    """Cut long jobs into chained parts, each of which takes `length_s`, restart included."""
    cut = splitting & jobs.resumable & (jobs.kind == "batch") & (jobs.duration > length_s)
    whole = jobs[cut]
    later_s = length_s - whole.restart_s
    if (later_s < 1).any():
        raise InputError("assume.gaming.split_length must be longer than a restart.")
    counts = 1 + -(-(whole.duration - length_s) // later_s)
    if counts.sum() > _MOST_PARTS:
        raise InputError(f"assume.gaming.split_length gives over {_MOST_PARTS:,} parts. Raise it.")
    parts = whole.loc[whole.index.repeat(counts)]
    number = parts.groupby(level=0).cumcount().to_numpy()
    parts, first = parts.reset_index(drop=True), number == 0
    full_s = np.where(first, length_s, length_s - parts.restart_s)
    done_s = np.where(first, 0, length_s + (number - 1) * full_s)
    ids = parts.job_id.where(first, _new_ids(parts.job_id + "#" + (number + 1).astype(str), jobs))
    parts = parts.assign(
        job_id=ids,
        part_of=parts.job_id.mask(first),
        duration=np.minimum(full_s, parts.duration - done_s),
        time_limit=np.minimum(parts.time_limit, full_s),
        eligible=parts.eligible.where(first, parts.submit),
        submit_releases=parts.submit_releases.where(first),
        end_releases=parts.end_releases.where(np.roll(first, -1), ids.shift(-1)),
        think=parts.think.where(first, 0),
        in_backlog=parts.in_backlog & first,
    )
    notes.generated += len(parts) - len(whole)
    in_place = pd.concat([jobs[~cut], parts[first].set_axis(whole.index)]).sort_index()
    return pd.concat([in_place, parts[~first]], ignore_index=True)


def _new_ids(ids: pd.Series, jobs: pd.DataFrame) -> pd.Series:
    """Add primes until the ids differ from every job's."""
    while ids.isin(jobs.job_id).any():
        ids = ids + "'"
    return ids
