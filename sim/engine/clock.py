"""The SimPy clock, with everything due in one second gathered into one event."""

from collections.abc import Callable
from typing import Any

import simpy
from simpy.events import NORMAL

from sim.model.job import Attempt, Job
from sim.model.units import FOREVER

_new = object.__new__


class Instant(simpy.Event):
    """What is due at one time. The engine, not SimPy, decides the order within it."""

    __slots__ = ("callbacks", "ends", "exposures", "rejoins", "time", "wake")
    _ok, _value = True, None  # like a Timeout, it has succeeded before it is scheduled
    time: int
    ends: list[Attempt]
    exposures: list[Attempt]
    rejoins: list[Job]
    wake: bool


class Clock:
    """`handle` gets each instant, and must first `reach` it."""

    def __init__(self, handle: Callable[[Any], None]) -> None:
        self._env = simpy.Environment()
        self._callbacks = [handle]
        self._due: dict[int, Instant] = {}
        self._now = 0
        self.next_time: Callable[[], float] = self._env.peek
        """Infinity if nothing is due."""

    def at(self, time: int) -> Instant:
        instant = self._due.get(time)
        if instant is None:
            instant = self._due[time] = _new(Instant)
            instant.callbacks, instant.time, instant.wake = self._callbacks, time, False
            instant.ends, instant.exposures, instant.rejoins = [], [], []
            self._env.schedule(instant, NORMAL, time - self._now)
        return instant

    def reach(self, instant: Instant) -> int:
        """Returns its time. Whatever falls due then from now on makes a second instant."""
        self._now = time = instant.time
        del self._due[time]
        return time

    def run(self, until: int) -> None:
        """Handle every instant up to and including `until`."""
        env = self._env
        if until == FOREVER:
            env.run()
        while env.peek() <= until:
            env.step()
