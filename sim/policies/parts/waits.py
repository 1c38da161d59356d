"""When each job last joined the queue and last started, and how often it has started."""

from collections import Counter

from sim.model.job import Job


class Waits:
    """Kept from a policy's `on_queued` and `on_started`, by each job's order."""

    def __init__(self) -> None:
        self.since: dict[int, int] = {}
        self.last_start: dict[int, int] = {}
        self.starts: Counter[int] = Counter()
        """For a waiting job, that is how often it has been interrupted."""

    def count_start(self, job: Job, now: int) -> None:
        self.last_start[job.order] = now
        self.starts[job.order] += 1
        del self.since[job.order]

    def in_turn(self, job: Job) -> tuple[int, int, int]:
        """An order of the queue in which an interrupted job goes to the back of its priority."""
        return (-job.priority, self.since[job.order], job.order)
