"""The copies of a workload that a comparison replays."""

import numpy as np
import pandas as pd

from sim.config.schema import Config
from sim.model.errors import InputError
from sim.model.units import DAY, WEEK, counted, human_time
from sim.scenario.load import resubmit
from sim.scenario.notes import Notes


def vary(jobs: pd.DataFrame, config: Config, number: int, notes: Notes) -> pd.DataFrame:
    """Return the replicate with this number, which is the same under every policy."""
    if config.resample == "users":
        jobs = resample_users(jobs, np.random.default_rng([config.seed, 2, number]), notes)
    notes.assume("shake", f"Each submission is moved by up to {human_time(config.shake_s)}.")
    return shake(jobs, config.shake_s, np.random.default_rng([config.seed, 1, number]))


def resample_users(jobs: pd.DataFrame, rng: np.random.Generator, notes: Notes) -> pd.DataFrame:
    """Draw each team's users with replacement, after Zakay and Feitelson.

    Each drawn user's jobs are rotated in time by whole weeks, or days in a short trace. That keeps
    their daily rhythm, and stops two draws of one user from always submitting together.
    """
    named = jobs.user != ""
    if not named.any():
        raise InputError("resample=users needs users, and the trace names none.")
    span_s = int(jobs.submit.max())
    step_s = WEEK if span_s >= 4 * WEEK else DAY
    steps = max(span_s // step_s, 1)
    people = jobs[named][["account", "user"]].drop_duplicates()
    drawn = pd.concat(
        team.iloc[rng.integers(len(team), size=len(team))] for _, team in people.groupby("account")
    )
    twin = drawn.groupby(["account", "user"]).cumcount().to_numpy()
    drawn = drawn.assign(twin=twin, turn=rng.integers(steps, size=len(drawn)) * step_s)
    copy = jobs.merge(drawn, on=["account", "user"])
    suffix = ("#" + (copy.twin + 1).astype(str)).where(copy.twin > 0, "")
    turned = (copy.submit + copy.turn) % (steps * step_s)
    copy = resubmit(copy, turned.where(copy.submit < steps * step_s, copy.submit))
    copy = renamed(copy, suffix).assign(user=copy.user + suffix)
    copy = pd.concat([copy[list(jobs)], jobs[~named]], ignore_index=True).astype(jobs.dtypes)
    copy = resubmit(copy, copy.submit - copy.submit.min())
    text = "Each copy draws every team's users anew, and rotates their jobs by whole "
    text += "weeks." if step_s == WEEK else "days."
    if not named.all():
        text += f" It keeps the {counted(int((~named).sum()), 'job')} without a user."
    notes.assume("resample", text)
    return copy.assign(measured=copy.submit >= jobs.submit[jobs.measured].min())


def renamed(jobs: pd.DataFrame, suffix: pd.Series) -> pd.DataFrame:
    """Add each job's suffix to its id, its array and the names that it waits for."""
    jobs = jobs.assign(job_id=jobs.job_id + suffix)
    if "array" in jobs:
        jobs["array"] = jobs["array"].mask(jobs["array"] != "", jobs["array"] + suffix)
    if "awaits" in jobs:
        awaits = [
            tuple(own._replace(name=own.name + end) for own in conditions)
            for conditions, end in zip(jobs.awaits, suffix, strict=True)
        ]
        jobs["awaits"] = pd.Series(awaits, jobs.index, object)
    return jobs


def shake(jobs: pd.DataFrame, most_s: int, rng: np.random.Generator) -> pd.DataFrame:
    """Move each submission at random, either way (Tsafrir, Ouaknine and Feitelson's shaking)."""
    by = pd.Series(rng.integers(-most_s, most_s, len(jobs), endpoint=True), jobs.index)
    if "array" in jobs:  # its tasks are one submission
        by = by.mask(jobs["array"] != "", by.groupby(jobs["array"]).transform("first"))
    moved = jobs.submit + by
    jobs = resubmit(jobs, moved - moved.min())
    return jobs.sort_values("submit", kind="stable").reset_index(drop=True)
