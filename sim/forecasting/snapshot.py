"""The live files of a site's folder, and whether they agree with each other."""

import time
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import pandas as pd

from sim.forecasting.present import A_HOLD, OVER, PENDING, RUNNING, Present, task_ids
from sim.io.files import read_bytes, read_text
from sim.io.inputs import note_input
from sim.io.table import Table
from sim.model.errors import InputError, some_of
from sim.model.hosts import expand_hosts
from sim.model.units import HOUR, MINUTE, counted, human_time
from sim.model.workload import Source, optional
from sim.scenario.notes import Notes
from sim.sites.accounts_file import AccountsFile
from sim.sites.slurm.queue import read_queue
from sim.sites.slurm.scontrol import NodeState, node_states

_STALE_S = HOUR
_APART_S = 5 * MINUTE
"""Files that were made further apart than this are not one snapshot."""
_OVERRUN_S = 10 * MINUTE
_HOLDS = "JobHeld|JobHoldMax|.* held"
_FAULTS = (
    "DependencyNeverSatisfied|PartitionDown|PartitionInactive|ReservationDeleted|Invalid|"
    "BadConstraints|AccountNotAllowed|QOSNotAllowed"
)
"""Like _HOLDS, Slurm's reasons for a wait that only a person can end."""
_WITHOUT = {
    "squeue.txt": "jobs that wait for a dependency or are held are missing, as sacct omits them",
    "nodes.txt": "only events.txt can say which nodes are down or drained",
}


