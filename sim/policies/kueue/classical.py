"""Classical preemption: by quota and priority."""

from sim.model.cohorts import NEVER
from sim.model.job import Job
from sim.policies.kueue.candidates import highest_while_borrowing
from sim.policies.kueue.requests import Request
from sim.policies.kueue.trial import Trial, Victim
from sim.policies.view import View
from sim.resources.amounts import Resources


def search(
    job: Job, request: Request, candidates: list[Victim], free: Resources, view: View
) -> list[Victim]:
    """The victims that make room for the job; none if nothing suffices."""
    queue, contended = request.queue, request.contended()
    entitled, others, own = _groups(request, candidates)
    highest = highest_while_borrowing(queue, job.priority)
    for borrowing in _borrowing_choices(request, entitled, others):
        allowed = [v for v in others if v.priority <= highest] if borrowing else others
        with Trial(job, request, free, view, may_borrow=borrowing) as trial:
            for victim in (*entitled, *allowed, *own):
                if (victim.queue is queue or _borrows(victim, contended)) and trial.take(victim):
                    return trial.needed()
    return []


def _groups(request: Request, candidates: list[Victim]) -> list[list[Victim]]:
    """The candidates that borrow what the job's side owns, other outsiders, and its own queue."""
    queue, above_home = request.queue, request.home().path[1:]
    groups: list[list[Victim]] = [[], [], []]
    for victim in candidates:
        groups[2 if victim.queue is queue else victim.ancestor not in above_home].append(victim)
    return groups


def _borrowing_choices(
    request: Request, entitled: list[Victim], others: list[Victim]
) -> tuple[bool, ...]:
    """For each search in turn, whether the queue may end up borrowing."""
    only_reclaims, contended = (
        request.queue.rules.borrow_within_cohort == NEVER,
        request.contended(),
    )
    full = any(own.usage >= own.nominal for own in request.amounts if own.bit & contended)
    if not (entitled or others) or (only_reclaims and full):
        return (True,)
    return (False, True) if only_reclaims and not entitled else (True, False)


def _borrows(victim: Victim, contended: int) -> bool:
    """Whether its queue still borrows, and each cohort above it short of the common ancestor."""
    for node in victim.queue.path:
        if node is victim.ancestor:
            break
        if not node.borrows & contended:
            return False
    return True
