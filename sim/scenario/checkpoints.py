"""What each job saves, how long that takes, and what it loses when it is interrupted."""

from functools import cache

import numpy as np
import pandas as pd

from sim.config.assume import Assume, Checkpoints
from sim.model.rules import Recovery
from sim.model.units import FOREVER, counted, human_time
from sim.network import profiles
from sim.scenario.draws import draws
from sim.scenario.notes import Notes

CHECKPOINT_BYTES_PER_PARAMETER = 12
"""32-bit weights, and the two moments that Adam keeps of each."""

_COLUMNS = ("checkpoint_s", "save_s", "restart_s", "grace_s", "saves_in_grace")
"""The fields of a Recovery, as columns of the jobs."""


def with_recovery(jobs: pd.DataFrame, assume: Assume, seed: int, notes: Notes) -> pd.DataFrame:
    rules = assume.checkpoints
    interactive = (jobs.kind == "interactive").to_numpy(bool)
    drawn = draws(jobs.job_id, seed, "resumable") >= rules.non_resumable
    assumed = pd.Series(np.where(interactive, assume.interactive.restorable, drawn), jobs.index)
    resumable = jobs.resumable.fillna(assumed).astype(bool)
    marked = int((interactive & ~resumable).sum())
    if marked and assume.interactive.restorable and rules.restart_s:  # not by assume=nothing
        notes.warnings.append(
            f"assume.interactive.restorable does not hold for {counted(marked, 'job')} that the "
            "trace marks as not resumable."
        )
    models, names = pd.factorize(jobs.model.fillna(""))
    gbytes = [_checkpoint_gbytes(name, assume) for name in names]
    options = [*(_recovery(rules, size) for size in gbytes), restorable(rules), Recovery(FOREVER)]
    choice = np.where(interactive & assume.interactive.restorable, len(names), models)
    choice[~resumable] = len(names) + 1
    sized = int(np.isin(choice, [n for n, size in enumerate(gbytes) if size]).sum())
    _note_checkpoints(rules, sized, notes)
    _note_losses(jobs[jobs.resumable.isna()], int((~resumable).sum()), assume, notes)
    table = pd.DataFrame(options, columns=_COLUMNS).iloc[choice].set_axis(jobs.index)
    return jobs.assign(resumable=resumable, **table)


def restorable(rules: Checkpoints) -> Recovery:
    return Recovery(0, restart_s=rules.restart_s)


def as_columns(recovery: Recovery) -> dict[str, object]:
    return dict(zip(_COLUMNS, recovery, strict=True))


def recoveries(jobs: pd.DataFrame) -> list[Recovery]:
    return list(map(cache(Recovery), *(jobs[name].tolist() for name in _COLUMNS)))


def _checkpoint_gbytes(model: str, assume: Assume) -> float | None:
    profile = profiles.find(assume.profiles, model) if model else None
    if profile is None or assume.checkpoints.storage_gbytes_per_s is None:
        return None
    return float(profile.fields["params_b"] * CHECKPOINT_BYTES_PER_PARAMETER)


def _recovery(rules: Checkpoints, gbytes: float | None) -> Recovery:
    interval_s, save_s, restart_s = rules.interval_s, rules.save_s, rules.restart_s
    if gbytes and rules.storage_gbytes_per_s:
        save_s = round(gbytes / rules.storage_gbytes_per_s)
        restart_s += save_s
        interval_s = interval_s and max(interval_s, round(save_s / rules.most_overhead))
    in_time = rules.grace_s > 0 and save_s <= rules.grace_s
    pause_s = save_s if rules.save_s else 0
    return Recovery(interval_s, pause_s, restart_s, min(save_s, rules.grace_s), in_time)


def _note_checkpoints(rules: Checkpoints, sized: int, notes: Notes) -> None:
    notes.assume(
        "assume.checkpoint_interval",
        f"Jobs save a checkpoint every {human_time(rules.interval_s)}, and lose the work since the "
        "last one when interrupted."
        if rules.interval_s
        else "An interrupted job that can resume loses no work.",
    )
    if rules.save_s:
        text = (
            f"Each checkpoint adds a pause of {human_time(rules.save_s)} to the recorded duration."
        )
        notes.assume("assume.checkpoint_save", text)
    cost = (
        f"takes {human_time(rules.restart_s)} on the job's GPUs" if rules.restart_s else "is free"
    )
    notes.assume("assume.restart_cost", f"Resuming after an interruption {cost}.")
    if sized:
        notes.assume(
            "assume.storage_gbytes_per_s",
            f"For the {counted(sized, 'job')} with a known model, saving and restoring move "
            f"{CHECKPOINT_BYTES_PER_PARAMETER} bytes a parameter at "
            f"{rules.storage_gbytes_per_s:g} GB/s, and checkpoints are far enough apart to take at "
            f"most {rules.most_overhead:.0%} of the time.",
        )
    if rules.grace_s:
        text = f"A job that is preempted or drained may stay {human_time(rules.grace_s)} to save."
        notes.assume("assume.grace", text)


def _note_losses(unmarked: pd.DataFrame, fragile: int, assume: Assume, notes: Notes) -> None:
    share = assume.checkpoints.non_resumable
    if (unmarked.kind == "interactive").any():
        fate = "keep their state" if assume.interactive.restorable else "start over"
        notes.assume("assume.interactive.restorable", f"Interactive jobs {fate} when interrupted.")
    if fragile:
        drawn = f" That includes {share:.0%} of the batch jobs, drawn at random." if share else ""
        text = f"Jobs that cannot resume ({fragile:,}) start over when interrupted.{drawn}"
        notes.assume("assume.non_resumable", text)
    notes.assume(
        "assume.abandon_after",
        f"A job is abandoned after {counted(assume.abandon_after, 'attempt')} in a row that "
        "kept nothing.",
    )
