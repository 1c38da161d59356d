"""The base of policies that rank waiting and running jobs together, and run the best."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from sim.model.job import Attempt, Job
from sim.model.units import FOREVER
from sim.policies.base import Decision, Displace, Policy, Start, Wake, key
from sim.policies.parts.ranked_queue import RankedQueue, checked_rank
from sim.policies.view import View
from sim.resources.holdings import Reach
from sim.resources.lineup import Lineup, Standing


@dataclass(kw_only=True, eq=False)
class Rounds(Policy):
    """In each round, waiting jobs take the GPUs of running ones that have a higher `rank`.

    A job is ranked as it joins the queue and as it starts, and otherwise only after `rerank`.
    """

    round: str = key("0s", "duration", "The time between rounds. 0: one at every event.")
    evict_first: bool = key(True, "flag", "Evict by a count of GPUs, and only then seek nodes.")

    steady = True

    counts_down: ClassVar[bool] = False
    """True if ranks are seconds, and that of a running job falls by one each second."""

    starts_between_rounds: ClassVar[bool] = False
    """True if free GPUs are given out at once, so that only evictions wait for a round."""

    _woken_at = -1

    def __post_init__(self) -> None:
        self.read_key("round")
        self.read_key("evict_first")

    @abstractmethod
    def rank(self, job: Job, view: View) -> Any:
        """Lower goes first, and ties go by submit order."""

    def before_round(self, view: View) -> None:
        """The place to call `rerank`. There are rounds only while jobs wait."""

    def next_change(self, view: View) -> int | None:
        """When time alone next changes a rank, if ever. A round follows."""
        return None

    def protect_s(self, job: Job, view: View) -> int:
        """How long the job is safe from eviction if it starts now."""
        return 0

    def rerank(self, job: Job | None = None) -> None:
        """Ask again for the rank of this job, or of every job."""
        self.queue.rerank(job)
        if job is None:
            self._exposed, self._protected = Lineup(), Lineup()
            self._unranked = dict(self.running)
        elif attempt := self.running.get(job.order):
            self._leave_lineup(job.order)
            self._unranked[job.order] = attempt

    # A pass.

    def schedule(self, view: View) -> Iterator[Decision]:
        if not self.queue:
            return
        if self.round_s and view.now % self.round_s:
            yield from self._on_free_gpus(view) if self.starts_between_rounds else ()
            due: int | None = view.now
        else:
            self.before_round(view)
            if not self._evicts_first or self._count_misses():
                yield from self._place_and_evict(view)
            elif self.queue.gpus > view.free_gpus:
                yield from self._evict_then_place(view)
            else:
                yield from self._on_free_gpus(view)
            has_victims = len(self.running) > len(self._safe)
            due = self.next_change(view) if self.queue and has_victims else None
        if self.queue and due is not None:
            due = max(due, view.now + 1)
            due += -due % (self.round_s or 1)
            if due != self._woken_at:
                self._woken_at = due
                yield Wake(due)

    def _count_misses(self) -> str:
        """What else decides who may start, so that a count of GPUs would evict jobs in vain."""
        if self._view.has_limits:
            return "limits or array throttles"
        if self._view.calendar.windows:
            return "reservations or announced maintenance"
        return "jobs that share a GPU" if self._has_sharers else ""

    def assumptions(self) -> list[str]:
        if not (self._evicts_first and (missed := self._count_misses())):
            return []
        return [
            f"policy.evict_first was set aside, as a count of GPUs cannot allow for {missed}: "
            "a job evicted only those whose GPUs it took at once."
        ]

    def _on_free_gpus(self, view: View) -> Iterator[Start]:
        for start in self.queue.starts():
            yield Start(start.job, start.placement, (), self._protection_s(start.job, view))

    def _evict_then_place(self, view: View) -> Iterator[Decision]:
        """A chosen job that finds no nodes waits, and its GPUs stay idle."""
        chosen, evictions = self._choose_by_count(view)
        yield from evictions
        for job in chosen:
            if placement := view.place(job):
                yield Start(job, placement, (), self._protection_s(job, view))

    def _choose_by_count(self, view: View) -> tuple[list[Job], list[Displace]]:
        """Go down the ranking, and give each job its GPUs if that many are left."""
        self._rank_running(view)
        running = self._exposed
        gpus, chosen, evictions = running.gpus, list[Job](), list[Displace]()
        left, passed = view.free_gpus + sum(gpus), 0

        def pass_running(until: int) -> int:
            """Keep or evict the running jobs up to this place. Returns the GPUs that are left."""
            if (rest := left - sum(gpus[passed:until])) >= 0:
                return rest
            rest, victims = left, []
            for attempt in running.attempts[passed:until]:
                if attempt.job.gpus <= rest:
                    rest -= attempt.job.gpus
                elif attempt.start < view.now:
                    victims.append(attempt)
            evictions.append(Displace(chosen[-1], victims))
            return rest

        for job in self.queue:
            if job.gpus <= left:
                place = running.place_of(self._standing(job, view))
                left, passed = pass_running(place), place
            if job.gpus <= left and self._could_start(job, view):
                chosen.append(job)
                left -= job.gpus
            else:
                self.queue.pass_over(job)
        pass_running(len(gpus))
        return chosen, evictions

    def _could_start(self, job: Job, view: View) -> bool:
        """Spare the count those jobs that something other than GPUs would keep waiting."""
        resources = view.resources
        if job.shape.only_size_matters and not resources.max_wait_s:
            return True
        return view.fits(job, resources.free.with_reclaimed(self.reach(job, view)))

    def _place_and_evict(self, view: View) -> Iterator[Start]:
        """Each job evicts only those whose GPUs it then takes, the worst-ranked first."""
        for job in self.queue:
            if placement := view.place(job):
                yield Start(job, placement, (), self._protection_s(job, view))
            elif view.resources.within_reach(job.shape, self.reach(job, view)) and (
                plan := view.plan(job, self._outranked(job, view))
            ):
                yield Start(job, *plan, self._protection_s(job, view))
            else:
                self.queue.pass_over(job)

    def _outranked(self, job: Job, view: View) -> list[Attempt]:
        return self._exposed.attempts[self._exposed.place_of(self._standing(job, view)) :][::-1]

    def _protection_s(self, job: Job, view: View) -> int:
        if self.counts_down:
            self._started_at_rank[job.order] = self._standing(job, view)[0]
        return self.protect_s(job, view) if job.preemptible else FOREVER

    # Who outranks whom.

    def _standing(self, job: Job, view: View) -> Standing:
        """That of a waiting job. Ranks that count down are compared as the times when they end."""
        rank = self.queue.rank_of(job)
        return (rank + view.now if self.counts_down else rank, job.order)

    def _rank_running(self, view: View) -> None:
        if not self._unranked:
            return
        members = []
        for order, attempt in self._unranked.items():
            rank = checked_rank(attempt.job, self.rank(attempt.job, view))
            if self.counts_down:  # a slow placement must not hand the GPUs back to its own victim
                rank = min(rank + view.now, self._started_at_rank.get(order, FOREVER))
            members.append(((rank, order), attempt))
        self._unranked, safe = {}, self._safe
        if len(members) == len(self.running):  # sorting them all at once is quicker
            self._exposed = Lineup(own for own in members if own[0][1] not in safe)
            self._protected = Lineup(own for own in members if own[0][1] in safe)
            return
        for standing, attempt in members:
            (self._protected if standing[1] in safe else self._exposed).add(attempt, standing)

    def may_preempt(self, job: Job, victim: Attempt, view: View) -> bool:
        self._rank_running(view)
        lineup = self._protected if victim.job.order in self._safe else self._exposed
        return self._standing(job, view) < lineup.standing[victim.job.order]

    def reach(self, job: Job, view: View) -> Reach:
        self._rank_running(view)
        standing = self._standing(job, view)
        reach = self._exposed.behind(standing)
        if self._safe and (protected := self._protected.behind(standing).gpus):
            return Reach.of_all([reach, Reach(protected=protected)])
        return reach

    def peer_group(self, job: Job) -> Hashable:
        """Each waiting job has a seat of its own. Seats are reused, as every group costs time."""
        if job.order not in self._seats:
            if not (spare := self._spare_seats.setdefault(job.gpus, [])):
                self._seat_count += 1
                spare.append(self._seat_count)
            self._seats[job.order] = spare.pop()
        return self._seats[job.order]

    # Bookkeeping.

    def begin(self, view: View) -> None:
        self.round_s: int = self.read_key("round")
        self.queue = RankedQueue(view, self.rank)
        self.running: dict[int, Attempt] = {}
        """By the job's order."""
        self._view, self._has_sharers = view, False
        self._evicts_first = self.read_key("evict_first")
        self._exposed, self._protected = Lineup(), Lineup()
        self._unranked = {}  # most end before anyone asks for their rank
        self._safe: set[int] = set()
        self._started_at_rank: dict[int, int] = {}
        self._woken_at = -1
        self._seats: dict[int, int] = {}
        self._spare_seats: dict[int, list[int]] = {}  # by the GPUs of the jobs that use them
        self._seat_count: int = 0

    def on_queued(self, job: Job) -> None:
        self.queue.add(job)
        if job.gpu_fraction:
            self._has_sharers = True

    def on_started(self, attempt: Attempt) -> None:
        order = attempt.job.order
        self.queue.remove(attempt.job)
        self.running[order] = self._unranked[order] = attempt
        self._safe.add(order)
        if seat := self._seats.pop(order, None):
            self._spare_seats.setdefault(attempt.job.gpus, []).append(seat)

    def on_exposed(self, attempt: Attempt) -> None:
        order = attempt.job.order
        self._safe.discard(order)
        if standing := self._protected.standing.get(order):
            self._exposed.add(self._protected.remove(order), standing)

    def on_stopped(self, attempt: Attempt, now: int, outcome: str = "finished") -> None:
        order = attempt.job.order
        self._leave_lineup(order)
        self._safe.discard(order)
        self._started_at_rank.pop(order, None)
        del self.running[order]

    def _leave_lineup(self, order: int) -> None:
        if not self._unranked.pop(order, None):
            (self._protected if order in self._safe else self._exposed).remove(order)
