"""What only the engine knows: how much work each job has left, and how fast it goes."""

from array import array

import numpy as np

from sim.engine.packing import Ints
from sim.engine.stays import NEVER_BEGAN, PLAN, Stays
from sim.model.job import Job, Placement
from sim.model.rules import AS_RECORDED, Pacing
from sim.policies.view import State


class Work:
    def __init__(self, durations: Ints, pacing: Pacing | None, state: State, stays: Stays) -> None:
        self._left = array("q", durations.astype(np.int64).tobytes())
        self._turns = array("q", [0]) * len(durations)  # of each job's latest attempt
        self._pacing = pacing
        self._state = state
        self._stays = stays

    def plan(self, job: Job, placement: Placement, start: int, until: int, funded: bool) -> int:
        """Records how it goes if left alone, and returns its end. It gets its GPUs at `start`."""
        state, pace, row = self._state, AS_RECORDED, job.row
        length = work_s = self._left[row]
        if self._pacing:
            pace = self._pacing.start(job, placement)
            if length and pace.slowdown != 1:
                length = max(1, round(length * pace.slowdown))
        recovery = state.recoveries[row]
        restart_s = recovery.restart_s if row in state.ran_s else 0
        save_s = recovery.save_s and recovery.with_saves(length) - length
        end, handover_s = start + restart_s + length + save_s, start - state.now
        stay = PLAN.pack(row, start, end, work_s, restart_s, save_s, handover_s, until, funded)
        self._turns[row] = self._stays.add(stay, placement, pace)
        return end

    def grace_s(self, job: Job) -> int:
        """How long the job stays on if it is told to leave now: not at all with nothing to save."""
        recovery = self._state.recoveries[job.row]
        if not recovery.grace_s:
            return 0
        plan = self._stays[self._turns[job.row]]
        running_s = max(0, self._state.now - plan.start - plan.restart_s)
        return recovery.grace_s if recovery.progress(running_s)[1] else 0

    def cut(self, job: Job, stopped: int, outcome: int, by: int, saved: bool) -> bool | None:
        """The job leaves now, and stopped working at `stopped`; `saved` if it keeps the latest.

        Returns whether it kept any work; None if it never got its GPUs.
        """
        turn, end = self._turns[job.row], self._state.now
        plan = self._stays[turn]
        start, recovery = plan.start, self._state.recoveries[job.row]
        if start > end:
            waited_s = plan.handover_s - (start - end)
            self._stays[turn] = plan._replace(outcome=NEVER_BEGAN, handover_s=waited_s)
            return None
        stopped = max(stopped, start)
        restart_s = min(plan.restart_s, stopped - start)
        kept_s, recent_s = recovery.progress(stopped - start - restart_s)
        if saved:
            kept_s += recent_s
            save_s = end - start - restart_s - kept_s
        else:
            save_s = recovery.save_s and kept_s // recovery.interval_s * recovery.save_s
        work_s = min(plan.work_s, int(kept_s / self._stays.paces[turn].slowdown))
        self._left[job.row] -= work_s
        self._stays[turn] = plan._replace(
            end=end,
            work_s=work_s,
            restart_s=restart_s,
            save_s=save_s,
            outcome=outcome,
            preempted_by=by,
            lost_s=end - start - restart_s - kept_s - save_s,
            grace_s=end - stopped,
        )
        return work_s > 0
