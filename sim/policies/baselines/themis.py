"""Themis: finish-time fairness by leases and auctions (Mahajan et al., NSDI '20).

Departures from the paper: an app is one job of a fixed size, so it bids for all its GPUs or none,
and the auction's product of valuations is maximised greedily, without hidden payments. Leftover
GPUs go by unfairness and not at random. Contention is as the job found it on arrival. All leases
end together, but that of a job which has saved nothing yet is renewed. Placement is the scenario's.
"""

from dataclasses import dataclass
from math import ceil, log1p

from sim.policies import Attempt, Job, Rounds, View, key


@dataclass(kw_only=True, eq=False)
class Themis(Rounds):
    """The jobs that are on course for the most unfair finish bid for the GPUs at each lease."""

    round: str = key("10m", "period", "The length of a lease.")
    evict_first: bool = key(False, "flag", "Evict by a count of GPUs, and only then seek nodes.")
    fairness: float = key(0.8, "share", "The share of jobs, the best off, that may not bid.")

    oracle = True
    starts_between_rounds = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._bidding = 1 - self.read_key("fairness")

    def shared_s(self, job: Job, view: View) -> int:
        """The job's time from submission to finish, if it runs from now on."""
        if job.order in self._running_s:
            return self._running_s[job.order]
        return max(1, view.now - job.submit + view.time_left_s(job))

    def rank(self, job: Job, view: View) -> tuple[bool, float]:
        """Bidders first, by what a lease is worth to them for each GPU. Then the worst off."""
        shared_s = self.shared_s(job, view)
        if (rho := shared_s / self._alone_s[job.order]) >= self._least_to_bid:
            return False, -log1p(self.round_s / shared_s) / (job.gpus or 1)
        return True, -rho

    def before_round(self, view: View) -> None:
        rhos = [seconds / self._alone_s[order] for order, seconds in self._running_s.items()]
        rhos += [self.shared_s(job, view) / self._alone_s[job.order] for job in view.queue]
        self._least_to_bid = sorted(rhos)[-max(1, ceil(round(self._bidding * len(rhos), 9)))]
        self.rerank()

    def next_change(self, view: View) -> int:
        return view.now + 1

    def protect_s(self, job: Job, view: View) -> int:
        return view.first_save_s(job)

    def begin(self, view: View) -> None:
        super().begin(view)
        self.view = view
        self._alone_s: dict[int, float] = {}  # on an equal share of the cluster, by the job's order
        self._running_s: dict[int, int] = {}  # `shared_s`, which stays the same while a job runs
        self._least_to_bid = 0.0

    def on_queued(self, job: Job) -> None:
        super().on_queued(job)
        if job.order not in self._alone_s:
            share = self.view.cluster.gpus / (len(self.queue) + len(self.running))
            self._alone_s[job.order] = max(1, self.view.duration_s(job)) * max(1, job.gpus / share)

    def on_started(self, attempt: Attempt) -> None:
        super().on_started(attempt)
        self._running_s[attempt.job.order] = self.shared_s(attempt.job, self.view)

    def on_stopped(self, attempt: Attempt, now: int, outcome: str = "finished") -> None:
        super().on_stopped(attempt, now, outcome)
        del self._running_s[attempt.job.order]
