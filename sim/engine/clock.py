"""The clock, and what is due at each future time."""

import math
from typing import Any

import simpy
from simpy.events import NORMAL

from sim.model.job import Attempt, Job


class Clock:
    """Has SimPy stop at each time at which anything is due: an instant.

    What is due is plain data, so that a copy can set up SimPy anew. The engine, not SimPy,
    decides the order of events within an instant.
    """

    def __init__(self) -> None:
        self.time = 0
        """The latest instant."""
        self.next_time: Any = math.inf
        """The next instant, if anything is due."""
        self.ends: dict[int, list[Attempt]] = {}
        """When attempts finish, unless they are cut short first."""
        self.exposures: dict[int, list[Attempt]] = {}
        """When attempts lose their protection."""
        self.rejoins: dict[int, list[Job]] = {}
        """When interrupted jobs are back in the queue."""
        self.requested: set[int] = set()
        """When the policy has asked for a pass, which it gets even if no job waits."""
        self._instants: dict[int, bool] = {}
        """Each time to come, and whether a scheduling pass has been asked for then."""
        self._wind()

    def _wind(self) -> None:
        self._env = simpy.Environment(self.time)
        # One event serves for every instant, as making a new one costs as much as scheduling it.
        self._tick = self._env.timeout(0)
        self._env.step()
        for time in self._instants:
            self._env.schedule(self._tick, NORMAL, time - self.time)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_env": None, "_tick": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._wind()

    def stop_at(self, time: int) -> None:
        """Have an instant at this time. At the present time, that makes a second one."""
        if time not in self._instants:
            self._instants[time] = False
            self._env.schedule(self._tick, NORMAL, time - self.time)
            if time < self.next_time:
                self.next_time = time

    def wake_at(self, time: int) -> None:
        """Have an instant at this time, with a scheduling pass."""
        self.stop_at(time)
        self._instants[time] = True

    def advance(self) -> bool:
        """Move to the next instant. Returns whether a pass was asked for then."""
        self._tick.callbacks = []
        self._env.step()
        self.time, self.next_time = self.next_time, self._env.peek()
        return self._instants.pop(self.time)
