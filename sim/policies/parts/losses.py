"""What evicting a job costs, and how much of that a waiting job may inflict."""

from collections.abc import Iterable

from sim.model.job import Attempt, Job
from sim.model.units import FOREVER, HOUR
from sim.policies.parts.waits import Waits
from sim.policies.view import View


class Losses:
    """All amounts are GPU-seconds."""

    def __init__(
        self, view: View, waits: Waits, eviction_cost_s: int, max_loss_s: int | None, growth_s: int
    ) -> None:
        self._view, self._waits = view, waits
        self._eviction_cost_s = eviction_cost_s
        self._max_loss_s, self._growth_s = max_loss_s, growth_s

    def of(self, victim: Attempt) -> int:
        """Its unsaved work, and a charge for each time that it has been interrupted before."""
        job = victim.job
        earlier = self._waits.starts[job.order] - 1 if self._eviction_cost_s else 0
        return self._view.work_at_risk(victim) + job.gpus * earlier * self._eviction_cost_s

    def ranked(self, victims: Iterable[Attempt]) -> list[tuple[int, Attempt]]:
        """Each with its loss: the least loss and restart first, and then the latest job."""
        restart_s, found = self._view.restart_s, []
        for victim in victims:
            job, loss = victim.job, self.of(victim)
            found.append((loss + job.gpus * restart_s(job), -job.order, loss, victim))
        return [entry[2:] for entry in sorted(found)]

    def allowed(self, job: Job) -> int:
        """The most that the job's victims may lose in all, which grows as it waits."""
        if self._max_loss_s is None:
            return FOREVER
        waited_s = self._view.now - self._waits.since[job.order]
        return (job.gpus or 1) * (self._max_loss_s + self._growth_s * waited_s // HOUR)
