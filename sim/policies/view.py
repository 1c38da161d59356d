"""What a policy sees of the cluster."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sim.model.accounts import Accounts
from sim.model.cluster import Cluster
from sim.model.job import Attempt, Job, Placement, Shape
from sim.model.rules import Recovery
from sim.policies.parts.victims import Reach, choose_victims
from sim.resources.grid import Gpus, Grid, Nodes
from sim.resources.limits import Caps
from sim.resources.placement import BestFit


class Plan(NamedTuple):
    """Where a job would go, and whom it would evict."""

    placement: Placement
    victims: Sequence[Attempt]


@dataclass(slots=True)
class State:
    """The cluster at one instant. Only the engine writes it. Jobs are keyed by `order`."""

    accounts: Accounts
    owners: Collection[tuple[str, str]]
    placer: BestFit
    caps: Caps
    recoveries: Sequence[Recovery]
    """By row."""
    free: Gpus
    """Idle, on nodes that take work."""
    free_gpus: int
    closed: Gpus = 0
    """Every bit of the fields of the nodes that are down or draining."""
    offline: Gpus = 0
    """Idle on those nodes."""
    offline_gpus: int = 0
    epoch_s: int = 0
    now: int = 0
    all_look: bool = False
    queue: dict[int, Job] = field(default_factory=dict)
    joined: dict[int, Job] = field(default_factory=dict)
    running: dict[int, Attempt] = field(default_factory=dict)
    ran_s: dict[int, int] = field(default_factory=dict)
    """By row: time on the cluster so far, for jobs that have an attempt to resume from."""

    def usable(self, gpus: Gpus) -> Gpus:
        return gpus & ~self.closed if self.closed else gpus


class View:
    """A live, read-only picture: it shows each decision as soon as the policy has yielded it."""

    __slots__ = ("_caps", "_placer", "_state", "grid", "has_limits")

    def __init__(self, state: State) -> None:
        self._state = state
        self._placer = state.placer
        self._caps = state.caps
        self.grid: Grid = state.placer.grid
        self.has_limits = state.caps.any

    @property
    def now(self) -> int:
        return self._state.now

    @property
    def epoch_s(self) -> int:
        """Time 0, in seconds from 1970; 0 if the trace has no dates."""
        return self._state.epoch_s

    @property
    def cluster(self) -> Cluster:
        return self._placer.cluster

    @property
    def accounts(self) -> Accounts:
        return self._state.accounts

    @property
    def owners(self) -> Collection[tuple[str, str]]:
        """Every (account, user) that has jobs in the trace."""
        return self._state.owners

    @property
    def queue(self) -> Sequence[Job]:
        """A copy of the queue, in the order that jobs joined it."""
        return tuple(self._state.queue.values())

    @property
    def running(self) -> Sequence[Attempt]:
        """A copy of the running attempts, oldest first."""
        return tuple(self._state.running.values())

    @property
    def free_gpus(self) -> int:
        return self._state.free_gpus

    @property
    def free(self) -> Gpus:
        return self._state.free

    @property
    def all_look(self) -> bool:
        """Whether every waiting job may look for victims in this pass."""
        return self._state.all_look

    def free_on(self, node: int) -> int:
        return self.grid.on(self._state.free, node)

    def may_look(self, job: Job) -> bool:
        """Whether it has just joined, a protection has just ended, or an interval has passed."""
        return self._state.all_look or job.order in self._state.joined

    def run_time_s(self, job: Job) -> int:
        """How long the job has held GPUs so far, over all its attempts."""
        attempt = self._state.running.get(job.order)
        return self._state.ran_s.get(job.row, 0) + (self.now - attempt.start if attempt else 0)

    def work_at_risk(self, attempt: Attempt) -> int:
        """The GPU-seconds that preempting it now would lose."""
        gpus, since, period_s, interval_s = self.risk(attempt)
        running_s = self._state.now - since
        return gpus * min(running_s % period_s, interval_s) if running_s > 0 else 0

    def risk(self, attempt: Attempt) -> tuple[int, int, int, int]:
        """Its GPUs, when it began to work, and how often and how long it works unsaved."""
        state, job = self._state, attempt.job
        interval_s, save_s, restart_s, _, saves_in_grace = state.recoveries[job.row]
        since = attempt.start + restart_s if job.row in state.ran_s else attempt.start
        return job.gpus, since, interval_s + save_s or 1, 0 if saves_in_grace else interval_s

    def expected_run_s(self, job: Job) -> int:
        """How long its current or next attempt takes, going by the job's time limit."""
        state, row = self._state, job.row
        recovery = state.recoveries[row]
        run_s = recovery.with_saves(job.time_limit_s) if recovery.save_s else job.time_limit_s
        return run_s + recovery.restart_s if row in state.ran_s else run_s

    def within_limits(self, job: Job, beside: Job | None = None) -> bool:
        return not self.has_limits or self._caps.exceeded_by(job, beside) is None

    def settles_at(self, job: Job) -> int:
        """From when the job takes any placement, and not only a compact one."""
        return job.submit + self._placer.max_wait_s

    def fits(self, job: Job, free: Gpus, at: int) -> bool:
        """Whether the job would take a placement on these GPUs at that time."""
        return self._placer.fits(job, self._state.usable(free), at)

    def lane_of(self, job: Job) -> Hashable:
        """Of jobs with the same lane and priority, the oldest has a placement if any has."""
        if not (self.has_limits or self._placer.max_wait_s):
            return job.shape
        owner = (job.account, job.user) if self.has_limits else None
        return (job.shape, owner, job.priority if self._placer.max_wait_s else None)

    def place(self, job: Job, free: Gpus | None = None, at: int = 0) -> Placement | None:
        """Where the job would go on free GPUs; None if it does not fit or a limit holds it."""
        state = self._state
        if free is None:
            if job.gpus > state.free_gpus:
                return None
            free = state.free
        elif state.closed:
            free = state.usable(free)
        if self.has_limits and self._caps.exceeded_by(job):
            return None
        return self._placer.place(job, free, at or state.now)

    def within_reach(self, job: Job, reach: Reach) -> bool:
        """Whether the job would fit if it evicted everything unprotected in its reach."""
        return self.shape_within_reach(job.shape, reach)

    def shape_within_reach(self, shape: Shape, reach: Reach) -> bool:
        state = self._state
        return shape.gpus <= state.free_gpus + reach.reclaimable and self.grid.fits(
            state.free + reach.footprint, shape
        )

    def plan(
        self, job: Job, candidates: Iterable[Attempt] = (), at: int | None = None
    ) -> Plan | None:
        """A placement on free GPUs, or else by evicting candidates, the earlier ones first.

        Candidates that are protected or have only just started are passed over. No victim in the
        plan could be spared. With `at`, protection is judged as of that later time.
        """
        # A plug-in's generator may do something at each item, such as draw a random number.
        read_ahead = isinstance(candidates, Collection)
        return plan_eviction(self, job, candidates, at=at, read_ahead=read_ahead)


def plan_eviction(
    view: View,
    job: Job,
    candidates: Iterable[Attempt],
    *,
    at: int | None = None,
    nodes: Nodes | None = None,
    read_ahead: bool = True,
) -> Plan | None:
    """`View.plan`, on only some nodes if they are given."""
    if not view.within_limits(job):
        return None
    grid, now = view.grid, view.now
    at = now if at is None else at

    def there(free: Gpus) -> Gpus:
        return free if nodes is None else grid.within(free, nodes)

    # Given more GPUs, a job that holds out for a rack may be offered other nodes, and refuse them.
    holds_out = now < view.settles_at(job)
    found = choose_victims(
        view.free,
        (one for one in candidates if one.protected_until <= at and one.start < at),
        lambda free: view.fits(job, there(free), now),
        lambda free: grid.of_use(free, job.shape),
        read_ahead and not holds_out,
    )
    if not found or not (placement := view.place(job, there(found[1]))):
        return None
    victims, free = found
    for victim in victims[::-1] if holds_out else ():
        if grid.covers(free - victim.footprint, grid.pack(placement)):
            victims.remove(victim)
            free -= victim.footprint
    return Plan(placement, victims)
