"""Makes a long replay cheap, by letting events far ahead happen in batches."""

from typing import NamedTuple

from sim.engine.clock import Clock
from sim.engine.work import Work
from sim.model.job import Attempt
from sim.model.units import FOREVER

_STEPS_IN_A_SERIAL_JOB = 4


class Grid(NamedTuple):
    """Times that lie further apart, the further they are from `start`. At first, all times are."""

    start: int
    unit_s: int
    """The smallest step, which the policy's timers must divide. Each other is a double."""
    steps: int
    """No step is more than the time since `start` divided by this."""
    longest_s: int
    serial: frozenset[int] = frozenset()
    """The rows of jobs that run one after another, so that rounding each up would add up."""

    def step_at(self, time: int, most_s: int = FOREVER) -> int:
        units = min((time - self.start) // self.steps, self.longest_s, most_s) // self.unit_s
        return self.unit_s << units.bit_length() - 1 if units > 0 else 1

    def at_or_after(self, time: int) -> int:
        return time + -time % self.step_at(time)


class CoarseClock(Clock):
    """A timer waits for the next time on the grid, unless a serial job has just ended."""

    grid: Grid | None = None
    exact_at: set[int]

    def wake_at(self, time: int) -> None:
        if self.grid and self.time not in self.exact_at:
            time = self.grid.at_or_after(time)
        super().wake_at(time)


class CoarseWork(Work):
    """Attempts end on the grid. What one gains or loses by that, the next ones make up for."""

    clock: CoarseClock | None = None
    _surplus_gpu_s = 0

    def plan(self, attempt: Attempt, start: int) -> int:
        end, job = super().plan(attempt, start), attempt.job
        if not (self.clock and (grid := self.clock.grid)):
            return end
        if job.row in grid.serial:
            step = grid.step_at(end, (end - start) // _STEPS_IN_A_SERIAL_JOB)
            end = max((end + step // 2) // step * step, self._state.now + (step > 1))
            self.clock.exact_at.add(end)
            return end
        if (step := grid.step_at(end)) == 1:
            return end
        wanted = end - max(-step, min(self._surplus_gpu_s // (job.gpus or FOREVER), step))
        earliest = grid.at_or_after(max(start, self._state.now) + 1)
        rounded = max((wanted + step // 2) // step * step, earliest)
        self._surplus_gpu_s += job.gpus * (rounded - end)
        return rounded
