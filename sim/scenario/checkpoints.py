"""What each job saves, how long that takes, and what it loses when it is interrupted."""

from functools import cache

import numpy as np
import pandas as pd

from sim.config.assume import Assume
from sim.model.rules import Recovery
from sim.model.units import FOREVER, counted, human_time
from sim.network import profiles
from sim.scenario.draws import draws
from sim.scenario.notes import Notes

CHECKPOINT_BYTES_PER_PARAMETER = 12
"""A 32-bit weight, and Adam's two moments."""

ALL_RESUME = "Every job can resume after an interruption."

_COLUMNS = ("checkpoint_s", "save_s", "restart_s", "grace_s", "saves_in_grace")
"""The fields of a Recovery, as columns of the jobs."""


def with_recovery(jobs: pd.DataFrame, assume: Assume, seed: int, notes: Notes) -> pd.DataFrame:
    """Add `resumable`, and each job's Recovery as columns."""
    interactive = (jobs.kind == "interactive").to_numpy(bool)
    drawn = draws(jobs.job_id, seed, "resumable") >= assume.non_resumable
    assumed = pd.Series(np.where(interactive, assume.interactive.restorable, drawn), jobs.index)
    resumable = jobs.resumable.fillna(assumed).astype(bool)
    marked = int((interactive & ~resumable).sum())
    if marked and assume.interactive.restorable and assume.restart_cost_s:  # not for assume=nothing
        notes.warnings.append(
            f"assume.interactive.restorable does not hold for {counted(marked, 'job')} that the "
            "trace marks as not resumable."
        )
    models, names = pd.factorize(jobs.model.fillna(""))
    gbytes = [_checkpoint_gbytes(name, assume) for name in names]
    options = [*(_recovery(assume, size) for size in gbytes), restorable(assume), Recovery(FOREVER)]
    choice = np.where(interactive & assume.interactive.restorable, len(names), models)
    choice[~resumable] = len(names) + 1
    sized = int(np.isin(choice, [n for n, size in enumerate(gbytes) if size]).sum())
    _note_checkpoints(assume, sized, notes)
    _note_losses(jobs[jobs.resumable.isna()], int((~resumable).sum()), assume, notes)
    table = pd.DataFrame(options, columns=_COLUMNS).iloc[choice].set_axis(jobs.index)
    return jobs.assign(resumable=resumable, **table)


def restorable(assume: Assume) -> Recovery:
    """Return the recovery of a job that keeps its whole state, and pays only for a restart."""
    return Recovery(0, restart_s=assume.restart_cost_s)


def as_columns(recovery: Recovery) -> dict[str, object]:
    return dict(zip(_COLUMNS, recovery, strict=True))


def recoveries(jobs: pd.DataFrame) -> list[Recovery]:
    return list(map(cache(Recovery), *(jobs[name].tolist() for name in _COLUMNS)))


def _checkpoint_gbytes(model: str, assume: Assume) -> float | None:
    profile = profiles.find(assume.profiles, model) if model else None
    if profile is None or assume.storage_gbytes_per_s is None:
        return None
    return float(profile.fields["params_b"] * CHECKPOINT_BYTES_PER_PARAMETER)


def _recovery(assume: Assume, gbytes: float | None) -> Recovery:
    interval_s, save_s, restart_s = (
        assume.checkpoint_interval_s,
        assume.checkpoint_save_s,
        assume.restart_cost_s,
    )
    if gbytes and assume.storage_gbytes_per_s:
        save_s = round(gbytes / assume.storage_gbytes_per_s)
        restart_s += save_s
        interval_s = interval_s and max(interval_s, round(save_s / assume.checkpoint_overhead))
    in_time = assume.grace_s > 0 and save_s <= assume.grace_s
    pause_s = save_s if assume.checkpoint_save_s else 0
    return Recovery(interval_s, pause_s, restart_s, min(save_s, assume.grace_s), in_time)


def _note_checkpoints(assume: Assume, sized: int, notes: Notes) -> None:
    """`sized` counts the jobs whose checkpoints have a known size."""
    interval_s, restart_s = assume.checkpoint_interval_s, assume.restart_cost_s
    notes.assume(
        "assume.checkpoint_interval",
        f"Jobs save a checkpoint every {human_time(interval_s)}, and lose the work since the "
        "last one when interrupted."
        if interval_s
        else "An interrupted job that can resume loses no work.",
    )
    if save_s := assume.checkpoint_save_s:
        text = f"Each checkpoint adds a pause of {human_time(save_s)} to the recorded duration."
        notes.assume("assume.checkpoint_save", text)
    cost = f"takes {human_time(restart_s)} on the job's GPUs" if restart_s else "is free"
    notes.assume("assume.restart_cost", f"Resuming after an interruption {cost}.")
    if sized:
        notes.assume(
            "assume.storage_gbytes_per_s",
            f"For the {counted(sized, 'job')} with a known model, saving and restoring move "
            f"{CHECKPOINT_BYTES_PER_PARAMETER} bytes a parameter at "
            f"{assume.storage_gbytes_per_s:g} GB/s, and checkpoints are far enough apart to take "
            f"at most {assume.checkpoint_overhead:.0%} of the time.",
        )
    if assume.grace_s:
        text = f"A job that is preempted or drained may stay {human_time(assume.grace_s)} to save."
        notes.assume("assume.grace", text)


def _note_losses(unmarked: pd.DataFrame, non_resumable: int, assume: Assume, notes: Notes) -> None:
    share = assume.non_resumable
    if (unmarked.kind == "interactive").any():
        fate = "keep their state" if assume.interactive.restorable else "start over"
        notes.assume("assume.interactive.restorable", f"Interactive jobs {fate} when interrupted.")
    if non_resumable:
        drawn = f" That includes {share:.0%} of the batch jobs, drawn at random." if share else ""
        text = f"Jobs that cannot resume ({non_resumable:,}) start over when interrupted.{drawn}"
        notes.assume("assume.non_resumable", text)
    elif (unmarked.kind == "batch").any():
        notes.assume("assume.non_resumable", ALL_RESUME)
    notes.assume(
        "assume.abandon_after",
        f"A job is abandoned after {counted(assume.abandon_after, 'attempt')} in a row that "
        "kept nothing.",
    )