class Snapshot:
    """Each part is None if the folder lacks its file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _file(self, name: str) -> Path | None:
        if not (path := self.folder / name).is_file():
            return None
        note_input(path)
        return path if read_bytes(path).strip() else None

    @cached_property
    def queue(self) -> pd.DataFrame | None:
        return read_queue(path) if (path := self._file("squeue.txt")) else None

    @property
    def queue_table(self) -> Table | None:
        return (
            None
            if self.queue is None
            else Table(str(self.folder / "squeue.txt"), self.queue.copy())
        )

    @cached_property
    def nodes(self) -> list[NodeState] | None:
        return node_states(path, read_text(path)) if (path := self._file("nodes.txt")) else None

    @cached_property
    def epoch_s(self) -> int | None:
        if not (path := self._file("epoch.txt")):
            return None
        text = read_text(path).strip().strip('"')
        if not (text.isdecimal() and 9 <= len(text) <= 10):
            raise InputError(f"{path} must hold the time in seconds since 1970, not {text[:30]!r}.")
        return int(text)

    @cached_property
    def raw_usage(self) -> dict[str, float] | None:
        """RawUsage, by the path of each account and user. The root's path is blank."""
        if not (path := self._file("sshare.txt")):
            return None
        accounts = AccountsFile(path, None).accounts
        usage = {
            own.path: own.raw_usage for account in accounts for own in (account, *account.users)
        }
        return usage | {"": sum(own.raw_usage for own in accounts.children(""))}

    @cached_property
    def reasons(self) -> dict[str, str]:
        """Slurm's own reason for each pending job, by id."""
        if self.queue is None:
            return {}
        pending = self.queue[self.queue.State == "PENDING"]
        rows = zip(pending.JobID, pending.Reason, strict=True)
        return {task: reason for job_id, reason in rows for task in task_ids(job_id) or [job_id]}

    def moment(self, source: Source, last_event_s: int, notes: Notes) -> int:
        """When it was taken, on the trace's clock: the latest time that any of its files shows."""
        origin_s = int(source.origin.timestamp()) if source.origin else 0
        is_comparable = bool(source.origin) and not (source.wall_clock and not source.timezone)
        now = last_event_s
        if self.epoch_s and is_comparable:
            now = max(now, self.epoch_s - origin_s)
            if (late_s := origin_s + now - self.epoch_s) > _APART_S:
                notes.warnings.append(
                    f"The jobs have times up to {human_time(late_s)} after epoch.txt, so the files "
                    "are not one snapshot. The forecast starts from the latest."
                )
        elif (
            source.origin
            and abs((self.epoch_s or 0) - origin_s - now) > _STALE_S / 4
            and not is_comparable
        ):
            notes.warnings.append(
                "The jobs have local times, which are taken as UTC, so the forecast's seconds "
                "since 1970 may be hours off and its age is unknown. Set trace.timezone."
            )
        if is_comparable and (age_s := time.time() - origin_s - now) > _STALE_S:
            taken = datetime.fromtimestamp(origin_s + now, UTC)
            notes.warnings.append(
                f"The snapshot is stale: it is from {taken:%Y-%m-%d %H:%M} UTC, "
                f"{human_time(age_s)} ago, and the forecast starts from then. Collect it again."
            )
        return now

    def settle(self, present: Present, notes: Notes) -> Present:
        """Let squeue say which jobs are live or held, and warn where the files disagree."""
        for name, part in (("squeue.txt", self.queue), ("nodes.txt", self.nodes)):
            if part is None:
                notes.warnings.append(f"The folder has no {name}, so {_WITHOUT[name]}.")
        if self.queue is not None:
            settled = self._by_the_queue(present.jobs, self.queue, present.now, notes)
            reasons = settled.job_id.map(self.reasons).astype("string").fillna("")
            present = (
                present.with_jobs(settled)
                .holding(reasons.str.match(f"(?:{_HOLDS})"), A_HOLD)
                .holding(reasons.str.match(f"(?:{_FAULTS})"), "never: Slurm says " + reasons)
                .with_dependents((reasons == "Dependency").astype(bool))
            )
        jobs = present.jobs
        _check_ages(jobs, present.now, notes)
        self._check_nodes(jobs[jobs.state == RUNNING], notes)
        return present

    def _by_the_queue(
        self, jobs: pd.DataFrame, queue: pd.DataFrame, now: int, notes: Notes
    ) -> pd.DataFrame:
        is_listed = jobs.job_id.isin([*queue.JobID, *self.reasons])
        is_new = jobs.submit > max(
            now - MINUTE, jobs.submit[is_listed].max() if is_listed.any() else 0
        )
        lost = jobs.state.isin([RUNNING, PENDING]) & ~is_listed & ~is_new
        if lost.any():
            notes.warnings.append(
                f"jobs.txt has {counted(int(lost.sum()), 'job')} running that squeue.txt lacks, "
                f"taken to have ended: {some_of(jobs.job_id[lost], 4)}. The files were made at "
                "different times, squeue hides others' jobs (PrivateData), or they are runaways."
            )
        ended = jobs[is_listed & (jobs.state == OVER)]
        if len(early := ended.job_id[ended.start + ended.duration < now - _APART_S]):
            notes.warnings.append(
                f"squeue.txt is older than jobs.txt, in which {counted(len(early), 'job')} that it "
                f"lists have long ended: {some_of(early, 4)}."
            )
        return jobs.assign(state=jobs.state.mask(lost, OVER))

    def _check_nodes(self, running: pd.DataFrame, notes: Notes) -> None:
        """Compare the GPUs in use, and look for jobs on nodes that are down."""
        counted_nodes = [node for node in self.nodes or () if node.gpus_in_use is not None]
        in_use, held = sum(node.gpus_in_use or 0 for node in counted_nodes), int(running.gpus.sum())
        if counted_nodes and abs(in_use - held) > max(running.gpus.max() if held else 0, held / 20):
            notes.warnings.append(
                f"nodes.txt has {counted(in_use, 'GPU')} in use, but the running jobs hold "
                f"{held:,}. The files were made at different times, or some jobs are hidden."
            )
        down = {node.name for node in self.nodes or () if node.state.upper().startswith("DOWN")}
        lists = optional(running, "node_list").dropna() if down else pd.Series(dtype=object)
        if there := [
            row for row, text in lists.items() if down.intersection(expand_hosts(text, ""))
        ]:
            notes.warnings.append(
                f"Jobs run on nodes that nodes.txt has as down, and are taken to run on: "
                f"{some_of(running.job_id[there], 4)}."
            )


def _check_ages(jobs: pd.DataFrame, now: int, notes: Notes) -> None:
    running = jobs[jobs.state == RUNNING]
    if "seen" in running and len(running) and (behind_s := now - running.seen.min()) > _APART_S:
        notes.warnings.append(
            f"Running jobs were last seen up to {human_time(behind_s)} before the snapshot's time, "
            "so jobs.txt or squeue.txt is stale. Some may have ended since."
        )
    over = (now - running.start > running.time_limit + _OVERRUN_S).fillna(False).astype(bool)
    if over.any():
        notes.warnings.append(
            f"Running jobs are well past their time limits: {some_of(running.job_id[over], 4)}. "
            "The snapshot may be stale, or the limits not enforced."
        )
