"""Tiresias-L: least attained service, in discrete queues (Gu et al., NSDI '19).

Departures from the paper: there are two queues, a job that starves is never promoted, and it runs
in rounds, all as in Lucid's simulator. A queue has its running jobs first and then goes by submit
order, where the paper goes by first start. Placement is the scenario's, where the paper
consolidates only models with skewed tensors.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from heapq import heappop, heappush
from sys import maxsize

from sim.policies import Attempt, Job, Rounds, View, key


@dataclass(kw_only=True, eq=False)
class Tiresias(Rounds):
    """Jobs that have had no more than a threshold of GPU time go before all that have."""

    round: str = key("60s", "duration", "The time between rounds. 0: one at every event.")
    threshold: str = key("5h", "period", "The GPU time after which a job drops to the low queue.")
    running_first: bool = key(True, "flag", "False: a job also evicts later ones of its own queue.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.threshold_s: int = self.read_key("threshold")
        self._running_first = self.read_key("running_first")

    def rank(self, job: Job, view: View) -> int:
        is_low = view.run_time_s(job) > self._high_for_s(job)
        return 2 * is_low + (self._running_first and job.order not in self.running)

    def _high_for_s(self, job: Job) -> int:
        """The longest that the job can run without passing the threshold."""
        if job.gpus:
            return self.threshold_s // job.gpus
        return int(round(self.threshold_s / job.gpu_fraction, 6)) if job.gpu_fraction else maxsize

    def peer_group(self, job: Job) -> Hashable:
        return self.queue.rank_of(job) if self._running_first else super().peer_group(job)

    def before_round(self, view: View) -> None:
        while self.drops and self.drops[0][0] <= view.now:
            self.rerank(heappop(self.drops)[1])

    def next_change(self, view: View) -> int | None:
        while self.drops and self.drops[0][1].order not in self.running:
            heappop(self.drops)
        return self.drops[0][0] if self.drops else None

    def begin(self, view: View) -> None:
        super().begin(view)
        self.view = view
        self.drops: list[tuple[int, Job]] = []
        """A heap of the times at which running jobs pass the threshold."""

    def on_started(self, attempt: Attempt) -> None:
        super().on_started(attempt)
        job = attempt.job
        left_s = self._high_for_s(job) - self.view.run_time_s(job)
        if left_s >= 0 and (job.gpus or job.gpu_fraction):
            heappush(self.drops, (attempt.start + left_s + 1, job))
