"""Finding out whether preemption can help a job, and whom it should evict."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, islice
from operator import attrgetter, itemgetter
from typing import Generic, NamedTuple, TypeVar

from sim.model.job import Attempt, quickly
from sim.resources.grid import Gpus


class Reach(NamedTuple):
    """The GPUs held by the running jobs that some waiting job outranks."""

    footprint: Gpus = 0
    """Where the unprotected ones are."""
    reclaimable: int = 0
    protected: int = 0


NO_REACH = Reach()
_FOOTPRINT, _SCORE = attrgetter("footprint"), itemgetter(0)


class Totals:
    """What a group of attempts holds, that are outranked together."""

    __slots__ = ("footprint", "gpus", "reclaimable")

    def __init__(self) -> None:
        self.footprint: Gpus = 0
        """Where the unprotected ones are."""
        self.reclaimable = 0
        self.gpus = 0


class Holding(Totals):
    """Totals that are kept up to date, with the unprotected attempts."""

    __slots__ = ("exposed",)

    def __init__(self) -> None:
        super().__init__()
        self.exposed: dict[int, Attempt] = {}

    def add(self, attempt: Attempt) -> None:
        self.gpus += attempt.job.gpus

    def expose(self, attempt: Attempt) -> None:
        self.exposed[attempt.job.order] = attempt
        self.footprint += attempt.footprint
        self.reclaimable += attempt.job.gpus

    def remove(self, attempt: Attempt) -> None:
        self.gpus -= attempt.job.gpus
        if self.exposed.pop(attempt.job.order, None):
            self.footprint -= attempt.footprint
            self.reclaimable -= attempt.job.gpus


Held = TypeVar("Held", bound=Totals)


class Ladder(Generic[Held]):
    """Holdings in order of a score. Each is summed once, when a threshold first lies below it."""

    def __init__(self, rungs: Iterable[tuple[float, Held]]) -> None:
        self._rungs = sorted(rungs, key=_SCORE)
        self._totals = [(0, 0, 0)]

    def reach_above(self, score: float, plus: Reach = NO_REACH) -> Reach:
        rungs, totals = self._rungs, self._totals
        above = len(rungs) - bisect_right(rungs, score, key=_SCORE)
        if not above:
            return plus
        footprint, reclaimable, protected = totals[min(above, len(totals) - 1)]
        for rung in range(len(totals), above + 1):
            held = rungs[-rung][1]
            if held.reclaimable:
                footprint += held.footprint
                reclaimable += held.reclaimable
            protected += held.gpus - held.reclaimable
            totals.append((footprint, reclaimable, protected))
        if plus[1]:
            footprint += plus[0]
        return quickly(Reach, (footprint, reclaimable + plus[1], protected + plus[2]))

    def above(self, score: float) -> list[tuple[float, Held]]:
        return self._rungs[bisect_right(self._rungs, score, key=_SCORE) :]


def choose_victims(
    free: Gpus,
    candidates: Iterable[Attempt],
    fits: Callable[[Gpus], bool],
    of_use: Callable[[Gpus], Gpus],
    in_steps: bool,
) -> tuple[list[Attempt], Gpus] | None:
    """Victims of which none could be spared, and what is free without them; None if none help.

    Candidates go in order until the job fits. Then each that the job can do without is put
    back, the least preferred first. `of_use` masks the nodes on which the job could have a part.
    `in_steps` reads ahead, which is quicker, but right only if more GPUs never fit worse.
    """
    if fits(free):
        return [], free
    if not (found := _first_few(free, iter(candidates), fits, in_steps)):
        return None
    taken, most = found
    if len(taken) == 1:
        return found
    useful = of_use(most)
    taken = [one for one in taken if one.footprint & useful]
    free = sum(map(_FOOTPRINT, taken), free)
    victims = [taken.pop()]
    for candidate in reversed(taken):
        if fits(without := free - candidate.footprint):
            free = without
        else:
            victims.append(candidate)
    return victims[::-1], free


def _first_few(
    free: Gpus, candidates: Iterator[Attempt], fits: Callable[[Gpus], bool], in_steps: bool
) -> tuple[list[Attempt], Gpus] | None:
    """As few as make room."""
    taken: list[Attempt] = []
    while step := list(islice(candidates, len(taken) // 2 + 1 if in_steps else 1)):
        totals = list(accumulate(map(_FOOTPRINT, step), initial=free))
        free = totals[-1]
        if fits(free):
            count = bisect_left(totals, True, 1, len(step), key=fits)
            return taken + step[:count], totals[count]
        taken += step
    return None
