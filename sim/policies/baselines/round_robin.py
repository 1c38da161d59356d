"""Round robin for gangs: time slices, as in Ousterhout's coscheduling (1982) and Gandiva (2018).

Departures from both: there is no matrix of slots, and a job may resume on any nodes. A switch costs
what the scenario says of any preemption, so a job keeps its GPUs until it has saved some work.
"""

from dataclasses import dataclass

from sim.policies import Job, Rounds, View, key


@dataclass(kw_only=True, eq=False)
class RoundRobin(Rounds):
    """In each round, the jobs that have waited longest replace those that have run longest."""

    round: str = key("4h", "period", "The length of a time slice.")
    evict_first: bool = key(False, "flag", "Evict by a count of GPUs, and only then seek nodes.")

    starts_between_rounds = True

    def rank(self, job: Job, view: View) -> tuple[bool, int]:
        if attempt := self.running.get(job.order):
            return True, -attempt.start
        return False, self._joined[job.order]

    def next_change(self, view: View) -> int:
        return view.now + 1

    def peer_group(self, job: Job) -> None:
        """Every waiting job outranks every running one."""

    def protect_s(self, job: Job, view: View) -> int:
        return view.first_save_s(job)

    def begin(self, view: View) -> None:
        super().begin(view)
        self.view = view
        self._joined: dict[int, int] = {}  # when each job last joined the queue, by its order

    def on_queued(self, job: Job) -> None:
        super().on_queued(job)
        self._joined[job.order] = self.view.now
