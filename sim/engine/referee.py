"""Checks each decision of a policy before the engine carries it out."""

from collections.abc import Sequence
from numbers import Integral
from typing import NoReturn

from sim.model.errors import PolicyError
from sim.model.job import Attempt, Job, Placement, Shape
from sim.policies.base import Policy, Reserve
from sim.policies.view import State, View
from sim.resources.grid import Gpus

_REMEMBERED = 20_000


class Referee:
    def __init__(self, name: str, policy: Policy, state: State, view: View) -> None:
        self._name = name
        self._policy = policy
        self._state = state
        self._view = view
        self._grid = state.placer.grid
        self._has_limits = state.caps.any
        self._nodes = state.placer.cluster.nodes
        self._passed: dict[int, tuple[Placement, Shape, Gpus]] = {}
        """Most placements are the same few objects, so each is checked once. By `id`."""

    def stop(self, what: str) -> NoReturn:
        raise PolicyError(f"Policy {self._name}, at time {self._state.now} s, {what}.")

    def check_start(
        self, job: Job, placement: Placement, victims: Sequence[Attempt], protect_s: int
    ) -> tuple[Placement, Shape, Gpus]:
        """Returns the placement of a legal start, made of tuples; its shape; and its footprint."""
        state = self._state
        if type(job) is not Job or state.queue.get(job.order) is not job:
            self._check_waiting(job, "started")
        passed = self._passed.get(id(placement))
        if passed is None or passed[1] is not job.shape:
            passed = self._pass(job, placement)
        footprint = passed[2]
        if self._has_limits and (limit := state.caps.exceeded_by(job)):
            self.stop(f"started job {job.job_id} beyond {limit}")
        if not (type(protect_s) is int or isinstance(protect_s, Integral)) or protect_s < 0:
            self.stop(f"protected job {job.job_id} for {protect_s!r}, not whole seconds")
        free = state.free + self._check_victims(job, victims) if victims else state.free
        if not self._grid.covers(free, footprint):
            for node, gpus in zip(*placement, strict=True):
                if self._grid.on(state.closed, node):
                    self.stop(f"started job {job.job_id} on node {node}, which is down or draining")
                if gpus > (left := self._grid.on(free, node)):
                    self.stop(
                        f"over-allocated node {node}: it gave job {job.job_id} {gpus} GPUs there, "
                        f"of {left} free"
                    )
        for victim in victims:
            if self._grid.covers(free - victim.footprint, footprint):
                self.stop(f"preempted job {victim.job.job_id} for job {job.job_id} needlessly")
        return passed

    def _pass(self, job: Job, placement: Placement) -> tuple[Placement, Shape, Gpus]:
        self._check_placement(job, placement, "started")
        nodes, gpus = placement
        if type(nodes) is not tuple or type(gpus) is not tuple:  # it could change later
            placement = Placement(tuple(nodes), tuple(gpus))
        passed = (placement, job.shape, self._grid.pack(placement))
        if len(nodes) == 1:
            if len(self._passed) == _REMEMBERED:
                self._passed.clear()
            self._passed[id(placement)] = passed
        return passed

    def check_evict(self, job: Job, victims: Sequence[Attempt]) -> None:
        """Only the policy knows which victims its quotas need, but the job must then fit."""
        self._check_waiting(job, "evicted for")
        free = self._state.free + self._check_victims(job, victims)
        if not self._view.fits(job, free, self._state.now):
            self.stop(f"evicted jobs for job {job.job_id}, which does not fit without them either")

    def check_reserve(self, reserve: Reserve) -> None:
        self._check_waiting(reserve.job, "reserved GPUs for")
        self._check_placement(reserve.job, reserve.placement, "reserved GPUs for")
        if reserve.time != self._state.now:
            self.check_wake(reserve.time)

    def check_wake(self, time: int) -> None:
        if not isinstance(time, Integral) or time <= self._state.now:
            self.stop(f"asked to be woken at {time!r}, which is not a later whole second")

    def _check_waiting(self, job: Job, verb: str) -> None:
        if type(job) is not Job:
            self.stop(f"{verb} {job!r}, which is not a job")
        if self._state.queue.get(job.order) is not job:
            self.stop(f"{verb} job {job.job_id}, which is not waiting")

    def _check_placement(self, job: Job, placement: Placement, verb: str) -> None:
        if type(placement) is not Placement:
            self.stop(f"{verb} job {job.job_id} on {placement!r}, which is not a Placement")
        nodes, gpus = placement
        shape = job.shape
        parts = gpus if shape.elastic else shape.parts
        if gpus != parts and sorted(gpus) != sorted(parts):
            self.stop(f"{verb} job {job.job_id} with {list(gpus)} GPUs by node, not {list(parts)}")
        if len(nodes) != len(parts) or (len(nodes) > 1 and len(set(nodes)) != len(nodes)):
            self.stop(f"{verb} job {job.job_id} on nodes {list(nodes)}, not {len(parts)} distinct")
        for node, count in zip(nodes, gpus, strict=True):
            if type(node) is not int or type(count) is not int:
                self.stop(f"{verb} job {job.job_id} on {placement!r}, which must hold plain ints")
            if not 0 <= node < self._nodes:
                self.stop(f"{verb} job {job.job_id} on node {node}, which does not exist")
        if shape.pools:
            self._check_on_mixed_nodes(job, placement, verb)

    def _check_on_mixed_nodes(self, job: Job, placement: Placement, verb: str) -> None:
        nodes, gpus = placement
        taken = sum(map(self._grid.only, nodes))
        if all(taken & ~pool for pool in job.shape.pools):
            self.stop(f"{verb} job {job.job_id} on nodes {list(nodes)}, which it may not use")
        if job.shape.elastic:
            sizes = self._state.placer.cluster.node_gpus
            spare = [sizes[node] - count for node, count in zip(nodes, gpus, strict=True)]
            if (
                sum(gpus) != job.gpus
                or min(gpus) < 1
                or min(spare) < 0
                or sum(map(bool, spare)) > 1
            ):
                self.stop(
                    f"{verb} job {job.job_id} with {list(gpus)} GPUs by node, not {job.gpus} as "
                    "whole nodes and one remainder"
                )

    def _check_victims(self, job: Job, victims: Sequence[Attempt]) -> Gpus:
        """Returns what the victims hold."""
        state, freed, seen = self._state, 0, set()
        for victim in victims:
            if type(victim) is not Attempt:
                self.stop(f"preempted {victim!r} for job {job.job_id}, not an Attempt")
            what = f"preempted job {victim.job.job_id} for job {job.job_id}"
            if state.running.get(victim.job.order) is not victim or victim.job.order in seen:
                self.stop(f"{what}, but it is not running")
            if victim.protected_until > state.now:
                self.stop(f"{what}, but it is protected until {victim.protected_until} s")
            if victim.start == state.now:
                self.stop(f"{what} at the instant that it started")
            if not self._policy.may_preempt(job, victim, self._view):
                self.stop(f"{what}, which its own may_preempt does not allow")
            seen.add(victim.job.order)
            freed += victim.footprint
        return freed
